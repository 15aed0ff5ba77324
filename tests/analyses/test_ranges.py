import itertools
import json
import random
import re

import pytest

import dfx
from analyses.ranges import IntegerRange, Range, division_cannot_trap, is_not_negative, runs_at_least_once, trips_of
from analyses.ranges._arithmetic import BINARY, PREDICATES, compare, satisfying
from analyses.ranges._range import widen
from benchmarks.analyses import blocks
from dfx.cli import main
from dfx.explorer import Segment
from dfx.interpreter import Trap
from dfx.interpreter import _integers as integers
from dfx.solver import BudgetWarning, check_laws

CONSTANTS = "\n".join(f"%c{n} = arith.constant {n} : index" for n in (-1, 0, 1, 2, 3, 4, 10, 100))
COUNT = "%next = arith.addi %i, %c1 : index"


def function(body, before=""):
    arguments = "%n: index, %b: i8, %c: i1, %m: memref<?x4xf32>"
    return f"{before}\nfunc.func @f({arguments}) {{\n{CONSTANTS}\n{body}\nreturn\n}}"


def random_range(rng, width):
    starts = [rng.randrange(1 << width) for _ in range(rng.randint(1, 2))]
    return Range.of(width, *((start, start + rng.choice([0, 0, 1, 2, 5, 9])) for start in starts))


def members(found):
    return [number for low, high in found.spans() for number in range(low, high + 1)]


def test_lattice_laws():
    rng = random.Random(0)
    check_laws(IntegerRange.lattice, [random_range(rng, 4) for _ in range(14)])


ONE_RESULT = [name for name in BINARY if name.endswith("i")]
TWO_RESULTS = {
    "addui_extended": ["addi", "carry"],
    "mulsi_extended": ["muli", "mulsi_high"],
    "mului_extended": ["muli", "mului_high"],
}


@pytest.mark.parametrize("width", [1, 2, 3, 5])
@pytest.mark.parametrize("name", [*ONE_RESULT, *TWO_RESULTS])
def test_an_op_gives_all_its_outcomes_and_is_exact_on_constants(name, width):
    rng = random.Random(name)
    for _ in range(60):
        a, b = random_range(rng, width), random_range(rng, width)
        found = [BINARY[function](a, b) for function in TWO_RESULTS.get(name, [name])]
        for x, y in itertools.product(members(a), members(b)):
            try:
                outcomes = integers.binary(name, x, y, width)
            except Trap:
                continue
            for outcome, bound in zip(outcomes, found, strict=True):
                assert outcome in bound, (a, b, x, y)
                poison = name.startswith("sh") and not 0 <= y % (1 << width) < width
                assert a.constant is None or b.constant is None or poison or bound.constant is not None


@pytest.mark.parametrize("width", [1, 3, 4])
@pytest.mark.parametrize("predicate", PREDICATES)
def test_comparisons_are_exact(predicate, width):
    rng = random.Random(predicate)
    for _ in range(80):
        a, b = random_range(rng, width), random_range(rng, width)
        runs = [(x, integers.compare(predicate, x, y, width)) for x in members(a) for y in members(b)]
        assert compare(predicate, a, b) == Range.of(1, *((holds, holds) for _, holds in runs))
        assert satisfying(a, predicate, b) == Range.of(width, *((x, x) for x, holds in runs if holds))


