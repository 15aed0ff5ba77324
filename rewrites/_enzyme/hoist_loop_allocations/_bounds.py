"""A buffer whose size changes in the loop but stays small: allocate the most that it can be, and view a part."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from analyses.ranges import IntegerRange
from dfx import Facts, Plan
from dfx.ir import Op, Value
from rewrites._enzyme.hoist_loop_allocations._sizes import Allocation, stack_allowance

_SMALL_ON_THE_HEAP = 1 << 20
_DYNAMIC = -(1 << 63)


class Bound(NamedTuple):
    sizes: Sequence[int]
    """The greatest value of each dynamic size."""
    bytes: int


def bound_of(facts: Facts, allocation: Allocation) -> Bound | None:
    """Only for a memref without a layout, whose operands are all sizes. A negative size was never valid."""
    type = allocation.op.result.type
    shape, width = type.shape, type.element and type.element.byte_size
    is_dense = "strided<" not in type.text and "affine_map<" not in type.text
    if not (
        shape and width and is_dense and 0 < shape.count(None) == len(allocation.sizes) == len(allocation.op.operands)
    ):
        return None
    ranges = [facts[IntegerRange, size].natural for size in allocation.sizes]
    if not all(ranges):
        return None
    greatest = [span[1] for span in ranges if span]
    total = width * math.prod(greatest) * math.prod(size for size in shape if size is not None)
    small = stack_allowance(facts, allocation) if allocation.on_stack else _SMALL_ON_THE_HEAP
    return Bound(greatest, total) if 0 < total <= small else None


def allocate_bound(facts: Facts, plan: Plan, allocation: Allocation, bound: Bound, loop: Op, free: object) -> None:
    """Give the allocation the greatest sizes, and its users a view with the real ones, made where it stood."""
    op, index = allocation.op, facts.program.type("index")
    buffer, shape = op.result, op.result.type.shape or ()

    def constant(number: int, before: Op) -> Value:
        value = facts.program.attribute(f"{number} : index")
        return plan.create("arith.constant", [], [index], {"value": value}, before=before, like=op).result

    dynamic = iter(allocation.sizes)
    sizes = [next(dynamic) if size is None else size for size in shape]
    strides: list[int | Value] = [1]
    for size in sizes[:0:-1]:
        if isinstance(size, int) and isinstance(strides[0], int):
            strides.insert(0, size * strides[0])
        else:
            factors = [constant(each, op) if isinstance(each, int) else each for each in (size, strides[0])]
            strides.insert(0, plan.create("arith.muli", factors, [index], before=op).result)
    values = [[each for each in numbers if isinstance(each, Value)] for numbers in (sizes, strides)]
    attributes = {
        "static_offsets": _array(facts, "i64", [0]),
        "static_sizes": _array(facts, "i64", sizes),
        "static_strides": _array(facts, "i64", strides),
        "operandSegmentSizes": _array(facts, "i32", [1, 0, *map(len, values)]),
    }
    view = plan.create(
        "memref.reinterpret_cast", [buffer, *values[0], *values[1]], [buffer.type], attributes, before=op
    )
    for user, operand in buffer.uses:
        if user is not free:
            plan.set_operand(user, operand, view.result)
    for operand, size in zip(allocation.size_operands or (), bound.sizes, strict=True):
        plan.set_operand(op, operand, constant(size, loop))


def _array(facts: Facts, type: str, numbers: Sequence[int | Value]) -> object:
    listed = ", ".join(str(each if isinstance(each, int) else _DYNAMIC) for each in numbers)
    return facts.program.attribute(f"array<{type}: {listed}>")
