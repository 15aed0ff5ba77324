"""What an analysis claims about a value is held against runs."""

import pytest

import dfx
from analyses.alias import PointsTo
from analyses.alignment import Alignment
from analyses.constants import Constant
from analyses.ranges import IntegerRange
from dfx.dialects import Apply, Dialect, Row, allocates
from dfx.interpreter import RunRule
from dfx.solver import Boolean
from dfx.validation import ValidationError, validate_analysis
from tests.oracles.buffer_programs import Generator

TEXT = """func.func @f(%x: i32, %m: memref<4xf32>) {
  %y = "my.next"(%x) : (i32) -> i32
  %same = "my.view"(%m) : (memref<4xf32>) -> memref<4xf32>
  return
}"""
WRONG_ROWS = Dialect(
    "my",
    {
        "my.next": Row(computes=lambda op: {op.result: Apply("muli", 2, 4)}, rules=[RunRule(lambda op, x: x + 1)]),
        "my.view": Row(effects=[allocates()], captures=(), rules=[RunRule(lambda op, memref: memref)]),
    },
)
KINDS = (IntegerRange, Constant, Alignment, PointsTo)


@pytest.mark.parametrize("kind", KINDS)
def test_a_wrong_row_shows_in_a_run(kind):
    facts = dfx.solve(dfx.parse(TEXT, allow_unregistered=True), dialects=[WRONG_ROWS])
    with pytest.raises(ValidationError, match=rf"(?s){kind.name} is wrong: it says .* in the run of @f\(%x = 0,"):
        validate_analysis(facts, kind)


@pytest.mark.parametrize("kind", KINDS)
def test_the_built_in_analyses_hold_on_a_generated_program(kind):
    tried = validate_analysis(dfx.solve(dfx.parse(Generator(3).program())), kind)
    assert int(tried.split("; ")[1].split()[0].replace(",", "")) > 20


class Even(dfx.ValueElement):
    """Wrong: it takes a quotient of even numbers to be even."""

    lattice = Boolean()

    def update(self):
        op = self.defining_op
        if op and op.name == "arith.constant":
            return op.attribute("value") % 2 == 0
        return bool(op) and any(self.ask(Even, operand) for operand in op.operands)

    @classmethod
    def claim_holds(cls, facts, value, held):
        return held[value] % 2 == 0 if facts[cls, value] else None


def test_a_users_claim():
    text = """func.func @f(%x: i32) -> i32 {
        %two = arith.constant 2 : i32
        %y = arith.OP %x, %two : i32
        return %y : i32 }"""
    assert "claims in" in validate_analysis(dfx.solve(dfx.parse(text.replace("OP", "muli"))), Even)
    with pytest.raises(ValidationError, match=r"3:\d+: error: even is wrong: it says true for %y, which is -?1\n"):
        validate_analysis(dfx.solve(dfx.parse(text.replace("OP", "divsi"))), Even)
