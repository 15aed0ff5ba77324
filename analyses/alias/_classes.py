"""When two different bases may be the same memory.

Each base is a member of some alias classes, and may overlap the members of some. So the bases that may overlap one can
be looked up by class, and no pairs need be compared.
"""

from __future__ import annotations

import enum
from collections.abc import Hashable
from typing import Any, NamedTuple

from analyses._pointers import is_pointer
from analyses.alias._distinct import is_noalias, separator_of
from analyses.alias._points_to import bases_of
from analyses.alias._targets import Base, BaseKind
from analyses.escape import Escape
from dfx import Facts, ProgramElement, ValueElement
from dfx.dialects import Memory
from dfx.solver import ANYTHING, PotentialValues


class _Class(enum.IntEnum):
    UNKNOWN = enum.auto()
    REACHABLE = enum.auto()
    """An unknown pointer may point into it."""
    GLOBAL = enum.auto()
    OUTSIDE = enum.auto()
    """A caller may have passed any global or captured allocation."""
    ARGUMENT = enum.auto()
    ANY_ARGUMENT = enum.auto()
    """Callers pass too many things to list."""
    INACCESSIBLE = enum.auto()
    PART_OF_INACCESSIBLE = enum.auto()


class AliasClasses(NamedTuple):
    member_of: frozenset[Hashable]
    overlaps: frozenset[Hashable]
    family: Hashable = None
    """Two bases of one family are promised to be distinct, whatever their classes. None is no family."""


def _classes(member_of: list[Hashable], overlaps: list[Hashable]) -> AliasClasses:
    return AliasClasses(frozenset(member_of), frozenset(overlaps))


_UNKNOWN = _classes([_Class.UNKNOWN], [_Class.UNKNOWN, _Class.REACHABLE])
_CAPTURED = _classes([_Class.REACHABLE], [_Class.UNKNOWN])
_PRIVATE = _classes([], [])
_PART_OF_INACCESSIBLE = _classes([_Class.PART_OF_INACCESSIBLE], [_Class.INACCESSIBLE])
# Printing counts as a write of reachable memory, and must keep its order with a library's own output.
_INACCESSIBLE = _classes([_Class.INACCESSIBLE, _Class.REACHABLE], [_Class.PART_OF_INACCESSIBLE, _Class.UNKNOWN])
_OUTSIDE = frozenset([_Class.OUTSIDE])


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
    """The memory that a pointer may point into, in the terms of `_Passed`, with parameters traced to their callers."""

    lattice = _Passed.lattice

    def initialize(self) -> None:
        bases = bases_of(self.facts, self.position) if is_pointer(self.position) else None
        if bases is None:
            self.indicate_pessimistic_fixpoint()
        for base in bases or ():
            if base.kind is BaseKind.ARGUMENT:
                self.inherit(_Passed, base.site)
            elif base.kind is BaseKind.UNKNOWN or (
                base.kind is BaseKind.ALLOCATION and self.final(Escape, base.site).captured_by
            ):
                self.join(_OUTSIDE)
            else:
                self.join(frozenset([base]))


def _known(facts: Facts) -> dict[Base, AliasClasses]:
    return {}


def classes_of(facts: Facts, base: Base) -> AliasClasses:
    known = facts.shared(_known)
    return known.get(base) or known.setdefault(base, _find_classes(facts, base))


def may_be_the_same(facts: Facts, one: Base, other: Base) -> bool:
    """For two different bases of one function."""
    first, second = classes_of(facts, one), classes_of(facts, other)
    return not first.member_of.isdisjoint(second.overlaps) and (first.family is None or first.family != second.family)


def _find_classes(facts: Facts, base: Base) -> AliasClasses:
    kind, site = base
    if isinstance(site, Memory):
        return _INACCESSIBLE if site is Memory.INACCESSIBLE else _PART_OF_INACCESSIBLE
    if kind is BaseKind.UNKNOWN:
        return _UNKNOWN
    if kind is BaseKind.ALLOCATION or (kind is BaseKind.ARGUMENT and is_noalias(site)):
        return _CAPTURED if facts[Escape, site].captured_by else _PRIVATE
    member_of: set[Hashable] = {_Class.REACHABLE}
    overlaps: set[Hashable] = {_Class.UNKNOWN, _Class.ANY_ARGUMENT}
    origins: Any = [base] if kind is BaseKind.GLOBAL else facts[_Passed, site] or _OUTSIDE
    if kind is BaseKind.ARGUMENT:
        member_of.add(_Class.ARGUMENT)
    if origins is ANYTHING:
        member_of.add(_Class.ANY_ARGUMENT)
        overlaps |= {_Class.ARGUMENT, _Class.GLOBAL}
        origins = ()
    if _Class.OUTSIDE in origins:
        overlaps.add(_Class.GLOBAL)
    if any(isinstance(origin, Base) and origin.kind is BaseKind.GLOBAL for origin in origins):
        member_of.add(_Class.GLOBAL)
        overlaps.add(_Class.OUTSIDE)
    family = separator_of(facts, site) if kind is BaseKind.ARGUMENT else None
    return AliasClasses(frozenset(member_of.union(origins)), frozenset(overlaps.union(origins)), family)
