"""Free each buffer after the last region that uses it.

IREE's own pass for this takes a value for the only name of its buffer, and so frees some that are still needed. Here
the sharing analysis must show that nothing else holds it. What is not freed goes with the last reference to it.
"""

from __future__ import annotations

from collections import Counter

from analyses.storage import Origins, holders
from dfx import Facts, Plan, rewrite
from dfx.dialects import stream
from dfx.ir import Value


@rewrite(repeat=False, needs="order-overwrites")
def free_buffers(facts: Facts) -> Plan:
    """Add a `stream.resource.dealloca` wherever a region is the last to use a buffer."""
    plan = Plan(facts.program)
    for region in stream.CmdExecute.all(facts.explorer):
        captured = zip(region.captures, region.capture_sizes, strict=True)
        candidates = [(value, size) for value, size in captured if _is_allocated(facts, value)]
        names = Counter(origin for value, _ in candidates for origin in facts[Origins, value])
        for value, size in candidates:
            if all(names[origin] == 1 for origin in facts[Origins, value]) and not holders(facts, value, region.op):
                attributes = {"affinity": region.affinity, "prefer_origin": facts.program.attribute("unit")}
                done = region.result
                plan.create(stream.Dealloca.name, [value, size, done], [done.type], attributes, after=region.op)
                plan.did(region.op, "is the last to use a buffer, which is now freed after it")
    return plan


def _is_allocated(facts: Facts, value: Value) -> bool:
    """Whether it is all of an allocation of this function, on every path."""
    origins = facts[Origins, value]
    if not origins or not origins.is_finite or value.home.name == stream.Subview.name:
        return False
    return all(
        isinstance(each, Value) and each.home.name == stream.Alloca.name and each.function is value.function
        for each in origins
    )
