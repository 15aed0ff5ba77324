"""Allocations that must stay out of the caller's transient storage.

With `iree.abi.transients`, IREE gives each allocation one place in that storage. In a loop, the value that one trip
carries to the next then lies in the very bytes that the next trip writes.
"""

from __future__ import annotations

from analyses._miscompiles import carried_transients
from dfx import Facts, Plan, rewrite


@rewrite(repeat=False)
def allocate_carried_transients(facts: Facts) -> Plan:
    """Allocate on the host's timeline what a loop carries, as IREE moves only queued allocations into that storage."""
    plan = Plan(facts.program)
    for op in carried_transients(facts):
        size, *awaited = op.operands
        attributes = {"affinity": op.attribute("affinity"), "uninitialized": facts.program.attribute("unit")}
        own = plan.create("stream.resource.alloc", [size], [op.result.type], attributes, before=op)
        awaited = awaited or [plan.create("stream.timepoint.immediate", [], [op.results[1].type], before=op).result]
        plan.replace_uses(op.results[0], own.result)
        plan.replace_uses(op.results[1], awaited[0])
        plan.erase(op)
        plan.did(
            op, "is not in the caller's transient storage, as a loop carries it and IREE gives all trips one place"
        )
    return plan
