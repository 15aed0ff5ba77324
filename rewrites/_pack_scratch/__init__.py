"""Give each slice of a region's scratch memory a place: in a slab, or in bytes of other buffers that are not in use.

Two things may share a byte if they are never in use at the same command. A region's results are allocated before it
starts, and the buffers that die in it are freed after it ends, so both have room to spare. Each layout is then checked
by other code, which runs the region on labels.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from analyses._commands import Buffer, BufferKind, Command, Piece, Region, live_bytes, pieces, waves, weight
from analyses.formulas import Formula
from analyses.target import target_of
from dfx import Facts, Plan, rewrite
from dfx.ir import EditError
from rewrites._commands import Arithmetic, captured_size, point, regions, renumber, reorder
from rewrites._pack_scratch._check import Place, first_clash
from rewrites._pack_scratch._layout import Space, lay_out
from rewrites._pack_scratch._results import Host, add_slabs, allocate, hosts_of


class _Group(NamedTuple):
    """Slices whose sizes are multiples of one `unit`, which is 1 for all the static ones, and their layout in units."""

    unit: Formula
    is_aligned: bool
    """Whether the unit is to be rounded up to the alignment. Otherwise the numbers of units are."""
    size: int
    places: dict[Buffer, tuple[Host | None, int]]


@rewrite(repeat=False, needs="order-overwrites")
def pack_scratch(facts: Facts, *, alignment: int = 1) -> Plan:
    """Lay out each region's scratch memory near the bound of live bytes, also in results that are not yet written."""
    if alignment <= 0 or alignment & alignment - 1:
        raise EditError(f"the alignment must be a power of two, not {alignment}")
    plan = Plan(facts.program)
    for region in regions(facts, plan):
        target = target_of(facts, region.op)
        unit, limit = max(target.offset_alignment, alignment), target.largest_allocation
        hosts, schedules = hosts_of(facts, region, unit, limit), _schedules(region, target.favor)
        best, schedule = _smallest(region, schedules, hosts, unit)
        while _overflows(best, limit):
            hosts.append(Host({}, Formula(limit)))
            best, schedule = _smallest(region, schedules, hosts, unit)
        region.commands = [command for wave in schedule for command in wave]
        _write(facts, plan, region, hosts, best, unit)
    return plan


def _schedules(region: Region, favor: str) -> list[list[list[Command]]]:
    """The groupings into waves to choose from. The widest comes first, and is given up only for a smaller slab."""
    serial = [[command] for command in region.commands]
    if region.pack is None or favor == "debug":
        return [serial]
    widest = waves(region, keeps_peak=False)
    return [widest] if favor == "max-concurrency" else [widest, waves(region, keeps_peak=True), serial]


def _overflows(groups: list[_Group], limit: int) -> bool:
    """Whether the slab is too large for the target, and holds a slice that would fit into a further one."""
    return any(
        group.size > limit and host is None and buffer.size.constant <= limit
        for group in groups
        if group.unit == Formula(1)
        for buffer, (host, _) in group.places.items()
    )


def _smallest(
    region: Region, schedules: list[list[list[Command]]], hosts: list[Host], alignment: int
) -> tuple[list[_Group], list[list[Command]]]:
    best: tuple[int, list[_Group], list[list[Command]]] | None = None
    for schedule in reversed(schedules):
        renumber(schedule)
        used = {buffer: pieces(buffer, len(schedule)) for buffer in region.buffers}
        if best and (schedule == best[2] or _bound(used, hosts, len(schedule)) > best[0]):
            continue
        groups = _lay_out_groups(used, hosts, len(schedule), alignment)
        size = sum(group.size * weight(group.unit) for group in groups)
        best = (size, groups, schedule) if best is None or size <= best[0] else best
    assert best
    return best[1:]


def _spare(host: Host) -> bool:
    """Whether scratch may lie in it: it must be ours to write."""
    return all(
        each.is_local
        and not each.aliases
        and "constant" not in each.argument.type.text
        and (
            each.kind is BufferKind.NEW or not each.is_needed_afterwards or any(touch.writes for touch in each.touches)
        )
        for each in host.members
    )


def _bound(used: dict[Buffer, list[Piece]], hosts: list[Host], end: int) -> int:
    """No slab can be smaller."""
    spare = list(filter(_spare, hosts))
    counted = [
        *(each for each in used if each.kind is BufferKind.SCRATCH),
        *(each for host in spare for each in host.members),
    ]
    live = live_bytes((piece for buffer in counted for piece in used[buffer]), end)
    return max(live, default=0) - sum(weight(host.size) for host in spare)


