"""Dominance and post-dominance across the nested regions of one function.

The trees are built by Lengauer and Tarjan's algorithm. networkx has the iterative algorithm, which is quadratic on a
chain of blocks that can each branch to one exit.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from dfx.explorer._control_flow import ControlFlow, EdgeKind, Nesting, RegionGraph, Segment
from dfx.explorer._rows import Rows
from dfx.graphs import components, reachable
from dfx.ir import Block, Op, Value

_ENTRY, _EXIT = 0, 1


class Dominance:
    """Reached as `explorer.dominance`. An op or a block stands for the moment when it starts.

    Nothing relates the code of two functions. Only branches and regions count as control flow: whether a call,
    an assertion or a loop that has a way out ever ends is a question of effects.
    """

    def __init__(self, rows: Rows, control_flow: ControlFlow, nesting: Nesting) -> None:
        self._rows, self._control_flow, self._nesting = rows, control_flow, nesting
        self._trees: dict[RegionGraph, _Trees] = {}

    def dominates(self, a: Op | Block, b: Op | Block) -> bool:
        """Whether `a` is `b`, or has started on every path to `b`.

        An unreachable block is taken to be entered straight from the op around it, and to lead nowhere.
        """
        if _in_one_block(a, b):
            self._rows.check_fresh()
            return _rank(a) <= _rank(b)
        trees = self._common_trees(a, b)
        return trees.dominators.dominates(trees.node(a), trees.node(b)) if trees else a is b

    def post_dominates(self, a: Op | Block, b: Op | Block) -> bool:
        """Whether `a` is `b`, or starts on every path from `b` to the end of the function.

        A cycle that has no way out counts as an end, after any of its blocks.
        """
        self._rows.check_fresh()
        if _in_one_block(a, b) and a.function not in self._with_branches:  # which spares building the graph
            return _rank(a) >= _rank(b)
        if (trees := self._common_trees(a, b)) is None:
            return a is b
        first, second = trees.node(a), trees.node(b)
        return _rank(a) >= _rank(b) if first == second else trees.post_dominators.dominates(first, second)

    def is_available(self, value: Value, at: Op) -> bool:
        """Whether `at`, or a new op just before it, may take `value` as an operand."""
        owner, home = value.owner, value.block
        if at.block is None or not home.parent.contains(at) or not self.dominates(owner, at):
            return False
        if isinstance(owner, Op) and (owner is at or owner.contains(at)):
            return False
        if len(home.parent.regions) > 1:  # one region may always run before another, yet hides its values from it
            around = next(op.block for op in (at, *at.ancestors) if op.block and op.block.parent is home.parent)
            if around.region != home.region:
                return False
        isolation = self._trees_of(home).isolation
        return isolation[home] is isolation[at.block]

    def is_reachable(self, block: Block) -> bool:
        """Whether branches lead from the entry of its region to `block`, and likewise to each block around it."""
        return block in self._trees_of(block).reachable

    def on_cycle(self, block: Block) -> bool:
        """Whether branches can lead from `block` back to it. A loop op around it does not count."""
        return self._nesting._on_cycle(block)

    def immediate_dominator(self, block: Block) -> Block | None:
        """The last other block to start on every path to `block`."""
        trees = self._trees_of(block)
        return trees.blocks_before[trees.node(block)]

    def immediate_post_dominator(self, block: Block) -> Block | None:
        """The first other block to start on every path from `block`."""
        trees = self._trees_of(block)
        return trees.blocks_after[trees.node(block)]

    @cached_property
    def _with_branches(self) -> set[Op | None]:
        return {block.function for block in self._rows.program.blocks() if block.index}

    def _common_trees(self, a: Op | Block, b: Op | Block) -> _Trees | None:
        first, second = _block(a), _block(b)
        if first is None or second is None or self._control_flow._body(first) is not self._control_flow._body(second):
            return None
        return self._trees_of(first)

    def _trees_of(self, block: Block) -> _Trees:
        body = self._control_flow._body(block)
        return self._trees.get(body) or self._trees.setdefault(body, _Trees(self._rows, self._control_flow, body))


def _block(node: Op | Block) -> Block | None:
    return node.block if isinstance(node, Op) else node


def _in_one_block(a: Op | Block, b: Op | Block) -> bool:
    return _block(a) is _block(b) is not None


def _rank(node: Op | Block) -> int:
    return node.index if isinstance(node, Op) else -1


class _Trees:
    """The two dominator trees of one function. Their nodes are its segments, numbered after an entry and an exit.

    Each tree needs every segment to be reachable from its root, so each adds edges of its own to the function's.
    """

    def __init__(self, rows: Rows, control_flow: ControlFlow, body: RegionGraph) -> None:
        self._rows, self._control_flow, self._segments = rows, control_flow, body.segments
        self._numbers = {segment: number for number, segment in enumerate(body.segments, _EXIT + 1)}
        self._blocks = [segment.block for segment in body.segments if segment.is_first]  # outer ones first
        self._top = body.region[0].parent

    def node(self, node: Op | Block) -> int:
        return self._numbers[self._control_flow.segment(node)]

    @cached_property
    def reachable(self) -> set[Block]:
        found: set[Block] = set()
        for block in self._blocks:
            if block in self._branched_to and (block.parent is self._top or block.parent.block in found):
                found.add(block)
        return found

    @cached_property
    def isolation(self) -> dict[Block, Op | None]:
        """The nearest op around each block that is isolated from above."""
        nearest: dict[Block, Op | None] = {}
        for block in self._blocks:
            op = block.parent
            nearest[block] = None if op is self._top or not op.block else op if op.is_isolated else nearest[op.block]
        return nearest

    @cached_property
    def dominators(self) -> _DominatorTree:
        numbers, live = self._numbers, self._branched_to
        edges = [[_EXIT, _EXIT + 1], []]
        for segment in self._segments:
            leads_nowhere = segment.block not in live and segment is self._control_flow._last[segment.block]
            edges.append([] if leads_nowhere else [numbers[edge.target] for edge in segment.successors])
        # What never runs, such as the code after a region that never ends, is entered from just before it.
        reached = set(reachable([_ENTRY], edges.__getitem__))
        for segment, number in numbers.items():
            if number not in reached:
                holder = segment.block.parent
                before = number - 1 if not segment.is_first else _ENTRY if holder is self._top else self.node(holder)
                edges[before].append(number)
                reached.update(reachable([number], lambda node: set(edges[node]) - reached))
        return _DominatorTree(edges, _ENTRY)

    @cached_property
    def post_dominators(self) -> _DominatorTree:
        edges: list[list[int]] = [[_EXIT], []]
        for segment in self._segments:
            edges.append(self._departures(segment) or [_EXIT])
        for block in self._endless_blocks():
            edges[self._numbers[self._control_flow._last[block]]].append(_EXIT)
        sources = _reverse(edges)
        ending = reachable([_EXIT], sources.__getitem__)
        sources[_EXIT] += [number for number in self._numbers.values() if number not in ending]
        return _DominatorTree(sources, _EXIT)

    @cached_property
    def blocks_before(self) -> list[Block | None]:
        return self._nearest_blocks(self.dominators)

    @cached_property
    def blocks_after(self) -> list[Block | None]:
        return self._nearest_blocks(self.post_dominators)

    @cached_property
    def _branched_to(self) -> dict[Block, Block | None]:
        """The blocks that branches lead to from the entry of their region."""
        return reachable((block for block in self._blocks if block.index == 0), self._branch_targets)

    def _branch_targets(self, block: Block) -> list[Block]:
        edges = self._control_flow._last[block].successors
        return [edge.target.block for edge in edges if edge.kind is EdgeKind.BRANCH]

    def _departures(self, segment: Segment) -> list[int]:
        """The successors for post-dominance. An unknown op may run its regions later, so edges to them are omitted."""
        return [
            self._numbers[edge.target]
            for edge in segment.successors
            if edge.kind is not EdgeKind.REGION
            or self._rows.general(edge.op).runs
            or edge.source.block is edge.target.block is edge.op.block
        ]

    def _endless_blocks(self) -> list[Block]:
        """The blocks on a cycle of branches from which no branch leads out of the region."""
        leaving: set[Block] = set()
        endless = []
        for blocks, is_cycle in reversed(components(self._blocks, self._branch_targets)):
            targets = [target for block in blocks for target in self._branch_targets(block)]
            if not targets or not leaving.isdisjoint(targets):
                leaving.update(blocks)
            elif is_cycle:
                endless += blocks
        return endless

    def _nearest_blocks(self, tree: _DominatorTree) -> list[Block | None]:
        starts = {number: segment.block for segment, number in self._numbers.items() if segment.is_first}
        nearest: list[Block | None] = [None] * len(tree.order)
        for node in tree.order[1:]:
            nearest[node] = starts.get(tree.parents[node]) or nearest[tree.parents[node]]
        return nearest


Edges = Sequence[Sequence[int]]


class _DominatorTree:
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


def _reverse(edges: Edges) -> list[list[int]]:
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
    sources = _reverse(edges)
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
