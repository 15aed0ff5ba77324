"""The results of an asynchronous function, and the fence that tells its caller that they are ready.

IREE's wrapper signals the fence when the tensors are computed. A copy that a result gets afterwards is then not
covered, and IREE makes the host wait for it, which blocks the caller.
"""

from __future__ import annotations

from collections.abc import Iterator

from analyses.timepoints import caller_signals
from dfx import Facts, Plan, rewrite
from dfx.dialects import stream
from dfx.dialects.stream import timepoints_in
from dfx.ir import Op, Type, Value


@rewrite(repeat=False)
def signal_after_results(facts: Facts) -> Plan:
    """Make the signal of an asynchronous function wait for the copies of its results too."""
    plan = Plan(facts.program)
    for end, op in caller_signals(facts).items():
        ready = [*_barriers_on_results(plan, end), *_wait_for_arguments(plan, end)]
        if ready:
            awaited = timepoints_in(op.operands)
            fences, device = [each for each in op.operands if each not in awaited], op.attribute("affinity")
            done = plan.create(stream.Join.name, [*awaited, *ready], [_timepoint(op)], before=end).result
            plan.create(stream.ChainExternal.name, [done, *fences], [], {"affinity": device}, before=end, like=op)
            plan.erase(op)
            plan.did(op, "now also waits for the copies of the results, and for the arguments among them")
    return plan


def _barriers_on_results(plan: Plan, end: Op) -> Iterator[Value]:
    for export in filter(None, map(stream.Export.match, dict.fromkeys(view.defining_op for view in end.operands))):
        if export.op.block is end.block and export.resource.home.name != stream.TimepointBarrier.name:
            operands, types = [export.resource, export.resource_size], [export.resource.type, _timepoint(end)]
            attributes = {"affinity": export.affinity}
            barrier = plan.create(stream.TimepointBarrier.name, operands, types, attributes, before=export.op)
            export.set(plan, resource=barrier.results[0])
            yield barrier.results[1]


def _wait_for_arguments(plan: Plan, end: Op) -> Iterator[Value]:
    """An argument that is returned as it is will be ready only when the caller's first fence says so."""
    parameters = end.function.regions[0][0].arguments if end.function else ()
    fences = [each for each in parameters if each.type.text == "!hal.fence"]
    if len(fences) == 2 and any(each in parameters and each.type.text == "!hal.buffer_view" for each in end.operands):
        yield plan.create(stream.TimepointImport.name, fences[:1], [_timepoint(end)], before=end).result


def _timepoint(op: Op) -> Type:
    timepoint: Type = op.program.type(stream.TIMEPOINT)
    return timepoint
