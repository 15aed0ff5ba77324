"""Records and algebraic types."""

import pytest

from dfx import datalog
from dfx._errors import InputError
from dfx.datalog import Branch

TYPES = """
.type List = [head: number, tail: List]
.type Term = Zero {} | Add {left: Term, right: Term} | Named {name: symbol}
.decl list(l: List) .decl term(t: Term)
list(nil). list([1, nil]). list([2, [1, nil]]). term($Zero()). term($Add($Named("x"), $Zero)).
"""


def run(text):
    return datalog.parse(TYPES + text, infer=True).run()


@pytest.mark.parametrize(
    ("rule", "values"),
    [
        ("r(l) :- list(l).", [None, (1, None), (2, (1, None))]),
        ("r(x) :- list([x, _]).", [1, 2]),
        ("r(x) :- list(l), l = [_, [x, nil]].", [1]),
        ("r(x) :- x = range(0, 4), list([x, _]).", [1, 2]),
        ("r(x) :- x = range(0, 4), !list([x, _]).", [0, 3]),
        ("r(x) :- x = range(0, 4), !list([x, nil]).", [0, 2, 3]),
        ("r(l) :- list(l), l != [1, _], l != nil.", [(2, (1, None))]),
        ("r(n) :- n = count : list([_, _]).", [2]),
        ("r([x, x]) :- list([x, nil]).", [(1, 1)]),
        ("r(n) :- term($Add($Named(n), _)).", ["x"]),
        ("r($Add(t, t)) :- term(t), t != $Add(_, _).", [Branch("Add", (Branch("Zero"), Branch("Zero")))]),
        ("r(to_string(t)) :- term(t).", ["$Add($Named(x), $Zero)", "$Zero"]),
    ],
)
def test_building_and_matching(rule, values):
    assert run(rule)["r"] == [(value,) for value in values]


def test_equal_fields_of_other_types_stay_apart():
    results = run(".type F = [x: float] .type N = [x: number] .decl r(f: F, n: N) r([1], [1]).")
    assert [type(field) for (field,) in results["r"][0]] == [float, int]


def test_a_proof_spells_records_as_rules_do():
    results = run("r(a) :- term($Add(a, _)).")
    assert str(results.explain('r($Named("x"))')).splitlines()[1] == '  term($Add($Named("x"), $Zero))  [<rules>:5:64]'
    assert results.explain("list", [None]).text == "list(nil)"


def test_a_list_can_be_longer_than_python_can_nest(tmp_path):
    results = run("""
        .decl grown(n: number, l: List) grown(0, nil). grown(n + 1, [7, l]) :- grown(n, l), n < 1200.
        .decl r(l: List) r(l) :- grown(n, l), n >= 1199. .output r""")
    results.write(tmp_path)
    (tmp_path / "r.csv").rename(tmp_path / "r.facts")
    again = datalog.parse(TYPES + ".decl r(l: List) .input r").run(fact_directory=tmp_path)
    (shorter,), (longer,) = again["r"]
    assert longer[1] is shorter
    proof = results.explain("r", [longer])
    assert proof.premises[0].row[0] == 1200
    assert len(proof.text) < 1000


def test_values_from_python_are_checked():
    rules = datalog.parse(TYPES)
    cycle = [1, None]
    cycle[1] = cycle
    for relation, value in [
        ("list", (1,)),
        ("list", ("a", None)),
        ("list", cycle),
        ("term", Branch("One")),
        ("term", None),
    ]:
        with pytest.raises(InputError, match=f"a row of `{relation}` must be"):
            rules.run({relation: [(value,)]})
