"""Relations with lattice columns: one row for each key, whose values are the joins of all that were derived for it."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import partial, reduce
from typing import Any

from dfx._errors import blamed
from dfx.datalog._checking.clauses import Test, variables
from dfx.datalog._checking.lattices import ColumnLattice
from dfx.datalog._checking.relations import Relation
from dfx.datalog._evaluation.operations import Operation, Site, in_python, operation_for
from dfx.datalog._evaluation.runtime import Runtime
from dfx.datalog._evaluation.stores import Merger, Store
from dfx.datalog._operators import AGGREGATES, JOINS, SELECTORS
from dfx.datalog._relations import Row
from dfx.datalog._syntax.tree import python_value
from dfx.datalog._types import INTEGERS, BaseType, Cell, Integer


class LatticeStore(Store):
    def __init__(self, runtime: Runtime, relation: Relation) -> None:
        super().__init__(runtime, runtime.column_types(relation))
        columns = relation.lattices
        joins, widenings = zip(*(_operations(each, runtime) for each in columns.values()), strict=True)
        self._joins: dict[int, Operation] = dict(zip(columns, joins, strict=True))
        self.merger = Merger(self.table, list(columns), joins, widenings)
        # A Python lattice may have several ways to write one value, and its join gives the usual one.
        self.merger.struct.joins_first_value = any(each.lattice is not None for each in columns.values())

    def key_of(self, row: Row) -> Row:
        return tuple([cell for number, cell in enumerate(row) if number not in self._joins])

    def join(self, rows: Iterable[Row]) -> Row:
        """Of rows with one key."""
        return reduce(self._join_pair, rows)

    def _join_pair(self, one: Row, other: Row) -> Row:
        joined = list(one)
        for number, join in self._joins.items():
            codec = self.codecs[number]
            if (left := codec.word(one[number])) != (right := codec.word(other[number])):
                joined[number] = codec.cell(join.apply(left, right))
        return tuple(joined)


def with_subsumption_as_lattice(relation: Relation) -> Relation:
    """`relation`, with a lattice column in place of a subsumption that only keeps the least or the greatest integer.

    `r(k, a) <= r(k, b) :- a > b` gives the same rows in each round as a column `number<min>`, which needs no join.
    """
    subsumptions = [clause for clause in relation.clauses if clause.is_subsumption]
    if len(subsumptions) != 1 or relation.choice_domains or len(subsumptions[0].body) != 4:
        return relation
    dominated, dominating, _, test = subsumptions[0].body
    pairs = list(zip(dominated.terms, dominating.terms, strict=True))
    differing = [number for number, (one, other) in enumerate(pairs) if one is not other]
    distinct = {*variables(dominated), *variables(dominating)}
    if len(differing) != 1 or len(distinct) != len(pairs) + 1:
        return relation
    worse, better = pairs[differing[0]]
    if not (isinstance(test, Test) and test.operator.name[0] in "<>" and {*test.terms} == {worse, better}):
        return relation
    if worse.base not in INTEGERS:
        return relation
    lesser = test.terms[0] if test.operator.name[0] == "<" else test.terms[1]
    join = "min" if lesser is better else "max"
    return relation._replace(
        clauses=[clause for clause in relation.clauses if not clause.is_subsumption],
        lattices={differing[0]: ColumnLattice(join, worse.base, test.at, lub=JOINS[join])},
    )


def _operations(column: ColumnLattice, runtime: Runtime) -> tuple[Operation, Operation | None]:
    """The join, and the widening if there is one."""
    base = runtime.bases[column.base]
    if column.lattice is not None:
        adapter = _PythonLattice(column, base)
        join = in_python(runtime, adapter.join, [base, base], base)
        if column.lattice.patience is None:
            return join, None
        return join, in_python(runtime, adapter.widen, [base, base, runtime.bases["unsigned"]], base)
    if column.lub is None:
        bottom, top = ({base.accept(python_value(end))} if end else set() for end in (column.bottom, column.top))
        return in_python(runtime, partial(_join_flat, bottom, top), [base, base], base), None
    lub = AGGREGATES[column.lub.name] if base.kind == "float" and column.lub.name in SELECTORS else column.lub
    return operation_for(runtime, Site(lub, [base, base], base, column.at)), None


def _join_flat(bottom: set[Cell], top: set[Cell], *cells: Cell) -> Cell:
    others = set(cells) - bottom
    return next(iter(top if len(others) > 1 else others or bottom))


class _PythonLattice:
    """A `dfx.solver.Lattice` on the Python values of a column's cells."""

    def __init__(self, column: ColumnLattice, base: BaseType) -> None:
        assert column.lattice is not None
        self._column, self._lattice, self._base = column, column.lattice, base

    def join(self, *cells: Cell) -> Cell:
        values = map(self._base.export, dict.fromkeys(cells))
        try:
            return self._accept(reduce(self._lattice.join, values, self._lattice.best))
        except Exception:
            with blamed(f"the lattice {self._column.name}", self._column.at):
                raise

    def widen(self, old: Cell, new: Cell, changes: int) -> Cell:
        """`changes` says how many values the key has now had."""
        if changes <= (self._lattice.patience or 0):
            return new
        with blamed(f"the lattice {self._column.name}", self._column.at):
            return self.join(new, self._accept(self._lattice.widen(self._base.export(old), self._base.export(new))))

    def _accept(self, value: Any) -> Cell:
        """In a column of integers, infinity is the last number on that side."""
        if isinstance(self._base, Integer) and value in (math.inf, -math.inf):
            return self._base.greatest if value > 0 else self._base.least
        return self._base.accept(value)
