"""Device code that IREE's code generator would get wrong."""

from __future__ import annotations

from analyses.kernels import kernel_of
from analyses.miscompiles import emulated_arithmetic
from dfx import Facts, Plan, rewrite
from dfx.dialects import stream
from dfx.ir import Op, Value

_FIRST_UNSIGNED_PREDICATE = 6


@rewrite(repeat=False)
def widen_arithmetic(facts: Facts) -> Plan:
    """Compare, divide and convert `i8` and `i16` in 32 bits, where the target has no such integers.

    The operands are extended by two shifts, as IREE would narrow an op on plain extensions again.
    """
    facts = facts.with_executables()
    plan, done = Plan(facts.program), set()
    for dispatch in facts.explorer.ops(stream.Dispatch.name):
        if (kernel := kernel_of(facts, dispatch)) and kernel.function not in done:
            done.add(kernel.function)
            if ops := emulated_arithmetic(facts, dispatch):
                _widen(plan, ops)
                plan.did(dispatch, "computes its narrow integers in 32 bits, as the target would not wrap them")
    return plan


def _widen(plan: Plan, ops: list[Op]) -> None:
    word, replaced = ops[0].program.type("i32"), dict[Value, Value]()
    for op in ops:
        narrow, operands = op.operand(0).type, []
        is_unsigned = "ui" in op.name or op.attribute("predicate", 0) >= _FIRST_UNSIGNED_PREDICATE
        spare_bits = plan.constant(32 - (narrow.bit_width or 0), word, before=op)
        for operand in op.operands:
            wide = plan.create("arith.extui", [replaced.get(operand, operand)], [word], before=op).result
            for shift in ("arith.shli", "arith.shrui" if is_unsigned else "arith.shrsi"):
                wide = plan.create(shift, [wide, spare_bits], [word], before=op).result
            operands.append(wide)
        type = word if op.result.type is narrow else op.result.type
        result = plan.create(op.name, operands, [type], op.attributes, before=op, like=op).result
        if op.result.type is narrow:
            result = plan.create("arith.trunci", [result], [narrow], before=op).result
        replaced[op.result] = result
        plan.replace_uses(op.result, result)
        plan.erase(op)
