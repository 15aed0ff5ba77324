"""Check the shapes of a call's arguments before its work starts.

IREE ends an execution region at each `cf.assert`. Every tensor that is live there gets an allocation of its own, which
the next region cannot pack with its scratch memory. An ONNX model has such asserts at each reshape.

An assert moves up only past ops whose effects no caller sees, so a call fails or works as before. The arithmetic of its
condition moves with it, and must be defined for all operands, as it may pass an assert that guarded it.
"""

from __future__ import annotations

from analyses.tensors import is_tensor, leading_ops, size_of
from dfx import Facts, Plan, rewrite
from dfx.dialects import Apply, fold
from dfx.graphs import reachable
from dfx.ir import Op, Value

_NO_WORK = ("arith.constant", "flow.tensor.tie_shape", "hal.tensor.import", "tensor.empty", "util.global.load")


@rewrite(repeat=False)
def hoist_shape_checks(facts: Facts) -> Plan:
    """Move asserts on dimensions ahead of the first op on tensors, and drop those that repeat an earlier one."""
    plan = Plan(facts.program)
    for function in facts.program.functions():
        ops = leading_ops(function)
        if work := next((op for op in ops if op.name not in _NO_WORK and any(map(is_tensor, op.results))), None):
            _hoist(facts, plan, [op for op in ops if op.name == "cf.assert"], work)
    return plan


def _hoist(facts: Facts, plan: Plan, asserts: list[Op], work: Op) -> None:
    checked, moved = dict[Value, Op](), set[Op]()

    def late_inputs(op: Op) -> list[Op]:
        makers = (each.defining_op for each in op.operands)
        return [each for each in makers if each and each.index >= work.index and each not in moved]

    for check in asserts:
        if (earlier := checked.setdefault(check.operand(0), check)) is not check:
            plan.erase(check)
            plan.did(check, "is dropped, as it repeats an earlier one", earlier)
        elif check.index > work.index:
            needed = sorted(reachable([check], late_inputs), key=lambda op: op.index)
            if obstacle := next((op for op in reversed(needed[:-1]) if not _is_total(facts, op)), None):
                plan.declined(check, "stays, as its condition cannot be computed earlier", obstacle)
                continue
            for op in needed:
                plan.move(op, before=work)
            moved.update(needed)
            plan.did(check, "now comes before the work on tensors, and no longer splits it")


def _is_total(facts: Facts, op: Op) -> bool:
    """Whether it computes an integer, and is defined for all operands."""
    if op.dialect not in ("affine", "arith") or len(op.results) != 1 or is_tensor(op.result):
        return False

    def leaf(node: object) -> tuple[bool, int | None]:
        number = size_of(facts, node).number if isinstance(node, Value) and node.home.name == "arith.constant" else node
        return True, number if isinstance(number, int) else None

    def apply(function: str, operands: list[tuple[bool, int | None]]) -> tuple[bool, int | None]:
        divides = any(word in function for word in ("div", "rem", "mod"))
        return all(is_total for is_total, _ in operands) and (not divides or (operands[1][1] or 0) > 0), None

    expression = facts.explorer.expression(op.result)
    return isinstance(expression, int) or (isinstance(expression, Apply) and fold(expression, leaf, apply)[0])
