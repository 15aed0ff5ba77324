"""The engine against the naive evaluator, and the parser against mangled text."""

import random
import re
from contextlib import suppress

import pytest

from dfx import datalog
from dfx._errors import DfxError
from tests.oracles.datalog_programs import declaration, generate
from tests.oracles.naive_datalog import evaluate


def run_declared(program):
    declarations = "\n".join(declaration(name, program.arities[name]) for name in program.facts)
    return datalog.parse(f"{declarations}\n{program.text}").run(program.facts)


def run_on_demand(program):
    def hosted(name, rows):
        def lookup(bound):
            return [row for row in rows if all(row[int(column[1:])] == cell for column, cell in bound.items())]

        columns = {f"c{number}": "number" for number in range(program.arities[name])}
        return datalog.HostRelation(name, columns, rows=lambda: rows, lookup=lookup)

    return datalog.parse(program.text, host=[hosted(*fact) for fact in program.facts.items()]).run()


@pytest.mark.parametrize("run", [run_declared, run_on_demand])
@pytest.mark.parametrize("batch", range(4))
def test_rows_and_proofs_agree_with_the_naive_evaluator(run, batch):
    derived = 0
    for seed in range(batch * 50, batch * 50 + 50):
        program = generate(seed)
        expected, results = evaluate(program.strata, program.facts), run(program)
        for name in program.arities.keys() - program.facts.keys():
            assert results[name] == sorted(expected[name]), f"{name} of seed {seed}:\n{program.text}"
            derived += len(expected[name])
            for row in sorted(expected[name])[-2:]:
                check_proof(results.explain(name, row), expected, program.facts, [])
    assert derived > 500


def check_proof(proof, rows, facts, above):
    assert proof not in above
    if proof.relation:
        assert proof.row in rows[proof.relation]
        assert (proof.location is None) == (proof.relation in facts)
    for premise in proof.premises:
        check_proof(premise, rows, facts, [*above, proof])


SAMPLE = """
.type Node <: symbol .type Other <: symbol .type Any = Node | Other
.decl edge(a: Node, b: Node, weight: number) brie .decl same(a: Any, b: Any) eqrel .decl size(n: unsigned)
edge("a", "b", 0x10). edge("b", "c\\t", -2). size(3u). .output same(delimiter=",", headers=true)
.decl out(text: symbol, n: number)
same(a, b), same(b, a) :- edge(a, b, _), !(edge(b, a, _); a = b). .plan 0:(1)
out(cat(a, to_string(w)), strlen(b) / w ^ 2) :- edge(a, b, w), match("[a-z]+", a), !contains("x", substr(b, 0, 1)).
out(as(a, symbol), n) :- edge(a, _, _), n = sum w : { edge(a, _, w), w < max(1, 20) } + count : size(_).
out("r", to_number(u) bshl i) :- size(u), i = range(0, 3), _ = min x : edge(_, _, x).
"""


def mangle(rng):
    words = re.findall(r'"[^"]*"|\.?\w+|:-|<:|!=|\S', SAMPLE)
    spare = [*words, *"\"\\#$@[]'\0\u00e9", "/*", "//", "1.5", "9" * 5000, "4294967295", "true", "false", "0", '"("']
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        at = rng.randrange(len(words))
        alike = [word for word in spare if word[0].isalnum() == words[at][0].isalnum()]
        words[at : at + 1] = rng.choice([[], [words[at], rng.choice(spare)], [rng.choice(alike)], [rng.choice(alike)]])
    return " ".join(words)


def run_and_explain(text, infer):
    rules = datalog.parse(text, infer=infer)
    results = rules.run(max_tuples=1000)
    return [str(results.explain(name, row)) for name in rules.relations for row in results[name][:2]]


def test_mangled_programs_run_or_get_an_error_of_ours():
    assert len(run_and_explain(SAMPLE, False)) == 7
    rng, accepted = random.Random(0), 0
    for number in range(1000):
        with suppress(DfxError):
            accepted += bool(run_and_explain(mangle(rng), infer=number % 2))
    assert 10 < accepted < 500


def test_mangled_fact_files_are_read_or_get_an_error_of_ours(tmp_path):
    rng, accepted = random.Random(0), 0
    pieces = [b"a\t1\n", b'"b",2\n', b"\t", b",", b'"', b"\r", b"\n", b"-", b"0x", b"7", b"\xff\xfe", b"\0", b"[", b" "]
    for parameters in ("", 'delimiter=","', "rfc4180=true", 'headers=true, columns="1:0"'):
        rules = datalog.parse(f".decl r(s: symbol, n: number) .input r({parameters})")
        for _ in range(200):
            (tmp_path / "r.facts").write_bytes(b"".join(rng.choices(pieces, k=rng.randrange(6))))
            with suppress(DfxError):
                accepted += len(rules.run(fact_directory=tmp_path)["r"])
    assert accepted > 10
