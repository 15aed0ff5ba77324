"""The control-flow graph of a program, through blocks, regions and calls.

It takes the regions of a parallel op to run one after the other in any order, and so those of an unknown op.
"""

from __future__ import annotations

import enum
from _thread import RLock
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from dfx._errors import InputError, Location
from dfx.dialects import Counter, Expression, Flow, FlowKind, RegionEdge, Role, Row, Runs
from dfx.dialects._control import either_way
from dfx.dialects._expressions import chain
from dfx.explorer._rows import Rows
from dfx.graphs import components
from dfx.ir import Block, Op, Value

Condition = Expression | Callable[[Op], Sequence[Expression | None]] | None
"""Most analyses read no condition, so an edge may hold a function that gives those of all the edges from its source."""


class Segment:
    """Ops that run in a straight line. A block is cut after each op that runs regions, and after each visible call."""

    __slots__ = ("block", "is_first", "ops", "predecessors", "successors")

    def __init__(self, block: Block, ops: Sequence[Op], *, is_first: bool) -> None:
        self.block = block
        self.ops = ops
        self.is_first = is_first
        """Whether it starts its block."""
        self.predecessors: list[Edge] = []
        self.successors: list[Edge] = []

    @property
    def location(self) -> Location:
        return (self.ops[0] if self.ops else self.block).location

    def __str__(self) -> str:
        return f"the ops from {self.ops[0]}" if self.ops else f"the end of {self.block}"


class EdgeKind(enum.StrEnum):
    BRANCH = "branch"
    REGION = "region"
    """Into, between or out of the regions of an op, or past them."""
    OVER_CALL = "over_call"
    """From a call to the op after it."""
    CALL = "call"
    RETURN = "return"


class Edge:
    """Control passes from the end of `source` to the start of `target`."""

    __slots__ = ("_condition", "_number", "_row", "kind", "op", "source", "target")

    def __init__(
        self, source: Segment, target: Segment, kind: EdgeKind, op: Op, row: Row, condition: Condition = None
    ) -> None:
        self.source, self.target, self.kind, self._row = source, target, kind, row
        self.op = op
        """The branch, the op that has the regions, or the call."""
        self._condition = condition
        self._number = 0  # among the successors of `source`

    @property
    def condition(self) -> Expression | None:
        """The condition that holds whenever the edge is taken."""
        if callable(found := self._condition):
            conditions = found(self.op)
            for edge, condition in zip(self.source.successors, conditions, strict=True):
                edge._condition = condition
            return conditions[self._number]
        return found

    @property
    def defines(self) -> Sequence[Value]:
        """The values that begin to exist: the arguments of the block that is entered, or the results of `op`."""
        return self.target.block.arguments if self.target.is_first else self.op.results

    @property
    def flows(self) -> list[Flow]:
        """The flows into the values that it `defines`. Some values, such as a loop's counter, have none."""
        op, defined = self.op, self.defines
        if not defined:
            return []
        sender = self.source.block.ops[-1] if self.source.block is not op.block else op
        if self.kind is EdgeKind.CALL or self.kind is EdgeKind.RETURN:
            sender, kind = (op, FlowKind.CALL) if self.kind is EdgeKind.CALL else (self.source.ops[-1], FlowKind.RETURN)
            return [Flow(*pair, kind, sender, n) for n, pair in enumerate(zip(sender.operands, defined, strict=False))]
        if self.kind is EdgeKind.OVER_CALL or not self._row.flows:
            return []
        targets = set(defined)
        flows = [flow for flow in self._row.flows(op) if flow.op is sender and flow.target in targets]
        if self.kind is EdgeKind.BRANCH and len(flows) > len(defined):  # it lists this block more than once
            turn = sum(edge.target is self.target for edge in self.source.successors[: self._number])
            return flows[turn * len(defined) : (turn + 1) * len(defined)]
        return flows

    def __str__(self) -> str:
        return f"the edge from {self.source.ops[-1] if self.source.ops else self.source} to {self.target}"


