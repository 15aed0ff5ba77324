"""The ready-declared relations: on one small program row by row, and on generated ones against direct answers."""

from itertools import product
from pathlib import Path

import pytest

import dfx
from analyses.alias import Alias, alias, is_pointer
from analyses.relations import RELATIONS, query
from dfx.interpreter import Observer, run
from dfx.query import Query
from tests.oracles.buffer_programs import Generator

TEXT = """memref.global @table : memref<2xi8>
func.func private @id(%x: memref<4xf32>) -> memref<4xf32> { return %x : memref<4xf32> }
func.func @main(%n: index) -> memref<4xf32> {
  %c1 = arith.constant 1 : index loc("model.py":7:3)
  %wide = arith.constant 18446744073709551616 : i128
  %a = memref.alloc() : memref<4xf32>
  scf.for %i = %c1 to %n step %c1 {
    %x = memref.load %a[%i] : memref<4xf32>
  }
  %g = memref.get_global @table : memref<2xi8>
  %r = call @id(%a) : (memref<4xf32>) -> memref<4xf32>
  return %r : memref<4xf32>
}"""
LOAD, LOOP, CALL = "@main memref.load:8", "@main scf.for:7", "@main func.call:11"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f'op("{LOAD}", x)', ["memref.load"]),
        ('value("@main %x", x)', ["f32"]),
        (f'operand("{LOAD}", 1, x)', ["@main %i"]),
        (f'result("{LOAD}", 0, x)', ["@main %x"]),
        ('argument(x, 0, "@main %i")', [f"{LOOP} ^0.0"]),
        ('defined_by("@main %i", x)', [LOOP]),
        ('attribute(_, "callee", x)', ["@id"]),
        ("constant(_, x)", [1]),
        (f'location("{LOAD}", "<string>", x, 10)', [8]),
        ('source(_, "model.py", x, 3)', [7]),
        (f'in_block("{LOOP}", "@main ^0.0", x)', [3]),
        (f'parent("{LOAD}", x)', [LOOP]),
        (f'inside("{LOAD}", x)', ["@<module> builtin.module/1", "@main", LOOP]),
        ("loop(x)", [LOOP]),
        ("in_loop(_, x)", [LOOP]),
        ("function(_, x)", ["id", "main"]),
        (f'in_function("{LOAD}", x)', ["@main"]),
        ('call(x, "@id")', [CALL]),
        ('calls("@main", x)', ["@id"]),
        ('flow(x, "@main %r", "result", _)', ["@id (result 0)"]),
        ('flow_entry(x, "public", "@main")', ["@main %n"]),
        ('flow_exit(x, "public", "@main")', ["@main (result 0)"]),
        (f'(x = "{LOOP}"; x = "{LOAD}"), dominates(x, "{CALL}")', [LOOP]),
        (f'(x = "{CALL}"; x = "{LOAD}"), post_dominates(x, "{LOOP}")', [CALL]),
        ("static_size(_, x)", [2, 16]),
        ('ranges("@main %i", x, _)', [1]),
        ('ranges("@main %wide", x, _)', []),
        ('points_to("@main %r", "allocation", x)', ["@main %a"]),
        ('points_to("@main %g", "global", x)', ["@<module> memref.global:1"]),
        ('alias("@main %a", x, "must")', ["@main %a", "@main %r"]),
        ('escape("@main %a", x, _)', ["returned"]),
        (f'value(x, _), outlives(x, "{LOOP}"), static_size(x, 2)', ["@main %g"]),
        (f'effect("{LOAD}", "read", x)', ["@main %a"]),
        (f'hazard("{LOAD}", x)', ["may_be_undefined"]),
    ],
)
def test_rows_and_their_proofs(body, expected):
    answers = query(dfx.parse(TEXT), f"r(x) :- {body}.")
    assert [x for (x,) in answers.printed("r")] == expected
    for row in answers:
        assert answers.explain("r", row).premises


@pytest.mark.parametrize("seed", range(6))
def test_alias_finds_every_pair_from_either_side(seed):
    program = dfx.parse(Generator(seed).program(8))
    facts = dfx.solve(program)
    pairs = [(a, b) for a, b in product(filter(is_pointer, program.values()), repeat=2) if a.function is b.function]
    expected = {(a, b, kind) for a, b in pairs if (kind := alias(facts, a, b).kind) is not Alias.NO}
    answers = query(facts, "l(a, b, k) :- value(a, _), alias(a, b, k). r(a, b, k) :- value(b, _), alias(a, b, k).")
    assert set(answers["l"]) == set(answers["r"]) == expected


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_every_relation_lists_and_explains(seed):
    answers = query(dfx.parse(Generator(seed).program()), "")
    for relation in Query("", RELATIONS).offered.values():
        for row in answers[relation.name][::7] if relation.can_be_listed else ():
            assert bool(answers.explain(relation.name, row).premises) == bool(relation.why)


class Trace(Observer):
    """Each two uses of one definition of a pointer, in the order that one call made them."""

    def __init__(self):
        self.users, self.seen = {}, set()

    def defined(self, value, values):
        self.users[id(values), value] = set()

    def entered(self, place, values):
        for value in filter(is_pointer, dict.fromkeys(getattr(place, "operands", ()))):
            self.seen.update((earlier, place, value) for earlier in self.users[id(values), value])
            self.users[id(values), value].add(place)


def test_may_follow_covers_what_runs():
    total = 0
    for seed in range(25):
        generator, trace = Generator(seed), Trace()
        program = dfx.parse(generator.program())
        run(program, "@main", generator.arguments(), observer=trace)
        rules = "r(a, b, v) :- points_to(v, _, _), operand(a, _, v), operand(b, _, v), may_follow(a, b, v)."
        assert trace.seen <= set(query(program, rules))
        total += len(trace.seen)
    assert total > 200


def test_the_manual_has_every_relation_with_its_columns():
    page = (Path(__file__).parents[2] / "docs" / "queries.md").read_text()
    for relation in Query("", RELATIONS).offered.values():
        assert f"`{relation.name}({', '.join(relation.columns)})`" in page
