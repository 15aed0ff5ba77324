"""The join and the widening of a relation's lattice columns, as functions of cells."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Any

from dfx._errors import blamed
from dfx.datalog._checking.constants import python_value
from dfx.datalog._checking.lattices import ColumnLattice
from dfx.datalog._checking.relations import Relation
from dfx.datalog._evaluation.expressions import compile_operator
from dfx.datalog._evaluation.functions import numbers
from dfx.datalog._evaluation.groups import Layout
from dfx.datalog._evaluation.runtime import Runtime
from dfx.datalog._evaluation.stores import LatticeStore
from dfx.datalog._operators import SELECTORS
from dfx.datalog._types import NUMERIC, BaseType, Cell, Integer

_Join = Callable[[Iterable[Cell]], Cell]
_Widen = Callable[[Cell, Cell, int], Cell]


def lattice_store(relation: Relation, runtime: Runtime) -> LatticeStore:
    layout = Layout.around(relation.lattices, len(relation.columns))
    joins, widens = zip(*(_operations(each, runtime) for each in relation.lattices.values()), strict=True)
    if len(joins) == 1:
        return LatticeStore(layout, joins[0], widens[0])

    def join(values: Iterable[tuple[Cell, ...]]) -> tuple[Cell, ...]:
        return tuple([each(cells) for each, cells in zip(joins, zip(*values, strict=True), strict=True)])

    def widen(before: tuple[Cell, ...], after: tuple[Cell, ...], changes: int) -> tuple[Cell, ...]:
        columns = zip(widens, before, after, strict=True)
        return tuple([each(old, new, changes) if each and old != new else new for each, old, new in columns])

    return LatticeStore(layout, join, widen if any(widens) else None)


def _operations(column: ColumnLattice, runtime: Runtime) -> tuple[_Join, _Widen | None]:
    base = runtime.bases[column.base]
    if column.lattice is not None:
        adapter = _PythonLattice(column, base)
        return adapter.join, None if column.lattice.patience is None else adapter.widen
    if column.lub is None:
        bottom, top = ({base.accept(python_value(end))} if end else set() for end in (column.bottom, column.top))
        return partial(_join_flat, bottom, top), None
    if base.kind in NUMERIC and column.lub.name in SELECTORS:
        select: _Join = min if column.lub.name == "min" else max
        return select if isinstance(base, Integer) else lambda cells: select(numbers(list(cells))), None
    return partial(reduce, compile_operator(runtime, column.lub, [column.base] * 3, column.at)), None


def _join_flat(bottom: set[Cell], top: set[Cell], cells: Iterable[Cell]) -> Cell:
    others = set(cells) - bottom
    return next(iter(top if len(others) > 1 else others or bottom))


class _PythonLattice:
    """A `dfx.solver.Lattice` on the Python values of a column's cells."""

    def __init__(self, column: ColumnLattice, base: BaseType) -> None:
        assert column.lattice is not None
        self._column, self._lattice, self._base = column, column.lattice, base

    def join(self, cells: Iterable[Cell]) -> Cell:
        try:
            return self._accept(reduce(self._lattice.join, map(self._base.export, cells), self._lattice.best))
        except Exception:
            with blamed(f"the lattice {self._column.name}", self._column.at):
                raise

    def widen(self, old: Cell, new: Cell, changes: int) -> Cell:
        if changes <= (self._lattice.patience or 0):
            return new
        with blamed(f"the lattice {self._column.name}", self._column.at):
            return self.join([new, self._accept(self._lattice.widen(self._base.export(old), self._base.export(new)))])

    def _accept(self, value: Any) -> Cell:
        """In a column of integers, infinity is the last number on that side."""
        if isinstance(self._base, Integer) and value in (math.inf, -math.inf):
            return self._base.greatest if value > 0 else self._base.least
        return self._base.accept(value)