def _unit_of(size: Formula, alignment: int) -> tuple[Formula, bool]:
    if size.number is not None:
        return Formula(1), False
    (factor, variables), *others = size.terms
    if others or factor % alignment:
        return size, True
    unit = Formula(1)
    for variable in variables:
        unit *= Formula(variable)
    return unit, False


def _lay_out_groups(used: dict[Buffer, list[Piece]], hosts: list[Host], end: int, alignment: int) -> list[_Group]:
    by_unit: dict[tuple[Formula, bool], list[Buffer]] = defaultdict(list)
    for buffer, own in used.items():
        if buffer.kind is BufferKind.SCRATCH and own:
            by_unit[_unit_of(buffer.size, alignment)].append(buffer)
    groups = []
    for (unit, is_aligned), buffers in by_unit.items():
        fitting = [host for host in hosts if _spare(host) and _unit_of(host.size, alignment) == (unit, is_aligned)]
        scale = max(weight(unit), 1)

        def scaled(buffer: Buffer, offset: int = 0, scale: int = scale) -> list[Piece]:
            return [
                Piece(start // scale + offset, stop // scale + offset, *times) for start, stop, *times in used[buffer]
            ]

        spaces = [
            Space(weight(host.size) // scale, [piece for member in host.members.items() for piece in scaled(*member)])
            for host in fitting
        ]
        counted = {each: used[each] for each in (*buffers, *(member for host in fitting for member in host.members))}
        step = 1 if is_aligned else alignment
        bound = -(-max(_bound(counted, fitting, end), 0) // scale // step) * step
        layout = lay_out([scaled(each) for each in buffers], spaces, step, bound)
        places = {
            buffers[n]: (None if space is None else fitting[space], at) for n, (space, at) in layout.places.items()
        }
        groups.append(_Group(unit, is_aligned, layout.size, places))
    return groups


def _write(facts: Facts, plan: Plan, region: Region, hosts: list[Host], groups: list[_Group], alignment: int) -> None:
    early, late = Arithmetic(facts, plan, region.pack or region.op), Arithmetic(facts, plan, region.op)
    places = {buffer: Place(host, Formula(offset)) for host in hosts for buffer, offset in host.members.items()}
    total, rounded = Formula(0), {}
    for unit, is_aligned, count, members in groups:
        step = unit
        if is_aligned:
            step = Formula(early.apply("util.align", early.value(unit), early.value(Formula(alignment))))
            rounded[step] = unit
        for buffer, (holder, at) in members.items():
            places[buffer] = Place(holder, Formula(at) * step + (Formula(0) if holder else total))
        total += Formula(count) * step
    for host in (each for each in hosts if not each.members):  # a further slab is as large as what lies in it
        ends = (offset + buffer.size for buffer, (holder, offset) in places.items() if holder is host)
        host.size = Formula(max((end.constant for end in ends), default=0))
    if clash := first_clash(region, places, {host: host.size for host in hosts} | {None: total}, rounded, alignment):
        raise EditError(f"the check of the packing found that {clash}; please report this, and use --no-plan-memory")
    further = add_slabs(facts, plan, region, [host for host in hosts if not host.members])
    sizes = allocate(facts, plan, region, hosts, len(further))
    slab_size = early.value(total) if region.pack else None
    for buffer in region.buffers:
        host, offset = places.get(buffer, Place(None, Formula(0)))
        if host and host in further:
            for touch in buffer.touches:
                point(plan, touch, *further[host], late.value(offset + touch.start))
        elif buffer.kind is BufferKind.SCRATCH or (host and host.replaces):
            first = next(iter(host.members)) if host else buffer
            size = sizes.get(host) or captured_size(region, first) if host else slab_size
            assert size
            for touch in buffer.touches:
                point(plan, touch, first.argument, size, late.value(offset + touch.start))
    reorder(plan, region)
    if region.pack and slab_size:
        plan.replace_uses(region.pack.result, slab_size)
        amount = f"{total.number:,} bytes" if total.number is not None else "a dynamic number of bytes"
        plan.did(region.op, f"has its {sum(len(group.places) for group in groups)} slices of scratch in {amount}")