def test_widening_ends():
    value, rounds = Range.of(64, (5, 5)), 0
    while value != Range.full(64):
        grown = Range.of(64, *((low - 1, high + 1) for low, high in value.spans()))
        value, rounds = widen(value, grown), rounds + 1
    assert rounds < 12


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("%k = arith.constant 127 : i8\n%x = arith.addi %k, %k overflow<nsw> : i8", "-2"),
        ("%t = arith.constant true\n%x = arith.extsi %t : i1 to i8", "-1"),
        ("%t = arith.constant true\n%x = arith.addi %t, %t : i1", "false"),
        ("%x = arith.index_castui %b : i8 to index", "[0, 255]"),
        ("%x = arith.index_cast %b : i8 to index", "[-128, 127]"),
        ("%k = arith.constant 0x7fffffffffffffff : index\n%x = arith.addi %k, %c1 : index", "min"),
        ("%k = arith.constant -5 : i128\n%x = arith.trunci %k : i128 to i8", "-5"),
        ("%x = arith.select %c, %c-1, %c4 : index", "-1 or 4"),
        ("%t = arith.cmpi sgt, %n, %c0 : index\n%x = arith.select %t, %n, %c1 : index", "[1, max]"),
        ("%x = arith.cmpi ult, %c-1, %c4 : index", "false"),
        ("%k = llvm.mlir.constant(15 : i8) : i8\n%x = llvm.and %b, %k : i8", "[0, 15]"),
        ("%x = memref.dim %m, %c0 : memref<?x4xf32>", "[0, max]"),
        ("%x = memref.dim %m, %c1 : memref<?x4xf32>", "4"),
        ("%a = memref.alloc(%c10) : memref<2x?xi8>\n%x = memref.dim %a, %c1 : memref<2x?xi8>", "10"),
        ("%x = affine.apply affine_map<(d0)[s0] -> (-d0 + (s0 mod 8) * -2 - 1)>(%c3)[%n]", "[-18, -4]"),
        ("%x = affine.min affine_map<(d0) -> (d0 ceildiv 3, 16)>(%c10)", "4"),
        ("%x = affine.max affine_map<()[s0] -> (s0, 1)>()[%n]", "[1, max]"),
        ("scf.for %x = %c1 to %c100 step %c10 {}", "[1, 91]"),
        ("scf.for %x = %c0 to %n step %c2 {}", "[0, max-1]"),
        ("scf.for %x = %c4 to %c4 step %c2 {}", "nothing"),
        ("%l = arith.constant 100 : i8\n%u = arith.constant 200 : i8\n%s = arith.constant 1 : i8\n"
         "scf.for unsigned %x = %l to %u step %s : i8 {}", "[-128, -57] or [100, 127]"),
        ("affine.for %x = 2 to min affine_map<()[s0] -> (s0, 9)>()[%n] {}", "[2, 8]"),
        ("affine.parallel (%y, %x) = (0, max(%c3, 1)) to (%n, 8) {}", "[3, 7]"),
        ("%k = arith.constant 1 : i8\n"
         '%x = affine.parallel (%y) = (0) to (8) reduce ("addi") -> i8 { affine.yield %k : i8 }', "anything"),
        ("scf.parallel (%y, %x) = (%c0, %c2) to (%n, %c4) step (%c1, %c1) {}", "[2, 3]"),
        ("scf.forall (%y, %x) in (7, %c4) {}", "[0, 3]"),
        (f"%x = scf.for %j = %c0 to %n step %c1 iter_args(%i = %c0) -> index {{ {COUNT}\nscf.yield %next : index }}",
         "anything"),
        ("%x = scf.while (%j = %c0) : (index) -> index { %t = arith.cmpi slt, %j, %c100 : index\n"
         f"scf.condition(%t) %j : index }} do {{ ^bb0(%i: index): {COUNT}\nscf.yield %next : index }}", "100"),
        ("cf.br ^head(%c0 : index)\n^head(%i: index): %t = arith.cmpi slt, %i, %n : index\n"
         f"cf.cond_br %t, ^body, ^end(%i : index)\n^body: {COUNT}\ncf.br ^head(%next : index)\n^end(%x: index):",
         "[0, max]"),
        (f"cf.br ^head(%c0 : index)\n^head(%i: index): {COUNT}\n%t = arith.cmpi slt, %next, %c100 : index\n"
         "cf.cond_br %t, ^head(%next : index), ^end(%i : index)\n^end(%x: index):", "[0, 99]"),
        ("%t = arith.cmpi ult, %n, %c4 : index\ncf.assert %t, \"\"\n%x = arith.addi %n, %c1 : index", "[1, 4]"),
        ("%t = arith.cmpi ult, %n, %c4 : index\n%x = arith.addi %n, %c1 : index\ncf.assert %t, \"\"", "anything"),
        ("%t = arith.cmpi ult, %n, %c4 : index\ncf.cond_br %t, ^a, ^a\n^a: %x = arith.addi %n, %c1 : index",
         "anything"),
    ],
)  # fmt: skip
def test_range(body, expected):
    program = dfx.parse(function(body))
    value = program.value("@f", "%x")
    assert str(dfx.solve(program)[IntegerRange, value]) == expected
    assert str(dfx.solve(program, IntegerRange)[IntegerRange, value]) == expected


