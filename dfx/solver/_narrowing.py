"""Narrowing: after widening has overshot, find each element again from its settled inputs (Cousot and Cousot, 1977).

Every value on the way is sound, since it is computed from sound inputs. So it may stop at any time.
"""

from __future__ import annotations

from collections.abc import Sequence
from heapq import heappop, heappush
from itertools import count
from typing import Any, Protocol

from dfx.solver._element import REQUIRED, Element, Solving, StandingEdge
from dfx.solver._errors import ElementError, blame
from dfx.solver._replay import Kind, Replay
from dfx.solver._stages import Stage


class _Solver(Solving, Protocol):
    updates: int
    _budget: float
    _stages: dict[type[Element[Any]], Stage]
    _running: list[Element[Any]]


_MOST_NARROWINGS = 8  # of one element


class _Unsolved(BaseException):
    """With narrower inputs an element asks for one that has not been solved. It unwinds through users' code."""


def narrow(solver: _Solver, stages: Sequence[Stage]) -> None:
    """`stages` have nothing left to do. The dependents in other stages are narrowed when those are next solved."""
    by_kind = {stage.kind: stage for stage in stages}
    heap: list[tuple[int, int, Element[Any]]] = []
    tickets = count()

    def find(kind: Kind, key: Any) -> Element[Any]:
        found = by_kind[kind].elements.get(kind.locate(solver, key)) if kind in by_kind else None
        if found is None or found._todo:
            raise _Unsolved
        return found

    for stage in stages:
        for element in stage.to_narrow:
            heappush(heap, (element._order or 0, next(tickets), element))
    while heap:
        element = heappop(heap)[-1]
        by_kind[type(element)].to_narrow.pop(element, None)
        if element.cut_short or element._narrowings == _MOST_NARROWINGS or solver.updates >= solver._budget:
            continue
        solver.updates += 1
        if (narrowed := _narrowed(solver, element, find)) is None:
            continue
        element.assumed = element._published = narrowed
        element._narrowings += 1
        for dependent in element._dependents():
            dependent._returned = dependent.lattice.best  # its `update` may now return less than it did
            if dependent not in (waiting := solver._stages[type(dependent)].to_narrow):
                waiting[dependent] = None
                if type(dependent) in by_kind:
                    heappush(heap, (dependent._order or 0, next(tickets), dependent))


def _narrowed(solver: _Solver, element: Element[Any], find: Any) -> Any:
    """A better value for `element`, or None."""
    solver._running.append(element)
    try:
        replay = Replay(element, find)
        for source, transfer, resolution, _, _ in replay.edges:
            source._push(StandingEdge(replay.copy, transfer, resolution is REQUIRED))
        lattice, old, new = element.lattice, element.assumed, replay.copy.assumed
        found = lattice.narrow(old, new) if new != old and lattice.covers(old, new) else old
    except _Unsolved:
        found = element.assumed
    except ElementError:
        raise
    except Exception as error:
        raise blame(element, error) from error
    solver._running.pop()
    return None if found == element.assumed else found
