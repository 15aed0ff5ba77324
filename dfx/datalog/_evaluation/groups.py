"""Rows in groups: `{key: {value, ...}}`, where a layout says which columns make up the key and which the value.

A join can move a whole set of values in one call, which is what makes it fast in Python. One column is packed as a bare
cell, several as a tuple, and none as `()`. No set is empty.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from operator import itemgetter
from typing import Any, NamedTuple

from dfx.datalog._checking.relations import Columns
from dfx.datalog._relations import Row
from dfx.datalog._types import BaseType

Groups = dict[Any, set[Any]]


class Layout(NamedTuple):
    key: Columns
    value: Columns

    @staticmethod
    def around(value: Iterable[int], arity: int) -> Layout:
        """With every other column in the key."""
        value = tuple(value)
        return Layout(tuple(number for number in range(arity) if number not in value), value)

    @staticmethod
    def by_last(arity: int) -> Layout:
        return Layout.around(range(arity)[-1:], arity)

    @staticmethod
    def flat(arity: int) -> Layout:
        return Layout.around(range(arity), arity)

    @property
    def arity(self) -> int:
        return len(self.key) + len(self.value)


def pack(names: Sequence[str]) -> str:
    """Python source that packs, or unpacks, the cells called `names`."""
    return names[0] if len(names) == 1 else f"({', '.join(names)})"


def packer(columns: Columns) -> Callable[[Row], Any]:
    return itemgetter(*columns) if columns else lambda row: ()


def count_rows(groups: Groups) -> int:
    return sum(map(len, groups.values()))


def group(rows: Iterable[Row], layout: Layout) -> Groups:
    flat = Layout.flat(layout.arity)
    return regroup({(): map(itemgetter(0), rows) if layout.arity == 1 else rows}, flat, layout)  # type: ignore[dict-item]


def regroup(groups: Groups, source: Layout, target: Layout) -> Groups:
    result: Groups = defaultdict(set)
    adder(source, target)(result, groups)
    return {key: values for key, values in result.items() if values} if () in result else result


def ungroup(groups: Groups, layout: Layout) -> Iterator[Row]:
    row = "".join(f"c{number}, " for number in range(layout.arity))
    rows: Iterator[Row] = _loop(layout, f"for {_cells(layout.value)} in values: yield ({row})")(None, groups)
    return rows


def adder(source: Layout, target: Layout) -> Callable[[Groups, Groups], None]:
    """A function `(index, groups)` that adds rows to an index, which may leave columns out."""
    key, value = map(_cells, target)
    if target.value == source.value and set(target.key) <= set(source.key):
        return _loop(source, f"index[{key}].update(values)")
    action = f"index[{key}].add({value})" if target.value or target.arity == source.arity else f"index[{key}] = present"
    is_in_key = {*target.key, *target.value} <= set(source.key)
    return _loop(source, action if is_in_key else f"for {_cells(source.value)} in values: {action}")


def remover(source: Layout, target: Layout) -> Callable[[Groups, Groups], None]:
    """A function `(index, groups)` that takes rows out of an index, which must have every column."""
    key, value = map(_cells, target)
    action = f"(left := index[{key}]).remove({value}); left or index.pop({key})"
    return _loop(source, f"for {_cells(source.value)} in values: {action}")


def _cells(columns: Columns) -> str:
    return pack([f"c{number}" for number in columns])


@cache
def _loop(source: Layout, action: str) -> Callable[..., Any]:
    namespace: dict[str, Any] = {"present": frozenset([()])}
    exec(f"def run(index, groups):\n for {_cells(source.key)}, values in groups.items():\n  {action}", namespace)
    return namespace["run"]  # type: ignore[no-any-return]


def sort_key(bases: Sequence[BaseType], *, packed: bool = False) -> Callable[[Any], Any] | None:
    """Orders rows of these types, or packed cells, alike in every run. None if they compare as they are."""
    if packed and len(bases) == 1:
        return bases[0].sort_key and cache(bases[0].sort_key)
    return key_of_rows([base.sort_key and cache(base.sort_key) for base in bases])


def key_of_rows(keys: Sequence[Callable[[Any], Any] | None]) -> Callable[[Any], Any] | None:
    """A sort key for rows from one for each column, where None compares cells as they are."""
    if not any(keys):
        return None
    return lambda row: [key(cell) if key else cell for key, cell in zip(keys, row, strict=True)]
