"""The tensors inside allocations, read off the commands that write and read their bytes.

An allocation has a location that is fused from all that it holds. A command keeps its own, so a tensor is named by the
command that first writes it.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from analyses.commands import typical_size
from analyses.footprint._amounts import UNKNOWN, Stack, in_terms_of_arguments, shape_of
from analyses.formulas import Formula, expanded
from analyses.kernels import Kernel, kernel_of, tensor_in
from analyses.sizes import size_of_type
from analyses.storage import ByteAccess, Handles, Origins, byte_accesses
from dfx import Facts
from dfx.dialects import Slot, stream
from dfx.ir import Op, Value


class Site(NamedTuple):
    """An allocation of the call."""

    op: Op
    stack: Stack
    is_older: bool = False
    """Whether `op` has allocated again since, in a later trip of a loop."""


Storage = Site | Value | Slot
"""An allocation, an argument or a global; or else the value itself."""


@dataclass(eq=False, slots=True, kw_only=True)
class PlacedAccess(ByteAccess):
    """An access at one step of a call, with its range in terms of the call's arguments."""

    length: Formula = field()
    step: int
    storage: Storage
    bounds: tuple[int, int] | None
    """Its start and end at typical dimensions; None if they depend on data."""
    shape: str | None = None
    subspan: Op | None = None
    """The op by which a kernel makes a tensor of these bytes."""

    @property
    def captured(self) -> Value:
        """Its buffer, by the name that it has outside the region."""
        return self.value.home.operand(self.value.index)

    def overlaps(self, start: int, end: int) -> bool:
        return self.bounds is None or (self.bounds[0] < end and start < self.bounds[1])


def placed_accesses(
    facts: Facts, command: Op, stack: Stack, step: int, storage: Mapping[Value, Storage]
) -> Iterator[PlacedAccess]:
    """`storage` names what each argument of the command's region is."""
    kernel = kernel_of(facts, command)
    for access in byte_accesses(facts, command) or ():
        if access.start is None or access.length is None:
            continue
        place, start, length = (
            storage[access.value],
            *(_in_call(facts, each, stack) for each in (access.start, access.length)),
        )
        start = _as_passed(facts, start, access.value, place, stack)
        whole = PlacedAccess(
            command,
            access.operand,
            start=start,
            length=length,
            reads=access.reads,
            writes=access.writes,
            step=step,
            storage=place,
            bounds=_bounds(start, length),
        )
        yield from _tensors_within(facts, whole, kernel, stack) if kernel else [whole]


def _in_call(facts: Facts, formula: Formula, stack: Stack) -> Formula:
    values = (each for each in formula.variables if isinstance(each, Value))
    return formula.substitute({value: in_terms_of_arguments(facts, value, stack) for value in values})


def _bounds(start: Formula, length: Formula) -> tuple[int, int] | None:
    if not all(isinstance(each, str) for each in start.variables):
        return None
    return typical_size(start), typical_size(start) + typical_size(length)


def _as_passed(facts: Facts, offset: Formula, value: Value, place: Storage, stack: Stack) -> Formula:
    """A branch passes a buffer along with an offset into it. Take the offset of the branch that passes this one."""
    flows_to, root = facts.explorer.flows_to, facts.shared(Handles).root(value)
    if offset.number is not None or root.defining_op or not isinstance(place, Site):
        return offset
    branches = [flow.op for flow in flows_to(root) if list(facts[Origins, flow.source]) == [place.op.results[0]]]
    passed = (flow for each in offset.variables if isinstance(each, Value) for flow in flows_to(each))
    sources = {flow.target: flow.source for flow in passed if flow.op in branches and isinstance(flow.source, Value)}
    return offset.substitute({each: in_terms_of_arguments(facts, source, stack) for each, source in sources.items()})


def _tensors_within(facts: Facts, whole: PlacedAccess, kernel: Kernel, stack: Stack) -> list[PlacedAccess]:
    """Once IREE has fused bindings, a dispatch binds a whole allocation, and its code finds each tensor in it."""
    dispatch = stream.CmdDispatch(whole.op)
    subspans = [op for op, _ in kernel.bindings[dispatch.indices("arguments").index(whole.operand)].uses]
    if len(subspans) == 1 and not _is_a_part(facts, whole, subspans[0]):
        return [replace(whole, shape=shape_of(tensor_in(facts, subspans[0])), subspan=subspans[0])]
    parameters = (each for each in kernel.function.regions[0][0].arguments if each not in kernel.bindings)
    uniforms = (in_terms_of_arguments(facts, each, stack) for each in dispatch.uniforms)
    given, found = dict(zip(parameters, uniforms, strict=False)), []
    for subspan in subspans:
        if (type := tensor_in(facts, subspan)) is None:
            return [whole]
        offset, *dimensions = (expanded(facts, _unwrapped(each)).substitute(given) for each in subspan.operands[1:])
        start, length = (whole.start or Formula()) + offset, size_of_type(type, dimensions) or UNKNOWN
        reads, writes = (word not in subspan.result.type.text for word in ("<writeonly:", "<readonly:"))
        part = replace(whole, start=start, length=length, reads=reads, writes=writes, bounds=_bounds(start, length))
        found.append(replace(part, shape=shape_of(type), subspan=subspan))
    return found


def _is_a_part(facts: Facts, whole: PlacedAccess, subspan: Op) -> bool:
    """Whether the one tensor of a binding takes up only a part of it."""
    type = tensor_in(facts, subspan)
    size = size_of_type(type) if type and "#" not in subspan.result.type.text else None
    is_smaller = size is not None and size.constant < (whole.length.number or 0)
    return is_smaller or (len(subspan.operands) > 1 and expanded(facts, subspan.operand(1)).number != 0)


