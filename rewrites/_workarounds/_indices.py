"""torch's negative indices, which IREE's front end does not always count from the end. `x[-1] = row` is dropped."""

from __future__ import annotations

from analyses._miscompiles import unwrapped_indices
from dfx import Facts, Plan, rewrite
from dfx.ir import Op, Value


@rewrite(repeat=False)
def wrap_indices(facts: Facts) -> Plan:
    """Add the size of the axis to each index that is negative."""
    plan = Plan(facts.program)
    for op, axis, index in unwrapped_indices(facts.explorer):
        plan.set_operand(op, index, _wrapped(facts, plan, op, op.operand(axis), op.operand(index)))
        plan.did(op, "now counts its index from the start, as IREE gets the last one wrong")
    return plan


def _wrapped(facts: Facts, plan: Plan, op: Op, axis: Value, index: Value) -> Value:
    """`index + int(index < 0) * size`, which folds to a constant where both are."""

    def aten(name: str, *operands: Value, type: str = "!torch.int") -> Value:
        return plan.create(f"torch.aten.{name}", operands, [facts.program.type(type)], before=op).result

    zero = plan.create("torch.constant.int", [], [index.type], {"value": facts.program.attribute("0 : i64")}, before=op)
    is_negative = aten("Int.bool", aten("lt.int", index, zero.result, type="!torch.bool"))
    return aten("add.int", index, aten("mul.int", is_negative, aten("size.int", op.operand(0), axis)))
