"""What a host program gets: its own relations, inferred declarations, proofs and exports."""

import pytest

from dfx import datalog
from dfx._errors import InputError
from dfx.datalog import Column, HostRelation, Proof

TYPES = {"Value": "symbol", "Op": "symbol"}
SIZES = [("%a", 1), ("%b", 2), ("%c", 2)]
ALIASES = [("%a", "%b"), ("%b", "%a")]


@pytest.fixture
def calls():
    return []


@pytest.fixture
def parse(calls):
    def recorded(name, rows):
        return lambda *bound: calls.append((name, *bound)) or rows

    pair = {"a": "Value", "b": "Value"}
    host = [
        HostRelation(
            "size", {"value": "Value", "bytes": "number"}, recorded("size", SIZES), causes=lambda row: [row[0]]
        ),
        HostRelation("op", {"op": "Op"}, recorded("op", [("add",)])),
        HostRelation("alias", pair, lookup=recorded("alias", ALIASES)),
        HostRelation("both", pair, lookup=recorded("both", ALIASES), needs=[["a", "b"]]),
        HostRelation("near", pair, recorded("all near", ALIASES), recorded("near", ALIASES)),
        HostRelation("faulty", {"n": "number"}, lambda: [("1",)]),
    ]
    return lambda text: datalog.parse(text, host=host, types=TYPES, infer=True)


def test_only_what_is_mentioned_is_computed_and_only_once(parse, calls):
    results = parse("r(v) :- size(v, 2). r(v) :- size(v, 1).").run()
    assert results["r"] == [("%a",), ("%b",), ("%c",)]
    results.explain('r("%a")')
    assert calls == [("size",)]


@pytest.mark.parametrize(
    ("rule", "rows", "lookups"),
    [
        ("r(y) :- alias(x, y), size(x, 1).", [("%b",)], [{"a": "%a"}]),
        ("r(x) :- alias(x, y), size(y, 1).", [("%b",)], [{"b": "%a"}]),
        ("r(x) :- size(x, 2), !alias(x, _).", [("%c",)], [{"a": "%b"}, {"a": "%c"}]),
        ("r(n) :- size(x, 1), n = count : alias(x, _).", [(1,)], [{"a": "%a"}]),
        ('r(y) :- both(x, y), size(x, 1), y = "%b".', [("%b",)], [{"a": "%a", "b": "%b"}]),
        (
            'r("%a"). r(y) :- r(x), alias(x, y). r(x) :- r(x), alias(x, _).',
            [("%a",), ("%b",)],
            [{"a": "%a"}, {"a": "%b"}],
        ),
        ("r(y) :- near(x, y), size(x, 1).", [("%b",)], [{"a": "%a"}]),
    ],
)
def test_lookups_get_their_bound_columns_once(parse, calls, rule, rows, lookups):
    assert parse(rule).run()["r"] == rows
    assert sorted((call[1] for call in calls if call[0] != "size"), key=str) == lookups


def test_all_rows_are_the_last_resort(parse, calls):
    assert parse("r(x, y) :- near(x, y).").run()["r"] == ALIASES
    assert calls == [("all near",)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("r(x) :- alias(x, y).", "1:9: error: `alias` is computed on demand.* `a` or `b`"),
        ("r(x) :- size(x, _), !both(x, _).", "`a` and `b`"),
        ("r(n) :- n = count : alias(_, _).", "`a` or `b`"),
        (".output alias", "cannot be listed"),
        ('size("%d", 1). r(x) :- size(x, _).', "built in"),
        ("r(x) :- size(x, _), op(x).", "Value and Op"),
        ("r(x) :- faulty(x).", r"must be \(int\)"),
        ('r(1). r("a").', "wrong type"),
        ("r(1). r(1, 2).", "takes 1 argument"),
        ("r(x) :- sise(x, _).", "did you mean size"),
    ],
)
def test_misuse(parse, text, message):
    with pytest.raises(InputError, match=message):
        parse(text).run()["r"]


def test_a_declaration_hides_the_hosts(parse, calls):
    assert parse(".type Op <: symbol .decl size(n: number) size(3).").run()["size"] == [(3,)]
    assert not calls


def test_inferred_declarations(parse):
    rules = parse("""
        reach("%a"). reach(to) :- reach(from), alias(from, to).
        wanted("%b"). big(v, n * 2, cat(v, "!")) :- wanted(v), size(v, n).
        mixed(x) :- op(x); size(x, _).
        .output big
    """)
    assert rules.relations["reach"] == (Column("to", "Value", "symbol"),)
    assert [column.type for column in rules.relations["big"]] == ["Value", "number", "symbol"]
    assert rules.relations["mixed"][0].type == "symbol"
    assert rules.outputs == ["big"]
    assert sorted(rules.unused) == ["big", "mixed", "reach"]
    assert rules.run()["big"] == [("%b", 4, "%b!")]


