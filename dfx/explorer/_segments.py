"""The parts of the control-flow graph: segments, the edges between them, and the points within them."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import NamedTuple

from dfx._errors import Location
from dfx.dialects import Expression, Flow, FlowKind, Row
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
        """What is true whenever it is taken."""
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
        """What is passed to the values that it `defines`. Some, such as a loop's counter, get nothing."""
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
