"""The slabs that hold the results of a region.

IREE gives all results of one lifetime one slab, which then lives as long as the longest of them. Results that die
together are better off in one, since the bytes that are not yet written make one large space for scratch.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from analyses._commands import Buffer, BufferKind, Region
from analyses.formulas import Formula
from analyses.storage import Handles
from dfx import Facts, Plan
from dfx.ir import Op, Value
from rewrites._commands import Arithmetic

ALLOCA, SUBVIEW = "stream.resource.alloca", "stream.resource.subview"


@dataclass(eq=False)
class Host:
    """One allocation that the region captures, with the offset of each buffer in it.

    One without members is a further slab, for scratch that would make the first too large for the target.
    """

    members: dict[Buffer, int]
    size: Formula
    replaces: Op | None = None
    """The allocation that its members have so far, if it is a new one."""


def hosts_of(facts: Facts, region: Region, alignment: int, limit: int) -> list[Host]:
    by_slab: dict[Op | None, list[Buffer]] = defaultdict(list)
    for buffer in region.buffers:
        if buffer.kind is not BufferKind.SCRATCH:
            view = region.op.operand(buffer.argument.index).home
            by_slab[view.operand(0).home if buffer.kind is BufferKind.NEW and view.name == SUBVIEW else None].append(
                buffer
            )
    hosts = []
    for slab, buffers in by_slab.items():
        if slab and len(slab.result.uses) == len(buffers) and all(each.size.number is not None for each in buffers):
            together: dict[object, list[Buffer]] = defaultdict(list)
            for buffer in buffers:
                together[_end_of(facts, buffer, region.op)].append(buffer)
            hosts += [host for members in together.values() for host in _side_by_side(members, slab, alignment, limit)]
        else:
            hosts += [Host({buffer: 0}, buffer.size) for buffer in buffers]
    return hosts


def _end_of(facts: Facts, buffer: Buffer, region: Op) -> object:
    """What stands for the time at which a result dies. One that is passed on is followed no further."""
    handles = facts.shared(Handles)
    last = max(
        (use.op for use in handles.uses_of[handles.root(buffer.argument)]), key=lambda op: op.index, default=region
    )
    if last.parent and last.parent.name == "stream.cmd.execute":
        return last.parent
    return last if facts.explorer.role(last) and last.parent is last.function and last.is_terminator else buffer


def _side_by_side(buffers: list[Buffer], slab: Op, alignment: int, limit: int) -> list[Host]:
    """One allocation, or as many as it takes to keep each within `limit` bytes."""
    hosts: list[Host] = []
    for buffer in sorted(buffers, key=lambda each: min((touch.command.position for touch in each.touches), default=0)):
        offset = -(-hosts[-1].size.constant // alignment) * alignment if hosts else 0
        if not hosts or offset + buffer.size.constant > limit:
            hosts.append(Host({}, Formula(0), slab))
            offset = 0
        hosts[-1].members[buffer], hosts[-1].size = offset, Formula(offset) + buffer.size
    return hosts


def allocate(facts: Facts, plan: Plan, region: Region, hosts: list[Host], added: int) -> dict[Host, Value]:
    """Make the new allocations, and capture each whole in the place of its first member. Gives their sizes.

    `added` is the number of captures that the plan has added to the region.
    """
    sizes, ready, count = {}, defaultdict(list), len(region.op.regions[0][0].arguments) + added
    for host in hosts:
        if (old := host.replaces) is None:
            continue
        arithmetic = Arithmetic(facts, plan, old)
        size = sizes[host] = arithmetic.value(host.size)
        new = plan.create(
            ALLOCA, [size, *old.operands[1:]], [each.type for each in old.results], old.attributes, before=old
        )
        ready[old].append(new.results[1])
        for buffer, offset in host.members.items():
            view = region.op.operand(buffer.argument.index).home
            for index, value in enumerate((new.result, size, arithmetic.value(Formula(offset)))):
                plan.set_operand(view, index, value)
        first = next(iter(host.members)).argument.index
        plan.set_operand(region.op, first, new.result)
        plan.set_operand(region.op, count + first, size)
    for old, timepoints in ready.items():
        joined = plan.create("stream.timepoint.join", timepoints, [old.results[1].type], before=old)
        plan.replace_uses(old.results[1], joined.result)
        plan.erase(old)
    return sizes


def add_slabs(facts: Facts, plan: Plan, region: Region, hosts: list[Host]) -> dict[Host, tuple[Value, Value]]:
    """Allocate further slabs like the first, and capture them. Gives the region's name and the size of each."""
    if not hosts:
        return {}
    assert region.pack
    op, body = region.op, region.op.regions[0][0]
    first = next(user for user, _ in region.pack.result.uses if user.name == ALLOCA)
    types, arithmetic = [each.type for each in first.results], Arithmetic(facts, plan, op)
    captured, sizes, awaited = ([op.operand(index) for index in op.segment(number)] for number in range(3))
    added = {}
    for host in hosts:
        size = arithmetic.value(host.size)
        slab = plan.create(ALLOCA, [size, *first.operands[1:]], types, first.attributes, before=op)
        captured, sizes, awaited = [*captured, slab.result], [*sizes, size], [*awaited, slab.results[1]]
        added[host] = plan.add_argument(body, types[0]), size
    ready = plan.create("stream.timepoint.join", awaited, types[1:], before=op)
    plan.rebuild(op, operands=[captured, sizes, ready.result])
    return added
