"""The results of an asynchronous function, and the fence that tells its caller that they are ready.

IREE's wrapper signals the fence when the tensors are computed. A copy that a result gets afterwards is then not
covered, and IREE makes the host wait for it, which blocks the caller.
"""

from __future__ import annotations

from dfx import Facts, Plan, rewrite
from dfx.dialects import Role
from dfx.ir import Op

CHAIN, BARRIER = "stream.timepoint.chain_external", "stream.timepoint.barrier"


@rewrite(repeat=False)
def signal_after_results(facts: Facts) -> Plan:
    """Make the signal of an asynchronous function wait for the copies of its results too."""
    plan, timepoint = Plan(facts.program), facts.program.type("!stream.timepoint")
    for signal in facts.explorer.ops(CHAIN):
        if (end := return_after(facts, signal)) is None:
            continue
        exports = dict.fromkeys(view.home for view in end.operands if view.home.name == "stream.tensor.export")
        late = [op for op in exports if op.block is end.block and op.operand(0).home.name != BARRIER]
        ready = []
        for export in late:
            resource, size = export.operand(0), export.operands[-1]
            attributes = {"affinity": export.attribute("affinity")}
            barrier = plan.create(BARRIER, [resource, size], [resource.type, timepoint], attributes, before=export)
            plan.set_operand(export, 0, barrier.results[0])
            ready.append(barrier.results[1])
        if ready:
            joined = plan.create("stream.timepoint.join", [signal.operand(0), *ready], [timepoint], before=end)
            plan.set_operand(signal, 0, joined.result)
            plan.move(signal, before=end)
            plan.did(signal, "now also waits for the copies of the results")
    return plan


def return_after(facts: Facts, signal: Op) -> Op | None:
    """The return that ends the block of `signal`, if that signals the fences of its function's caller and no others."""
    assert signal.block
    end = signal.block.ops[-1]
    fences = [each for each in signal.operands if each.type.text == "!hal.fence"]
    is_for_caller = all(
        each.home is signal.function and each.block.index == 0 and len(each.uses) == 1 for each in fences
    )
    return end if is_for_caller and facts.explorer.role(end) is Role.RETURN else None
