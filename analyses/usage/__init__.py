"""How each `!stream.resource` is used, and the lifetime that follows from it.

facts = dfx.solve(program, ResourceUsage)
facts[ResourceUsage, buffer]                 # Usage.EXTERNAL | Usage.DISPATCH_READ
facts.state(ResourceUsage, buffer).lifetime  # Lifetime.EXTERNAL
"""

from analyses.usage._bits import Lifetime, Usage, is_resource
from analyses.usage._elements import ResourceUsage, ResourceUsageFavoringTransients
from analyses.usage._groups import Group, Storage

__all__ = [
    "Group",
    "Lifetime",
    "ResourceUsage",
    "ResourceUsageFavoringTransients",
    "Storage",
    "Usage",
    "is_resource",
]
