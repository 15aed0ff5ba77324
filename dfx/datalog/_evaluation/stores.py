"""Where the rows of one relation are kept.

Joins read every store through `layout`, `groups` and `index`, and evaluation adds to it through `merge`. The kinds
differ in what a merge keeps: every row, one row for each key or each choice, or the classes of an equivalence.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from dfx.datalog._checking.relations import Columns
from dfx.datalog._evaluation.groups import (
    Groups,
    Layout,
    adder,
    count_rows,
    group,
    packer,
    regroup,
    remover,
    sort_key,
    ungroup,
)
from dfx.datalog._relations import Row
from dfx.datalog._types import BaseType

_SMALL_GROUP = 4  # with fewer rows to a group, it is faster to group them anew than to sort and write so many keys


class _OrderedSet(set[Any]):
    """It iterates in the order of the input. Related rows tend to be near each other there, which suits the caches."""

    def __init__(self, members: Sequence[Any]) -> None:
        super().__init__(members)
        self._order = members if len(members) == len(self) else list(dict.fromkeys(members))

    def __iter__(self) -> Iterator[Any]:
        return iter(self._order)


class Store:
    """A set of rows."""

    def __init__(self, layout: Layout, loses_rows: bool = False) -> None:
        self.layout, self.loses_rows = layout, loses_rows
        self.groups: Groups = {}
        self.size = 0
        self._indexes: dict[Layout, tuple[Groups, Callable[[Groups, Groups], None]]] = {}

    @staticmethod
    def of(rows: Sequence[Row], arity: int) -> Store:
        """A store that never changes. Its rows stay in one group, and only the indexes that joins need are built."""
        store = Store(Layout.flat(arity))
        if rows:
            store.merge({(): _OrderedSet([cell for (cell,) in rows] if arity == 1 else rows)})
        return store

    @property
    def weight(self) -> int:
        """How many rows it takes memory for, which is what the limit on tuples counts."""
        return self.size

    def rows(self) -> Iterator[Row]:
        return ungroup(self.groups, self.layout)

    def matching(self, key: Columns, packed: Any) -> Iterator[Row]:
        """The rows whose `key` columns hold the packed cells."""
        layout = Layout(key, Layout.around(key, self.layout.arity).key)
        if len(key) == self.layout.arity:
            row = packed if len(key) != 1 else (packed,)
            key_of, value_of = map(packer, self.layout)
            return iter([row] * (value_of(row) in self.groups.get(key_of(row), ())))
        return ungroup({packed: self.index(layout).get(packed, set())}, layout) if key else self.rows()

    def in_order(self, bases: Sequence[BaseType]) -> tuple[Layout, Iterator[tuple[Any, list[Any]]]]:
        """The rows as sorted groups whose keys are their first columns, and the layout of those."""
        layout = Layout.by_last(len(bases))
        if len(bases) > 2 and (layout != self.layout or self.size < _SMALL_GROUP * len(self.groups)):
            layout = Layout.around(range(1, len(bases)), len(bases))
        groups = self.groups if layout == self.layout else regroup(self.groups, self.layout, layout)
        by_key, by_value = (sort_key([bases[number] for number in columns], packed=True) for columns in layout)
        return layout, ((key, sorted(groups[key], key=by_value)) for key in sorted(groups, key=by_key))

    def sorted_rows(self, bases: Sequence[BaseType]) -> Iterator[Row]:
        layout, groups = self.in_order(bases)
        return ungroup(dict(groups), layout)  # type: ignore[arg-type]

    def index_for(self, key: Columns, wanted: Columns) -> Layout:
        """The layout of the index that gives at least the `wanted` columns by `key`."""
        if self.loses_rows or (key == self.layout.key and not wanted):
            return Layout(key, Layout.around(key, self.layout.arity).key)
        return Layout(key, wanted)

    def index(self, layout: Layout) -> Groups:
        """The rows in a layout that `index_for` gave. It stays up to date."""
        if layout == self.layout:
            return self.groups
        if layout not in self._indexes:
            index, add = self._indexes[layout] = defaultdict(set), adder(self.layout, layout)
            add(index, self.groups)
        return self._indexes[layout][0]

    def load(self, facts: Sequence[Row], inputs: Sequence[Row]) -> None:
        """Add the rows that the text of the program gives, and those that come from outside."""
        self.merge(group([*facts, *inputs], self.layout))

    def merge(self, derived: Groups) -> Groups:
        """Add `derived`, taking over its sets. The result is what was new, and is valid until the next change."""
        groups, new, added = self.groups, {}, 0
        for key, values in derived.items():
            if (known := groups.get(key)) is None:
                groups[key] = values
            elif known.isdisjoint(values) or (values := values - known):  # the first spares making a set
                known |= values
            else:
                continue
            new[key] = values
            added += len(values)
        self.size += added
        if self._indexes:
            self._index(new)
        return new

    def prune(self, derived: Groups) -> int:
        """Drop from `derived` what a merge would not keep. The result is how much weight it may still add."""
        for key in derived.keys() & self.groups.keys():
            derived[key] -= self.groups[key]
            if not derived[key]:
                del derived[key]
        return count_rows(derived)

    def remove(self, rows: Groups) -> None:
        self._unindex(rows)
        remover(self.layout, self.layout)(self.groups, rows)
        self.size -= count_rows(rows)

    def change_layout(self, layout: Layout) -> None:
        """This makes every compiled join that reads the store stale."""
        self.groups, self.layout = dict(regroup(self.groups, self.layout, layout)), layout
        self._indexes.clear()

    def _index(self, rows: Groups) -> None:
        for index, add in self._indexes.values():
            add(index, rows)

    def _unindex(self, rows: Groups) -> None:
        for layout, (index, _) in self._indexes.items():
            remover(self.layout, layout)(index, rows)


class LatticeStore(Store):
    """One row for each key, whose value is the join of all that were derived for it."""

    def __init__(
        self, layout: Layout, join: Callable[[Iterable[Any]], Any], widen: Callable[[Any, Any, int], Any] | None
    ) -> None:
        """`widen(old, new, changes)` is the value to keep, given how often that of the key has now changed."""
        super().__init__(layout, loses_rows=True)
        self.join, self._widen = join, widen
        self.is_in_recursion = False
        self._changes: dict[Any, int] = {}
        # Keys with equal values share one set, which saves most of the memory of a relation of small numbers.
        self._singleton: Callable[[Any], Any] = lru_cache(4096)(lambda value: frozenset([value]))

    def merge(self, derived: Groups) -> Groups:
        groups, join, singleton = self.groups, self.join, self._singleton
        widen, is_indexed = self._widen if self.is_in_recursion else None, bool(self._indexes)
        new, replaced = {}, {}
        for key, values in derived.items():
            if held := groups.get(key):
                values |= held
            value = join(values)
            if held:
                if value in held:
                    continue
                if is_indexed:
                    replaced[key] = held
                if widen:
                    self._changes[key] = changes = self._changes.get(key, 1) + 1
                    value = widen(next(iter(held)), value, changes)
            groups[key] = new[key] = singleton(value)
        self.size = len(groups)
        self._unindex(replaced)
        self._index(new)
        return new

    def prune(self, derived: Groups) -> int:
        for key, values in derived.items():
            if len(values) > 1:
                derived[key] = set(self.needed(values))
        return len(derived.keys() - self.groups.keys())

    def needed(self, values: Iterable[Any]) -> list[Any]:
        """Some of `values` that have the same join: those that add to the ones before, forwards and then backwards."""
        for _ in range(2):
            first, *rest = values
            total, kept = self.join([first]), [first]
            for value in rest:
                if (more := self.join([total, value])) not in (total,):
                    total = more
                    kept.append(value)
            values = kept[::-1]
        return kept[::-1]


class ChoiceStore(Store):
    """A row is kept only if no other agrees with it on one of the `domains`. A merge tries rows in `order`."""

    def __init__(
        self, arity: int, domains: Sequence[Columns], order: Callable[[Row], Any] | None, loses_rows: bool
    ) -> None:
        super().__init__(Layout.by_last(arity), loses_rows)
        self._order = order
        self._taken = [(packer(domain), self.index(self.index_for(domain, ()))) for domain in domains]

    def load(self, facts: Sequence[Row], inputs: Sequence[Row]) -> None:
        super().merge(group(inputs, self.layout))  # Soufflé does not choose among inputs
        super().merge(self._chosen(facts))

    def merge(self, derived: Groups) -> Groups:
        self.prune(derived)
        return super().merge(derived)

    def prune(self, derived: Groups) -> int:
        rows = ungroup(derived, self.layout)
        for key_of, taken in self._taken:  # most fail against an old row, and need not be sorted
            rows = iter([row for row in rows if key_of(row) not in taken])
        chosen = self._chosen(sorted(rows, key=self._order))
        derived.clear()
        derived |= chosen
        return count_rows(derived)

    def _chosen(self, rows: Iterable[Row]) -> Groups:
        chosen, claimed = [], set[tuple[int, Any]]()
        for row in rows:
            keys = [(number, key_of(row)) for number, (key_of, _) in enumerate(self._taken)]
            if claimed.isdisjoint(keys) and not any(key in self._taken[number][1] for number, key in keys):
                claimed.update(keys)
                chosen.append(row)
        return group(chosen, self.layout)


class EquivalenceStore(Store):
    """The members of a class share one set, so n of them take the memory of n rows, and not of n²."""

    def __init__(self) -> None:
        super().__init__(Layout.by_last(2))

    @property
    def weight(self) -> int:
        return len(self.groups)

    def index(self, layout: Layout) -> Groups:
        return self.groups if layout == ((1,), (0,)) else super().index(layout)

    def merge(self, derived: Groups) -> Groups:
        """The result may repeat old pairs of the smaller of two classes that became one."""
        classes = self.groups
        newcomers: dict[int, set[Any]] = {}  # by the identity of their class

        def class_of(member: Any) -> set[Any]:
            if member not in classes:
                classes[member] = {member}
                newcomers[id(classes[member])] = {member}
                self.size += 1
            return classes[member]

        for left, rights in derived.items():
            for right in rights:
                if (large := class_of(left)) is not (small := class_of(right)):
                    if len(large) < len(small):
                        large, small = small, large
                    self.size += 2 * len(large) * len(small)
                    large |= small
                    classes.update(dict.fromkeys(small, large))
                    newcomers.pop(id(small), None)
                    newcomers.setdefault(id(large), set()).update(small)
        new: Groups = {}
        for added in newcomers.values():
            whole = classes[next(iter(added))]
            new |= {member: whole if member in added else added for member in whole}
        self._index(new)
        return new
