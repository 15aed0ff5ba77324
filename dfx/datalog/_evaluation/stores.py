"""How the rows of a relation are stored and indexed.

Rows are grouped by all their columns but the last: `{(a, b): {c, ...}}`. A join can then move a whole set of last
columns in one call, which is what makes it fast in Python. One column is packed as a bare cell, and none as `()`.
"""

from __future__ import annotations

import gc
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from operator import itemgetter
from typing import Any

from dfx.datalog._relations import HostRelation
from dfx.datalog._syntax.tree import Row

Groups = dict[Any, set[Any]]
Columns = tuple[int, ...]


def pack(names: Sequence[str]) -> str:
    """Python source that packs, or unpacks, the cells called `names`."""
    return names[0] if len(names) == 1 else f"({', '.join(names)})"


def layout(arity: int) -> tuple[Columns, Columns]:
    """The columns in the keys and in the sets of a relation's groups."""
    columns = tuple(range(arity))
    return columns[:-1], columns[-1:]


def _packer(columns: Columns) -> Callable[[Row], Any]:
    return itemgetter(*columns) if columns else lambda row: ()


def group(rows: Iterable[Row], key: Columns, value: Columns) -> Groups:
    groups: Groups = defaultdict(set)
    key_of, value_of = _packer(key), _packer(value)
    for row in rows:
        groups[key_of(row)].add(value_of(row))
    return groups


def ungroup(groups: Iterable[tuple[Any, Iterable[Any]]], arity: int) -> Iterator[Row]:
    if arity == 0:
        return (() for _ in groups)
    if arity == 2:
        return ((first, last) for first, lasts in groups for last in lasts)
    return ((*prefix, last) for prefix, lasts in groups for last in lasts)


class Table:
    """The rows of one relation. No set in its groups or indexes is empty."""

    def __init__(self, arity: int, rows: Iterable[Row] = ()) -> None:
        self.arity = arity
        self.groups = dict(group(rows, *layout(arity)))
        self.size = sum(map(len, self.groups.values()))
        self._indexes: dict[tuple[Columns, Columns], tuple[Groups, Callable[[Groups, Groups], None]]] = {}

    def sorted_groups(self) -> Iterator[tuple[Any, list[Any]]]:
        return ((key, sorted(self.groups[key])) for key in sorted(self.groups))

    def sorted_rows(self) -> Iterator[Row]:
        return ungroup(self.sorted_groups(), self.arity)

    def index(self, key: Columns, value: Columns) -> Groups:
        """The `value` columns of the rows, by their `key` columns. It stays up to date."""
        if (key, value) == layout(self.arity):
            return self.groups
        if (key, value) not in self._indexes:
            index, extend = self._indexes[key, value] = defaultdict(set), _indexer(self.arity, key, value)
            extend(index, self.groups)
        return self._indexes[key, value][0]

    def merge(self, derived: Groups) -> Groups:
        """Add `derived`, taking over its sets. The result is what was new, and is valid until the next merge."""
        groups, new, added = self.groups, {}, 0
        for key, lasts in derived.items():
            if (known := groups.get(key)) is None:
                groups[key] = lasts
            elif lasts := lasts - known:
                known |= lasts
            else:
                continue
            new[key] = lasts
            added += len(lasts)
        self.size += added
        for index, extend in self._indexes.values():
            extend(index, new)
        return new


@cache
def _indexer(arity: int, key: Columns, value: Columns) -> Callable[[Groups, Groups], None]:
    prefix, last, key_source, value_source = (
        pack([f"c{number}" for number in columns]) for columns in (*layout(arity), key, value)
    )
    if value == (arity - 1,):
        action = f"index[{key_source}].update(lasts)"
    else:
        action = f"for {last} in lasts: index[{key_source}].add({value_source})"
    namespace: dict[str, Any] = {}
    exec(f"def extend(index, groups):\n for {prefix}, lasts in groups.items():\n  {action}", namespace)
    return namespace["extend"]  # type: ignore[no-any-return]


class OnDemand:
    """A host's relation that is computed piece by piece, and each piece once."""

    def __init__(self, host: HostRelation, checked: Callable[[Iterable[Row]], list[Row]]) -> None:
        self._host, self._checked = host, checked
        self._answers: dict[tuple[Columns, Any], list[Row]] = {}

    def matching(self, key: Columns, packed: Any) -> list[Row]:
        """The rows whose `key` columns hold the packed cells."""
        if (key, packed) not in self._answers:
            assert self._host.lookup
            names, key_of = list(self._host.columns), _packer(key)
            bound = dict(zip((names[number] for number in key), [packed] if len(key) == 1 else packed, strict=True))
            self._answers[key, packed] = [
                row for row in self._checked(self._host.lookup(bound)) if key_of(row) == packed
            ]
        return self._answers[key, packed]

    def finder(self, key: Columns, value: Columns) -> Callable[[Any], set[Any]]:
        """What `Table.index(key, value).get` is for a stored relation."""
        value_of = _packer(value)
        return cache(lambda packed: set(map(value_of, self.matching(key, packed))))


@contextmanager
def no_garbage_collection() -> Iterator[None]:
    """Tables hold no cycles, and the collector would walk their millions of cells again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
