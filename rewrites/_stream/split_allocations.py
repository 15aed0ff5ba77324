"""Split the allocations that hold several tensors and may be larger than the target takes.

IREE gives a region one slab for its scratch and one for its results, and packs constants side by side. `pack_scratch`
keeps within the limit where it knows the sizes. This does it for dynamic sizes, for constants, and for a compile with
no plan for memory. It does nothing unless the target states a limit.

A result gets an allocation of its own. Slices of scratch share one only if no command lies in the lives of two of them,
and it is then as large as the largest. So none is larger than some tensor, and no two live tensors share a byte.
"""

from __future__ import annotations

from collections.abc import Collection
from functools import reduce

from analyses.commands import CommandRegion, RegionBuffer, read_region, typical_size
from analyses.formulas import formula_of
from analyses.ranges import range_of
from analyses.target import target_of
from dfx import Facts, Plan, rewrite
from dfx.dialects import stream
from dfx.ir import Op, Value
from rewrites._stream.regions import Arithmetic, add_slabs, restate_lifetimes

_NO_LIMIT = 1 << 62


@rewrite(repeat=False, needs="order-overwrites")
def split_allocations(facts: Facts, *, static: bool = True) -> Plan:
    """Keep each allocation within the target's limit, unless one tensor passes it.

    Without `static`, slabs whose sizes are all known are left to `pack_scratch`.
    """
    plan = Plan(facts.program)
    limited = any("stream.resources" in op.attributes for op in facts.program.functions())
    if not limited and target_of(facts, facts.program.module).largest_allocation >= _NO_LIMIT:
        return plan
    results = []
    for alloca in stream.Alloca.all(facts.explorer):
        pack = stream.Pack.match(alloca.result_size.defining_op)
        if not (pack and alloca.result.uses and _may_overflow(facts, pack.op, pack.slice_sizes)):
            continue
        if not static and all(formula_of(facts, size).number is not None for size in pack.slice_sizes):
            continue
        users = [user for user, _ in alloca.result.uses if user.name != stream.Dealloca.name]
        if len(users) == 1 and users[0].name == stream.CmdExecute.name:
            _split_scratch(facts, plan, read_region(facts, users[0]), static=static)
        else:
            results.append((alloca, pack))
    for alloca, pack in results:  # only now, as the regions that were rebuilt above still capture the old names
        _split_results(plan, alloca, pack)
    for constants in stream.Constants.all(facts.explorer):
        _split_constants(facts, plan, constants)
    return plan


def _most_bytes(facts: Facts, op: Op, size: Value) -> int:
    """What a tensor of that size may take up among others."""
    most, unit = (range_of(facts, size, op).unsigned or (0, 0))[1], target_of(facts, op).offset_alignment
    return -(-most // unit) * unit


def _may_overflow(facts: Facts, op: Op, sizes: Collection[Value]) -> bool:
    """Whether several tensors of these sizes, side by side, may pass the limit."""
    total = sum(_most_bytes(facts, op, size) for size in sizes)
    return len(sizes) > 1 and target_of(facts, op).largest_allocation < min(total, _NO_LIMIT)


def _split_constants(facts: Facts, plan: Plan, constants: stream.Constants) -> None:
    """IREE heeds the largest allocation when it packs them, but not the largest binding or the width of an index."""
    op, sizes = constants.op, constants.result_sizes
    if not _may_overflow(facts, op, sizes):
        return
    groups, room = list[list[int]](), -1
    for number, size in enumerate(_most_bytes(facts, op, each) for each in sizes):
        if size > room:
            groups.append([])
            room = target_of(facts, op).largest_allocation
        groups[-1].append(number)
        room -= size
    values, ready = op.attributes["values"].parts, []
    assert isinstance(values, tuple)
    for group in groups:
        olds = [op.results[each] for each in group]
        types = [each.type for each in (*olds, op.results[-1])]
        attributes = {**op.attributes, "values": [values[each] for each in group]}
        *news, timepoint = plan.create(op.name, [sizes[each] for each in group], types, attributes, before=op).results
        for old, new in zip(olds, news, strict=True):
            plan.replace_uses(old, new)
        ready.append(timepoint)
    _replace_by_all(plan, op, ready)
    plan.did(op, f"has its constants in {len(groups)} allocations, to keep within the target's limit")


def _split_results(plan: Plan, alloca: stream.Alloca, pack: stream.Pack) -> None:
    op, views = alloca.op, [stream.Subview.match(user) for user, _ in alloca.result.uses]
    slices = [view for view in views if view and view.offset.defining_op is pack.op]
    if len({view.offset for view in slices}) < len(views):
        plan.declined(op, "may pass the target's limit, as not all of its uses are separate slices")
        return
    types, ready = [each.type for each in op.results], []
    for view in slices:
        size = pack.slice_sizes[view.offset.index - 1]
        own = plan.create(op.name, [size, *op.operands[1:]], types, op.attributes, before=op)
        plan.replace_uses(view.result, own.result)
        plan.erase(view.op)
        ready.append(own.results[1])
    _replace_by_all(plan, op, ready)
    plan.did(op, f"becomes {len(slices)} allocations, as its results together may pass the target's limit")


def _replace_by_all(plan: Plan, op: Op, timepoints: list[Value]) -> None:
    """Erase `op`, and let what waited for it wait for all of `timepoints`."""
    plan.replace_uses(
        op.results[-1], plan.create(stream.Join.name, timepoints, [op.results[-1].type], before=op).result
    )
    plan.erase(op)


def _split_scratch(facts: Facts, plan: Plan, region: CommandRegion, *, static: bool) -> None:
    if region.obstacle or not region.pack:
        plan.declined(region.op, "has scratch that may pass the target's limit, and cannot be split", region.obstacle)
        return
    sizes = dict(zip(region.pack.results[1:], stream.Pack(region.pack).slice_sizes, strict=True))
    slices = {each: sizes[each.offset] for each in region.buffers if each.offset and each.touches}
    if not _may_overflow(facts, region.op, slices.values()):
        return
    groups = _by_lives([each for each in slices if static or each.size.number is None])
    if not groups:
        return
    arithmetic = Arithmetic(facts, plan, region.op)
    largest = [reduce(arithmetic.maximum, {each.size: slices[each] for each in group}.values()) for group in groups]
    for group, size, slab in zip(groups, largest, add_slabs(plan, region, largest), strict=True):
        for buffer in group:
            for touch in list(buffer.touches):
                binding = stream.bindings_of(touch.op)[touch.operand]
                binding.set(plan, resource=slab, size=size, offset=arithmetic.value(touch.start))
                buffer.remove(touch)
    restate_lifetimes(facts, plan, region)
    plan.did(region.op, f"has scratch in {len(groups)} allocations of its own, to keep within the target's limit")


def _by_lives(slices: list[RegionBuffer]) -> list[list[RegionBuffer]]:
    """Groups in which no two are in use at once: first fit, the largest first."""
    lives = {each: (each.first_touch.position, each.last_touch.position) for each in slices}
    groups: list[list[RegionBuffer]] = []
    for buffer in sorted(slices, key=lambda each: (-typical_size(each.size), lives[each])):
        first, last = lives[buffer]
        free = (group for group in groups if all(lives[each][1] < first or last < lives[each][0] for each in group))
        if (group := next(free, None)) is None:
            groups.append(group := [])
        group.append(buffer)
    return groups
