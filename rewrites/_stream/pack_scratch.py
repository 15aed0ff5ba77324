"""Give each slice of a region's scratch memory a place: in a slab, or in bytes of other buffers that are not in use.

Two things may share a byte if they are never in use at the same command. A region's results are allocated before it
starts, and the buffers that die in it are freed after it ends, so both have room to spare. Each layout is then checked
by other code, which runs the region on labels.

Dynamic sizes that are multiples of one unit are laid out in that unit. Slices of different units are then stacked.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cache, reduce
from operator import le, mul
from typing import NamedTuple

from analyses.commands import BufferKind, Command, CommandRegion, Piece, RegionBuffer, Touch, live_bytes, typical_size
from analyses.formulas import TYPICAL_DIMENSION, Formula
from analyses.storage import Handles
from analyses.target import target_of
from dfx import Facts, Plan, rewrite
from dfx.dialects import stream
from dfx.ir import EditError, Op, Value
from rewrites._stream.first_fit import Space, lay_out
from rewrites._stream.packing_check import Placement, first_clash
from rewrites._stream.regions import Arithmetic, add_slabs, captured_size, regions, renumber, reorder
from rewrites._stream.stacking import Height, Slice, evaluated, lowest_stack

_SAMPLE_DIMENSIONS = (TYPICAL_DIMENSION, 4, 256, 4096)
"""Layouts are compared with every dynamic dimension at each of these."""


@dataclass(eq=False)
class _Host:
    """One allocation that the region captures, with the offset of each buffer in it.

    One without members is a further slab, for scratch that would make the first too large for the target.
    """

    members: dict[RegionBuffer, int]
    size: Formula
    replaces: Op | None = None
    """The allocation that its members have so far, if it is a new one."""


class _SliceGroup(NamedTuple):
    """Slices whose sizes are multiples of one `unit`, which is 1 for all the static ones, and their layout in units."""

    unit: Formula
    is_aligned: bool
    """Whether the unit is to be rounded up to the alignment. Otherwise the numbers of units are."""
    size: int
    places: dict[RegionBuffer, tuple[_Host | None, int]]


class _Packing(NamedTuple):
    groups: list[_SliceGroup]
    sizes: list[int]
    """Of the slab, for each of `_SAMPLE_DIMENSIONS`."""
    offsets: Mapping[RegionBuffer, Height] = {}
    """Where the groups share the slab: of each dynamic slice in it, and of the block that has the static ones."""
    top: Height | None = None
    """The end of that slab. None if the groups lie one after the other."""


@rewrite(repeat=False, needs="order-overwrites")
def pack_scratch(facts: Facts, *, alignment: int = 1) -> Plan:
    """Lay out each region's scratch memory near the bound of live bytes, also in results that are not yet written."""
    if alignment <= 0 or alignment & alignment - 1:
        raise EditError(f"the alignment must be a power of two, not {alignment}")
    plan = Plan(facts.program)
    for region in regions(facts, plan):
        target = target_of(facts, region.op)
        unit, limit = max(target.offset_alignment, alignment), target.largest_allocation
        hosts, schedules = _hosts_of(facts, region, unit, limit), _schedules(region, target.favor)
        best, schedule = _smallest(region, schedules, hosts, unit)
        while _overflows(best.groups, limit):
            hosts.append(_Host({}, Formula(limit)))
            best, schedule = _smallest(region, schedules, hosts, unit)
        region.commands = [command for wave in schedule for command in wave]
        _write(facts, plan, region, hosts, best, unit)
    return plan


def _schedules(region: CommandRegion, favor: str) -> list[list[list[Command]]]:
    """The groupings into waves to choose from. The widest comes first, and is given up only for a smaller slab."""
    serial = [[command] for command in region.commands]
    if region.pack is None or favor == "debug":
        return [serial]
    widest = region.waves(keeps_peak=False)
    return [widest] if favor == "max-concurrency" else [widest, region.waves(keeps_peak=True), serial]


def _overflows(groups: list[_SliceGroup], limit: int) -> bool:
    """Whether the slab is too large for the target, and holds a slice that would fit into a further one."""
    return any(
        group.size > limit and host is None and buffer.size.constant <= limit
        for group in groups
        if group.unit == Formula(1)
        for buffer, (host, _) in group.places.items()
    )


