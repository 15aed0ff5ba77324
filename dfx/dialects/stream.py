"""The ops and types of IREE's stream phase that dfx edits or reads closely, with names for their operands.

    for update in stream.Update.all(facts.explorer):
        print(update.source, update.target_offset)

A resource's type has no size, so an op also takes the size of each resource, and the range of it that it touches.
`X_size`, `X_offset`, `X_end` and `X_length` belong to the resource `X`, and a plain `length` to all of them.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from dfx.dialects._flows import Node
from dfx.dialects._operands import NamedOp
from dfx.ir import Op, Plan, Type, Value

__all__ = [
    "TIMEPOINT",
    "Alloc",
    "Alloca",
    "AsyncAlloca",
    "AsyncConstant",
    "AsyncExecute",
    "Await",
    "Barrier",
    "Binding",
    "BufferOfView",
    "Cast",
    "ChainExternal",
    "Clone",
    "CmdConcurrent",
    "CmdCopy",
    "CmdDispatch",
    "CmdExecute",
    "CmdFill",
    "CmdFlush",
    "CmdInvalidate",
    "CmdParameterGather",
    "CmdParameterLoad",
    "CmdParameterRead",
    "Constants",
    "Copy",
    "Dealloca",
    "Dim",
    "Dispatch",
    "Export",
    "FenceAwait",
    "FenceSignal",
    "FileConstant",
    "Fill",
    "Immediate",
    "Import",
    "Join",
    "Pack",
    "ParameterLoad",
    "Size",
    "Slice",
    "Splat",
    "Subview",
    "TestTimeline",
    "TestTimelineAware",
    "TimepointBarrier",
    "TimepointExport",
    "TimepointImport",
    "Transfer",
    "Transients",
    "TryMap",
    "Update",
    "Yield",
    "bindings_of",
    "is_resource",
    "lifetime_of",
    "timepoints_in",
]

TIMEPOINT = "!stream.timepoint"
_RESOURCE = "!stream.resource<"
_PARTS = ("size", "offset", "end", "length")


def is_resource(node: Node) -> bool:
    return node.type.text.startswith(_RESOURCE)


def lifetime_of(node: Node) -> str | None:
    """What the type of a resource declares, such as `staging`, or `*` before refinement. None for any other type."""
    return node.type.text[len(_RESOURCE) : -1] if is_resource(node) else None


def timepoints_in(values: Sequence[Value]) -> list[Value]:
    return [value for value in values if value.type.text == TIMEPOINT]


@dataclass(frozen=True, slots=True)
class Binding:
    """A resource operand, with the operands that give its size and its range. `binding["offset"]` is one of those."""

    op: Op
    number: int
    """Its place among the resources that the op takes."""
    operands: Mapping[str, int]
    """The index of `resource`, and of those of `size`, `offset`, `end` and `length` that the op has."""

    def __getitem__(self, part: str) -> Value:
        return self.op.operand(self.operands[part])

    def set(self, plan: Plan, **values: Value) -> None:
        for part, value in values.items():
            plan.set_operand(self.op, self.operands[part], value)


_BY_NAME: dict[str, type[_StreamOp]] = {}


def bindings_of(op: Op) -> Mapping[int, Binding]:
    """Each binding of an op of this module, by the index of its resource among the operands."""
    return {binding.operands["resource"]: binding for binding in _BY_NAME[op.name](op).bindings}


class _StreamOp(NamedOp):
    def __init_subclass__(cls, name: str = "") -> None:
        super().__init_subclass__(name)
        _BY_NAME[name] = cls

    @property
    def affinity(self) -> Any:
        """The device that it works on, if it names one."""
        return self.op.attribute("affinity")

    @cached_property
    def bindings(self) -> Sequence[Binding]:
        singular = {field.removesuffix("s"): indices for field, indices in self._indices.items()}
        found: list[Binding] = []
        for field, indices in singular.items():
            parts = {part: own for part in _PARTS if (own := singular.get(f"{field}_{part}") or singular.get(part))}
            for number, index in enumerate(index for index in indices if is_resource(self.op.operand(index))):
                operands = {"resource": index} | {part: own[number] for part, own in parts.items()}
                found.append(Binding(self.op, len(found), operands))
        return found


# At the edge of a public function


class Import(_StreamOp, name="stream.tensor.import"):
    buffer: Value
    dims: Sequence[Value]
    result_size: Value

    @property
    def is_donated(self) -> bool:
        """Whether the program may overwrite the buffer."""
        return bool(self.op.attribute("consume"))

    @property
    def tensor_type(self) -> Type:
        type: Type = self.op.attribute("result_encoding")
        return type


class Export(_StreamOp, name="stream.tensor.export"):
    resource: Value
    dims: Sequence[Value]
    resource_size: Value

    @property
    def tensor_type(self) -> Type:
        type: Type = self.op.attribute("source_encoding")
        return type


class BufferOfView(NamedOp, name="hal.buffer_view.buffer"):
    view: Value


class Dim(NamedOp, name="hal.buffer_view.dim"):
    view: Value

    @property
    def axis(self) -> int:
        return int(self.op.attribute("index"))


# Asynchronous ops. One that writes in place has a result that is tied to its target.


class AsyncAlloca(_StreamOp, name="stream.async.alloca"):
    result_size: Value


class AsyncConstant(_StreamOp, name="stream.async.constant"):
    awaited: Value | None
    result_size: Value


class ParameterLoad(_StreamOp, name="stream.async.parameter.load"):
    awaited: Value | None
    scope: Value | None
    key: Value
    offset: Value
    result_size: Value


class Splat(_StreamOp, name="stream.async.splat"):
    awaited: Value | None
    value: Value
    result_size: Value


class Cast(_StreamOp, name="stream.async.cast"):
    resource: Value
    resource_size: Value
    result_size: Value


class Clone(_StreamOp, name="stream.async.clone"):
    source: Value
    source_size: Value
    result_size: Value


class Transfer(_StreamOp, name="stream.async.transfer"):
    source: Value
    source_size: Value
    result_size: Value

    @property
    def affinities(self) -> tuple[Any, Any]:
        """The devices of its source and of its result, each None if it names none."""
        return self.op.attribute("source_affinity"), self.op.attribute("target_affinity")


class Slice(_StreamOp, name="stream.async.slice"):
    source: Value
    source_size: Value
    source_offset: Value
    source_end: Value
    result_size: Value


class _WritesRange(_StreamOp):
    target: Value
    target_size: Value
    target_offset: Value
    target_end: Value


class Fill(_WritesRange, name="stream.async.fill"):
    target_length: Value
    value: Value


class Update(_WritesRange, name="stream.async.update"):
    source: Value
    source_size: Value


class Copy(_WritesRange, name="stream.async.copy"):
    source: Value
    source_size: Value
    source_offset: Value
    source_end: Value
    length: Value


class Dispatch(_StreamOp, name="stream.async.dispatch"):
    """`arguments` has scalars too. The other groups have one entry for each resource."""

    workload: Sequence[Value]
    arguments: Sequence[Value]
    argument_sizes: Sequence[Value]
    argument_offsets: Sequence[Value]
    argument_ends: Sequence[Value]
    argument_lengths: Sequence[Value]
    result_sizes: Sequence[Value]


class AsyncExecute(_StreamOp, name="stream.async.execute"):
    captures: Sequence[Value]
    capture_sizes: Sequence[Value]
    result_sizes: Sequence[Value]
    awaited: Value | None


class Yield(_StreamOp, name="stream.yield"):
    resources: Sequence[Value]
    resource_sizes: Sequence[Value]


class Barrier(NamedOp, name="util.optimization_barrier"):
    values: Sequence[Value]


# Commands, which work on storage that is already allocated


class CmdExecute(_StreamOp, name="stream.cmd.execute"):
    captures: Sequence[Value]
    capture_sizes: Sequence[Value]
    awaited: Value | None


class CmdConcurrent(_StreamOp, name="stream.cmd.concurrent"):
    pass


class CmdDispatch(_StreamOp, name="stream.cmd.dispatch"):
    workload: Sequence[Value]
    uniforms: Sequence[Value]
    arguments: Sequence[Value]
    argument_sizes: Sequence[Value]
    argument_offsets: Sequence[Value]
    argument_lengths: Sequence[Value]


class CmdCopy(_StreamOp, name="stream.cmd.copy"):
    source: Value
    source_size: Value
    source_offset: Value
    target: Value
    target_size: Value
    target_offset: Value
    length: Value


class CmdFill(_StreamOp, name="stream.cmd.fill"):
    target: Value
    target_size: Value
    target_offset: Value
    target_length: Value
    value: Value


class CmdFlush(_StreamOp, name="stream.cmd.flush"):
    source: Value
    source_size: Value
    source_offset: Value
    source_length: Value


class CmdInvalidate(CmdFlush, name="stream.cmd.invalidate"):
    pass


class _ReadsParameters(_StreamOp):
    scope: Value | None
    keys: Sequence[Value]
    key_offsets: Sequence[Value]


class CmdParameterLoad(_ReadsParameters, name="stream.cmd.parameter.load"):
    result_sizes: Sequence[Value]
    awaited: Value | None


class CmdParameterGather(_ReadsParameters, name="stream.cmd.parameter.gather"):
    target: Value
    target_size: Value
    target_offsets: Sequence[Value]
    target_lengths: Sequence[Value]
    awaited: Value | None


class CmdParameterRead(CmdParameterGather, name="stream.cmd.parameter.read"):
    pass


# Storage


class Alloc(_StreamOp, name="stream.resource.alloc"):
    result_size: Value


class Alloca(_StreamOp, name="stream.resource.alloca"):
    result_size: Value
    awaited: Value | None


class Dealloca(_StreamOp, name="stream.resource.dealloca"):
    resource: Value
    resource_size: Value
    awaited: Value | None


class Constants(_StreamOp, name="stream.resource.constants"):
    result_sizes: Sequence[Value]


class TryMap(_StreamOp, name="stream.resource.try_map"):
    """Its first result says whether the device could map the buffer."""

    buffer: Value
    offset: Value
    result_size: Value


class FileConstant(_StreamOp, name="stream.file.constant"):
    buffer: Value
    buffer_size: Value
    offset: Value
    length: Value


class Subview(_StreamOp, name="stream.resource.subview"):
    resource: Value
    resource_size: Value
    offset: Value
    result_size: Value


class Size(_StreamOp, name="stream.resource.size"):
    resource: Value


class Pack(_StreamOp, name="stream.resource.pack"):
    """Its first result is the size of the slab, and the others are the offsets of the slices."""

    base: Value | None
    slice_sizes: Sequence[Value]


class Transients(_StreamOp, name="stream.resource.transients"):
    resource: Value
    resource_size: Value
    storage: Value
    storage_size: Value
    awaited: Value | None


# Time


class Await(_StreamOp, name="stream.timepoint.await"):
    resources: Sequence[Value]
    resource_sizes: Sequence[Value]
    awaited: Value


class TimepointBarrier(_StreamOp, name="stream.timepoint.barrier"):
    resource: Value
    resource_size: Value


class Immediate(_StreamOp, name="stream.timepoint.immediate"):
    pass


class Join(_StreamOp, name="stream.timepoint.join"):
    timepoints: Sequence[Value]


class TimepointImport(_StreamOp, name="stream.timepoint.import"):
    fences: Sequence[Value]


class TimepointExport(_StreamOp, name="stream.timepoint.export"):
    awaited: Value


class ChainExternal(_StreamOp, name="stream.timepoint.chain_external"):
    awaited: Value
    fences: Sequence[Value]


class TestTimeline(_StreamOp, name="stream.test.timeline_op"):
    """It stands for work in IREE's tests, and touches no storage."""

    resources: Sequence[Value]
    resource_sizes: Sequence[Value]
    result_sizes: Sequence[Value]
    awaited: Sequence[Value]


class TestTimelineAware(NamedOp, name="stream.test.timeline_aware"):
    """It stands for a call that signals a fence once it has waited for others."""

    arguments: Sequence[Value]
    wait_fences: Sequence[Value]
    signal_fence: Value


class FenceSignal(NamedOp, name="hal.fence.signal"):
    fence: Value


class FenceAwait(NamedOp, name="hal.fence.await"):
    timeout: Value
    fences: Sequence[Value]
