"""Compute the ops around the peak one chunk at a time, so that their tensors never exist whole.

    %r = scf.for %i = 0 to 1024 step 128 iter_args(%out = %empty) {
      %rows = tensor.extract_slice %x[%i, 0] [128, 576]
      ...                                                 // the region, on 128 rows
      scf.yield (tensor.insert_slice %result into %out[%i, 0])
    }

Every op of a region is independent along the axis, so each element is computed by the same ops from the same elements
as before. A body that reads its own indices gets those that it had. The exception is a sum over the axis, which is
carried from chunk to chunk: its terms are the same, and their order may not be.

This is the method of AutoChunk (arXiv 2401.10652), with regions that grow from the largest tensors at the peak. A chunk
that is still too large is chunked in the next round, along another axis.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import ceil, inf
from typing import NamedTuple

from analyses.tensors import (
    Axis,
    Independence,
    Kind,
    Split,
    axes_of,
    is_cheap,
    is_splat,
    largest,
    largest_bytes,
    split_along,
)
from dfx import Facts, Plan, rewrite
from dfx.dialects import Role
from dfx.graphs import reachable
from dfx.ir import Block, Op, Value
from rewrites._tensor.builder import erase_with_inputs
from rewrites._tensor.chunk_tensors._loop import write_loop
from rewrites._tensor.chunk_tensors._regions import region_around, with_region
from rewrites._tensor.chunk_tensors._schedule import Buffer, Node, Region, Schedule, inner_blocks, own_bytes, storage_of

_SEEDS = 3
"""How many of the largest tensors at a peak are tried."""
_EXPLAINED, _WORTH_EXPLAINING = 4, 1 / 8
_LEAST_GAIN = 0.04
_ABOVE_THE_FLOOR = 1.05
"""Where the budget is out of reach, the peak may be so far above what must be whole. Less is not worth the time."""
_VECTOR = 16
"""IREE's kernels are quickest on a multiple of this."""


class _Choice(NamedTuple):
    region: Region
    whole: float
    """The bytes that are live throughout its loop."""
    least: float
    """With the smallest chunk."""


@rewrite
def chunk_tensors(facts: Facts, *, max_peak: int = 0) -> Plan:
    """Compute the ops around each peak in chunks, as few as keep the estimated peak within `max-peak` bytes."""
    plan = Plan(facts.program)
    chunker = _Chunker(facts, plan)
    for function in facts.explorer.with_role(Role.FUNCTION):
        if unbounded := next(_unbounded_tensors(facts, function), None):
            plan.declined(function, "is not chunked, as a tensor has a dynamic size without a bound", unbounded.home)
        elif function.symbol and function.has_body:
            chunker.chunk_function(function, max_peak)
    for old, new in chunker.replaced.items():
        plan.replace_uses(old, new)
    erase_with_inputs(plan, chunker.chunked)
    return plan


def _unbounded_tensors(facts: Facts, function: Op) -> Iterator[Value]:
    return (each for op in function.walk() for each in op.results if own_bytes(facts, each) == inf)


