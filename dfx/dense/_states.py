"""The elements of a dense analysis: one for each segment, and one for each point that another element asks about."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

from dfx._errors import describe
from dfx.dense._equations import Equations, Place
from dfx.explorer import Segment
from dfx.solver import Element, ElementError, Lattice, Solver

if TYPE_CHECKING:
    from dfx.dense._analysis import Dense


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


class States(Element[Any]):
    """At a Segment, the state at its latest point. At a Place, the state there, from that at the place before."""

    analysis: ClassVar[type[Dense[Any]]]

    def update(self) -> None:
        kind = type(self)
        equations = equations_of(self.analysis, self._solver, self.ask, self.final)
        segment, done = (self.position, None) if isinstance(self.position, Segment) else self.position
        try:
            if done:
                state = equations.through(
                    equations.ops(segment)[done - 1 : done], self.ask(kind, Place(segment, done - 1))
                )
            else:
                state = equations.through(() if done == 0 else equations.ops(segment), equations.earliest(segment))
        except ElementError:
            raise
        except Exception as error:
            raise blame(equations, segment, error) from error
        self.join(state)


def equations_of(
    kind: type[Dense[Any]], solver: Solver, ask: Callable[..., Any], final: Callable[..., Any]
) -> Equations:
    """The user's methods run on an instance of their own, whose questions count for whoever is running them."""
    analysis = kind(solver, None)
    equations = Equations(analysis, lambda segment: ask(kind._states, segment))
    vars(analysis).update(ask=ask, final=final, _equations=equations)
    return equations


def solved_equations(kind: type[Dense[Any]], solver: Solver) -> Equations:
    """With the final answer to every question."""

    def ask(other: Any, key: Any, resolution: object = None) -> Any:
        return solver[other, key]

    return equations_of(kind, solver, ask, ask)


def replayed(kind: type[Dense[Any]], solver: Solver, place: Place) -> Any:
    """The final state at a place. Those on the way to it are kept, so that each op of a segment is replayed once."""
    segment, done = place
    states = solver.shared(_known_replays).setdefault((kind, segment), [])
    if len(states) <= done:
        if not states:
            solver.state(kind._states, segment)
        equations = solved_equations(kind, solver)
        try:
            states += () if states else [equations.earliest(segment)]
            # Going on to the end spares setting up again for each point, where one after the other is asked for.
            for op in equations.ops(segment)[len(states) - 1 :] if done else ():
                states.append(equations.through((op,), states[-1]))
        except ElementError:
            raise
        except Exception as error:
            raise blame(equations, segment, error) from error
    return states[done]


def _known_replays(solver: Solver) -> dict[tuple[type, Segment], list[Any]]:
    return {}


def blame(equations: Equations, segment: Segment, error: Exception) -> ElementError:
    at = equations.analysis._current_op or segment.block.parent
    return ElementError(f"in {type(equations.analysis).__name__} at {at}: {describe(error)}", at.location)
