"""Exports a program's flows, calls and control flow, and the solver's dependencies, as networkx graphs.

Nodes are dfx's own objects. Their attributes, and those of edges, are strings and numbers, so any format can hold them.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import networkx as nx

from dfx.dialects import Node, Role, Slot
from dfx.explorer import Explorer
from dfx.ir import Op
from dfx.solver import Element, Solver
from dfx.solver._replay import Replay

_MOST_OPS = 8  # in the label of a segment


def flows(explorer: Explorer) -> nx.MultiDiGraph:
    graph = nx.MultiDiGraph()

    def add(node: Node) -> Node:
        if node not in graph:
            home = node.op if isinstance(node, Slot) else node.home
            graph.add_node(node, label=str(node), type=str(node.type), **_place(explorer, home))
        return node

    for flow in explorer.flows:
        graph.add_edge(add(flow.source), add(flow.target), label=flow.kind.name.lower(), **_op(flow.op))
    for side, boundaries in (("entry", explorer.entries), ("exit", explorer.exits)):
        for boundary in boundaries:
            graph.nodes[add(boundary.node)].setdefault(side, boundary.kind.name.lower())
    return graph


def calls(explorer: Explorer) -> nx.MultiDiGraph:
    graph = nx.MultiDiGraph()
    for function in explorer.with_role(Role.FUNCTION):
        name = explorer.program.function_name(function)
        graph.add_node(function, label=name, open=explorer.is_open(function), **_place(explorer, function))
    for op in explorer.ops_where(lambda row: row.role is Role.CALL or row.calls_on_copies):
        is_call = explorer.role(op) is Role.CALL
        if op.function in graph and (callee := explorer.callee(op) if is_call else explorer.target(op)) in graph:
            graph.add_edge(op.function, callee, label="call" if is_call else "launch", **_op(op))
    return graph


def control(explorer: Explorer) -> nx.MultiDiGraph:
    graph = nx.MultiDiGraph()
    for function in explorer.with_role(Role.FUNCTION):
        for segment in explorer.control_flow.segments(function):
            names = [op.name for op in segment.ops]
            if len(names) > _MOST_OPS:
                names[_MOST_OPS - 2 : -1] = [f"... {len(names) - _MOST_OPS + 1} more"]
            first = segment.ops[0] if segment.ops else segment.block.parent
            graph.add_node(segment, label="\n".join(names), **_place(explorer, first))
            for edge in segment.successors:
                condition = {} if edge.condition is None else {"condition": str(edge.condition)}
                graph.add_edge(segment, edge.target, label=edge.kind.value, **_op(edge.op), **condition)
    return graph


def dependencies(solver: Solver, kinds: Iterable[type[Element[Any]]]) -> nx.MultiDiGraph:
    """Solving does not record every read, so each element is replayed on the final answers."""
    graph = nx.MultiDiGraph()
    elements = list(dict.fromkeys(element for kind in kinds for element in solver.states(kind)))
    graph.add_nodes_from(elements)
    for element in elements:
        label = f"{element._author} of {element.subject}\n{element}"
        graph.add_node(element, label=label, kind=element._author, value=str(element))
        if element.cut_short:
            continue
        replay = Replay(element)
        inherited = dict.fromkeys(edge[0] for edge in replay.edges)
        for how, sources in (("inherit", inherited), ("ask", replay.asked), ("final", replay.finals)):
            for source in sources:
                if source not in graph:
                    elements.append(source)
                graph.add_edge(source, element, label=how)
    return graph


OF_A_PROGRAM = {"flows": flows, "calls": calls, "control": control}


def _place(explorer: Explorer, op: Op) -> dict[str, Any]:
    return {"function": explorer.program.function_name(op.function), "line": op.location.line}


def _op(op: Op) -> dict[str, Any]:
    return {"op": op.name, "line": op.location.line}
