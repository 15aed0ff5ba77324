"""How each `!stream.resource` is used, and the lifetime that follows from it.

    facts = dfx.solve(program, ResourceUsage)
    facts[ResourceUsage, buffer]                 # Usage.EXTERNAL | Usage.DISPATCH_READ
    facts.state(ResourceUsage, buffer).lifetime  # Lifetime.EXTERNAL
    summarize(facts).copies                      # the copies that will remain, each with its cause

This is IREE's resource usage analysis. Values that must have one type are united into storage groups, and the bits of
usage pass between groups along copies. It is flow-insensitive, and all calls of a function share one answer.
"""

from analyses.usage._bits import Lifetime, Usage, is_resource
from analyses.usage._elements import ResourceUsage, ResourceUsageFavoringTransients, summarize
from analyses.usage._groups import Group, StorageGroups
from analyses.usage._rules import UsageRule
from analyses.usage._summary import static_size
from analyses.usage._why import Hop

__all__ = [
    "Group",
    "Hop",
    "Lifetime",
    "ResourceUsage",
    "ResourceUsageFavoringTransients",
    "StorageGroups",
    "Usage",
    "UsageRule",
    "is_resource",
    "static_size",
    "summarize",
]
