"""Ops of the model that IREE's front end gets wrong: torch's negative indices, imported functions, and reductions."""

from __future__ import annotations

import re

from analyses.kernels import misfused_reductions
from analyses.miscompiles import unwrapped_index_tensors, unwrapped_indices, written_arguments
from analyses.storage import Handles, device_of
from analyses.target import target_of
from dfx import Facts, Plan, rewrite
from dfx.dialects import stream
from dfx.ir import Op, Value
from rewrites._stream.copier import size_before
from rewrites._stream.drop_copies import REQUIRED
from rewrites._workarounds._barriers import hidden, hide_operand, marked

_OUTPUT_MARK = int.from_bytes(b"dfx>", "big")


@rewrite(repeat=False)
def wrap_indices(facts: Facts) -> Plan:
    """Add the size of the axis to each index that is negative. IREE would drop `x[-1] = row`."""
    plan = Plan(facts.program)
    for op, axis, index in unwrapped_indices(facts):
        plan.set_operand(op, index, _wrapped(_Torch(facts, plan, op), op.operand(axis), op.operand(index)))
        plan.did(op, "now counts its index from the start, as IREE gets the last one wrong")
    lists: dict[Op, list[Value]] = {}
    for op, place, axis in unwrapped_index_tensors(facts):
        indices = lists.setdefault(op, list(op.operand(1).home.operands))
        indices[place] = _wrapped_tensor(_Torch(facts, plan, op), axis, indices[place])
    for op, indices in lists.items():
        plan.set_operand(op, 1, plan.create(op.operand(1).home.name, indices, [op.operand(1).type], before=op).result)
        plan.did(op, "now counts its indices from the start, as IREE would write out of bounds for a negative one")
    return plan


class _Torch:
    """Makes ops of the torch dialect just before `op`, whose first operand is the tensor that is indexed."""

    def __init__(self, facts: Facts, plan: Plan, op: Op) -> None:
        self._program, self._plan, self._op = facts.program, plan, op

    def aten(self, name: str, *operands: Value, type: str = "!torch.int") -> Value:
        return self._plan.create(f"torch.aten.{name}", operands, [self._program.type(type)], before=self._op).result

    def number(self, number: int) -> Value:
        type, value = self._program.type("!torch.int"), self._program.attribute(f"{number} : i64")
        return self._plan.create("torch.constant.int", [], [type], {"value": value}, before=self._op).result

    def size(self, axis: Value) -> Value:
        return self.aten("size.int", self._op.operand(0), axis)


def _wrapped(torch: _Torch, axis: Value, index: Value) -> Value:
    """`index + int(index < 0) * size`, which folds to a constant where both are."""
    is_negative = torch.aten("Int.bool", torch.aten("lt.int", index, torch.number(0), type="!torch.bool"))
    return torch.aten("add.int", index, torch.aten("mul.int", is_negative, torch.size(axis)))


def _wrapped_tensor(torch: _Torch, axis: int, indices: Value) -> Value:
    """`where(indices < 0, indices + size, indices)`."""
    type = indices.type.text
    is_negative = torch.aten("lt.Scalar", indices, torch.number(0), type=re.sub(r"si\d+>$", "i1>", type))
    shifted = torch.aten("add.Scalar", indices, torch.size(torch.number(axis)), torch.number(1), type=type)
    return torch.aten("where.self", is_negative, shifted, indices, type=type)


@rewrite(repeat=False)
def mark_outputs(facts: Facts) -> Plan:
    """Mark each operand that an imported function overwrites, as `iree.abi.output` and `iree.abi.consume` declare.

    IREE drops those attributes and passes the tensor's own buffer, which other values may share.
    """
    plan = Plan(facts.program)
    for call, index in written_arguments(facts):
        hide_operand(facts.program, plan, call, index, _OUTPUT_MARK)
        plan.did(call, f"gets a buffer of its own for argument {index}, which the callee writes")
    return plan


@rewrite(repeat=False)
def copy_outputs(facts: Facts) -> Plan:
    """Turn each mark into a copy that stays, or into a new allocation where the tensor is empty."""
    plan = Plan(facts.program)
    for mark in marked(facts, _OUTPUT_MARK):
        value = mark.operand(0)
        size, attributes = size_before(facts, plan, value, mark), {"affinity": device_of(facts, value)}
        if facts.shared(Handles).root(value).home.name == stream.AsyncAlloca.name:
            own = plan.create(stream.AsyncAlloca.name, [size], [value.type], attributes, before=mark)
        else:
            own = plan.create(
                stream.Clone.name, [value, size, size], [value.type], {**attributes, REQUIRED: True}, before=mark
            )
        plan.did(mark, "becomes a buffer of its own, for a callee to write")
        plan.replace_uses(mark.results[0], own.result)
        plan.erase(mark)
    return plan


@rewrite(repeat=False)
def separate_reductions(facts: Facts) -> Plan:
    """End the dispatch after each reduction that IREE would fuse with a reader that needs all of its result."""
    plan, ops = Plan(facts.program), facts.program.ops()
    for op in misfused_reductions(ops, on_vulkan=target_of(facts, facts.program.module).is_vulkan):
        for result in op.results:
            guarded = hidden(facts.program, plan, result, before=ops[op.walk()[-1].index + 1])
            for user, index in result.uses:
                plan.set_operand(user, index, guarded)
        plan.did(op, "gets a barrier, as IREE may fuse it with a reader that needs all of its result")
    return plan
