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
    is_tensor,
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
_LEAST_GAIN = 0.02
_ABOVE_THE_FLOOR = 1.05
"""Where the budget is out of reach, a chunk may take this much beside what must be whole. Less is not worth the time."""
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
    plan, replaced = Plan(facts.program), dict[Value, Value]()
    chunked = list[Op]()
    for function in facts.explorer.with_role(Role.FUNCTION):
        if unbounded := next(_unbounded_tensors(facts, function), None):
            plan.declined(function, "is not chunked, as a tensor has a dynamic size without a bound", unbounded.home)
        elif function.symbol and function.has_body:
            for block in function.regions[0]:
                chunked += _chunk_block(facts, plan, block, max_peak, replaced)
    for old, new in replaced.items():
        plan.replace_uses(old, new)
    erase_with_inputs(plan, chunked)
    return plan


def _unbounded_tensors(facts: Facts, function: Op) -> Iterator[Value]:
    return (
        each for op in function.walk() for each in op.results if is_tensor(each) and largest_bytes(facts, each) == inf
    )


def _chunk_block(facts: Facts, plan: Plan, block: Block, room: float, replaced: dict[Value, Value]) -> list[Op]:
    """Plan the loops of a block that may hold `room` bytes, or else of those in it. Returns the ops that they replace."""
    schedule, room = _with_regions(plan, Schedule.of(facts, block), room)
    regions = [node for node in schedule.nodes if isinstance(node, Region)]
    if not regions:
        return [
            op
            for node, held in zip(schedule.nodes, schedule.held, strict=True)
            for inner in inner_blocks(node)
            for op in _chunk_block(facts, plan, inner, _above(held, room) - held, replaced)
        ]
    for node, held in zip(schedule.nodes[:-1], schedule.held, strict=False):
        if isinstance(node, Op):
            plan.move(node, before=block.ops[-1])
        else:
            length = _chunk_length(facts, node, _above(held, room) - held)
            replaced |= write_loop(facts, plan, node, length, before=block.ops[-1])
            _remark(plan, node, length)
    return [each.op for region in regions for each in region.splits]


def _above(floor: float, room: float) -> float:
    return room if floor < room else floor * _ABOVE_THE_FLOOR


def _with_regions(plan: Plan, schedule: Schedule, room: float) -> tuple[Schedule, float]:
    """Add a region at the highest peak, until all fit. Where one cannot, the room grows to what it needs."""
    settled: set[Node] = set()
    while True:
        open_places = (place for place, node in enumerate(schedule.nodes) if node not in settled)
        place = max(open_places, key=schedule.held.__getitem__, default=None)
        if place is None or (held := schedule.held[place]) <= room:
            return schedule, room
        seeds = sorted(schedule.live_at(place), key=lambda each: -each.size)[:_SEEDS]
        choices = sorted(_choices(schedule, seeds), key=lambda each: _rank(each, room))
        node = schedule.nodes[place]
        for choice in (each for each in choices if each.least < held * (1 - _LEAST_GAIN)):
            changed = with_region(schedule, choice.region)
            if node not in changed.places or changed.held[changed.places[node]] < held:
                schedule = changed
                break
        else:
            settled.add(node)
            room = max(room, _above(held, 0))
            _explain(plan, schedule.facts, seeds[0])


def _choices(schedule: Schedule, seeds: list[Buffer]) -> Iterator[_Choice]:
    facts, tried = schedule.facts, set[Axis]()
    for split, axis in (each for buffer in seeds for each in _seeds(schedule, buffer.tensor)):
        if axis in tried:
            continue
        region = region_around(schedule, split, axis)
        tried.update(axis for each in region.splits for axis in each.results)
        ops = {each.op for each in region.splits}
        passing = (each.tensor for each in schedule.live_at(schedule.places[region.splits[-1].op]))
        outside = {storage_of(each) for each in (*region.inputs, *passing) if each.defining_op not in ops}
        # A cheap tensor goes once all its users are in loops, which compute it for themselves.
        kept = [each for each in outside if each.home in schedule.places or each in schedule.users]
        whole = sum(
            own_bytes(facts, each) for each in kept if not is_cheap(facts, each) and each.block is split.op.block
        )
        whole += sum(largest_bytes(facts, each) for each in region.results)
        if region.results and largest(facts, axis.size) > 1:
            yield _Choice(region, whole, whole + region.temporaries / largest(facts, axis.size))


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
    """The longest that fits, made even: the same number of chunks can often be shorter, and all equally long."""
    size = int(largest(facts, region.axis.size))
    longest = max(1, min(int(size * room / region.temporaries) if region.temporaries else size, ceil(size / 2)))
    even = ceil(size / ceil(size / longest))
    unit = _VECTOR if even >= 4 * _VECTOR or (even >= _VECTOR and size % _VECTOR == 0) else 1
    lengths = range(longest // unit * unit, 0, -unit)
    divisor = next((each for each in lengths if size % each == 0 or 4 * each < 3 * even), 0)
    if divisor and size % divisor == 0 and 4 * divisor >= 3 * even:
        return divisor
    return min(ceil(even / unit) * unit, lengths[0])


def _remark(plan: Plan, region: Region, length: int) -> None:
    axis, others = region.axis, len(region.splits) - 1
    chunks = f"{ceil(axis.size / length)} chunks" if isinstance(axis.size, int) else "chunks"
    place = f"axis {axis.dim}" if axis.outer == axis.inner == 1 else f"a factor of axis {axis.dim}"
    company = f", with {others} other op{'s' if others > 1 else ''}" if others else ""
    plan.did(axis.tensor.home, f"is computed in {chunks} of {length} along {place} of {axis.tensor.type}{company}")
    for split in filter(_reorders, region.splits):
        plan.did(split.op, "now adds up one chunk after another, so the order of its floating-point sum changes")


def _explain(plan: Plan, facts: Facts, buffer: Buffer) -> None:
    """Name the op that ends the axis which lasts longest."""
    tensor = buffer.tensor
    ends = [(end, axis) for axis in axes_of(facts, tensor) if (end := facts[Independence, axis])]
    if not ends:
        plan.declined(tensor.home, f"stays whole, as no chunk of {tensor.type} would lower the peak")
        return
    end, axis = max(ends, key=lambda each: each[0].index)
    reason = facts.why(Independence, axis).steps[-1].text.removeprefix("this op ")
    plan.declined(
        tensor.home, f"gives a {tensor.type} that stays whole; its axis {axis.dim} ends at an op that {reason}", end
    )
