"""Take all copies within a device out of a program that still has value semantics.

There a tied op gives a new value and leaves its operand as it was, so a copy means nothing and may always go. The
result is not fit to run until `place_copies` has put back those that writes in place need.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict

from analyses.alignment import Alignment
from analyses.kernels import needed_alignment
from analyses.storage import WRITE_BACK, Handles, Origins, device_of
from dfx import Facts, InputError, Location, Plan, rewrite
from dfx.dialects import FlowKind, Runs, stream
from dfx.ir import Op, Value
from rewrites._stream.regions import Arithmetic
from rewrites._stream.settings import plan_donations

REQUIRED = "dfx.required"
"""The attribute of a copy that code out of sight writes to, and that must therefore stay."""


@rewrite(repeat=False, needs="place-copies")
def drop_copies(facts: Facts, *, donate: str = "") -> Plan:
    """Remove every clone and transfer within a device, and read slices where they lie."""
    if facts.explorer.ops(stream.AsyncExecute.name, stream.CmdExecute.name):
        raise InputError("this program is scheduled already, so its copies cannot go", Location(facts.program.name))
    facts = facts.with_executables()
    plan = Plan(facts.program)
    for op, writes in facts.shared(Handles).writes.items():
        if any(_is_donated_storage(write.value) for write in writes):
            plan.set_attribute(op, WRITE_BACK, True)
    plan_donations(facts, plan, [entry for entry in donate.split("+") if entry])
    _fold_slices(facts, plan)
    _unshare_splats(facts, plan)
    _drop_whole_copies(facts, plan)
    return plan


def _is_donated_storage(value: Value) -> bool:
    """IREE's conversion casts an import that is used as a tensor. Only a write-back takes one as it is."""
    while wait := stream.Await.match(value.defining_op):
        value = wait.resources[value.index]
    imported = stream.Import.match(value.defining_op)
    return imported is not None and imported.is_donated


def _drop_whole_copies(facts: Facts, plan: Plan) -> None:
    explorer = facts.explorer
    devices = {op.attribute("affinity") for op in explorer.ops() if op.dialect == "stream"}
    devices.update(each for transfer in stream.Transfer.all(explorer) for each in transfer.affinities)
    has_several_devices = len(devices - {None}) > 1
    sources: dict[Value, Value] = {}
    for op in explorer.ops(stream.Clone.name, stream.Transfer.name):
        copy = stream.Transfer.match(op) or stream.Clone(op)
        source, result = copy.source, copy.result
        if op.attribute(REQUIRED) or "staging" in map(stream.lifetime_of, (source, result)):
            continue
        start, end = copy.affinities if isinstance(copy, stream.Transfer) else (None, copy.affinity)
        if has_several_devices and end != (start or device_of(facts, source)):
            if start is None:
                plan.declined(op, "stays, as its source may be on another device")
            continue
        if source.type is not result.type:
            source = plan.create(stream.Cast.name, op.operands, [result.type], {"affinity": end}, before=op).result
        if (source := sources.get(source, source)) is not result:  # copies can form a cycle in unreachable code
            sources[result] = source
            plan.did(op, "is dropped")
    for result, source in sources.items():
        while source in sources:  # the text may list a copy before the one that it copies
            source = sources[source]
        plan.replace_uses(result, source)
        plan.erase(result.home)


def _unshare_splats(facts: Facts, plan: Plan) -> None:
    """Give each loop that starts from a splat one of its own, so that none is kept alive for a later loop."""
    for op in facts.explorer.ops(stream.Splat.name):
        for user, index in op.result.uses if len(op.result.uses) > 1 else ():
            if facts.explorer.runs(user) is Runs.LOOP:
                own = plan.create(op.name, op.operands, [op.result.type], op.attributes, before=user, like=op)
                plan.set_operand(user, index, own.result)


def _fold_slices(facts: Facts, plan: Plan) -> None:
    """Let readers take the range from the source, unless that may be overwritten first, and need a larger copy."""
    slices, written = stream.Slice.all(facts.explorer), defaultdict(list)
    for op, writes in sorted(facts.shared(Handles).writes.items(), key=lambda item: item[0].index) if slices else ():
        for origin in (origin for write in writes for origin in facts[Origins, write.value]):
            written[origin].append(op.index)
    for part in slices:
        op, uses = part.op, part.result.uses
        if not uses or not all(_only_reads_a_range(facts, *use) for use in uses):
            continue
        end = max(_outermost_in(op, user).walk()[-1].index for user, _ in uses)
        indices = (written[origin] for origin in facts[Origins, part.source])
        if any(bisect_left(each, op.index) < bisect_left(each, end + 1) for each in indices):
            continue
        if facts[Alignment, part.source_offset] < (needed := max(needed_alignment(facts, *use) for use in uses)):
            plan.declined(op, f"stays a copy, as its offset may be no multiple of {needed} bytes")
            continue
        for user, index in uses:
            binding, arithmetic = stream.bindings_of(user)[index], Arithmetic(facts, plan, user)
            offset, stop = (arithmetic.add(part.source_offset, binding[bound]) for bound in ("offset", "end"))
            binding.set(plan, resource=part.source, size=part.source_size, offset=offset, end=stop)
        plan.erase(op)
        plan.did(op, "is read where it lies")


def _only_reads_a_range(facts: Facts, op: Op, index: int) -> bool:
    if copy := stream.Copy.match(op):
        return index in copy.indices("source")
    flows = facts.explorer.flows_from(op.operand(index))
    return op.name == stream.Dispatch.name and not any(flow.kind is FlowKind.TIE and flow.op is op for flow in flows)


def _outermost_in(first: Op, user: Op) -> Op:
    """`user`, or the op around it that stands in the block of `first`; the function if it is in another block."""
    return next((op for op in (user, *user.ancestors) if op.block is first.block), first.function or user)
