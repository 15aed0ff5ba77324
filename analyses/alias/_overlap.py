"""An index of things by the memory that they touch."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import Generic, TypeVar

from analyses.alias._classes import classes_of
from analyses.alias._targets import Base
from dfx import Facts

T = TypeVar("T")

_ALL_BASES = "all bases"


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
            member_of, _, family = classes_of(self._facts, base)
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
            groups += [(each,) for each in classes_of(self._facts, base).overlaps if (each,) in self._members]
        return groups

    def members(self, group: Hashable, sought: Base | None = None) -> Iterator[Base | None]:
        """The bases of a group, earliest first. An alias class leaves out `sought`, and those distinct from it."""
        if group is None or isinstance(group, Base):
            yield group
        elif group == _ALL_BASES:
            yield from self._items
        else:
            own = sought and (classes_of(self._facts, sought).family or sought)
            for family, bases in self._members[group].items():
                if family != own:
                    yield from bases
