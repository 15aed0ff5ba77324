"""How each `!stream.resource` is used, and the lifetime that follows from it.

    facts = dfx.solve(program, ResourceUsage)
    facts[ResourceUsage, buffer]                 # Usage.EXTERNAL | Usage.DISPATCH_READ
    facts.state(ResourceUsage, buffer).lifetime  # Lifetime.EXTERNAL
    summarize(facts).copies                      # the copies that will remain, each with its cause

This is IREE's resource usage analysis. Values that must have one type are united into storage groups, and the bits of
usage pass between groups along copies. It is flow-insensitive, and all calls of a function share one answer.

1. Ties, selects, slices, branches, calls, returns and globals unite values. Where two declared lifetimes would meet,
   the group is cut at a branch or a call. A tie is cut only to keep a write from a constant, or a dispatch from
   staging.
2. Bits pass both ways through a cast. A clone passes them to its source, and to its result unless an op writes that
   result in place.
3. A transfer passes bits unless only one side is staging, or only the giver is external and the device changes, or the
   merged usage would be invalid. A usage is invalid if it is both staging and dispatch, or both constant and mutable.
   These conditions are decided once, from the result of step 2.
4. A written clone of a variable that meets a constant global, and is not stored, is scratch and not variable.

docs/usage.md has the main differences from IREE 3.14. These are the others:

- A callee has one lifetime for all its callers, which get copies. A public result is then never constant.
- The unknown arguments and results of a public function are external. IREE also refines them by the calls within the
  module.
- A global of unknown lifetime is refined with its loads and stores, and is not constant if a function stores to it.
- `scf.index_switch`, `scf.execute_region`, `func.func`, and an `scf.while` whose inits and results differ are refined.
  IREE crashes on them, or writes invalid IR.
- A `*` in a declaration, a `!util.ptr`, a `!util.list` or a function type becomes external, where IREE leaves it. A
  `stream.async.func` keeps `*` only where its calls differ.
- A buffer that is written in place and then copied into an external one is transient. IREE makes it external.
- A declared lifetime that the usage does not call for is left alone. IREE adds a transfer after the definition.
- `stream.cmd`, `stream.tensor`, file and `resource.load` ops set the bits of their `async` counterparts. In IREE most
  of them set none.
- Refinement only removes casts. IREE's pass also folds, and erases dead code.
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
