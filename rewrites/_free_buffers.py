"""Free each buffer after the last region that uses it.

IREE's own pass for this takes a value for the only name of its buffer, and so frees some that are still needed. Here
the sharing analysis must show that nothing else holds it. What is not freed goes with the last reference to it.
"""

from __future__ import annotations

from analyses.storage import Origins, holders
from dfx import Facts, Plan, rewrite
from dfx.ir import Value


@rewrite(repeat=False, needs="order-overwrites")
def free_buffers(facts: Facts) -> Plan:
    """Add a `stream.resource.dealloca` wherever a region is the last to use a buffer."""
    plan = Plan(facts.program)
    for region in facts.explorer.ops("stream.cmd.execute"):
        count = len(region.regions[0][0].arguments)
        candidates = [
            (value, size)
            for value, size in zip(region.operands[:count], region.operands[count:], strict=False)
            if _is_allocated(facts, value)
        ]
        for value, size in candidates:
            origins = facts[Origins, value]
            is_alone = sum(bool(origins & facts[Origins, other]) for other, _ in candidates) == 1
            if is_alone and not holders(facts, value, region):
                attributes = {
                    "affinity": region.attribute("affinity"),
                    "prefer_origin": facts.program.attribute("unit"),
                }
                plan.create(
                    "stream.resource.dealloca",
                    [value, size, region.result],
                    [region.result.type],
                    attributes,
                    after=region,
                )
                plan.did(region, "is the last to use a buffer, which is now freed after it")
    return plan


def _is_allocated(facts: Facts, value: Value) -> bool:
    """Whether it is all of an allocation of this function, on every path."""
    origins = facts[Origins, value]
    if not origins.is_finite or value.home.name == "stream.resource.subview":
        return False
    return all(
        isinstance(each, Value) and each.home.name == "stream.resource.alloca" and each.function is value.function
        for each in origins
    )
