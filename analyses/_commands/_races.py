"""Where a kernel reads elements of a binding that other work of the same dispatch may have overwritten.

IREE gives a tensor that a dispatch both reads and updates one binding, whichever parts those are, as in
`x.at[i : i + 4].set(x[1:5])`. The workgroups run in any order. So a read is safe only if it misses all that is stored,
or if each element that it reads goes nowhere but into its own place.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from analyses._commands._kernels import GENERIC, LOAD, STORE, Kernel, maps_in_place
from dfx.graphs import reachable
from dfx.ir import Op, Value

_RESHAPES = ("tensor.cast", "tensor.collapse_shape", "tensor.expand_shape")
_DYNAMIC = -1 << 63


class _Axis(NamedTuple):
    """What a load or a store takes of one dimension."""

    offset: int | Value
    size: int | Value
    stride: int | Value


def racing_reads(kernel: Kernel, binding: int) -> list[tuple[Op, int]]:
    """The ops that may see overwritten elements, each with its operand that is loaded from `binding`."""
    users = [op for op, _ in subspan.result.uses] if (subspan := kernel.subspan(binding)) else []
    stores, found = [op for op in users if op.name == STORE], []
    for load in (op for op in users if op.name == LOAD):
        if rivals := [store for store in stores if not any(map(_are_apart, _axes(load), _axes(store)))]:
            is_aligned = all(all(map(_are_same_or_apart, _axes(load), _axes(store))) for store in rivals)
            found += [use for use in load.result.uses if not (is_aligned and _stays_in_place(use))]
    return found


def _axes(access: Op) -> Iterator[_Axis]:
    first, lists = len(access.attribute("operandSegmentSizes")) - 3, []
    for segment, name in enumerate(("offsets", "sizes", "strides"), first):
        dynamic = map(access.operand, access.segment(segment))
        lists.append([next(dynamic) if each == _DYNAMIC else each for each in access.attribute(f"static_{name}")])
    return map(_Axis, *lists)


def _are_apart(a: _Axis, b: _Axis) -> bool:
    return _ends_before(a, b) or _ends_before(b, a)


def _ends_before(a: _Axis, b: _Axis) -> bool:
    match a, b.offset:
        case (int(offset), int(size), int(stride)), int(other):
            return offset + (size - 1) * stride < other
    return False


def _are_same_or_apart(a: _Axis, b: _Axis) -> bool:
    return a == b or a.size == b.size == 1


def _stays_in_place(use: tuple[Op, int]) -> bool:
    """Whether all that is computed from this operand has each element where the operand has it."""

    def onward(each: tuple[Op, int]) -> list[tuple[Op, int]]:
        return [later for result in each[0].results for later in result.uses]

    return _is_destination(*use) or all(_keeps_places(*each) for each in reachable([use], onward))


def _keeps_places(op: Op, index: int) -> bool:
    if op.name == GENERIC and not _is_destination(op, index):
        return all(maps_in_place(op, index, result) for result in op.results)
    is_elementwise = op.dialect == "arith"  # such as the casts around a tensor of booleans
    return is_elementwise or op.name in (STORE, *_RESHAPES) or _is_destination(op, index)


def _is_destination(op: Op, index: int) -> bool:
    """Whether the op updates this operand in place by design, as a scatter or a sort does."""
    if op.name == "tensor.insert_slice":
        return index == 1
    return op.dialect in ("linalg", "iree_linalg_ext") and index >= len(op.operands) - len(op.results)
