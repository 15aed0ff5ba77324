"""The dataflow equations of a dense analysis, written once for both directions, and the elements that solve them.

There is one element for each segment, and one for each point that another element asks about. "Earlier" and "later"
follow the analysis, so for a backward one the end of a segment is its earliest point. A state of None says that no
path leads there.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

from dfx._errors import describe
from dfx.dialects import Role
from dfx.explorer import Edge, EdgeKind, Explorer, Point, Segment
from dfx.ir import Op
from dfx.solver import Element, ElementError, Lattice, Solver

T = TypeVar("T")
_SHORT = 8  # the ops in a segment whose states are kept while solving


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

    def op_before(self, segment: Segment, done: int) -> Op:
        """The last of the `done` earliest ops."""
        return segment.ops[done - 1 if self._is_forward else -done]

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


class Lifted(Lattice[T | None]):
    """A lattice with None below it, for the points that no path leads to."""

    def __init__(self, states: Lattice[T]) -> None:
        self._states = states
        self.best, self.worst, self.patience = None, states.worst, states.patience

    def join(self, a: T | None, b: T | None, /) -> T | None:
        return a if b is None else self._states.join(self._states.best if a is None else a, b)

    def covers(self, a: T | None, b: T | None, /) -> bool:
        return b is None or (a is not None and self._states.covers(a, b))

    def widen(self, old: T | None, new: T | None, /) -> T | None:
        return new if old is None or new is None else self._states.widen(old, new)

    def narrow(self, old: T | None, new: T | None, /) -> T | None:
        return old if old is None or new is None else self._states.narrow(old, new)

    def show(self, value: T | None, /) -> str:
        return "unreachable" if value is None else self._states.show(value)


class StateElement(Element[T | None]):
    """At a Segment, the state at its latest point. At a Place, the state there, from that at the place before."""

    analysis: ClassVar[type[Analysis]]
    _solver: Solver
    passed: Sequence[Any] | None = None
    """The states at the points of a Segment, as of its last update. A long one is replayed when it is wanted."""

    def update(self) -> None:
        solution = self._solver.shared(Solutions)[self.analysis]
        equations = solution.solving
        analysis = equations.analysis
        outer = analysis._reader, analysis._current_op  # an `ask` may run another of these updates
        analysis._reader = self
        segment, done = (self.position, None) if type(self.position) is Segment else self.position
        try:
            if done:
                state = self.ask(type(self), Place(segment, done - 1))
                state = equations.through([equations.op_before(segment, done)], state)
            elif done == 0:
                state = equations.earliest(segment)
            else:
                state = equations.earliest(segment)
                passed = self.passed = [state] if len(segment.ops) <= _SHORT or segment is solution.wanted else None
                state = equations.through(equations.ops(segment), state, passed)
        except ElementError:
            raise
        except Exception as error:
            raise blame(equations, segment, error) from error
        analysis._reader, analysis._current_op = outer
        self.join(state)

    @property
    def subject(self) -> str:
        return f"the state after {self.position}" if self.analysis._is_forward else f"the state before {self.position}"


class Solution:
    """One analysis in one solver. The user's methods run on two instances: one while it is solved, and one after."""

    def __init__(self, kind: type[Analysis], solver: Solver) -> None:
        self._kind, self._solver = kind, solver
        self.solving = equations_of(kind, solver, None)
        self.solved = equations_of(kind, solver, FinalAnswers(solver))
        self._states: dict[Segment, Sequence[Any] | None] = {}
        """The states at the points of each solved segment; None until it is replayed."""
        self.beside: tuple[dict[Op, Any], dict[Op, Any]] = {}, {}
        """The states before and after the ops of those segments. The point after a last op may be in another."""
        self.wanted: Segment | None = None
        """The segment for whose points its function is being solved."""
        self._last_shown: tuple[Any, str] = None, "unreachable"

    def state_at(self, segment: Segment, done: int) -> Any:
        """The final state at a place. A segment is replayed only once, and to its end."""
        if segment not in self._states:
            self._solve_around(segment)
        if (states := self._states[segment]) is None:
            states = self._keep(segment, self._replay(segment))
        return states[done] if states[0] is not None else None

    def show(self, state: Any) -> str:
        """A table shows most states twice in a row: after one op, and before the next."""
        last, text = self._last_shown
        if state is not last:
            lattice = self._kind._states.lattice
            self._last_shown = _, text = state, lattice.show(lattice.join(None, state))
        return text

    def _keep(self, segment: Segment, states: Sequence[Any]) -> Sequence[Any]:
        self._states[segment] = states
        in_text_order = states if self._kind._is_forward else states[::-1]
        self.beside[False].update(zip(segment.ops, in_text_order, strict=False))
        self.beside[True].update(zip(segment.ops, in_text_order[1:-1], strict=False))
        return states

    def _replay(self, segment: Segment) -> list[Any]:
        equations = self.solved
        try:
            states = [equations.earliest(segment)]
            equations.through(equations.ops(segment), states[0], states)
        except ElementError:
            raise
        except Exception as error:
            raise blame(equations, segment, error) from error
        return states

    def _solve_around(self, segment: Segment) -> None:
        """Solve the whole function of `segment`, in the analysis's direction so that most inputs are ready."""
        graph, function = self.solved.analysis.explorer.control_flow, segment.block.function
        segments = sorted(graph.segments(function) if function else (), key=_place_in_text)
        segments = [*(segments if self._kind._is_forward else reversed(segments)), segment]
        self.wanted = segment
        for element in self._solver.states(self._kind._states, segments):
            # Narrowing and a spent budget change the inputs without another update.
            if element.passed and element.lattice.patience is None and element.assumed is not element.known:
                self._keep(element.position, element.passed)
            else:
                self._states.setdefault(element.position, None)


def _place_in_text(segment: Segment) -> int:
    return (segment.ops[0] if segment.ops else segment.block.parent).index


class Solutions(dict[type, Solution]):
    def __init__(self, solver: Solver) -> None:
        self._solver = solver

    def __missing__(self, kind: type[Analysis]) -> Solution:
        return self.setdefault(kind, Solution(kind, self._solver))


class FinalAnswers:
    """Stands in for the element that asks, once all is solved."""

    def __init__(self, solver: Solver) -> None:
        self._solver = solver

    def ask(self, kind: Any, key: Any, resolution: object = None) -> Any:
        return self._solver[kind, key]

    def final(self, kind: Any, key: Any) -> Any:
        return self.ask(kind, key)


def equations_of(kind: type[Analysis], solver: Solver, reader: FinalAnswers | None) -> Equations:
    """Make the equations on a new instance of the user's class, whose questions go to `reader`."""
    analysis = kind(solver, None)
    analysis._reader = reader
    analysis._equations = Equations(analysis)
    return analysis._equations


def blame(equations: Equations, segment: Segment, error: Exception) -> ElementError:
    at = equations.analysis._current_op or segment.block.parent
    return ElementError(f"in {type(equations.analysis).__name__} at {at}: {describe(error)}", at.location)
