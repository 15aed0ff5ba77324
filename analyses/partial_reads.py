"""The part of a buffer that a copy or a dispatch reads, where that is less than all. Ask with
`facts.with_executables()`.

    part_read(facts, op, operand).size  # 32 bytes of a queue of 16,384

A part is a range that the op binds, or the slices that its kernel loads, whose rows need not be next to each other.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from analyses.formulas import Formula, formula_of
from analyses.kernels import Kernel, kernel_of
from analyses.target import target_of
from dfx import Facts
from dfx.dialects import FlowKind, stream
from dfx.graphs import reachable
from dfx.ir import Op

__all__ = ["KernelSlice", "Part", "part_read"]

_RENAMES = ("iree_tensor_ext.dispatch.workload.ordinal", "util.assume.int")
_COUNT_FROM_TILES = "iree_tensor_ext.dispatch.workgroup_count_from_slice"


@dataclass(frozen=True)
class KernelSlice:
    kernel: Kernel
    load: Op
    needs: Sequence[Op]
    """The ops of the kernel that the load depends on."""
    bindings: Sequence[stream.Binding]
    """Those that these ops read: the slice's own, and any that hold its offsets."""
    size: Formula
    offset: int
    """Where it would lie if the slices of its binding were put side by side, each at an aligned offset."""


@dataclass(frozen=True)
class Part:
    binding: stream.Binding
    size: Formula
    """In bytes, in terms of values that the op takes."""
    slices: Sequence[KernelSlice] = ()
    """There are none if the part is the range of the binding."""


def part_read(facts: Facts, op: Op, operand: int) -> Part | None:
    """None if `op` may read all of that operand, or writes it."""
    value = op.operand(operand)
    if op.name not in (stream.Copy.name, stream.Dispatch.name) or stream.lifetime_of(value) == "staging":
        return None
    if _is_tied(facts, binding := stream.bindings_of(op)[operand]):
        return None
    if op.name == stream.Dispatch.name and (part := _loaded_slices(facts, stream.Dispatch(op), binding)):
        return part
    length = formula_of(facts, binding["length"])
    return None if length == formula_of(facts, binding["size"]) else Part(binding, length)


def _is_tied(facts: Facts, binding: stream.Binding) -> bool:
    flows, use = facts.explorer.flows_from(binding["resource"]), (binding.op, binding.operands["resource"])
    return any(flow.kind is FlowKind.TIE and (flow.op, flow.operand) == use for flow in flows)


def _loaded_slices(facts: Facts, dispatch: stream.Dispatch, binding: stream.Binding) -> Part | None:
    kernel, target = kernel_of(facts, dispatch.op), target_of(facts, dispatch.op)
    # Only a kernel whose number of workgroups follows from its code stays right when that code changes.
    if not (kernel and any(op.name == _COUNT_FROM_TILES for op in kernel.export.walk())):
        return None
    slices, end = [], Formula(0)
    for load in kernel.partial_loads(binding.number):
        needs = list(reachable([load], lambda op: [value.home for value in op.operands if value.defining_op]))
        used = set(kernel.bindings).intersection(value for op in needs for value in op.operands)
        read = [
            each for each in dispatch.bindings if kernel.bindings[each.number] in used and not _is_tied(facts, each)
        ]
        if len(read) < len(used) or any(op.parent is not kernel.function or op.regions for op in needs):
            return None
        if (size := _bytes_loaded(facts, dispatch, load, target.least_access)) is None or end.number is None:
            return None
        offset = -(-end.number // target.offset_alignment) * target.offset_alignment
        slices.append(KernelSlice(kernel, load, needs, read, size, offset))
        end = size + offset
    return Part(binding, end, slices) if slices else None


def _bytes_loaded(facts: Facts, dispatch: stream.Dispatch, load: Op, least_access: int) -> Formula | None:
    """None for elements that are packed, encoded or too narrow, and for sizes that the kernel computes."""
    type, element = load.result.type, load.result.type.element
    if not (element and element.bit_width in (8, 16, 32, 64) and element.byte_size) or "," in type.text:
        return None
    size = Formula(element.byte_size * prod(each for each in type.shape or () if each is not None))
    for extent in map(load.operand, load.segment(3)):
        while extent.defining_op and extent.home.name in _RENAMES:
            extent = extent.home.operand(extent.index)
        if extent.defining_op:
            return None
        size *= formula_of(facts, dispatch.arguments[extent.index])
    return size if element.byte_size >= least_access else None
