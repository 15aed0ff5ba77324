"""What must run before what, and what must run after, across the nested regions of one function."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from dfx.explorer._dominator_tree import DominatorTree, reverse
from dfx.explorer._semantics import Runs
from dfx.ir import Block, Op, Value

if TYPE_CHECKING:
    from dfx.explorer._explorer import Explorer

_ENTRY, _EXIT = 0, 1


class Dominance:
    """Reached as `explorer.dominance`. An op or a block stands for the moment when it starts.

    Nothing relates the code of two functions. Only branches and regions count as control flow: whether a call,
    an assertion or a loop that has a way out ever ends is a question of effects.
    """

    def __init__(self, explorer: Explorer) -> None:
        self._explorer = explorer
        self._bodies: dict[Block, _Body] = {}

    def dominates(self, a: Op | Block, b: Op | Block) -> bool:
        """Whether `a` is `b`, or has started on every path to `b`.

        An unreachable block is taken to be entered straight from the op around it, and to lead nowhere.
        """
        body = self._common_body(a, b)
        if body is None:
            return a is b
        first, second = body.segments[a], body.segments[b]
        return _rank(a) <= _rank(b) if first == second else body.dominators.dominates(first, second)

    def post_dominates(self, a: Op | Block, b: Op | Block) -> bool:
        """Whether `a` is `b`, or starts on every path from `b` to the end of the function.

        A cycle that has no way out counts as an end, after any of its blocks.
        """
        body = self._common_body(a, b)
        if body is None:
            return a is b
        first, second = body.segments[a], body.segments[b]
        return _rank(a) >= _rank(b) if first == second else body.post_dominators.dominates(first, second)

    def is_available(self, value: Value, at: Op) -> bool:
        """Whether `at`, or a new op just before it, may take `value` as an operand."""
        owner, home = value.owner, value.block
        if at.block is None or not home.parent.contains(at) or not self.dominates(owner, at):
            return False
        if isinstance(owner, Op) and (owner is at or owner.contains(at)):
            return False
        isolation = self._body(home).isolation
        return isolation[home] is isolation[at.block]

    def is_reachable(self, block: Block) -> bool:
        """Whether branches lead from the entry of its region to `block`, and likewise to each block around it."""
        return block in self._body(block).reachable

    def on_cycle(self, block: Block) -> bool:
        """Whether branches can lead from `block` back to it. A loop op around it does not count."""
        return len(block.parent.regions[block.region]) > 1 and block in self._body(block).cyclic

    def immediate_dominator(self, block: Block) -> Block | None:
        """The last other block to start on every path to `block`."""
        body = self._body(block)
        return body.blocks_before[body.segments[block]]

    def immediate_post_dominator(self, block: Block) -> Block | None:
        """The first other block to start on every path from `block`."""
        body = self._body(block)
        return body.blocks_after[body.segments[block]]

    def _common_body(self, a: Op | Block, b: Op | Block) -> _Body | None:
        first, second = (node.block if isinstance(node, Op) else node for node in (a, b))
        if first is None or second is None:
            return None
        body = self._body(first)
        return body if second in body.segments else None

    def _body(self, block: Block) -> _Body:
        self._explorer._check_fresh()
        if block not in self._bodies:
            top = block
            while top.parent.block and self._explorer.runs(top.parent) is not Runs.NEVER:
                top = top.parent.block
            body = _Body(self._explorer, top.parent.regions[top.region])
            self._bodies.update(dict.fromkeys(body.isolation, body))
        return self._bodies[block]


def _rank(node: Op | Block) -> int:
    return node.index if isinstance(node, Op) else -1


class _Region(NamedTuple):
    """A region that waits to be added to the graph, between the segments `before` and `after`."""

    blocks: Sequence[Block]
    before: int
    after: int
    runs: Runs | None
    reachable: bool
    isolation: Op | None


class _Body:
    """One graph for a function and all its nested regions. A node is a segment: ops that run in a straight line."""

    def __init__(self, explorer: Explorer, blocks: Sequence[Block]) -> None:
        self.segments: dict[Op | Block, int] = {}
        self.reachable: set[Block] = set()
        self.cyclic: set[Block] = set()
        self.isolation: dict[Block, Op | None] = {}
        """The nearest op around each block that is isolated from above."""
        self._explorer = explorer
        self._starts: dict[int, Block] = {}
        # The two graphs differ at unreachable blocks and at cycles without a way out.
        self._arrivals: list[list[int]] = [[], []]
        self._departures: list[list[int]] = [[], []]
        self._regions = [_Region(blocks, _ENTRY, _EXIT, Runs.ONCE, True, None)]
        while self._regions:
            self._add_region(self._regions.pop())

    @cached_property
    def dominators(self) -> DominatorTree:
        return DominatorTree(self._arrivals, _ENTRY)

    @cached_property
    def post_dominators(self) -> DominatorTree:
        return DominatorTree(reverse(self._departures), _EXIT)

    @cached_property
    def blocks_before(self) -> list[Block | None]:
        return self._nearest_blocks(self.dominators)

    @cached_property
    def blocks_after(self) -> list[Block | None]:
        return self._nearest_blocks(self.post_dominators)

    def _nearest_blocks(self, tree: DominatorTree) -> list[Block | None]:
        nearest: list[Block | None] = [None] * len(tree.order)
        for segment in tree.order[1:]:
            parent = tree.parents[segment]
            nearest[segment] = self._starts.get(parent) or nearest[parent]
        return nearest

    def _add_region(self, region: _Region) -> None:
        blocks = region.blocks
        successors = {block: block.successors if len(blocks) > 1 else () for block in blocks}
        live, cyclic, endless = _classify(successors)
        self.cyclic |= cyclic
        if region.reachable:
            self.reachable |= live
        ends = [self._add_block(block, region.isolation) for block in blocks]
        # An unknown op may keep its region to run it after all else, so no path to the end joins it to its op.
        if region.runs:
            self._departures[region.before].append(self.segments[blocks[0]])
        for block, end in zip(blocks, ends, strict=True):
            targets = [self.segments[successor] for successor in successors[block]] or [region.after]
            self._departures[end] += targets if region.runs or successors[block] else [_EXIT]
            if block in endless:
                self._departures[end].append(_EXIT)
            if block in live:
                self._arrivals[end] += targets
            if block is blocks[0] or block not in live:
                self._arrivals[region.before].append(self.segments[block])
        if all(successors[block] for block in live):  # what follows never runs, but it needs a place in the tree
            self._arrivals[region.before].append(region.after)

    def _add_block(self, block: Block, isolation: Op | None) -> int:
        """Gives its last segment."""
        self.isolation[block] = isolation
        segment = self.segments[block] = self._new_segment()
        self._starts[segment] = block
        for op in block.ops:
            self.segments[op] = segment
            if not op.regions or (runs := self._explorer.runs(op)) is Runs.NEVER:
                continue
            regions = [blocks for blocks in op.regions if blocks]
            before, after = segment, self._new_segment()
            if runs is Runs.ONCE and len(regions) == 1:
                segment = after
            elif runs is Runs.AT_MOST_ONCE:
                self._link(before, after)
                segment = after
            else:  # any of the regions, any number of times, from a segment without ops
                self._link(before, after)
                before, segment = after, self._new_segment()
                self._link(after, segment)
            inner, reachable = op if op.is_isolated else isolation, block in self.reachable
            self._regions += [_Region(blocks, before, after, runs, reachable, inner) for blocks in regions]
        return segment

    def _link(self, source: int, target: int) -> None:
        self._arrivals[source].append(target)
        self._departures[source].append(target)

    def _new_segment(self) -> int:
        self._arrivals.append([])
        self._departures.append([])
        return len(self._arrivals) - 1


def _classify(successors: dict[Block, Sequence[Block]]) -> tuple[set[Block], set[Block], set[Block]]:
    """The blocks of a region that are reachable, those on a cycle, and those on a cycle that reaches no exit."""
    if len(successors) == 1:  # no branch may target an entry block
        return set(successors), set(), set()
    import networkx

    graph = networkx.DiGraph(successors)
    entry = next(iter(successors))
    cyclic: set[Block] = set()
    leaving: set[Block] = set()
    for component in networkx.strongly_connected_components(graph):  # each comes after those that it leads to
        targets = {target for block in component for target in successors[block]}
        if not targets.isdisjoint(component):
            cyclic |= component
        if not targets or any(target in leaving for target in targets):
            leaving |= component
    return {entry, *networkx.descendants(graph, entry)}, cyclic, cyclic - leaving
