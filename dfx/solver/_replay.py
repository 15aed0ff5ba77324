"""Running a copy of a solved element again, from nothing, without changing anything in the solver."""

from __future__ import annotations

from collections.abc import Callable, Container
from typing import Any

from dfx.solver._element import OPTIONAL, REQUIRED, Element, Resolution, Transfer

Kind = type[Element[Any]]


class Replay:
    """`find` gives the solved element for a key. Only those in `visible` show their answers to `ask`; None means all.

    The standing edges are recorded, and not followed.
    """

    def __init__(
        self,
        element: Element[Any],
        find: Callable[[Kind, Any], Element[Any]],
        visible: Container[Element[Any]] | None = None,
    ) -> None:
        self._solver, self._find, self._visible = element._solver, find, visible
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

    def reason_for(self, part: Any) -> tuple[str, object] | None:
        """What the element said when it joined `part`, or None if it did not come to that."""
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
        if self._visible is not None and other not in self._visible:
            other = kind(self._solver, other.position)
        if resolution is REQUIRED and not other.is_valid:
            self.copy.indicate_pessimistic_fixpoint()
        return other.answer

    def _final(self, kind: Kind, key: Any) -> Any:
        other = self._solver.state(kind, key)
        self.finals[other] = None
        return other.answer
