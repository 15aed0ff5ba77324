"""`stream.cmd` ops that IREE's later passes get wrong."""

from __future__ import annotations

from analyses.miscompiles import misplaced_transients, offset_loads, replayed_regions
from dfx import Facts, Plan, rewrite
from dfx.dialects import stream
from dfx.ir import Value


@rewrite(repeat=False)
def allocate_carried_transients(facts: Facts) -> Plan:
    """Allocate on the host's timeline what must stay out of the caller's transient storage.

    With `iree.abi.transients`, IREE gives each queued allocation one place in that storage. In a loop, the value that
    one trip carries to the next then lies in the very bytes that the next trip writes.
    """
    plan = Plan(facts.program)
    for op, reason in misplaced_transients(facts).items():
        queued, (buffer, ready) = stream.Alloca(op), op.results
        attributes = {"affinity": queued.affinity, "uninitialized": facts.program.attribute("unit")}
        own = plan.create(stream.Alloc.name, [queued.result_size], [buffer.type], attributes, before=op)
        plan.replace_uses(buffer, own.result)
        plan.replace_uses(
            ready, queued.awaited or plan.create(stream.Immediate.name, [], [ready.type], before=op).result
        )
        plan.erase(op)
        plan.did(op, f"is not in the caller's transient storage, as {reason}")
    return plan


@rewrite(repeat=False)
def record_initializers_once(facts: Facts) -> Plan:
    """Have the regions in an initializer's loops and branches recorded each time that they run.

    IREE would keep their command buffers in globals that are named after the function, and an initializer has no name.
    """
    plan = Plan(facts.program)
    for op in facts.explorer.ops(stream.CmdExecute.name):
        if op.function and op.function.symbol is None and not op.attribute("once"):
            plan.set_attribute(op, "once", facts.program.attribute("unit"))
            plan.did(op, "is recorded each time that it runs, as IREE crashes on keeping it in an initializer")
    return plan


@rewrite(repeat=False)
def record_transfers_once(facts: Facts) -> Plan:
    """On Vulkan, have each region without a dispatch recorded each time that it runs."""
    plan = Plan(facts.program)
    for op in replayed_regions(facts):
        plan.set_attribute(op, "once", facts.program.attribute("unit"))
        plan.did(
            op, "is recorded each time that it runs, as the driver would repeat it on the buffers of the first call"
        )
    return plan


@rewrite(repeat=False)
def read_parts_of_parameters(facts: Facts) -> Plan:
    """Allocate a buffer for a part of a parameter, and read it into that."""
    plan, program = Plan(facts.program), facts.program
    for load in offset_loads(facts):
        op, device, timepoints = load.op, {"affinity": load.affinity}, list[Value]()
        *results, loaded = op.results
        scope, awaited = ([each] if each else [] for each in (load.scope, load.awaited))
        for result, key, offset, size in zip(results, load.keys, load.key_offsets, load.result_sizes, strict=True):
            attributes = device | {"uninitialized": program.attribute("unit")}
            own = plan.create(stream.Alloc.name, [size], [result.type], attributes, before=op).result
            start = plan.constant(0, size.type, before=op)
            operands = [scope, [key], [offset], [own], [size], [start], [size], awaited]
            timepoints += plan.create(stream.CmdParameterRead.name, operands, [loaded.type], device, before=op).results
            plan.replace_uses(result, own)
        plan.replace_uses(loaded, plan.create(stream.Join.name, timepoints, [loaded.type], before=op).result)
        plan.erase(op)
        plan.did(op, "becomes a read, as IREE's runtime may ignore the offset of a load")
    return plan