@pytest.mark.parametrize(("visibility", "expected"), [("private", "[0, 49]"), ("", "anything")])
def test_many_calls_are_no_cycle(visibility, expected):
    callee = f"func.func {visibility} @g(%a: index) -> index {{ return %a : index }}"
    calls = (f"%k{n} = arith.constant {n} : index\n%x{n} = call @g(%k{n}) : (index) -> index" for n in range(50))
    program = dfx.parse(function("\n".join(calls), callee))
    assert str(dfx.solve(program)[IntegerRange, program.value("@g", "%a")]) == expected


def test_a_global_and_an_uncalled_function_hold_anything():
    before = "util.global private mutable @g = 7 : index\nfunc.func private @unused(%a: index) { return }"
    program = dfx.parse(function("util.global.store %c1, @g : index\n%x = util.global.load @g : index", before))
    facts = dfx.solve(program)
    assert 7 in facts[IntegerRange, program.value("@f", "%x")]
    assert facts[IntegerRange, program.value("@unused", "%a")] == Range.full(64)


SMALL = "%s = arith.remui %n, %c100 : index\n"
POSITIVE = "%t = arith.cmpi sgt, %n, %c0 : index\n"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("scf.for %i = %c0 to %c4 step %c1 {}", True),
        ("scf.for %i = %c4 to %c4 step %c1 {}", False),
        ("scf.for %i = %c0 to %n step %c1 {}", False),
        ("scf.for %i = %c-1 to %c4 step %c1 {}", True),
        ("scf.for unsigned %i = %c-1 to %c4 step %c1 {}", False),
        (SMALL + "%e = arith.addi %c4, %s : index\nscf.for %i = %s to %e step %c1 {}", True),
        (SMALL + "%e = arith.addi %s, %s : index\nscf.for %i = %s to %e step %c1 {}", False),
        ("%e = arith.addi %n, %c4 : index\nscf.for %i = %n to %e step %c1 {}", False),
        ("affine.for %i = 0 to 1 {}", True),
        ("scf.forall (%i, %j) in (4, %n) {}", False),
        ("scf.execute_region { scf.yield }", False),
    ],
)
def test_runs_at_least_once(body, expected):
    program = dfx.parse(function(body))
    loop = program.function("@f").regions[0][0].ops[-2]
    assert runs_at_least_once(dfx.solve(program), loop) is expected


@pytest.mark.parametrize(
    ("body", "least", "most"),
    [
        ("scf.for %i = %c0 to %c10 step %c4 {}", 3, 3),
        ("scf.for %i = %c4 to %c0 step %c1 {}", 0, 0),
        ("scf.for %i = %c0 to %n step %c1 {}", 0, None),
        (SMALL + "scf.for %i = %c-1 to %s step %c10 {}", 1, 10),
        (SMALL + "%e = arith.addi %c4, %s : index\nscf.for %i = %s to %e step %c1 {}", 4, 4),
        ("scf.forall (%i, %j) in (4, 3) {}", 12, 12),
        ("scf.execute_region { scf.yield }", 0, None),
    ],
)
def test_trips_of_an_op(body, least, most):
    program = dfx.parse(function(body))
    trips = trips_of(dfx.solve(program), program.function("@f").regions[0][0].ops[-2])
    assert (trips.least, trips.most) == (least, most)


def test_trips_of_a_cycle_of_branches():
    test = "%t = arith.cmpi slt, %next, %c10 : index\ncf.cond_br %t, ^head(%next : index), ^end"
    program = dfx.parse(function(f"cf.br ^head(%c0 : index)\n^head(%i: index):\n{COUNT}\n{test}\n^end:"))
    facts = dfx.solve(program)
    head = facts.explorer.control_flow.segment(program.value("@f", "%i").block)
    assert trips_of(facts, [head]).number == 10


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("%x = arith.divsi %n, %c4 : index", True),
        ("%x = arith.divui %c4, %n : index", False),
        ("%x = arith.remsi %n, %c-1 : index", False),
        ("%x = arith.divui %n, %c-1 : index", True),
        (SMALL + "%x = arith.divsi %s, %c-1 : index", True),
        ("%d = arith.maxui %n, %c1 : index\n%x = arith.remui %n, %d : index", True),
        (POSITIVE + "scf.if %t { %d = arith.addi %n, %c0 : index\n%x = arith.divui %c4, %d : index }", False),
        ("%v = arith.constant dense<0> : vector<2xi8>\n%x = arith.divui %v, %v : vector<2xi8>", False),
    ],
)
def test_division_cannot_trap(body, expected):
    program = dfx.parse(function(body))
    assert division_cannot_trap(dfx.solve(program), program.value("@f", "%x").defining_op) is expected


