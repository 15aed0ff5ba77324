"""When two different bases may be the same memory.

Each base is a member of some alias classes, and may overlap the members of some. So the bases that may overlap one can
be looked up by class, and no pairs need be compared.
"""

from __future__ import annotations

import enum
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from analyses._cache import per_facts
from analyses._pointers import is_pointer
from analyses.alias._points_to import bases_of
from analyses.alias._sources import VIEWS, Base, BaseKind, Sources
from analyses.alias._views import view_of
from analyses.escape import Escape
from dfx import Facts, ProgramElement, ValueElement
from dfx.dialects import Collapse, Memory, Slice, Whole
from dfx.graphs import reachable
from dfx.ir import Op, Value
from dfx.solver import ANYTHING, PotentialValues

T = TypeVar("T")
_ALL_BASES = "all bases"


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


class _AliasClasses(NamedTuple):
    member_of: frozenset[Hashable]
    overlaps: frozenset[Hashable]
    family: Hashable = None
    """Two bases of one family are promised to be distinct, whatever their classes. None is no family."""


def _classes(member_of: list[Hashable], overlaps: list[Hashable]) -> _AliasClasses:
    return _AliasClasses(frozenset(member_of), frozenset(overlaps))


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
            self.inherit(_Pointees, flow.source)


class _Pointees(ProgramElement[Any]):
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


def may_be_the_same(facts: Facts, one: Base, other: Base) -> bool:
    """Whether two different bases of one function may be the same memory."""
    first, second = _classes_of(facts, one), _classes_of(facts, other)
    return not first.member_of.isdisjoint(second.overlaps) and (first.family is None or first.family != second.family)


@per_facts
def _classes_of(facts: Facts, base: Base) -> _AliasClasses:
    kind, site = base
    if isinstance(site, Memory):
        return _INACCESSIBLE if site is Memory.INACCESSIBLE else _PART_OF_INACCESSIBLE
    if kind is BaseKind.UNKNOWN:
        return _UNKNOWN
    if kind is BaseKind.ALLOCATION or (kind is BaseKind.ARGUMENT and _is_noalias(site)):
        return _CAPTURED if facts[Escape, site].captured_by else _PRIVATE
    member_of: set[Hashable] = {_Class.REACHABLE}
    overlaps: set[Hashable] = {_Class.UNKNOWN, _Class.ANY_ARGUMENT}
    origins: Any = [base] if kind is BaseKind.GLOBAL else facts[_Passed, site]
    if origins is not ANYTHING and not origins:
        origins = _OUTSIDE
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
    family = _separator_of(facts, site) if kind is BaseKind.ARGUMENT else None
    return _AliasClasses(frozenset(member_of.union(origins)), frozenset(overlaps.union(origins)), family)


def _is_noalias(parameter: Value) -> bool:
    """Whether it is `llvm.noalias`: during a call, only pointers derived from it reach what is written through it."""
    attributes = parameter.home.attribute("arg_attrs", ())
    return parameter.index < len(attributes) and "llvm.noalias" in attributes[parameter.index]


def _separator_of(facts: Facts, parameter: Value) -> Op | None:
    """The op that promises distinct results, if all accesses to `parameter` go through it."""
    user = parameter.uses[0][0] if len(parameter.uses) == 1 else None
    return user if user and facts.explorer.row(user).has_distinct_results else None


def separator_between(facts: Facts, a: Value, b: Value) -> Op | None:
    """An op that promises distinct results, if `a` is a view of one of them and `b` of another."""
    within = facts.shared(_within_distinct_results)
    others = within.get(b, {})
    return next((op for op, number in within.get(a, {}).items() if others.get(op, number) != number), None)


def _within_distinct_results(facts: Facts) -> dict[Value, dict[Op, int]]:
    """For each view of a result that is promised to be distinct, the op and the number of that result."""
    explorer, sources = facts.explorer, facts.shared(Sources)

    def parts(value: Value) -> list[Value]:
        views = (flow.target for flow in explorer.flows_from(value) if flow.kind in VIEWS)
        return [
            view
            for view in views
            if isinstance(view, Value)
            and len(sources.of(view)[0]) == 1
            and isinstance(view_of(explorer, view), Whole | Slice | Collapse)
        ]

    within: dict[Value, dict[Op, int]] = {}
    for op in explorer.ops_where(lambda row: row.has_distinct_results):
        for result in op.results:
            for part in reachable([result], parts):
                within.setdefault(part, {})[op] = result.index
    return within


class OverlapIndex(Generic[T]):
    """Items of one function, each filed under a base, or under None if it may touch any memory.

    A search looks at a few groups of bases, however many bases there are.
    """

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._items: dict[Base | None, list[T]] = {}
        self._members: dict[Hashable, dict[Hashable, list[Base]]] = {}  # of each alias class, by family

    def add(self, base: Base | None, item: T) -> None:
        if base in self._items:
            self._items[base].append(item)
            return
        self._items[base] = [item]
        if base:
            member_of, _, family = _classes_of(self._facts, base)
            for alias_class in member_of:
                self._members.setdefault((alias_class,), {}).setdefault(family or base, []).append(base)

    def __getitem__(self, base: Base | None) -> Sequence[T]:
        """The items filed under exactly this base, in the order in which they were added."""
        return self._items.get(base, ())

    def overlapping(self, base: Base | None) -> Iterator[Base | None]:
        """The bases with items that may be the same memory as `base`, itself included. One may come twice."""
        return (other for group in self.groups(base) for other in self.members(group, base))

    def groups(self, base: Base | None) -> list[Hashable]:
        """Names for the groups that `overlapping` looks at. Many bases share a group, and so can share work on it."""
        if base is None:
            return [_ALL_BASES] if self._items else []
        groups: list[Hashable] = [each for each in (None, base) if each in self._items]
        if self._members:
            groups += [(each,) for each in _classes_of(self._facts, base).overlaps if (each,) in self._members]
        return groups

    def members(self, group: Hashable, sought: Base | None = None) -> Iterator[Base | None]:
        """The bases of a group, earliest first. An alias class leaves out `sought`, and those distinct from it."""
        if group is None or isinstance(group, Base):
            yield group
        elif group == _ALL_BASES:
            yield from self._items
        else:
            own = sought and (_classes_of(self._facts, sought).family or sought)
            for family, bases in self._members[group].items():
                if family != own:
                    yield from bases
