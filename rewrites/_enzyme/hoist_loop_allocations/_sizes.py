"""An allocation and its dynamic sizes, and what changing those sizes means for the ops that ask for them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from analyses._pointers import ALLOCATIONS
from analyses.effects import DirectEffects, Summary
from analyses.ranges import range_of
from dfx import Facts, Plan
from dfx.dialects import AccessKind, Apply, Expression, FlowKind, MemoryEffect, Row
from dfx.graphs import reachable
from dfx.ir import Op, Value

_SMALL_ON_THE_STACK, _SMALL_FOR_A_FRAME = 64 << 10, 256 << 10


class Allocation(NamedTuple):
    op: Op
    effects: Summary
    on_stack: bool
    size_operands: Sequence[int] | None
    """None if its row does not say which operands are sizes."""

    @property
    def sizes(self) -> list[Value]:
        return [self.op.operand(index) for index in self.size_operands] if self.size_operands else []


def stack_allowance(facts: Facts, allocation: Allocation) -> int:
    """The bytes that a buffer may add to a stack frame in runs that would not have allocated them."""
    sharing = facts.shared(_stack_buffers_in_loops)[allocation.op.function]
    return min(_SMALL_ON_THE_STACK, _SMALL_FOR_A_FRAME // max(1, sharing))


def _stack_buffers_in_loops(facts: Facts) -> Counter[Op | None]:
    explorer = facts.explorer
    return Counter(
        op.function
        for op in explorer.ops_where(may_allocate)
        if explorer.nesting.loop_around(op.block) and facts[DirectEffects, op].of_kind(AccessKind.ALLOCATE_AUTOMATIC)
    )


def may_allocate(row: Row) -> bool:
    if callable(row.effects) or row.specialize:
        return True
    return any(isinstance(effect, MemoryEffect) and effect.kind in ALLOCATIONS for effect in row.effects or ())


def dimension_read(facts: Facts, value: Value) -> Expression | None:
    """The axis, if `value` is the size of one axis of a memref or a tensor."""
    expression = facts.explorer.expression(value)
    return expression.operands[1] if isinstance(expression, Apply) and expression.function == "dim" else None


def keep_affine_symbols(facts: Facts, plan: Plan, resized: Sequence[Allocation]) -> None:
    """The size of an axis of an allocation is an affine symbol if the size that it was given is one.

    A guard or a view may be none, so the users of such a size get the original one. The last allocation goes first,
    because its size may be read from an earlier one.
    """

    def casts(value: Value) -> list[Value]:
        targets = (flow.target for flow in facts.explorer.flows_from(value) if flow.kind is FlowKind.CAST)
        return [target for target in targets if isinstance(target, Value) and target.type.element]

    for allocation in reversed(resized):
        axes = (axis for axis, size in enumerate(allocation.op.result.type.shape or ()) if size is None)
        sizes = dict(zip(axes, allocation.sizes, strict=False))
        users = (op for name in reachable([allocation.op.result], casts) for op, _ in name.uses)
        for result in (result for op in users for result in op.results):
            axis = dimension_read(facts, result)
            if axis is not None and (number := range_of(facts, axis, result.home).constant) in sizes:
                plan.replace_uses(result, sizes[number])