class _Chunker:
    def __init__(self, facts: Facts, plan: Plan) -> None:
        self._facts, self._plan = facts, plan
        self.replaced: dict[Value, Value] = {}
        self.chunked: list[Op] = []
        self._stuck: list[tuple[float, list[Buffer]]] = []
        """The peaks that no region lowers, each with what is live there."""

    def chunk_function(self, function: Op, budget: float) -> None:
        self._stuck.clear()
        for block in function.regions[0]:
            self._chunk_block(block, [], 0, budget)
        if self._stuck:
            _explain(self._plan, self._facts, max(self._stuck, key=lambda each: each[0])[1])

    def _chunk_block(self, block: Block, around: list[Buffer], outside: float, budget: float) -> None:
        """Plan its loops; or if it needs none, those in it. The buffers `around` it take `outside` bytes."""
        given = Schedule.of(self._facts, block)
        schedule, room = self._with_regions(given, around, outside, budget - outside)
        if room > budget - outside and schedule is not given:
            # Some of those regions aimed below what can be reached. With that known, fewer may do.
            again, needed = self._with_regions(given, around, outside, room)
            schedule = again if needed == room else schedule
        rooms = [
            (room if held < room else (outside + held) * _ABOVE_THE_FLOOR - outside) - held for held in schedule.held
        ]
        if not any(isinstance(node, Region) for node in schedule.nodes):
            for node, held, left in zip(schedule.nodes, schedule.held, rooms, strict=True):
                for inner in inner_blocks(node):
                    live = [*around, *schedule.live_at(schedule.places[node])]
                    self._chunk_block(inner, live, outside + held, outside + held + left)
            return
        for node, left in zip(schedule.nodes[:-1], rooms, strict=False):
            if isinstance(node, Op):
                self._plan.move(node, before=block.ops[-1])
                continue
            length = _chunk_length(self._facts, node, left)
            self.replaced |= write_loop(self._facts, self._plan, node, length, before=block.ops[-1])
            self.chunked += [each.op for each in node.splits]
            _remark(self._plan, node, length)

    def _with_regions(
        self, schedule: Schedule, around: list[Buffer], outside: float, room: float
    ) -> tuple[Schedule, float]:
        """Add a region at the highest peak, until all fit. Where one cannot, the room grows to what it needs."""
        settled: set[Node] = set()
        while True:
            open_places = (place for place, node in enumerate(schedule.nodes) if node not in settled)
            place = max(open_places, key=schedule.held.__getitem__, default=None)
            if place is None or (held := schedule.held[place]) <= max(room, 0):
                return schedule, room
            live = sorted(schedule.live_at(place), key=lambda each: -each.size)
            choice = min(_choices(schedule, place, live), key=lambda each: _rank(each, room), default=None)
            if choice and held - choice.least > (outside + held) * _LEAST_GAIN:
                schedule = with_region(schedule, choice.region)
            else:
                settled.add(schedule.nodes[place])
                self._stuck.append((outside + held, [*around, *live]))
                room = (outside + held) * _ABOVE_THE_FLOOR - outside


def _choices(schedule: Schedule, place: int, live: list[Buffer]) -> Iterator[_Choice]:
    """The regions that do away with one of the largest of the buffers that are `live` at `place`."""
    facts, tried = schedule.facts, set[Axis]()
    for split, axis in (each for buffer in live[:_SEEDS] for each in _seeds(schedule, buffer.tensor)):
        if axis in tried or (size := largest(facts, axis.size)) < 2:
            continue
        region = region_around(schedule, split, axis)
        tried.update(axis for each in region.splits for axis in each.results)
        ops, results = {each.op for each in region.splits}, set(map(storage_of, region.results))
        # A cheap tensor that only passes by goes once its users are in loops, which compute it for themselves.
        passing = (each.tensor for each in schedule.live_at(schedule.places[region.splits[-1].op]))
        kept = {each for each in passing if each.home not in ops and not is_cheap(facts, each)}
        kept |= {each for each in map(storage_of, region.inputs) if not is_splat(each.home)}
        whole = sum(own_bytes(facts, each) for each in kept if each.block is split.op.block)
        whole += sum(largest_bytes(facts, each) for each in region.results)
        least = whole + region.temporaries / size
        if schedule.nodes[place] not in ops:
            gone = (each for each in live if each.tensor not in results)
            least = max(
                least, schedule.held[place] - sum(each.size for each in gone if _goes(schedule, each.tensor, ops))
            )
        if region.results:
            yield _Choice(region, whole, least)


def _goes(schedule: Schedule, tensor: Value, ops: set[Op]) -> bool:
    """Whether a loop over `ops` makes the tensor, or brings it nearer to having no user."""
    return tensor.home in ops or (is_cheap(schedule.facts, tensor) and not ops.isdisjoint(schedule.readers(tensor)))


