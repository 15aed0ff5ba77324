"""Each pointer as an exact view of one other value, its anchor, whatever that may point into.

Two halves of a selected buffer are disjoint, though their points-to sets overlap.
"""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

from analyses.alias._points_to import PointsTo, translate
from analyses.alias._sources import VIEWS, Sources
from analyses.alias._targets import BaseKind
from analyses.alias._views import own_window, viewed
from analyses.alias._windows import Window
from dfx import Facts, ValueElement
from dfx.dialects import Flow, FlowKind
from dfx.ir import Value
from dfx.solver import ANYTHING, NOTHING, Flat


class Anchored(NamedTuple):
    anchor: Value
    window: Window


class _Anchor(ValueElement[Any]):
    """A value with one source follows it. That source dominates it, so the anchor is always the latest one made."""

    lattice = Flat(Anchored)

    @classmethod
    def shortcut(cls, facts: Facts, key: Any) -> Anchored | None:
        cls.locate(facts, key)
        _, base = facts.shared(Sources).of(key)
        return _itself(key) if base else None

    def initialize(self) -> None:
        flows, base = self.shared(Sources).of(self.value)
        flows = [flow for flow in flows if flow.source is not self.value]
        if base or len({flow.source for flow in flows}) != 1:
            self.join(_itself(self.value))
        elif flows[0].kind is FlowKind.RESULT:
            self._follow_call(flows[0])
        elif flows[0].kind in VIEWS:
            self.inherit(_Anchor, flows[0].source, partial(self._moved, partial(viewed, self.explorer, self.value)))
        else:
            self.inherit(_Anchor, flows[0].source)

    def _follow_call(self, flow: Flow) -> None:
        returned = self.final(PointsTo, flow.source)
        base, window = next(iter(returned)) if returned is not ANYTHING and len(returned) == 1 else (None, None)
        if base and base.kind is BaseKind.ARGUMENT:
            move = partial(translate, window, base.site, result=self.value)
            self.inherit(_Anchor, flow.op.operand(base.site.index), partial(self._moved, move))
        else:
            self.join(_itself(self.value))

    def _moved(self, move: Any, source: Any) -> Any:
        if source is NOTHING or source is ANYTHING:
            return source
        window = move(source.window)
        return Anchored(source.anchor, window) if window else _itself(self.value)


def _itself(value: Value) -> Anchored:
    return Anchored(value, own_window(value))


def anchored(facts: Facts, value: Value) -> Anchored:
    found = facts[_Anchor, value]
    return found if isinstance(found, Anchored) else _itself(value)
