"""When two different bases may be the same memory.

Each base bears some labels and looks for some. Two may overlap when one bears a label that the other looks for, so
many bases can be searched by label and need not be compared in pairs.
"""

from __future__ import annotations

import enum
from collections.abc import Hashable
from typing import Any, NamedTuple

from analyses.alias._points_to import PointsTo
from analyses.alias._targets import Base, BaseKind
from analyses.escape import Escape
from dfx import Facts, ProgramElement, ValueElement
from dfx.solver import ANYTHING, PotentialValues


class _Label(enum.Enum):
    UNKNOWN = enum.auto()
    REACHABLE = enum.auto()
    """An unknown pointer may point into it."""
    GLOBAL = enum.auto()
    OUTSIDE = enum.auto()
    """A caller may have passed any global or captured allocation."""
    ARGUMENT = enum.auto()
    ANY_ARGUMENT = enum.auto()
    """Callers pass too many things to list."""


class Sharing(NamedTuple):
    labels: frozenset[Hashable]
    wanted: frozenset[Hashable]


_UNKNOWN = Sharing(frozenset([_Label.UNKNOWN]), frozenset([_Label.UNKNOWN, _Label.REACHABLE]))
_CAPTURED = Sharing(frozenset([_Label.REACHABLE]), frozenset([_Label.UNKNOWN]))
_PRIVATE = Sharing(frozenset(), frozenset())
_OUTSIDE = frozenset([_Label.OUTSIDE])


class _Passed(ValueElement[Any]):
    """What callers pass for a parameter: globals, allocations that were never captured, or something from OUTSIDE."""

    lattice = PotentialValues()

    def initialize(self) -> None:
        function = self.value.function
        if self.explorer.is_open(function) or not self.explorer.calls_to(function):
            self.join(_OUTSIDE)
        for flow in self.explorer.flows_to(self.value):
            self.inherit(_Origins, flow.source)


class _Origins(ProgramElement[Any]):
    """The same for any pointer."""

    lattice = _Passed.lattice

    def initialize(self) -> None:
        targets = self.final(PointsTo, self.position)
        if targets is ANYTHING:
            self.indicate_pessimistic_fixpoint()
            return
        for base, _ in targets:
            if base.kind is BaseKind.ARGUMENT:
                self.inherit(_Passed, base.site)
            elif base.kind is BaseKind.UNKNOWN or (
                base.kind is BaseKind.ALLOCATION and self.final(Escape, base.site).captured_by
            ):
                self.join(_OUTSIDE)
            else:
                self.join(frozenset([base]))


def _known(facts: Facts) -> dict[Base, Sharing]:
    return {}


def sharing(facts: Facts, base: Base) -> Sharing:
    """Two different bases of a function may overlap exactly when one's `labels` meet the other's `wanted`."""
    known = facts.shared(_known)
    return known.get(base) or known.setdefault(base, _sharing(facts, base))


def _sharing(facts: Facts, base: Base) -> Sharing:
    if base.kind is BaseKind.UNKNOWN:
        return _UNKNOWN
    if base.kind is BaseKind.ALLOCATION:
        return _CAPTURED if facts[Escape, base.site].captured_by else _PRIVATE
    labels: set[Hashable] = {_Label.REACHABLE}
    wanted: set[Hashable] = {_Label.UNKNOWN, _Label.ANY_ARGUMENT}
    origins = [base] if base.kind is BaseKind.GLOBAL else facts[_Passed, base.site] or _OUTSIDE
    if base.kind is BaseKind.ARGUMENT:
        labels.add(_Label.ARGUMENT)
    if origins is ANYTHING:
        return Sharing(frozenset({*labels, _Label.ANY_ARGUMENT}), frozenset({*wanted, _Label.ARGUMENT, _Label.GLOBAL}))
    if _Label.OUTSIDE in origins:
        wanted.add(_Label.GLOBAL)
    if any(isinstance(origin, Base) and origin.kind is BaseKind.GLOBAL for origin in origins):
        labels.add(_Label.GLOBAL)
        wanted.add(_Label.OUTSIDE)
    return Sharing(frozenset(labels.union(origins)), frozenset(wanted.union(origins)))