def _smallest(
    region: CommandRegion, schedules: list[list[list[Command]]], hosts: list[_Host], alignment: int
) -> tuple[_Packing, list[list[Command]]]:
    best: tuple[_Packing, list[list[Command]]] | None = None
    for schedule in reversed(schedules):
        renumber(schedule)
        used = {buffer: buffer.pieces(len(schedule)) for buffer in region.buffers if region.pack}
        if best and (schedule == best[1] or _bound(used, hosts, len(schedule)) > best[0].sizes[0]):
            continue
        packing = _stacked(_lay_out_groups(used, hosts, len(schedule), alignment), used)
        if best is None or all(map(le, packing.sizes, best[0].sizes)):
            best = packing, schedule
    assert best
    return best


def _stacked(groups: list[_SliceGroup], used: dict[RegionBuffer, list[Piece]]) -> _Packing:
    """Let the groups share the slab, if that gains anything."""
    samples = [[_sampled(group.unit, dimension) for group in groups] for dimension in _SAMPLE_DIMENSIONS]
    apart = tuple(group.size for group in groups)
    plain = _Packing(groups, [evaluated(frozenset([apart]), units) for units in samples])
    if sum(size > 0 for size in apart) < 2:
        return plain
    slices, numbers = list[Slice](), dict[RegionBuffer, int]()
    for unit, group in enumerate(groups):
        in_slab = {buffer: at for buffer, (host, at) in group.places.items() if host is None}
        # The static slices are packed byte by byte, and stay one block.
        blocks = [list(in_slab)] if group.unit == 1 else [[buffer] for buffer in in_slab]
        for block in filter(None, blocks):
            numbers |= dict.fromkeys(block, len(slices))
            times = sorted({(piece.first, piece.last) for buffer in block for piece in used[buffer]})
            count = group.size if group.unit == 1 else typical_size(block[0].size) // typical_size(group.unit)
            slices.append(Slice(unit, count, in_slab[block[0]], times))
    stack = lowest_stack(slices, apart, samples)
    sizes = [evaluated(stack.top, units) for units in samples]
    if sizes == plain.sizes:
        return plain
    return _Packing(groups, sizes, {buffer: stack.offsets[number] for buffer, number in numbers.items()}, stack.top)


def _sampled(unit: Formula, dimension: int) -> int:
    return max(unit.substitute(dict.fromkeys(unit.variables, Formula(dimension))).constant, 1)


def _has_room(host: _Host) -> bool:
    """Whether scratch may lie in it: it must be ours to write."""
    return all(
        each.is_local
        and not each.aliases
        and stream.lifetime_of(each.argument) != "constant"
        and (
            each.kind is BufferKind.NEW or not each.is_needed_afterwards or any(touch.writes for touch in each.touches)
        )
        for each in host.members
    )


def _bound(used: dict[RegionBuffer, list[Piece]], hosts: list[_Host], end: int) -> int:
    """A lower bound on the size of the slab: the most bytes in use at a time, less the room in other buffers."""
    spare = list(filter(_has_room, hosts))
    counted = [
        *(each for each in used if each.kind is BufferKind.SCRATCH),
        *(each for host in spare for each in host.members),
    ]
    live = live_bytes((piece for buffer in counted for piece in used[buffer]), end)
    return max(live, default=0) - sum(typical_size(host.size) for host in spare)


def _unit_of(size: Formula, alignment: int) -> tuple[Formula, bool]:
    """The `unit` and `is_aligned` of the group that a slice of this size belongs to."""
    if size.number is not None:
        return Formula(1), False
    (factor, variables), *others = size.terms
    if others or factor < 0 or factor % alignment:
        return size, True
    unit = Formula(1)
    for variable in variables:
        unit *= Formula(variable)
    return unit, False


