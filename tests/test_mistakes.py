"""Mistakes that are easy to make in a plugin, and that must not pass in silence."""

import math

import pytest

import dfx
from analyses.ranges import IntegerRange
from dfx import Plan, rewrite
from dfx.dialects import Dialect, Row
from dfx.solver import ANYTHING, NOTHING, Boolean, PotentialValues

TEXT = """func.func @f(%x: i32) -> i32 {
  %y = arith.addi %x, %x : i32
  return %y : i32
}"""
TABLE = Dialect("arith", {"arith.addi": Row(effects=(), constant="mine")})


def test_a_misspelt_method():
    class Misspelt(dfx.ValueElement):
        lattice = Boolean()

        def initialise(self):
            self.join(False)

    with pytest.raises(dfx.DfxError, match="nothing calls the method initialise of Misspelt; did you mean initialize"):
        dfx.solve(dfx.parse(TEXT), Misspelt)


def test_a_helper_with_a_like_name_is_no_mistake():
    class Helped(dfx.ValueElement):
        lattice = Boolean()

        def initialize(self):
            self.updates()

        def updates(self):
            self.join(False)

    program = dfx.parse(TEXT)
    assert dfx.solve(program)[Helped, program.value("@f", "%x")] is False


def test_inheriting_from_another_lattice_needs_a_transfer():
    class Small(dfx.ValueElement):
        lattice = Boolean()

        def initialize(self):
            self.inherit(IntegerRange, self.value)

    with pytest.raises(dfx.DfxError, match="its lattice is Boolean and that of IntegerRange is Ranges; give `inherit`"):
        dfx.solve(dfx.parse(TEXT), Small)


@pytest.mark.parametrize("extreme", [ANYTHING, NOTHING])
def test_anything_and_nothing_have_no_truth(extreme):
    with pytest.raises(TypeError, match=f"test for it with `is {extreme!r}`"):
        bool(extreme)


def test_potential_values_keep_both_zeros():
    lattice = PotentialValues()
    both = lattice.join({0.0}, {-0.0, 1.0})
    assert sorted(math.copysign(1, each) for each in both if not abs(each)) == [-1, 1]
    assert lattice.join({-0.0, 1.0}, {0.0}) == lattice.join(both, {-0.0}) == lattice.join({0.0}, both) == both
    assert not lattice.covers(frozenset({0.0}), frozenset({-0.0}))
    assert len(lattice.join({-0.0}, {-0.0})) == 1


def test_a_misspelt_op():
    program = dfx.parse(TEXT)
    assert program.ops("arith.addf", "memref.lod") == []
    for name in ("arith.adddi", "arth.addi", "addi"):
        with pytest.raises(dfx.InputError, match=rf"there is no op called {name}; did you mean arith\.addi\?"):
            program.ops(name)


def test_a_rewrite_uses_the_tables_beside_it():
    @rewrite
    def look(facts):
        assert facts.explorer.row(*facts.program.ops("arith.addi")).constant == "mine"
        return Plan(facts.program)

    assert look(dfx.parse(TEXT)) == []


def test_a_failed_erasure_names_the_rewrite_and_both_places():
    @rewrite
    def careless(facts):
        plan = Plan(facts.program)
        plan.erase(*facts.program.ops("arith.addi"))
        return plan

    with pytest.raises(dfx.DfxError) as raised:
        careless(dfx.parse(TEXT))
    assert str(raised.value).startswith("<string>:2:8: error: in the rewrite careless: ")
    assert str(raised.value).endswith("arith.addi cannot be erased, because func.return at <string>:3:3 still uses it")


def test_a_rewrite_that_makes_progress_has_no_cap():
    @rewrite
    def drop_unused(facts):
        plan = Plan(facts.program)
        for op in facts.program.ops("arith.addi"):
            if not op.result.uses:
                plan.erase(op)
        return plan

    chain = "".join(f"%v{n + 1} = arith.addi %v{n}, %v{n} : i32\n" for n in range(150))
    drop_unused(program := dfx.parse(f"func.func @f(%v0: i32) {{\n{chain}return }}"))
    assert program.ops("arith.addi") == []


@pytest.mark.parametrize(
    ("step", "message"), [(lambda n: (n + 1) % 3, "goes round in a circle"), (lambda n: n + 1, "is no nearer an end")]
)
def test_one_that_does_not_is_stopped(step, message):
    @rewrite
    def count(facts):
        plan, (op,) = Plan(facts.program), facts.program.ops("arith.addi")
        plan.set_attribute(op, "n", step(op.attribute("n", 0)))
        return plan

    with pytest.raises(dfx.DfxError, match=message):
        count(dfx.parse(TEXT))