def _seeds(schedule: Schedule, tensor: Value) -> Iterator[tuple[Split, Axis]]:
    """The splits along each axis of a tensor and of its reshapes: of its op, or for a cheap one of its users."""
    facts = schedule.facts

    def reshapes(value: Value) -> list[Value]:
        users = (user for user in schedule.users.get(value, ()) if isinstance(user, Op) and user.results)
        return [user.result for user in users if storage_of(user.result) is tensor]

    for value in reachable([tensor], reshapes):
        for axis in axes_of(facts, value):
            ops = schedule.users[value] if is_cheap(facts, tensor) else [value.home]
            for op in [each for each in ops if isinstance(each, Op) and each in schedule.places][:1]:
                if isinstance(split := split_along(facts, op, axis), Split):
                    yield split, axis


def _rank(choice: _Choice, room: float) -> tuple[bool, bool, float]:
    """Of those that fit, one that keeps the order of sums, and then the one that leaves most room for a chunk."""
    fits = choice.least <= room
    return not fits, fits and any(map(_reorders, choice.region.splits)), choice.whole if fits else choice.least


def _reorders(split: Split) -> bool:
    """Whether it is a sum or product of floats, whose rounding depends on the order."""
    if split.kind is not Kind.SUM:
        return False
    return split.op.regions[0][0].ops[-1].operand(0).home.name in ("arith.addf", "arith.mulf")


def _chunk_length(facts: Facts, region: Region, room: float) -> int:
    """Near the longest that fits. One that divides the axis is preferred, as it needs no code for a last chunk."""
    size = int(largest(facts, region.axis.size))
    longest = max(1, min(int(size * room / region.temporaries) if region.temporaries else size, ceil(size / 2)))
    even = ceil(size / ceil(size / longest))  # as many chunks, and all about as long
    unit = _VECTOR if even >= 4 * _VECTOR or (even >= _VECTOR and size % _VECTOR == 0) else 1
    lengths = range(longest // unit * unit, ceil(even * 2 / 3) - 1, -unit)
    return next((each for each in lengths if size % each == 0), min(ceil(even / unit), longest // unit) * unit)


def _remark(plan: Plan, region: Region, length: int) -> None:
    axis, others = region.axis, len(region.splits) - 1
    chunks = f"{ceil(axis.size / length)} chunks" if isinstance(axis.size, int) else "chunks"
    place = f"axis {axis.dim}" if axis.outer == axis.inner == 1 else f"a factor of axis {axis.dim}"
    company = f", with {others} other op{'s' if others > 1 else ''}" if others else ""
    plan.did(axis.tensor.home, f"is computed in {chunks} of {length} along {place} of {axis.tensor.type}{company}")
    for split in filter(_reorders, region.splits):
        plan.did(split.op, "now adds up one chunk after another, so the order of its floating-point sum changes")


def _explain(plan: Plan, facts: Facts, live: list[Buffer]) -> None:
    """For each of the largest tensors at the peak, name the op that ends the axis which lasts longest."""
    largest_ones = sorted(live, key=lambda each: -each.size)[:_EXPLAINED]
    for tensor in (each.tensor for each in largest_ones if each.size >= largest_ones[0].size * _WORTH_EXPLAINING):
        ends = [(end, axis) for axis in axes_of(facts, tensor) if (end := facts[Independence, axis])]
        if not ends:
            plan.declined(tensor.home, f"gives a {tensor.type} of which no chunk would lower the peak")
            continue
        end, axis = max(ends, key=lambda each: each[0].index)
        reason = facts.why(Independence, axis).steps[-1].text.removeprefix("this op ")
        plan.declined(
            tensor.home, f"gives a {tensor.type} that stays whole; its axis {axis.dim} ends at an op that {reason}", end
        )
