"""The alignment of integers. test_soundness.py checks it against runs."""

import pytest

import dfx
from analyses.alignment import MOST_ALIGNED, Alignment, alignment_of
from analyses.formulas import formula_of
from analyses.relations import query


def solved(body, before=""):
    constants = "\n".join(f"%c{number} = arith.constant {number} : index" for number in (0, 2, 3, 4, 12, 48, 64))
    text = f"{before}\nutil.func public @f(%n: index, %p: i1) {{\n{constants}\n%x = arith.muli %n, %c48 : index\n{body}"
    program = dfx.parse(text + "\nutil.return\n}")
    return dfx.solve(program), program.value("@f", "%y")


@pytest.mark.parametrize(
    ("op", "alignment"),
    [
        ("arith.addi %x, %c12 : index", 4),
        ("arith.addi %x, %c0 : index", 16),
        ("arith.muli %x, %x : index", 256),
        ("arith.muli %n, %c0 : index", MOST_ALIGNED),
        ("arith.shli %n, %c3 : index", 8),
        ("arith.shli %x, %c64 : index", 1),
        ("arith.shrui %x, %c3 : index", 2),
        ("arith.divui %x, %c4 : index", 4),
        ("arith.divui %x, %c3 : index", 1),
        ("arith.divsi %x, %c64 : index", 1),
        ("arith.remui %x, %c64 : index", 16),
        ("arith.andi %n, %c64 : index", 64),
        ("arith.select %p, %x, %c12 : index", 4),
        ("arith.index_cast %x : index to i8", 16),
        ("util.align %n, %c64 : index", 64),
        ("util.align %n, %c48 : index", 1),
        ("affine.apply affine_map<(i) -> (i * 6 + 64)>(%x)", 32),
        ("util.assume.int %n<udiv = 24> : index", 8),
        ("util.assume.int %n[<udiv = 32>, <umax = 9>] : index", 1),
        ("util.assume.int %x<udiv = 2> : index", 16),
    ],
)
def test_arithmetic(op, alignment):
    facts, value = solved(f"%y = {op}")
    assert facts[Alignment, value] == alignment


def test_a_loop_counts_in_steps_and_carries_a_sum():
    facts, total = solved("""%y = scf.for %i = %c64 to %n step %c48 iter_args(%sum = %c0) -> index {
      %next = arith.addi %sum, %i : index
      scf.yield %next : index
    }""")
    assert facts[Alignment, total] == 16


@pytest.mark.parametrize(
    ("declaration", "alignment"),
    [("private mutable @g", 16), ("private mutable @g = 4 : index //", 4), ("public mutable @g", 1)],
)
def test_a_global_holds_its_initial_value_and_what_is_stored(declaration, alignment):
    body = "%y = util.global.load @g : index\nutil.global.store %x, @g : index"
    facts, value = solved(body, f"util.global {declaration} : index")
    assert facts[Alignment, value] == alignment


def test_a_formula_a_relation_and_a_reason():
    facts, value = solved("%y = arith.addi %x, %c12 : index")
    assert alignment_of(facts, formula_of(facts, value)) == 4
    assert (value, 4) in query(facts, "found(v, n) :- aligned(v, n).")
    assert [step.at.name for step in facts.why(Alignment, value).steps] == ["arith.addi", "arith.constant"]
