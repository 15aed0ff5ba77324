"""The elements of a dense analysis: one for each segment, and one for each point that another element asks about."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from dfx._errors import describe
from dfx.dense._equations import Analysis, Equations, Place
from dfx.explorer import Segment
from dfx.ir import Op
from dfx.solver import Element, ElementError, Lattice, Solver

_SHORT = 8


class Lifted(Lattice[Any]):
    """A lattice with None below it, for the points that no path leads to."""

    def __init__(self, states: Lattice[Any]) -> None:
        self._states = states
        self.best, self.worst, self.patience = None, states.worst, states.patience

    def join(self, a: Any, b: Any, /) -> Any:
        return a if b is None else self._states.join(self._states.best if a is None else a, b)

    def covers(self, a: Any, b: Any, /) -> bool:
        return b is None or (a is not None and self._states.covers(a, b))

    def widen(self, old: Any, new: Any, /) -> Any:
        return new if old is None else self._states.widen(old, new)

    def narrow(self, old: Any, new: Any, /) -> Any:
        return old if new is None else self._states.narrow(old, new)

    def show(self, value: Any, /) -> str:
        return "unreachable" if value is None else self._states.show(value)


class StateElement(Element[Any]):
    """At a Segment, the state at its latest point. At a Place, the state there, from that at the place before."""

    analysis: ClassVar[type[Analysis]]
    _solver: Solver
    passed: Sequence[Any] | None = None
    """The states at the points of a short Segment, as of its last update. A longer one is replayed."""

    def update(self) -> None:
        equations = self._solver.shared(Solutions)[self.analysis].solving
        analysis = equations.analysis
        outer = analysis._reader, analysis._current_op  # an `ask` may run another of these updates
        analysis._reader = self
        segment, done = (self.position, None) if type(self.position) is Segment else self.position
        try:
            if done:
                state = self.ask(type(self), Place(segment, done - 1))
                state = equations.through(equations.ops(segment)[done - 1 : done], state)
            elif done == 0:
                state = equations.earliest(segment)
            else:
                state = equations.earliest(segment)
                passed = self.passed = [state] if len(segment.ops) <= _SHORT else None
                state = equations.through(equations.ops(segment), state, passed)
        except ElementError:
            raise
        except Exception as error:
            raise blame(equations, segment, error) from error
        analysis._reader, analysis._current_op = outer
        self.join(state)


class Solution:
    """One analysis in one solver. The user's methods run on two instances: one while it is solved, and one after."""

    def __init__(self, kind: type[Analysis], solver: Solver) -> None:
        self._kind, self._solver = kind, solver
        self.solving = equations_of(kind, solver, None)
        self.solved = equations_of(kind, solver, FinalAnswers(solver))
        self._states: dict[Segment, Sequence[Any] | None] = {}
        """Those at the points of each solved segment; None until it is replayed."""
        self.before: dict[Op, Any] = {}
        """The state before each op whose segment has its states."""

    def state_at(self, segment: Segment, done: int) -> Any:
        """The final state at a place. A segment is replayed only once, and to its end."""
        if segment not in self._states:
            self._solve_around(segment)
        if (states := self._states[segment]) is None:
            states = self._keep(segment, self._replay(segment))
        return states[done] if states[0] is not None else None

    def _keep(self, segment: Segment, states: Sequence[Any]) -> Sequence[Any]:
        self._states[segment] = states
        self.before.update(zip(segment.ops, states if self._kind._is_forward else reversed(states), strict=False))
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
        """Solve its whole function. Made in the analysis's direction, most segments find their inputs ready."""
        graph, function = self.solved.analysis.explorer.control_flow, segment.block.function
        segments = sorted(graph.segments(function) if function else (), key=_place_in_text)
        segments = [*(segments if self._kind._is_forward else reversed(segments)), segment]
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
    """On a new instance of the user's class, whose questions go to its `_reader`."""
    analysis = kind(solver, None)
    analysis._reader = reader
    analysis._equations = Equations(analysis)
    return analysis._equations


def blame(equations: Equations, segment: Segment, error: Exception) -> ElementError:
    at = equations.analysis._current_op or segment.block.parent
    return ElementError(f"in {type(equations.analysis).__name__} at {at}: {describe(error)}", at.location)
