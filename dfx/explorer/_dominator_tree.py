"""The dominator tree of a graph of numbered nodes, by Lengauer and Tarjan's algorithm.

networkx has the iterative algorithm, which is quadratic on a chain of blocks that can each branch to one exit.
"""

from __future__ import annotations

from collections.abc import Sequence

Edges = Sequence[Sequence[int]]


class DominatorTree:
    """`edges[node]` lists the successors of `node`. Every node must be reachable from `root`."""

    def __init__(self, edges: Edges, root: int) -> None:
        self.order, parents = _depth_first(edges, root)
        """The nodes, each after its dominators."""
        self.parents = _immediate_dominators(edges, self.order, parents)
        # A node's subtree takes the numbers from its `_first` on, which makes a query two comparisons.
        self._sizes = [1] * len(edges)
        for node in reversed(self.order[1:]):
            self._sizes[self.parents[node]] += self._sizes[node]
        self._first, free = [0] * len(edges), [1] * len(edges)
        for node in self.order[1:]:
            parent = self.parents[node]
            self._first[node] = free[parent]
            free[node] = free[parent] + 1
            free[parent] += self._sizes[node]

    def dominates(self, a: int, b: int) -> bool:
        return 0 <= self._first[b] - self._first[a] < self._sizes[a]


def reverse(edges: Edges) -> list[list[int]]:
    sources: list[list[int]] = [[] for _ in edges]
    for node, targets in enumerate(edges):
        for target in targets:
            sources[target].append(node)
    return sources


def _depth_first(edges: Edges, root: int) -> tuple[list[int], list[int]]:
    order, parents, stack = [], [-1] * len(edges), [(root, root)]
    while stack:
        node, parent = stack.pop()
        if parents[node] < 0:
            parents[node] = parent
            order.append(node)
            stack += [(target, node) for target in edges[node]]
    return order, parents


def _immediate_dominators(edges: Edges, order: list[int], parents: list[int]) -> list[int]:
    sources = reverse(edges)
    semi = [0] * len(edges)  # the place in `order` of each node's semidominator
    for place, node in enumerate(order):
        semi[node] = place
    ancestors, labels = [-1] * len(edges), list(range(len(edges)))

    def lowest(node: int) -> int:
        """The node with the earliest semidominator on the linked path above `node`, which it compresses."""
        path, above = [], node
        while ancestors[above] >= 0 and ancestors[ancestors[above]] >= 0:
            path.append(above)
            above = ancestors[above]
        for below in reversed(path):
            above = ancestors[below]
            if semi[labels[above]] < semi[labels[below]]:
                labels[below] = labels[above]
            ancestors[below] = ancestors[above]
        return labels[node]

    dominators = list(parents)
    waiting: dict[int, list[int]] = {}
    for node in reversed(order[1:]):
        semi[node] = min(semi[lowest(source)] for source in sources[node])
        waiting.setdefault(order[semi[node]], []).append(node)
        ancestors[node] = parent = parents[node]
        for other in waiting.pop(parent, ()):
            low = lowest(other)
            dominators[other] = low if semi[low] < semi[other] else parent
    for node in order[1:]:
        if dominators[node] != order[semi[node]]:
            dominators[node] = dominators[dominators[node]]
    return dominators
