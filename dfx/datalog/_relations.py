"""What a relation and its rows look like from outside, and how a host program supplies one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

Row = tuple[Any, ...]


class Column(NamedTuple):
    """A column: its name, its declared type, and that type's base.

    The base is `symbol`, `number`, `unsigned` or `float`, or the name of a record, an algebraic type or a lattice.
    """

    name: str
    type: str
    base: str


class Branch(NamedTuple):
    """A value of an algebraic type: `$Add(1, 2)` is `Branch("Add", (1, 2))`."""

    name: str
    fields: Row = ()


class HostRelation(NamedTuple):
    """A relation that rules can read with no `.decl`. Its callables run only if a rule needs it.

    `columns` maps each column's name to its type. `rows()` gives every row, as a tuple.

    A relation too large to list gives `lookup` instead, which is called once for each combination of bound columns,
    as in `lookup({"a": "%0"})`, and returns the rows that have those values; it may return others too. `needs` lists
    the sets of columns that `lookup` can work from, and defaults to any one column. With both `lookup` and `rows`,
    `rows` is the last resort of a rule that cannot bind what `lookup` needs.

    `causes(row)` says why a row holds, in lines of text that continue a proof.
    """

    name: str
    columns: Mapping[str, str]
    rows: Callable[[], Iterable[Row]] | None = None
    lookup: Callable[[dict[str, Any]], Iterable[Row]] | None = None
    needs: Sequence[Sequence[str]] = ()
    causes: Callable[[Row], Iterable[str]] | None = None


def lookup_keys(host: HostRelation) -> list[frozenset[int]]:
    """The sets of column numbers, any one of which lets `host.lookup` be called."""
    names = list(host.columns)
    return [frozenset(map(names.index, need)) for need in host.needs or [[name] for name in names]]