def test_a_proof_goes_on_into_the_hosts_causes(parse):
    text = 'seed("%b").\nr(v, n) :- seed(v), size(v, s), s > 1, !alias(v, v), n = count : alias(v, _).'
    proof = parse(text).run().explain('r("%b", _)')
    proof.premises[0].premises.append(Proof("added"))
    assert str(proof).splitlines() == [
        'r("%b", 1)  [<rules>:2:1]',
        '  seed("%b")  [<rules>:1:1]',
        "    added",
        '  size("%b", 2)  [input]',
        "    %b",
        "  2 > 1",
        '  !alias("%b", "%b")',
        '  1 = count over alias("%b", _)',
    ]


def test_a_row_on_demand_can_be_explained(parse):
    assert parse("").run().explain("alias", ["%a", "%b"]).row == ("%a", "%b")


def test_deep_and_shared_proofs_stay_small():
    results = datalog.parse("n(0). n(x + 1) :- n(x), n(x), x < 3000.", infer=True).run()
    lines = str(results.explain("n(3000)")).splitlines()
    assert len(lines) == 9001
    assert max(map(len, lines)) < 120


@pytest.mark.parametrize(
    ("fact", "message"), [("r(2)", "does not hold"), ("r(x)", "expected a number"), ('r("a")', "wrong type")]
)
def test_what_has_no_proof(parse, fact, message):
    with pytest.raises(InputError, match=message):
        parse("r(1).").run().explain(fact)


def test_an_export_reads_back(parse, tmp_path):
    results = parse(r'odd("a\tb\n\"c\"", -1). odd("", 2). blank("", ""). one(""). yes(). no() :- size(_, 9).').run()
    names = ["size", "odd", "blank", "one", "yes", "no"]
    results.export(tmp_path, names)
    again = datalog.load(tmp_path / "relations.dl").run(fact_directory=tmp_path)
    assert [(again.columns(name), again[name]) for name in names] == [
        (results.columns(name), results[name]) for name in names
    ]


def test_reserved_words_as_a_hosts_names(tmp_path):
    bounds = HostRelation("bounds", {"min": "number", "max": "number"}, lambda: [(0, 7)])
    datalog.parse("", host=[bounds]).run().export(tmp_path, ["bounds"])
    assert datalog.load(tmp_path / "relations.dl").run(fact_directory=tmp_path)["bounds"] == [(0, 7)]
    with pytest.raises(ValueError, match="reserved word"):
        datalog.parse("", host=[bounds._replace(name="range")])


def test_a_host_is_not_read_for_a_rule_that_cannot_hold(parse, calls):
    assert parse(".decl none(v: Value) r(n) :- size(v, n), none(v).").run()["r"] == []
    assert not calls


def test_a_host_can_give_floats_records_and_lattice_values():
    rows = [("%a", 0.5, (1, 4), frozenset("x")), ("%b", 2, None, frozenset("y"))]
    columns = {"value": "Value", "share": "float", "span": "Span", "tags": "PotentialValues"}
    asked = []
    host = [
        HostRelation("about", columns, lambda: rows),
        HostRelation(
            "inside", {"span": "Span", "n": "number"}, lookup=lambda bound: asked.append(bound) or [((1, 4), 2)]
        ),
    ]
    text = """.decl tags(all: PotentialValues<>) tags(t) :- about(_, _, _, t).
        r(v, share * 2, high, n) :- about(v, share, span, _), span = [_, high], inside(span, n)."""
    results = datalog.parse(text, host=host, types=TYPES | {"Span": "[low: number, high: number]"}, infer=True).run()
    assert results["r"] == [("%a", 1.0, 4, 2)]
    assert results["tags"] == [({"x", "y"},)]
    assert asked == [{"span": (1, 4)}]
    assert results.columns("about")[2] == Column("span", "Span", "Span")


def test_an_export_of_components_records_and_lattices_reads_back(tmp_path):
    text = """.comp C { .type T = Leaf {} | Node {name: symbol} .decl r(t: T, tags: PotentialValues<>) } .init c = C
        c.r($c.Node("a, b"), @singleton(1)). s([t, 1.5]) :- c.r(t, _)."""
    results = datalog.parse(text, infer=True).run()
    results.export(tmp_path, ["c.r", "s"])
    again = datalog.load(tmp_path / "relations.dl").run(fact_directory=tmp_path)
    assert again["c.r"] == [(datalog.Branch("c.Node", ("a, b",)), "{1}")]
    assert again["s"] == results["s"] == [((datalog.Branch("c.Node", ("a, b",)), 1.5),)]
