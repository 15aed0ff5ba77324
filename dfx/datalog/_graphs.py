"""The two graph searches that Datalog needs. Importing networkx for them would take longer than most programs run."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

_Node = TypeVar("_Node", bound=Hashable)


def components(roots: Iterable[str], successors: Callable[[str], Iterable[str]]) -> Iterator[list[str]]:
    """The strongly connected components that `roots` reach, each after those that it reaches, by Tarjan's method."""
    low: dict[str, float] = {}
    open_nodes: list[str] = []
    path: list[tuple[str, int, Iterator[str]]] = [("", -1, iter(roots))]
    while path:
        node, position, waiting = path[-1]
        if successor := next((successor for successor in waiting if successor not in low), None):
            low[successor] = len(open_nodes)
            path.append((successor, len(open_nodes), iter(successors(successor))))
            open_nodes.append(successor)
            continue
        path.pop()
        if path:
            low[node] = min(low[other] for other in (node, *successors(node)))
            if low[node] == position:
                component, open_nodes[position:] = open_nodes[position:], []
                low.update(dict.fromkeys(component, float("inf")))
                yield component


def shortest_path(start: _Node, end: _Node, successors: Callable[[_Node], Iterable[_Node]]) -> list[_Node]:
    """The nodes from `start` to `end`, which it must reach."""
    previous = {start: start}
    queue = deque([start])
    while end not in previous:
        node = queue.popleft()
        for successor in successors(node):
            if successor not in previous:
                previous[successor] = node
                queue.append(successor)
    path = [end]
    while path[-1] not in (start,):  # `!=` would never find a NaN
        path.append(previous[path[-1]])
    return path[::-1]