class Point(NamedTuple):
    """The moment just before an op starts, or just after it has ended, with its regions and its callee."""

    op: Op
    is_after: bool

    @classmethod
    def before(cls, op: Op) -> Point:
        return cls(op, False)

    @classmethod
    def after(cls, op: Op) -> Point:
        return cls(op, True)

    @property
    def location(self) -> Location:
        return self.op.location

    def __str__(self) -> str:
        return f"{'after' if self.is_after else 'before'} {self.op}"


class RegionGraph:
    """The segments of a function's body, or of another region that no op runs, including its nested regions."""

    def __init__(self, region: Sequence[Block]) -> None:
        self.region = region
        self.segments: list[Segment] = []
        self.ranks: dict[Segment, int] | None = None


class ControlFlow:
    """Reached as `explorer.control_flow`. The graph of a function is built when something in it is first asked about.

    The edges that a segment lists stay within its function, and step over calls. `call_edges` gives the others.
    """

    def __init__(self, rows: Rows, callee: Callable[[Op], Op | None]) -> None:
        self._rows, self._callee = rows, callee
        self._call_names = frozenset(rows.names_with(Role.CALL))
        self._bodies: dict[Block, RegionGraph] = {}
        self._first: dict[Block, Segment] = {}
        self._last: dict[Block, Segment] = {}
        self._holders: dict[Op, Segment] = {}
        self._continuations: dict[Op, Segment] = {}
        self._call_edges: dict[Op, list[Edge]] = {}
        self._exits: dict[Op, list[Segment]] = {}
        self._lock = RLock()

    def segment(self, node: Op | Block | Value) -> Segment:
        """The segment that holds an op, that starts a block, or in which a value first exists."""
        owner = node.owner if isinstance(node, Value) else node
        block = owner if isinstance(owner, Block) else owner.block
        if block is None:
            raise InputError("the top module is not part of any control-flow graph", node.location)
        if block not in self._bodies or self._rows.snapshot.stale:
            self._body(block)
        if isinstance(owner, Block):
            return self._first[owner]
        return self._holders[owner] if owner is node else self._continuations.get(owner) or self._holders[owner]

    def segments(self, function: Op) -> Sequence[Segment]:
        """The segments of a function, with its entry first."""
        return self._body(function.regions[0][0]).segments if function.has_body else ()

    def exits(self, function: Op) -> Sequence[Segment]:
        """The segments that return from a function."""
        if function not in self._exits:
            self.segments(function)
            blocks = function.regions[0] if function.has_body else ()
            self._exits[function] = [self._last[block] for block in blocks if self._may_return(block)]
        return self._exits[function]

    def place(self, point: Point) -> tuple[Segment, int]:
        """The segment of a point, and how many of its ops come before it."""
        op, segment = point.op, self.segment(point.op)
        if point.is_after and op in self._continuations:
            return self._continuations[op], 0
        count = op.index - segment.ops[0].index
        if count >= len(segment.ops) or segment.ops[count] is not op:  # a definition before it has nested ops
            count = bisect_left(segment.ops, op.index, key=lambda other: other.index)
        return segment, count + point.is_after

    def call_edges(self, call: Op) -> Sequence[Edge]:
        """The edge from a call into its callee, and then those back from the callee's returns; none without a body."""
        with self._lock:
            if call not in self._call_edges:
                callee, edges = self._callee(call), []
                if callee and callee.has_body:
                    row, start = self._rows.general(call), self.segment(call)
                    edges = [Edge(start, self.segments(callee)[0], EdgeKind.CALL, call, row)]
                    back = self._continuations[call]
                    edges += [Edge(end, back, EdgeKind.RETURN, call, row) for end in self.exits(callee)]
                self._call_edges[call] = edges
            return self._call_edges[call]

    def leads_to(self, first: Op, second: Op, *, avoiding: Op | Value | None = None) -> bool:
        """Whether a path in their function leads from `first` to `second`, and avoids an op or a definition."""
        (start, passed), (goal, goal_place) = self.place(Point.before(first)), self.place(Point.before(second))
        if (body := self._body(start.block)) is not self._body(goal.block):
            return False
        barrier, barrier_place = self._barrier(avoiding)
        ranks = self._ranks(body)
        pending, seen = [(start, passed + 1)], set()
        while pending:
            segment, place = pending.pop()
            # A barrier stands just before the op of its place. One at the start counts when the segment is entered.
            is_barred = segment is barrier and place <= barrier_place
            if segment is goal and place <= goal_place and not (is_barred and barrier_place <= goal_place):
                return True
            for edge in () if is_barred else segment.successors:
                if edge.target not in seen and ranks[edge.target] <= ranks[goal]:
                    seen.add(edge.target)
                    pending.append((edge.target, 0))
        return False

    def _barrier(self, avoided: Op | Value | None) -> tuple[Segment | None, int]:
        if avoided is None:
            return None, 0
        if isinstance(avoided, Op):
            return self.place(Point.before(avoided))
        if (op := avoided.defining_op) is None:
            return self.segment(avoided.block), 0
        segment, place = self.place(Point.after(op))
        return (segment, place) if op in self._continuations else (segment, place - 1)

    def _ranks(self, body: RegionGraph) -> dict[Segment, int]:
        """For each segment, the index of its strongly connected component in topological order."""
        if body.ranks is None:
            found = components(body.segments, lambda segment: [edge.target for edge in segment.successors])
            body.ranks = {segment: rank for rank, (members, _) in enumerate(found) for segment in members}
        return body.ranks

    def _may_return(self, block: Block) -> bool:
        if not block.ops:
            return True
        row = self._rows.general(block.ops[-1])
        return row.role is Role.RETURN or not (self._last[block].successors or row.asserts)

    def _body(self, block: Block) -> RegionGraph:
        self._rows.check_fresh()
        if block not in self._bodies:
            with self._lock:
                top = block
                while top.parent.block and self._rows.general(top.parent).runs is not Runs.NEVER:
                    top = top.parent.block
                if top not in self._bodies:
                    self._build(RegionGraph(top.parent.regions[top.region]))
        return self._bodies[block]

    def _build(self, body: RegionGraph) -> None:
        blocks, holders = list(body.region), []
        for block in blocks:
            for op in self._cut(block, body.segments):
                holders.append(op)
                for region in op.regions:
                    blocks += region
        for block in blocks:
            if len(block.parent.regions[block.region]) > 1:
                self._add_branches(block)
        for op in holders:
            row = self._rows.general(op)
            if row.counters and not row.region_edges and row.runs is not Runs.ONCE and sum(map(bool, op.regions)) == 1:
                self._add_counted_loop(op, row, row.counters)
            else:
                self._add_region_edges(op, row)
        self._bodies.update(dict.fromkeys(blocks, body))  # last, so that another thread sees all or nothing

    def _cut(self, block: Block, segments: list[Segment]) -> list[Op]:
        """Make the segments of a block, and give its ops that run regions."""
        ops: list[Op] = []
        segment = self._first[block] = Segment(block, ops, is_first=True)
        segments.append(segment)
        holders = []
        for op in block.ops:
            ops.append(op)
            self._holders[op] = segment
            if op.regions:
                if self._rows.general(op).runs is Runs.NEVER or not any(op.regions):
                    continue
                holders.append(op)
            elif not (op.name in self._call_names and (callee := self._callee(op)) and callee.has_body):
                continue
            ops = []
            segment = self._continuations[op] = Segment(block, ops, is_first=False)
            if not op.regions:
                _link(segments[-1], segment, EdgeKind.OVER_CALL, op, self._rows.general(op))
            segments.append(segment)
        self._last[block] = segment
        return holders

    def _add_branches(self, block: Block) -> None:
        if successors := block.successors:
            op, source = block.ops[-1], self._last[block]
            row = self._rows.general(op)
            for successor in successors:
                _link(source, self._first[successor], EdgeKind.BRANCH, op, row, row.conditions)

    def _add_counted_loop(self, op: Op, row: Row, counters: Callable[[Op], Sequence[Counter]]) -> None:
        kind, body = EdgeKind.REGION, next(filter(None, op.regions))
        before, start, after = self._holders[op], self._first[body[0]], self._continuations[op]
        conditions = partial(_starts_or_not, counters)
        _link(before, start, kind, op, row, conditions)
        _link(before, after, kind, op, row, conditions)
        for end in self._ends(body):
            _link(end, start, kind, op, row)
            _link(end, after, kind, op, row)

    def _add_region_edges(self, op: Op, row: Row) -> None:
        before, after = self._holders[op], self._continuations[op]
        starts = [self._first[region[0]] if region else after for region in op.regions]  # an empty region is passed
        ends = list(map(self._ends, op.regions))
        for way in row.region_edges(op) if row.region_edges else _implied_edges(op, row):
            target = after if way.target is None else starts[way.target]
            for source in [before] if way.source is None else ends[way.source]:
                _link(source, target, EdgeKind.REGION, op, row, way.condition)

    def _ends(self, region: Sequence[Block]) -> list[Segment]:
        return [self._last[block] for block in region if not self._last[block].successors]