def test_questions_do_not_rely_on_the_enclosing_condition():
    program = dfx.parse(function(SMALL + POSITIVE + "scf.if %t { %x = arith.subi %n, %c1 : index }"))
    facts, value = dfx.solve(program), program.value("@f", "%x")
    assert str(facts[IntegerRange, value]) == "[0, max-1]"
    assert not is_not_negative(facts, value)
    assert is_not_negative(facts, program.value("@f", "%s"))
    assert not is_not_negative(facts, program.value("@f", "%m"))


def test_a_chain_asked_from_its_end_takes_linear_work():
    links = (f"%k{n} = arith.constant {n} : index\n%x{n} = arith.select %c, %x{n - 1}, %k{n} : index"
             for n in range(1, 2001))  # fmt: skip
    program = dfx.parse(function("%x0 = arith.constant 0 : index\n" + "\n".join(links)))
    facts = dfx.solve(program)
    assert facts[IntegerRange, program.value("@f", "%x2000")].signed == (0, 2000)
    assert facts.updates < 10_000


def test_a_spent_budget_gives_anything():
    program = dfx.parse(function("%x = arith.addi %c1, %c2 : index"))
    with pytest.warns(BudgetWarning):
        assert dfx.solve(program, budget=1)[IntegerRange, program.value("@f", "%x")] == Range.full(64)


def test_commands(tmp_path, capsys):
    path = tmp_path / "f.mlir"
    path.write_text(function(SMALL + "%x = arith.addi %s, %c1 : index"))
    assert main(["analyze", "ranges", str(path), "--json"]) == 0
    rows = {row["value"]: row for row in json.loads(capsys.readouterr().out)}
    assert (rows["%x"]["min"], rows["%x"]["max"]) == (1, 100)
    assert main(["why", str(path), "@f", "%x", "--analysis", "ranges"]) == 0
    chain = re.findall(r"^  (%\w+) is", capsys.readouterr().out, re.MULTILINE)
    assert chain == ["%x", "%s", "%n"]
    assert main(["why", str(path), "@f", "%m", "--analysis", "ranges"]) == 1
    assert "has the type memref<?x4xf32>" in capsys.readouterr().err


def test_a_question_in_the_middle_of_a_cycle_gets_the_same_answer():
    loop = (
        f"cf.br ^head(%c0 : index)\n^head(%i: index): {COUNT}\n%t = arith.cmpi ult, %next, %c10 : index\n"
        "cf.cond_br %t, ^head(%next : index), ^end\n^end:"
    )
    program = dfx.parse(function(loop))
    whole = dfx.solve(program, IntegerRange)
    for value in IntegerRange.positions(whole):
        assert dfx.solve(program)[IntegerRange, value] == whole[IntegerRange, value]


def test_a_block_with_many_ways_in_asks_about_each_only_a_few_times(monkeypatch):
    asked, ask = [], IntegerRange.ask
    program = dfx.parse(blocks(900, "^b1"))
    monkeypatch.setattr(IntegerRange, "ask", lambda self, *about: asked.append(self.position) or ask(self, *about))
    dfx.solve(program).states(IntegerRange)
    assert 0 < sum(isinstance(each, Segment) for each in asked) < 2000


def test_a_counter_is_monotone_in_its_step():
    program = dfx.parse("""func.func @f() {
      %c0 = arith.constant 0 : index
      %c8 = arith.constant 8 : index
      %c64 = arith.constant 64 : index
      scf.for %i = %c0 to %c64 step %c8 {}
      return
    }""")
    assert "5 orders" in dfx.solve(program).validate(IntegerRange)
    with pytest.warns(BudgetWarning):
        assert str(dfx.solve(program, budget=0).state(IntegerRange, program.value("@f", "%i"))) == "anything"
