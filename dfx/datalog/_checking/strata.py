"""The order of evaluation: groups of mutually recursive relations, each after those that it reads."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator

from dfx._errors import InputError
from dfx.datalog._checking.clauses import Atom, Clause, Fold, walk

Graph = dict[str, list[str]]


def dependencies(relations: Iterable[str], clauses: list[Clause]) -> Graph:
    """For each relation, those that its rules read."""
    graph: Graph = {name: [] for name in relations}
    for head, body in clauses:
        graph[head.relation] += (goal.relation for goal in walk(body) if isinstance(goal, Atom))
    return graph


def strata(graph: Graph, roots: Iterable[str]) -> Iterator[list[str]]:
    """The strongly connected components that `roots` reach, by Tarjan's method.

    Importing networkx for this would take longer than most programs run.
    """
    low: dict[str, float] = {}
    open_nodes: list[str] = []
    path: list[tuple[str, int, Iterator[str]]] = [("", -1, iter(roots))]
    while path:
        node, position, successors = path[-1]
        if successor := next((successor for successor in successors if successor not in low), None):
            low[successor] = len(open_nodes)
            path.append((successor, len(open_nodes), iter(graph[successor])))
            open_nodes.append(successor)
            continue
        path.pop()
        if path:
            low[node] = min(low[other] for other in (node, *graph[node]))
            if low[node] == position:
                component, open_nodes[position:] = open_nodes[position:], []
                low.update(dict.fromkeys(component, float("inf")))
                yield component


def check_stratified(graph: Graph, clauses: list[Clause]) -> None:
    """Refuse a negation or an aggregate that reads a relation still being computed."""
    stratum = {name: number for number, names in enumerate(strata(graph, graph)) for name in names}
    for head, body in clauses:
        for goal in body:
            for atom in walk((goal,)):
                if not isinstance(atom, Atom) or stratum[atom.relation] != stratum[head.relation]:
                    continue
                if atom.negated or isinstance(goal, Fold):
                    what, mark = ("aggregate", f"{goal.operator} ") if isinstance(goal, Fold) else ("negation", "!")
                    cycle = " -> ".join(_shortest_path(graph, atom.relation, head.relation))
                    raise InputError(f"{what} in a cycle: {head.relation} -> {mark}{cycle}", atom.at)


def _shortest_path(graph: Graph, start: str, end: str) -> list[str]:
    previous = {start: start}
    queue = deque([start])
    while end not in previous:
        node = queue.popleft()
        for successor in graph[node]:
            if successor not in previous:
                previous[successor] = node
                queue.append(successor)
    path = [end]
    while path[-1] != start:
        path.append(previous[path[-1]])
    return path[::-1]
