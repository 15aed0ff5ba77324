"""The rows that an element gets from its lattice or its declared columns, and the control-flow graph as relations."""

import pytest

import dfx
from analyses.relations import query
from dfx.ir import Value
from dfx.solver import ANYTHING, Boolean, DecreasingInteger, Dual, Flat, Map, PotentialValues, Product, SetOf

TEXT = """func.func private @id(%x: i32) -> i32 { return %x : i32 }
func.func @f(%a: i32, %b: i32, %p: i1) -> i32 {
  %sum = arith.addi %a, %b : i32
  scf.if %p {
    %r = func.call @id(%sum) : (i32) -> i32
    scf.yield
  }
  return %sum : i32
}"""


def rows(lattice, answer, columns=None):
    """Those of an element that has `answer(op)` at the addition."""

    class Mine(dfx.OpElement):
        applies_to = classmethod(lambda cls, op: op.name == "arith.addi")

        def initialize(self):
            self.join(answer(self.op), "was told so", self.op)

    kind = type("Told", (Mine,), {"lattice": lattice, "columns": columns})
    answers = query(dfx.parse(TEXT), ".output told", kind)
    for row in answers["told"]:
        assert "was told so" in str(answers.explain("told", row))
    return sorted(tuple(getattr(cell, "name", cell) for cell in row[1:]) for row in answers["told"])


@pytest.mark.parametrize(
    ("lattice", "answer", "expected"),
    [
        (SetOf(Value), lambda op: op.operands, [("%a",), ("%b",)]),
        (Dual(SetOf(int)), lambda op: {1, 2}, [(1,), (2,)]),
        (Flat(int), lambda op: 7, [(7,)]),
        (Flat(int), lambda op: ANYTHING, []),
        (Map(Value, DecreasingInteger()), lambda op: {op.result: 3}, [("%sum", 3)]),
        (Product(Flat(str), SetOf(int), Boolean()), lambda op: ("x", {1, 2}, False), [("x", 1, 0), ("x", 2, 0)]),
    ],
)
def test_rows_from_a_lattice(lattice, answer, expected):
    assert rows(lattice, answer) == expected


def test_declared_columns():
    pairs = {"operand": "Value", "index": "number"}
    assert rows(PotentialValues(), lambda op: {(op.operands[1], 1)}, pairs) == [("%b", 1)]
    assert rows(Flat(), lambda op: 16, {"divisor": "number"}) == [(16,)]


def test_an_answer_that_does_not_fit_its_columns_is_an_error():
    with pytest.raises(dfx.DfxError, match="told"):
        rows(Flat(), lambda op: "sixteen", {"divisor": "number"})


def test_a_dense_analysis_has_rows_before_and_after():
    class Live(dfx.Backward):
        lattice = SetOf(Value)

        def transfer(self, op, after):
            return after - set(op.results) | set(op.operands)

    rules = 'dies(v) :- op(o, "arith.addi"), live(o, v), !live_after(o, v).'
    assert sorted(value.name for (value,) in query(dfx.parse(TEXT), rules, Live)) == ["%a", "%b"]


def test_control_flow():
    answers = query(dfx.parse(TEXT), ".output control_flow, entry_op, exit_op")
    assert {(op.location.line, next.location.line, kind) for op, next, kind in answers["control_flow"]} == {
        (3, 4, "next"),
        *((4, 5, "region"), (4, 8, "region"), (6, 8, "region")),
        *((5, 6, "over_call"), (5, 1, "call"), (1, 6, "return")),
    }
    assert {op.location.line for _, op in answers["entry_op"]} == {1, 3}
    assert {op.location.line for _, op in answers["exit_op"]} == {1, 8}
