"""Searches and orders on any graph, given as a function from a node to its successors.

None of them recurses. They are not networkx's, because importing that takes longer than most whole commands.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

__all__ = ["components", "reachable", "shortest_path", "weak_topological_order"]

Node = TypeVar("Node", bound=Hashable)
Successors = Callable[[Node], Iterable[Node]]


def reachable(starts: Iterable[Node], successors: Successors[Node]) -> dict[Node, Node | None]:
    """The nodes that `starts` lead to, nearest first, each with the node that it was reached from."""
    reached: dict[Node, Node | None] = dict.fromkeys(starts)
    queue = list(reached)
    for node in queue:
        for successor in successors(node):
            if successor not in reached:
                reached[successor] = node
                queue.append(successor)
    return reached


def shortest_path(start: Node, successors: Successors[Node], is_goal: Callable[[Node], object]) -> list[Node] | None:
    """The nodes from `start` to the nearest goal, both included. The search ends there."""
    previous, queue = {start: start}, [start]
    for node in queue:
        if is_goal(node):
            path = [node]
            while path[-1] is not start:
                path.append(previous[path[-1]])
            return path[::-1]
        for successor in successors(node):
            if successor not in previous:
                previous[successor] = node
                queue.append(successor)
    return None


def components(starts: Iterable[Node], successors: Successors[Node]) -> list[tuple[list[Node], bool]]:
    """The strongly connected components that `starts` lead to, in topological order, and which are cycles."""
    order, ends = weak_topological_order(starts, successors)
    found, first = [], 0
    while first < len(order):
        end = ends.get(order[first], first) + 1
        found.append((order[first:end], order[first] in ends))
        first = end
    return found


def weak_topological_order(starts: Iterable[Node], successors: Successors[Node]) -> tuple[list[Node], dict[Node, int]]:
    """Bourdoncle's order of the nodes that `starts` lead to, and for the head of each loop the index of its last node.

    The nodes of a loop stand together, head first, and every edge goes forward unless it goes back to the head of a
    loop around it. The loops are Havlak's, found with union-find, so a deep nest costs no more than a flat graph.
    As Ramalingam proposed, an edge counts only from the common ancestor of its ends on, which keeps that true of loops
    with many entries.
    """
    nodes, parents, postorder, back_edges, cross_edges = _depth_first(starts, successors)
    heads = [-1] * len(nodes)  # of the innermost loop around each node
    merged = list(range(len(nodes)))
    entries: dict[int, list[int]] = {}  # the sources of the cross edges that count so far

    def find(node: int) -> int:
        while merged[node] != node:
            merged[node] = merged[merged[node]]
            node = merged[node]
        return node

    for head in sorted(back_edges.keys() | cross_edges.keys(), reverse=True):
        for source, target in cross_edges.get(head, ()):
            entries.setdefault(find(target), []).append(source)
        pending = back_edges.get(head)
        while pending:
            if (member := find(pending.pop())) != head:
                heads[member] = merged[member] = head
                pending.append(parents[member])
                pending += entries.get(member, ())

    members: dict[int, list[int]] = {}
    for node in postorder:
        members.setdefault(heads[node], []).append(node)
    order: list[Node] = []
    ends: dict[Node, int] = {}
    stack = members.get(-1, [])  # popping gives reverse postorder; ~head marks the end of a loop
    while stack:
        if (node := stack.pop()) < 0:
            ends[nodes[~node]] = len(order) - 1
            continue
        order.append(nodes[node])
        if node in back_edges:
            stack += (~node, *members.get(node, ()))
    return order, ends


def _depth_first(
    starts: Iterable[Node], successors: Successors[Node]
) -> tuple[list[Node], list[int], list[int], dict[int, list[int]], dict[int, list[tuple[int, int]]]]:
    """The nodes in preorder. By those numbers: each one's parent, the postorder, the sources of the back edges under
    their target, and the cross edges under the nearest common ancestor of their ends. Forward edges close no loop.
    """
    numbers: dict[Node, int] = {}
    parents: list[int] = []
    postorder: list[int] = []
    back_edges: dict[int, list[int]] = {}
    cross_edges: dict[int, list[tuple[int, int]]] = {}
    path, unvisited = [-1], [iter(starts)]
    while True:
        number = path[-1]
        for target in unvisited[-1]:
            if (known := numbers.get(target)) is None:
                known = numbers[target] = len(parents)
                parents.append(number)
                path.append(known)
                unvisited.append(iter(successors(target)))
                break
            if known <= number:
                if (ancestor := path[bisect_right(path, known) - 1]) == known:
                    back_edges.setdefault(known, []).append(number)
                elif ancestor >= 0:
                    cross_edges.setdefault(ancestor, []).append((number, known))
        else:
            if number < 0:
                return list(numbers), parents, postorder, back_edges, cross_edges
            unvisited.pop()
            postorder.append(path.pop())
