"""The engine against the naive evaluator, and the parser against mangled text."""

import random
import re
from collections import Counter, defaultdict
from contextlib import suppress
from functools import cache, reduce

import networkx
import pytest

from dfx import datalog
from dfx._errors import DfxError
from tests.oracles.datalog_programs import ENVIRONMENT, declaration, generate
from tests.oracles.naive_datalog import Kind, derive, evaluate, reads


def run_declared(program, monkeypatch, **options):
    declarations = " ".join(declaration(name, program.types[name]) for name in program.facts)
    return ENVIRONMENT.parse(f"{program.text}\n{declarations}").run(program.facts, **options)


def run_as_if_large(program, monkeypatch):
    """What happens only to large relations: new plans, sorted indexes, threads, and demand that is given up."""
    monkeypatch.setattr("dfx.datalog._evaluation.fixpoint.WORTH_PLANNING", 0)
    monkeypatch.setattr("dfx.datalog._evaluation.planner.COSTLY", 0)
    monkeypatch.setattr("dfx.datalog._evaluation.planner.FEW_MATCHES", 0)
    monkeypatch.setattr("dfx.datalog._core.plans.WORTH_DISTINCT", 0)
    monkeypatch.setattr("dfx.datalog._evaluation.choices.MOST_CANDIDATES", 2)
    monkeypatch.setattr("dfx.datalog._evaluation.passengers.LEAST_GROUP", 0)
    monkeypatch.setattr("dfx.datalog._evaluation.runtime.ROWS_FOR_THREADS", 1)
    monkeypatch.setattr("dfx.datalog._evaluation.demand.LEAST_ALLOWANCE", 3)
    monkeypatch.setattr("dfx.datalog._evaluation.demand.WHOLE_ALLOWANCE", 8)
    monkeypatch.setattr("dfx.datalog._evaluation.demand.ROWS_PER_INPUT", 0)
    return run_declared(program, monkeypatch, jobs=3)


def run_on_demand(program, monkeypatch):
    def hosted(name, rows):
        def lookup(bound):
            return [row for row in rows if all(row[int(column[1:])] == cell for column, cell in bound.items())]

        columns = {f"c{number}": type for number, type in enumerate(program.types[name])}
        return datalog.HostRelation(name, columns, rows=lambda: rows, lookup=lookup)

    return ENVIRONMENT.parse(program.text, host=[hosted(*fact) for fact in program.facts.items()]).run()


@pytest.mark.parametrize(("run", "first_seed"), [(run_declared, 100), (run_as_if_large, 1000), (run_on_demand, 2000)])
def test_rows_and_proofs_agree_with_the_naive_evaluator(run, first_seed, monkeypatch):
    steps = Counter()
    for seed in range(first_seed, first_seed + 60):
        program = generate(seed)
        steps += check_program(program, run(program, monkeypatch), f"seed {seed}:\n{program.text}")
    assert steps["rule"] > 300
    assert min(steps["joined"] + steps["widened"], steps["equivalence"]) > 0


def test_inlining_changes_no_row(monkeypatch):
    inlined = 0
    for seed in range(3000, 3060):
        program = generate(seed)
        reading = networkx.DiGraph((name, read) for name, _, body in program.rules.values() for read in reads(body))
        recursive = {name for cycle in networkx.simple_cycles(reading) for name in cycle}
        text = program.text
        for name in program.kinds.keys() - recursive:
            if program.kinds[name] == Kind():
                plain = re.search(rf"\.decl {name}\(.*?\)", text)[0]
                text, inlined = text.replace(plain, f"{plain} inline"), inlined + 1
        results = run_declared(program._replace(text=text), monkeypatch)
        check_program(program, results, f"seed {seed}:\n{text}", proved_rows=0)
    assert inlined > 30


def check_program(program, results, description, proved_rows=4):
    """The last relations are read first, so that the others are still computed on demand."""
    derived = [name for name in reversed(program.types) if name not in program.facts]
    found = cache(lambda name: results[program.prefix + name])
    proofs = [
        results.explain(program.prefix + name, row) for name in derived for row in found(name)[::-1][:proved_rows]
    ]
    expected = evaluate(list(program.rules.values()), program.kinds, program.facts, found)
    for name in derived:
        if name in program.counters:
            assert Counter(row[:-1] for row in found(name)) == Counter(row[:-1] for row in expected[name]), description
            assert sorted(row[-1] for row in found(name)) == list(range(len(found(name)))), description
        else:
            assert Counter(found(name)) == Counter(expected[name]), f"{name} of {description}"
    return Counter(step for proof in proofs for step in check_proof(proof, program, expected, []))


