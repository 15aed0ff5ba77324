"""The results of an asynchronous function, and the fence that tells its caller that they are ready.

IREE's wrapper signals the fence when the tensors are computed. A copy that a result gets afterwards is then not
covered, and IREE makes the host wait for it, which blocks the caller.
"""

from __future__ import annotations

from analyses.timepoints import caller_signals
from dfx import Facts, Plan, rewrite
from dfx.dialects import stream


@rewrite(repeat=False)
def signal_after_results(facts: Facts) -> Plan:
    """Make the signal of an asynchronous function wait for the copies of its results too."""
    plan, timepoint = Plan(facts.program), facts.program.type(stream.TIMEPOINT)
    for end, op in caller_signals(facts).items():
        signal, ready = stream.ChainExternal.match(op), []
        if signal is None:
            continue
        for export in filter(None, map(stream.Export.match, dict.fromkeys(view.defining_op for view in end.operands))):
            if export.op.block is end.block and export.resource.home.name != stream.TimepointBarrier.name:
                operands, types = [export.resource, export.resource_size], [export.resource.type, timepoint]
                attributes = {"affinity": export.affinity}
                barrier = plan.create(stream.TimepointBarrier.name, operands, types, attributes, before=export.op)
                export.set(plan, resource=barrier.results[0])
                ready.append(barrier.results[1])
        if ready:
            signal.set(
                plan, awaited=plan.create(stream.Join.name, [signal.awaited, *ready], [timepoint], before=end).result
            )
            plan.move(op, before=end)
            plan.did(op, "now also waits for the copies of the results")
    return plan
