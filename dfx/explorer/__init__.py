"""Where values flow, in which order ops run, and where that cannot be seen. Every analysis shares this one model.

    explorer = Explorer(program)
    for flow in explorer.flows_from(value):
        print(flow.kind.name, flow.target)
    makers = explorer.defining_ops(value)  # makers.complete says whether there can be others

All of it is built from the rows of `dfx.dialects`, and only when it is first asked for.
"""

from dfx.dialects import FlowKind, Role
from dfx.explorer._call_graph import CallGraph
from dfx.explorer._control_flow import ControlFlow, Edge, EdgeKind, Nesting, Point, Segment
from dfx.explorer._dominance import Dominance
from dfx.explorer._explorer import Explorer, Walk
from dfx.explorer._flows import Boundary, BoundaryKind
from dfx.explorer._rows import Action

__all__ = [
    "Action",
    "Boundary",
    "BoundaryKind",
    "CallGraph",
    "ControlFlow",
    "Dominance",
    "Edge",
    "EdgeKind",
    "Explorer",
    "FlowKind",
    "Nesting",
    "Point",
    "Role",
    "Segment",
    "Walk",
]
