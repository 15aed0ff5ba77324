"""Replays a solved element on a copy, and narrows with such replays (Cousot and Cousot, 1977).

Narrowing computes each widened element again from its settled inputs. Every value on the way is computed from sound
inputs and is therefore sound, so narrowing may stop at any time.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from heapq import heappop, heappush
from itertools import count
from typing import Any, Protocol

from dfx.solver._element import (
    OPTIONAL,
    REQUIRED,
    Element,
    ElementError,
    Resolution,
    Solving,
    StandingEdge,
    Transfer,
    blame,
)
from dfx.solver._worklist import Stage

Kind = type[Element[Any]]


class Replay:
    """Runs a copy of a solved element from its best value, and changes nothing in the solver.

    The copy reads the final values of other elements, except where `supposed` has another. With `alone`, those that
    are not in `supposed` have their best values. `find` gives the solved element for a key.
    """

    def __init__(
        self,
        element: Element[Any],
        supposed: Mapping[Element[Any], Any] = {},
        *,
        alone: bool = False,
        find: Callable[[Kind, Any], Element[Any]] | None = None,
    ) -> None:
        self._solver, self._supposed, self._alone = element._solver, supposed, alone
        self._find = find or self._solver.state
        self.joins: list[tuple[Any, str, object]] = []
        self.edges: list[tuple[Element[Any], Transfer | None, Resolution, str, object]] = []
        self.asked: dict[Element[Any], None] = {}
        self.finals: dict[Element[Any], None] = {}
        self.copy = copy = type(element)(self._solver, element.position)
        vars(copy).update(join=self._join, inherit=self._inherit, ask=self._ask, final=self._final)
        copy.initialize()
        copy._initialized = True
        if not copy.is_at_fixpoint and (found := copy.update()) is not None:
            self._join(found)

    @property
    def inputs(self) -> list[Element[Any]]:
        """The elements that it inherits from or asks."""
        return list(dict.fromkeys([*(edge[0] for edge in self.edges), *self.asked]))

    def value(self) -> Any:
        """Follow the standing edges, which are otherwise only recorded, and return what the copy comes to."""
        for source, transfer, resolution, _, _ in self.edges:
            self._seen(source)._push(StandingEdge(self.copy, transfer, resolution is REQUIRED))
        return self.copy.assumed

    def reason_for(self, part: Any) -> tuple[str, object] | None:
        """The `because` and `at` with which the copy joined `part`, or None if it did not reach that value."""
        lattice = self.copy.lattice
        if not lattice.covers(self.copy.assumed, part):
            return None
        whole = (join for join in self.joins if lattice.covers(lattice.join(lattice.best, join[0]), part))
        _, because, at = next(whole, self.joins[-1] if self.joins else (None, "", None))
        return because, at

    def _join(self, value: Any, because: str = "", at: object = None) -> None:
        self.joins.append((value, because, at))
        Element.join(self.copy, value)

    def _inherit(
        self,
        kind: Kind,
        key: Any,
        transfer: Transfer | None = None,
        resolution: Resolution = OPTIONAL,
        *,
        because: str = "",
        at: object = None,
    ) -> None:
        self.edges.append((self._find(kind, key), transfer, resolution, because, at))

    def _ask(self, kind: Kind, key: Any, resolution: Resolution = OPTIONAL) -> Any:
        other = self._find(kind, key)
        self.asked[other] = None
        other = self._seen(other)
        if resolution is REQUIRED and not other.is_valid:
            self.copy.indicate_pessimistic_fixpoint()
        return other.answer

    def _seen(self, other: Element[Any]) -> Element[Any]:
        value = self._supposed.get(other, other.lattice.best if self._alone else other.assumed)
        if value is other.assumed:
            return other
        stand_in = object.__new__(type(other))
        vars(stand_in).update(vars(other), assumed=value)
        return stand_in

    def _final(self, kind: Kind, key: Any) -> Any:
        other = self._solver.state(kind, key)
        self.finals[other] = None
        return other.answer


class _Solver(Solving, Protocol):
    updates: int
    _budget: float
    _stages: dict[type[Element[Any]], Stage]
    _running: list[Element[Any]]
    _busy: set[Stage]


_MOST_NARROWINGS = 8  # of one element


class _Unsolved(BaseException):
    """With narrower inputs an element asks for one that has not been solved. It unwinds through users' code."""


def narrow(solver: _Solver, stages: Sequence[Stage]) -> None:
    """Narrow the widened elements of `stages`, which are solved. Dependents in other stages wait for their turn."""
    by_kind = {stage.kind: stage for stage in stages}
    heap: list[tuple[int, int, Element[Any]]] = []
    tickets = count()

    def find(kind: Kind, key: Any) -> Element[Any]:
        found = by_kind[kind].by_position.get(kind.locate(solver, key)) if kind in by_kind else None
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
            if dependent not in (stage := solver._stages[type(dependent)]).to_narrow:
                stage.to_narrow[dependent] = None
                solver._busy.add(stage)
                if type(dependent) in by_kind:
                    heappush(heap, (dependent._order or 0, next(tickets), dependent))


def _narrowed(solver: _Solver, element: Element[Any], find: Any) -> Any:
    """Return a better value for `element`, or None."""
    solver._running.append(element)
    try:
        lattice, old, new = element.lattice, element.assumed, Replay(element, find=find).value()
        found = lattice.narrow(old, new) if new != old and lattice.covers(old, new) else old
    except _Unsolved:
        found = element.assumed
    except ElementError:
        raise
    except Exception as error:
        raise blame(element, error) from error
    solver._running.pop()
    return None if found == element.assumed else found
