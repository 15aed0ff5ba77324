"""Where values flow, and where that cannot be seen. Every analysis shares this one model of a program.

    explorer = Explorer(program)
    for flow in explorer.flows_from(value):
        print(flow.kind.name, flow.target)
    uses = explorer.transitive_uses(value)  # uses.complete says whether there can be others

What an op means is a row in its dialect's table, and a new dialect is a new table:

    Dialect("my", {"my.view": Semantics(passes(FlowKind.VIEW, 0))}, others_are_plain=True)
"""

from dfx.explorer._dominance import Dominance
from dfx.explorer._explorer import Action, Explorer, Walk
from dfx.explorer._flows import Boundary, BoundaryKind, Flow, FlowKind, Node, Slot
from dfx.explorer._semantics import Dialect, Role, Runs, Semantics, pairs, passes
from dfx.explorer._tables._enzyme import AD_REGIONS, RegionInput, region_inputs

__all__ = [
    "AD_REGIONS",
    "Action",
    "Boundary",
    "BoundaryKind",
    "Dialect",
    "Dominance",
    "Explorer",
    "Flow",
    "FlowKind",
    "Node",
    "RegionInput",
    "Role",
    "Runs",
    "Semantics",
    "Slot",
    "Walk",
    "pairs",
    "passes",
    "region_inputs",
]