def check_proof(proof, program, complete, above):
    """Yield the kind of each step, once its premises are seen to be enough for it."""
    assert proof not in above
    name, row = proof.relation.removeprefix(program.prefix), proof.row
    premises = defaultdict(set)
    for premise in filter(lambda premise: premise.relation, proof.premises):
        premises[premise.relation.removeprefix(program.prefix)].add(premise.row)
        yield from check_proof(premise, program, complete, [*above, proof])
    if name in program.facts:
        assert row in program.facts[name]
        assert proof.location is None
    elif proof.location.line in program.rules:
        relation, head, body = program.rules[proof.location.line]
        length = -1 if name in program.counters else None
        rows = [each[:length] for round in (0, 1) for each in derive(head, body, premises, complete, round)]
        assert (name, row[:length]) in [(relation, each) for each in rows]
        yield "rule"
    elif program.kinds[name].is_equivalence:
        assert networkx.has_path(networkx.Graph((each[:1], each[1:]) for each in premises[name]), row[:1], row[1:])
        yield "equivalence"
    else:
        assert {each[:-1] for each in premises[name]} == {row[:-1]}
        is_join = reduce(program.kinds[name].join, [each[-1] for each in premises[name]]) == row[-1]
        assert str(proof).partition("\n")[0].endswith("[joined]" if is_join else "[widened]")
        yield "joined" if is_join else "widened"


SAMPLE = """
.type Node <: symbol .type Other <: symbol .type Any = Node | Other
.decl edge(a: Node, b: Node, weight: number) brie .decl same(a: Any, b: Any) eqrel .decl size(n: unsigned)
edge("a", "b", 0x10). edge("b", "c\\t", -2). size(3u). .output same(delimiter=",", headers=true)
.decl out(text: symbol, n: number)
same(a, b), same(b, a) :- edge(a, b, _), !(edge(b, a, _); a = b). .plan 0:(1)
out(cat(a, to_string(w)), strlen(b) / w ^ 2) :- edge(a, b, w), match("[a-z]+", a), !contains("x", substr(b, 0, 1)).
out(as(a, symbol), n) :- edge(a, _, _), n = sum w : { edge(a, _, w), w < max(1, 20) } + count : size(_).
.type List = [head: float, tail: List] .type Tree = Leaf {} | Fork {left: Tree, size: unsigned}
.comp Base<T> { .decl r(x: T, y: number) overridable choice-domain y r(x, 1) <= r(x, 2) :- true. }
.comp Part : Base<List> { .override r r([1.5, nil], autoinc()) :- size(_). } .init part = Part
.lattice Tree<> { Bottom -> $Leaf(), Top -> $Fork($Leaf(), 0) } .limitsize best(n=4)
.decl best(a: Node, tree: Tree<>, low: float<min>, seen: PotentialValues<>) .decl near(x: number, y: number) inline
near(x, x + 1). best(b, $Fork(t, 1), f + 0.5, @singleton(a)) :- best(a, t, f, _), edge(a, b, w), !near(w, ord(b)).
best(a, $Leaf(), m, @worst()) :- _ = max w : edge(a, _, w), m = mean h : part.r([h, _], _).
out("r", to_number(u) bshl i) :- size(u), i = range(0, 3), _ = min x : edge(_, _, x).
"""


def mangle(rng):
    words = re.findall(r'"[^"]*"|\d\.\d|choice-domain|\.?\w+|:-|<:|!=|<=|->|\S', SAMPLE)
    spare = [*words, *"\"\\#$@[]'\0\u00e9", "/*", "//", "1.5", "9" * 5000, "4294967295", "true", "false", "0", '"("']
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        at = rng.randrange(len(words))
        alike = [word for word in spare if word[0].isalnum() == words[at][0].isalnum()]
        words[at : at + 1] = rng.choice([[], [words[at], rng.choice(spare)], [rng.choice(alike)], [rng.choice(alike)]])
    return " ".join(words)


def run_and_explain(text, infer):
    rules = datalog.parse(text, infer=infer)
    results = rules.run(max_tuples=1000, max_work=10_000_000)
    return [str(results.explain(name, row)) for name in rules.relations for row in results[name][:2]]


def test_mangled_programs_run_or_get_an_error_of_ours():
    assert len(run_and_explain(SAMPLE, False)) == 10
    rng, accepted = random.Random(0), 0
    for number in range(600):
        with suppress(DfxError):
            accepted += bool(run_and_explain(mangle(rng), infer=number % 2))
    assert 10 < accepted < 300


@pytest.mark.filterwarnings("ignore:.*quoted field")
def test_mangled_fact_files_are_read_or_get_an_error_of_ours(tmp_path):
    rng, accepted = random.Random(0), 0
    pieces = [b"a\t1\n", b'"b",2\n', b"\t", b",", b'"', b"\r", b"\n", b"-", b"0x", b"7", b"\xff\xfe", b"\0", b"[", b" "]
    pieces += [b"]", b"nil", b"a\t[1, nil]\n", b'[["a", 1]]', b"\x1f\x8b", b"$", b"null", b"1e", b"."]
    for parameters in ("", 'delimiter=","', "rfc4180=true", 'headers=true, columns="1:0"', 'IO=jsonfile, name="r"'):
        for type in ("number", "float", "L"):
            rules = datalog.parse(
                f".type L = [n: number, rest: L] .decl r(s: symbol, n: {type}) .input r({parameters})"
            )
            for _ in range(60):
                path = tmp_path / ("r.json" if "json" in parameters else "r.facts")
                path.write_bytes(b"".join(rng.choices(pieces, k=rng.randrange(5))))
                with suppress(DfxError):
                    accepted += len(rules.run(fact_directory=tmp_path)["r"])
    assert accepted > 10