def _unwrapped(value: Value) -> Value:
    return value.home.operand(0) if value.home.name.endswith("workload.ordinal") else value


@dataclass(eq=False)
class Tensor:
    op: Op
    storage: Storage
    start: int
    end: int
    size: Formula
    shape: str | None
    first: int
    last: int
    is_read: bool = False
    is_made_in_parts: bool = False
    """Whether its first write updates a part of it, or goes to an offset that is not known."""
    last_change: int = -1
    """The last step at which another command writes into it, if there is one."""
    subspan: Op | None = None
    """The op by which the kernel that makes it finds it."""
    views: list[str] = field(default_factory=list)
    """The shapes by which kernels read or write all of it."""
    layer: str | None = None
    parameter: str | None = None
    """The key of the parameter that it is most directly computed from."""


def subview_bounds(facts: Facts) -> dict[Op, set[tuple[int, int]]]:
    """For each allocation, the ranges of it that become buffers of their own, as the results that share it do."""
    found: dict[Op, set[tuple[int, int]]] = defaultdict(set)
    for view in stream.Subview.all(facts.explorer):
        start, size = (expanded(facts, each).number for each in (view.offset, view.result_size))
        for origin in facts[Origins, view.resource]:
            if isinstance(origin, Value) and start is not None and size is not None:
                found[origin.home].add((start, start + size))
    return found


class Contents:
    """The tensors that a sequence of accesses makes and uses."""

    def __init__(self, accesses: Sequence[PlacedAccess], subviews: Mapping[Op, set[tuple[int, int]]]) -> None:
        self._subviews = subviews
        self.tensors: list[Tensor] = []
        self.current: dict[Storage, list[Tensor]] = defaultdict(list)
        """What each storage holds at the end, in the order of the offsets."""
        self.found: dict[PlacedAccess, Tensor] = {}
        """The tensor that each access is to, or is to a part of."""
        self.last_write = {each.storage: each.step for each in accesses if each.writes}
        self._reads: dict[Storage, list[PlacedAccess]] = defaultdict(list)
        for access in accesses:
            if access.reads:
                self._reads[access.storage].append(access)
        for access in accesses:
            self._apply(access)
        for access in accesses:  # what an earlier trip of a loop left is what the last step leaves
            if isinstance(access.storage, Site) and access not in self.found and access.bounds:
                left = self.current[access.storage._replace(is_older=False)]
                if hit := left[_overlapped(left, access)]:
                    self.found[access] = hit[0]

    def next_read(self, access: PlacedAccess) -> PlacedAccess | None:
        """The first later read of any of its bytes."""
        reads = self._reads[access.storage]
        start = bisect_right(reads, access.step, key=lambda each: each.step)
        later = map(reads.__getitem__, range(start, len(reads)))
        return next((each for each in later if access.bounds is None or each.overlaps(*access.bounds)), None)

    def _apply(self, access: PlacedAccess) -> None:
        current = self.current[access.storage]
        hit = current[place := _overlapped(current, access)]
        start, end = access.bounds or (0, typical_size(access.length))
        if access.writes and not (hit and self._changes(access, hit)):
            new = Tensor(access.op, access.storage, start, end, access.length, access.shape, access.step, access.step)
            new.subspan, new.is_made_in_parts = access.subspan, access.reads or access.bounds is None
            hit = current[place] = [new]
            self.tensors += hit
        for tensor in hit:
            tensor.last, tensor.is_read = access.step, tensor.is_read or access.reads
            if access.writes and tensor.op is not access.op:
                tensor.last_change = access.step
            if access.shape and access.bounds and tensor.start == start and tensor.size == access.length:
                tensor.shape = tensor.shape or access.shape
                tensor.views.append(access.shape)
        if hit:
            self.found[access] = next((each for each in hit if each.size == access.length), hit[0])

    def _changes(self, write: PlacedAccess, hit: list[Tensor]) -> bool:
        """Whether a write changes the tensors that it meets, and does not start a new one in their bytes."""
        if write.bounds is None:
            return True
        tensor = hit[0]
        is_within = tensor.start <= write.bounds[0] and write.bounds[1] <= tensor.end
        if write.reads:  # the first part of a concatenation updates bytes that were never set, or are used up
            return is_within or not all(each.is_read for each in hit)
        if not is_within or write.length == tensor.size:
            return False
        # It is a part of the tensor. Either that stays in use, or it is dead and has left these bytes to another.
        read = self.next_read(write)
        if read is None and isinstance(write.storage, Site):
            results = [each for each in self._subviews.get(write.storage.op, ()) if write.overlaps(*each)]
            if results and not any(start <= tensor.start and tensor.end <= end for start, end in results):
                return False  # it writes a result that the tensor is no part of
        is_read_whole = read is None or (read.bounds == (tensor.start, tensor.end) and read.length == tensor.size)
        return is_read_whole or (not tensor.is_read and tensor.last < write.step)


def _overlapped(tensors: list[Tensor], access: PlacedAccess) -> slice:
    """Those that `access` meets, of tensors that lie apart and in order."""
    if access.bounds is None:
        return slice(0, len(tensors))
    first = bisect_right(tensors, access.bounds[0], key=lambda each: each.end)
    return slice(first, max(first, bisect_left(tensors, access.bounds[1], key=lambda each: each.start)))
