"""Guards: barriers that hide a value from IREE's passes, and the rewrite that takes them out again.

A barrier costs nothing at run time, but also hides from dfx's own steps what they need to see. IREE's lowering drops
attributes, so a second operand, the mark, tells our barriers from the model's.
"""

from __future__ import annotations

import re

from dfx import Facts, Plan, rewrite
from dfx.dialects import Role, stream
from dfx.ir import Op, Program, Type, Value

BARRIER = stream.Barrier.name
GUARD_MARK = int.from_bytes(b"dfx!", "big")
FENCE_PREFIX = "dfx.fence"
"""How the names start of the empty functions whose calls keep loads and stores in order."""
_SIGNED = re.compile(r"(?<=[x<])[su]i(?=\d+>$)")


@rewrite(repeat=False)
def remove_guards(facts: Facts) -> Plan:
    """Take the guards out of `stream.async` IR, which IREE's front end is done with."""
    explorer, plan = facts.explorer, Plan(facts.program)
    for function in explorer.with_role(Role.FUNCTION):
        if (function.symbol or "").startswith(FENCE_PREFIX):
            for op in (*explorer.calls_to(function), function):
                plan.erase(op)
    for barrier in reversed(marked(facts, GUARD_MARK)):
        plan.replace_uses(barrier.results[0], barrier.operand(0))
        plan.erase(barrier)
        plan.did(barrier, "is taken out again, as IREE's front end is done")
    return plan


def marked(facts: Facts, mark: int) -> list[Op]:
    """The barriers that `hidden` made with this mark."""
    pairs = (op for op in facts.explorer.ops(BARRIER) if len(op.operands) == 2)
    return [op for op in pairs if facts.explorer.expression(op.operand(1)) == mark]


def hide_operand(program: Program, plan: Plan, op: Op, index: int, mark: int = GUARD_MARK) -> None:
    plan.set_operand(op, index, hidden(program, plan, op.operand(index), op, mark))


def hidden(program: Program, plan: Plan, value: Value, before: Op, mark: int = GUARD_MARK) -> Value:
    """The same value, after barriers of the kinds that IREE's input conversion can lower."""
    text = value.type.text
    if text.startswith(("!torch.", "!stablehlo.")):  # a function that takes torch's types is inlined; a token is empty
        return value
    if text.startswith("tuple<"):
        guarded = []
        for number, type in enumerate(_parts_of(program, value.type)):
            index = {"index": program.attribute(f"{number} : i32")}
            part = plan.create("stablehlo.get_tuple_element", [value], [type], index, before=before).result
            guarded.append(hidden(program, plan, part, before, mark))
        return plan.create("stablehlo.tuple", guarded, [value.type], before=before).result
    signless = program.type(_SIGNED.sub("i", text))
    if signless is not value.type and any(name.startswith("stablehlo.") for name in program.op_names()):
        # IREE makes StableHLO's integers signless, and cannot do that to a barrier.
        cast = plan.create("stablehlo.bitcast_convert", [value], [signless], before=before).result
        guarded_cast = hidden(program, plan, cast, before, mark)
        return plan.create("stablehlo.bitcast_convert", [guarded_cast], [value.type], before=before).result
    if text.startswith("tensor") and None in (value.type.shape or ()):
        return _hidden_with_extents(program, plan, value, before, mark)
    return _barrier(program, plan, value, before, mark)


def _parts_of(program: Program, tuple_type: Type) -> tuple[Type, ...]:
    """A function type lists types as a tuple does, and gives them one by one."""
    signature = program.type(f"({tuple_type.text.removeprefix('tuple<')[:-1]}) -> ()").signature
    assert signature
    return signature[0]


def _barrier(program: Program, plan: Plan, value: Value, before: Op, mark: int) -> Value:
    number = plan.constant(mark, program.type("i32"), before=before)
    return plan.create(BARRIER, [value, number], [value.type, number.type], before=before).results[0]


def _hidden_with_extents(program: Program, plan: Plan, tensor: Value, before: Op, mark: int) -> Value:
    """IREE stores and passes the dynamic extents and the size beside a tensor, so they must come from barriers too.

    A reshape takes them from its operands. It would fold if it kept the type, so an axis is added and taken off again.
    """
    index, wider = program.type("index"), program.type(tensor.type.text.replace("<", "<1x", 1))
    axes = [
        plan.constant(axis, index, before=before) for axis, size in enumerate(tensor.type.shape or ()) if size is None
    ]
    extents = [plan.create("tensor.dim", [tensor, axis], [index], before=before).result for axis in axes]
    guarded = [_barrier(program, plan, extent, before, GUARD_MARK) for extent in extents]
    value = plan.create("flow.tensor.reshape", [tensor, extents, extents], [wider], before=before).result
    value = _barrier(program, plan, value, before, mark)
    value = plan.create("flow.tensor.tie_shape", [value, *guarded], [wider], before=before).result
    return plan.create("flow.tensor.reshape", [value, guarded, guarded], [tensor.type], before=before).result