def _lay_out_groups(
    used: dict[RegionBuffer, list[Piece]], hosts: list[_Host], end: int, alignment: int
) -> list[_SliceGroup]:
    by_unit: dict[tuple[Formula, bool], list[RegionBuffer]] = defaultdict(list)
    for buffer, own in used.items():
        if buffer.kind is BufferKind.SCRATCH and own:
            by_unit[_unit_of(buffer.size, alignment)].append(buffer)
    groups = []
    for (unit, is_aligned), buffers in by_unit.items():
        fitting = [host for host in hosts if _has_room(host) and _unit_of(host.size, alignment) == (unit, is_aligned)]
        scale = max(typical_size(unit), 1)

        def scaled(buffer: RegionBuffer, offset: int = 0, scale: int = scale) -> list[Piece]:
            return [
                Piece(start // scale + offset, stop // scale + offset, *times) for start, stop, *times in used[buffer]
            ]

        spaces = [
            Space(
                typical_size(host.size) // scale,
                [piece for member in host.members.items() for piece in scaled(*member)],
                end,
            )
            for host in fitting
        ]
        counted = {each: used[each] for each in (*buffers, *(member for host in fitting for member in host.members))}
        step = 1 if is_aligned else alignment
        bound = -(-max(_bound(counted, fitting, end), 0) // scale // step) * step
        layout = lay_out([scaled(each) for each in buffers], spaces, step, bound)
        places = {
            buffers[n]: (None if space is None else fitting[space], at) for n, (space, at) in layout.places.items()
        }
        groups.append(_SliceGroup(unit, is_aligned, layout.size, places))
    return groups


def _write(
    facts: Facts, plan: Plan, region: CommandRegion, hosts: list[_Host], packing: _Packing, alignment: int
) -> None:
    early, late = Arithmetic(facts, plan, region.pack or region.op), Arithmetic(facts, plan, region.op)
    places = {buffer: Placement(host, Formula(offset)) for host in hosts for buffer, offset in host.members.items()}
    groups, steps = packing.groups, list[Formula]()
    rounded, greatest = dict[Formula, Formula](), dict[Formula, list[Formula]]()
    for unit, is_aligned, *_ in groups:
        steps.append(Formula(early.align(early.value(unit), early.value(Formula(alignment)))) if is_aligned else unit)
        if is_aligned:
            rounded[steps[-1]] = unit

    @cache
    def in_bytes(height: Height) -> Formula:
        amounts = [sum(map(mul, steps, amount), Formula(0)) for amount in sorted(height)]
        if len(amounts) == 1:
            return amounts[0]
        greatest[name := Formula(reduce(early.maximum, map(early.value, amounts)))] = amounts
        return name

    total = Formula(0)
    for group, step in zip(groups, steps, strict=True):
        for buffer, (holder, at) in group.places.items():
            if buffer in packing.offsets:
                places[buffer] = Placement(None, in_bytes(packing.offsets[buffer]) + (at if group.unit == 1 else 0))
            else:
                places[buffer] = Placement(holder, step * at + (0 if holder else total))
        total += step * group.size
    if packing.top:
        total = in_bytes(packing.top)
    for host in (each for each in hosts if not each.members):  # a further slab is as large as what lies in it
        ends = (offset + buffer.size for buffer, (holder, offset) in places.items() if holder is host)
        host.size = Formula(max((end.constant for end in ends), default=0))
    limits: dict[Hashable, Formula] = {host: host.size for host in hosts} | {None: total}
    if clash := first_clash(region, places, limits, rounded, greatest, alignment):
        raise EditError(f"the check of the packing found that {clash}; please report this, and use --no-plan-memory")
    slabs = {host: late.value(host.size) for host in hosts if not host.members}
    further = dict(zip(slabs, add_slabs(plan, region, list(slabs.values())), strict=True))
    sizes = _allocate(facts, plan, region, hosts, len(further))
    slab_size = early.value(total) if region.pack else None
    for buffer in region.buffers:
        host, offset = places.get(buffer, Placement(None, Formula(0)))
        if host and host in further:
            for touch in buffer.touches:
                _point(plan, touch, further[host], slabs[host], late.value(offset + touch.start))
        elif buffer.kind is BufferKind.SCRATCH or (host and host.replaces):
            first = next(iter(host.members)) if host else buffer
            size = sizes.get(host) or captured_size(region, first) if host else slab_size
            assert size
            for touch in buffer.touches:
                _point(plan, touch, first.argument, size, late.value(offset + touch.start))
    reorder(plan, region)
    if region.pack and slab_size:
        plan.replace_uses(region.pack.result, slab_size)
        amount = f"{total.number:,} bytes" if total.number is not None else "a dynamic number of bytes"
        plan.did(region.op, f"has its {sum(len(group.places) for group in groups)} slices of scratch in {amount}")


def _point(plan: Plan, touch: Touch, argument: Value, size: Value, offset: Value) -> None:
    """Make a command take the range of `touch` from another buffer of its region."""
    stream.bindings_of(touch.op)[touch.operand].set(plan, resource=argument, size=size, offset=offset)


# IREE gives all results of one lifetime one slab, which then lives as long as the longest of them. Only results that
# die together should share one: its bytes that are not yet written then make one large space for scratch.


def _hosts_of(facts: Facts, region: CommandRegion, alignment: int, limit: int) -> list[_Host]:
    by_slab: dict[Op | None, list[RegionBuffer]] = defaultdict(list)
    for buffer in region.buffers:
        if buffer.kind is not BufferKind.SCRATCH:
            view = stream.Subview.match(region.op.operand(buffer.argument.index).defining_op)
            by_slab[view.resource.home if view and buffer.kind is BufferKind.NEW else None].append(buffer)
    hosts = []
    for slab, buffers in by_slab.items():
        if slab and len(slab.result.uses) == len(buffers) and all(each.size.number is not None for each in buffers):
            together: dict[object, list[RegionBuffer]] = defaultdict(list)
            for buffer in buffers:
                together[_end_of(facts, buffer, region.op)].append(buffer)
            hosts += [host for members in together.values() for host in _side_by_side(members, slab, alignment, limit)]
        else:
            hosts += [_Host({buffer: 0}, buffer.size) for buffer in buffers]
    return hosts


def _end_of(facts: Facts, buffer: RegionBuffer, region: Op) -> object:
    """What stands for the time at which a result dies. One that is passed on is followed no further."""
    handles = facts.shared(Handles)
    last = max(
        (use.op for use in handles.uses_of[handles.root(buffer.argument)]), key=lambda op: op.index, default=region
    )
    if last.parent and last.parent.name == stream.CmdExecute.name:
        return last.parent
    return last if facts.explorer.role(last) and last.parent is last.function and last.is_terminator else buffer


def _side_by_side(buffers: list[RegionBuffer], slab: Op, alignment: int, limit: int) -> list[_Host]:
    """One allocation, or as many as it takes to keep each within `limit` bytes."""
    hosts: list[_Host] = []
    for buffer in sorted(buffers, key=lambda each: min((touch.position for touch in each.touches), default=0)):
        offset = -(-hosts[-1].size.constant // alignment) * alignment if hosts else 0
        if not hosts or offset + buffer.size.constant > limit:
            hosts.append(_Host({}, Formula(0), slab))
            offset = 0
        hosts[-1].members[buffer], hosts[-1].size = offset, Formula(offset) + buffer.size
    return hosts


def _allocate(facts: Facts, plan: Plan, region: CommandRegion, hosts: list[_Host], added: int) -> dict[_Host, Value]:
    """Make the new allocations, and capture each whole in the place of its first member. Returns their sizes.

    `added` is the number of captures that the plan has added to the region.
    """
    sizes, ready, count = {}, defaultdict(list), len(region.op.regions[0][0].arguments) + added
    for host in hosts:
        if (old := host.replaces) is None:
            continue
        arithmetic = Arithmetic(facts, plan, old)
        size = sizes[host] = arithmetic.value(host.size)
        new = plan.create(
            stream.Alloca.name,
            [size, *old.operands[1:]],
            [each.type for each in old.results],
            old.attributes,
            before=old,
        )
        ready[old].append(new.results[1])
        for buffer, offset in host.members.items():
            view = stream.Subview(region.op.operand(buffer.argument.index).home)
            view.set(plan, resource=new.result, resource_size=size, offset=arithmetic.value(Formula(offset)))
        first = next(iter(host.members)).argument.index
        plan.set_operand(region.op, first, new.result)
        plan.set_operand(region.op, count + first, size)
    for old, timepoints in ready.items():
        joined = plan.create(stream.Join.name, timepoints, [old.results[1].type], before=old)
        plan.replace_uses(old.results[1], joined.result)
        plan.erase(old)
    return sizes