def _link(source: Segment, target: Segment, kind: EdgeKind, op: Op, row: Row, condition: Condition = None) -> None:
    edge = Edge(source, target, kind, op, row, condition)
    edge._number = len(source.successors)
    source.successors.append(edge)
    target.predecessors.append(edge)


def _starts_or_not(counters: Callable[[Op], Sequence[Counter]], loop: Op) -> list[Expression]:
    """The conditions for entering a counted loop, and for passing it."""
    return either_way(chain("andi", (counter.starts for counter in counters(loop)), 1))


def _implied_edges(op: Op, row: Row) -> Iterable[RegionEdge]:
    """The region edges of an op whose row says only how it `runs` its regions."""
    regions = [number for number, region in enumerate(op.regions) if region]
    if row.runs is Runs.ONCE and len(regions) == 1:
        return RegionEdge(None, regions[0]), RegionEdge(regions[0], None)
    places = [*regions, None]
    ways = [RegionEdge(source, target) for source in places for target in places]
    return [way for way in ways if None in (way.source, way.target)] if row.runs is Runs.AT_MOST_ONCE else ways


class Nesting:
    """The depth of each block, the loop around it, and the cycles of branches. Reached as `explorer.nesting`."""

    def __init__(self, rows: Rows) -> None:
        self._depths: dict[Block | None, int] = {None: 0}
        self._loops: dict[Block | None, Op | None] = {None: None}
        self._components: dict[Block, list[tuple[list[Block], bool]]] = {}
        self._cyclic: dict[Block, set[Block]] = {}
        rows.check_fresh()
        for block in rows.program.blocks():
            op, runs = block.parent, rows.general(block.parent).runs
            self._depths[block] = self._depths[op.block] + 1
            outer = None if runs is Runs.NEVER else self._loops[op.block]
            self._loops[block] = op if runs is Runs.LOOP or runs is Runs.PARALLEL else outer

    def depth(self, block: Block | None) -> int:
        """The number of ops around `block`."""
        return self._depths[block]

    def loop_around(self, block: Block | None) -> Op | None:
        """The innermost op in its function that runs it any number of times, in turn or in parallel."""
        return self._loops[block]

    def running_order(self, region: Sequence[Block]) -> list[tuple[list[Block], bool]]:
        """The reachable blocks of a region in groups, each one block or a whole cycle, and whether it is a cycle.

        No branch leads back to an earlier group. Within a group, a block comes after those that dominate it.
        """
        if len(region) < 2:  # no branch may target an entry block
            return [(list(region), False)] if region else []
        if region[0] not in self._components:
            self._components[region[0]] = components(region[:1], _successors)
        return self._components[region[0]]

    def _on_cycle(self, block: Block) -> bool:
        region = block.parent.regions[block.region]
        if len(region) > 1 and region[0] not in self._cyclic:
            cycles = (blocks for blocks, is_cycle in components(region, _successors) if is_cycle)
            self._cyclic[region[0]] = {member for blocks in cycles for member in blocks}
        return len(region) > 1 and block in self._cyclic[region[0]]


def _successors(block: Block) -> Sequence[Block]:
    return block.successors
