"""Elements that are solved for each call site."""

import pytest

import dfx
from analyses.ranges import IntegerRange
from dfx.solver import PotentialValues

CALLEES = """util.global private mutable @g = 7 : i32
func.func private @same(%x: i32) -> i32 { return %x : i32 }
func.func private @inner(%x: i32) -> i32 { %y = arith.addi %x, %x : i32  return %y : i32 }
func.func private @outer(%x: i32) -> i32 { %y = func.call @inner(%x) : (i32) -> i32  return %y : i32 }
func.func @public(%x: i32) -> i32 { return %x : i32 }
func.func private @branch(%x: i32) -> i32 {
  %ten = arith.constant 10 : i32
  %small = arith.cmpi slt, %x, %ten : i32
  %y = scf.if %small -> i32 { scf.yield %x : i32 } else { scf.yield %ten : i32 }
  return %y : i32
}
func.func private @swap(%x: i32) -> i32 {
  %y = util.global.load @g : i32
  util.global.store %x, @g : i32
  return %y : i32
}
func.func private @recursive(%x: i32) -> i32 {
  %p = "util.unfoldable_constant"() <{value = true}> : () -> i1
  %y = scf.if %p -> i32 { scf.yield %x : i32 } else {
    %z = func.call @recursive(%x) : (i32) -> i32
    scf.yield %z : i32
  }
  return %y : i32
}
"""
PADDING = " ".join(f"%c{n} = arith.constant 0 : i32" for n in range(70))


def calling(callee):
    return dfx.parse(f"""{CALLEES}
    func.func private @large(%x: i32) -> i32 {{ {PADDING} return %x : i32 }}
    func.func @main() {{
      %c1 = arith.constant 1 : i32
      %c100 = arith.constant 100 : i32
      %a = func.call @{callee}(%c1) : (i32) -> i32
      %b = func.call @{callee}(%c100) : (i32) -> i32
      return
    }}""")


@pytest.mark.parametrize(
    ("callee", "expected"),
    [
        ("same", ["1", "100"]),
        ("outer", ["2", "200"]),
        ("public", ["1", "100"]),
        ("branch", ["1", "10"]),
        *((name, ["[1, 100]"] * 2) for name in ("swap", "recursive", "large")),
    ],
)
def test_ranges_tell_the_calls_of_a_small_function_apart(callee, expected):
    facts = dfx.solve(program := calling(callee))
    assert [str(facts[IntegerRange, program.value("@main", name)]) for name in ("%a", "%b")] == expected
    assert facts.validate(IntegerRange)


class Literals(dfx.ValueElement):
    """The literals that a value is computed from."""

    lattice = PotentialValues()
    most_ops_per_call = 20

    def initialize(self):
        for flow, key in self.sources():
            self.inherit(Literals, key, because="is passed on", at=flow.op)
        if (op := self.defining_op) and op.name == "arith.constant":
            self.join({op.attribute("value")}, "is a literal", op)
        for operand in op.operands if op and op.name == "arith.addi" else ():
            self.inherit(Literals, self.key_of(operand), because="is a sum", at=op)


def test_an_element_of_a_user_asks_for_it_and_why_names_the_calls():
    facts = dfx.solve(program := calling("outer"))
    first, second = (program.value("@main", name) for name in ("%a", "%b"))
    assert (facts[Literals, first], facts[Literals, second]) == ({1}, {100})
    assert facts[Literals, program.value("@inner", "%y")] == {1, 100}
    assert f"%y in the call at line 4 from line {second.location.line} is a sum" in str(facts.why(Literals, second))
    assert facts.validate(Literals)
