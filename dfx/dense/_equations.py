"""The dataflow equations of one analysis, written once for both directions.

"Earlier" and "later" follow the analysis, so for a backward one the end of a segment is its earliest point. A state of
None says that no path leads there.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

from dfx.dialects import Role
from dfx.explorer import Edge, EdgeKind, Explorer, Point, Segment
from dfx.ir import Op
from dfx.solver import Lattice


class Analysis(Protocol):
    """A user's subclass of Forward or Backward, which document its members."""

    lattice: Lattice[Any]
    follows_calls: ClassVar[bool]
    _is_forward: ClassVar[bool]
    _states: ClassVar[Any]
    _equations: Equations
    _reader: Any
    _current_op: Op | None

    def __init__(self, solver: Any, position: Any) -> None: ...
    @property
    def explorer(self) -> Explorer: ...
    def transfer(self, op: Op, state: Any, /) -> Any: ...
    def along(self, edge: Edge, state: Any, /) -> Any: ...
    def boundary(self, function: Op, /) -> Any: ...


class Place(NamedTuple):
    """A point, as the number of its segment's ops that come earlier."""

    segment: Segment
    done: int

    @property
    def location(self) -> Any:
        return self.segment.location

    def __str__(self) -> str:
        return str(self.segment)


class Equations:
    """`analysis` is an instance of the user's class. Its `_reader` asks for the states of other segments."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        self._is_forward, self._explorer, self._states = analysis._is_forward, analysis.explorer, analysis._states

    def latest(self, segment: Segment) -> Any:
        """The state at the latest point of a segment."""
        return self.analysis._reader.ask(self._states, segment)

    def ops(self, segment: Segment) -> Sequence[Op]:
        return segment.ops if self._is_forward else segment.ops[::-1]

    def place(self, point: Point) -> Place:
        segment, before = self._explorer.control_flow.place(point)
        return Place(segment, before if self._is_forward else len(segment.ops) - before)

    def earliest(self, segment: Segment, arrivals: list[tuple[Edge, Segment, Any]] | None = None) -> Any:
        """The state at the earliest point of a segment.

        Each edge that brings one is added to `arrivals`, with the segment that it comes from and what it brings.
        """
        analysis, is_forward = self.analysis, self._is_forward
        edges: Sequence[Edge] = segment.predecessors if is_forward else segment.successors
        state = None if edges else self.boundary(segment)
        if state is None and not is_forward:  # every point then has a state, also in a loop that never ends
            state = analysis.lattice.best
        if analysis.follows_calls:
            edges = [*edges, *self._call_edges(segment, edges)]
        for edge in edges:
            other = edge.source if is_forward else edge.target
            analysis._current_op = edge.op
            sent = analysis._reader.ask(self._states, other)
            if sent is not None and (arriving := analysis.along(edge, sent)) is not None:
                state = arriving if state is None else analysis.lattice.join(state, arriving)
                if arrivals is not None:
                    arrivals.append((edge, other, arriving))
        return state

    def through(self, ops: Sequence[Op], state: Any, passed: list[Any] | None = None) -> Any:
        """The state beyond `ops`. That beyond each one is added to `passed`."""
        if state is not None:
            analysis, transfer = self.analysis, self.analysis.transfer
            for op in ops:
                analysis._current_op = op
                if (state := transfer(op, state)) is None:
                    raise TypeError("`transfer` must return a state")
                if passed is not None:
                    passed.append(state)
        return state

    def boundary(self, segment: Segment) -> Any:
        """What the analysis starts with at the entry or an exit of a function; None for any other segment."""
        block, explorer = segment.block, self._explorer
        if segment.predecessors or block.index or not segment.is_first if self._is_forward else segment.successors:
            return None
        holder = block.function or block.parent
        if self.analysis.follows_calls and explorer.calls_to(holder) and not explorer.is_open(holder):
            return None
        return self.analysis.boundary(holder)

    def summary(self, call: Op) -> Any:
        callee, lattice, graph = self._explorer.callee(call), self.analysis.lattice, self._explorer.control_flow
        if callee is None or not callee.has_body:
            return lattice.worst
        state = lattice.best
        for segment in graph.exits(callee) if self._is_forward else graph.segments(callee)[:1]:
            if (latest := self.latest(segment)) is not None:
                state = lattice.join(state, latest)
        return state

    def _call_edges(self, segment: Segment, edges: Sequence[Edge]) -> Sequence[Edge]:
        graph, function = self._explorer.control_flow, segment.block.parent
        if edges and edges[0].kind is EdgeKind.OVER_CALL:
            into, *back = graph.call_edges(edges[0].op)
            # A callee's exit may be reached from other calls while this one never runs.
            return [into] if not self._is_forward else back if self.latest(into.source) is not None else ()
        if edges or self._explorer.role(function) is not Role.FUNCTION:
            return ()
        calls = (edge for call in self._explorer.calls_to(function) for edge in graph.call_edges(call))
        return [edge for edge in calls if (edge.target if self._is_forward else edge.source) is segment]
