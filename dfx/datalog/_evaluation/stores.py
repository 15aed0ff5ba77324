"""Where the rows of one relation are kept: a table of the core, with the types that give its words a meaning.

Joins read a store's `table`, and rules put their rows in its `target`. The kinds of store differ in what they keep of
those: every row, one row for each key (`lattices.py`), the classes of an equivalence (`equivalences.py`), or one row
for each choice (`choices.py`).
"""

from __future__ import annotations

import ctypes
from array import array
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from dfx.datalog._checking.clauses import Clause
from dfx.datalog._core.engine import Function, address, sizes
from dfx.datalog._core.library import C
from dfx.datalog._core.tables import Format, Table
from dfx.datalog._evaluation.operations import Operation
from dfx.datalog._evaluation.runtime import Runtime
from dfx.datalog._relations import Row
from dfx.datalog._types import BaseType, Cell

_CHUNK = 4096  # rows that are decoded at once


class Merger:
    """The core's state for a table with one row for each key, whose other columns are `values`."""

    def __init__(
        self,
        table: Table,
        values: Sequence[int],
        joins: Sequence[Operation] = (),
        widenings: Sequence[Operation | None] = (),
    ) -> None:
        """Without `joins`, it is an equivalence."""
        key = [number for number in range(table.arity) if number not in values]
        self.table, self.keys, self._operations = table, Table(table.engine, len(key)), (joins, widenings)
        self._columns = sizes([*key, *values])
        self._joins, self._widenings = (sizes(each.address if each else 0 for each in row) for row in self._operations)
        self.struct = C.Merger(
            table=table.address,
            keys=self.keys.address,
            columns=address(self._columns),
            value_count=len(values),
            joins=address(self._joins) if joins else 0,
            widenings=address(self._widenings),
        )
        self.address = ctypes.addressof(self.struct)

    def __del__(self) -> None:
        self.table.engine.library.call("merger_release", self.address)

    def absorb(self, rows: Table) -> None:
        self.table.engine.call("dfx_absorb_all", self.address, rows.address)


class Given(NamedTuple):
    """The rows of a relation that no rule derives."""

    facts: Store
    """Those in the text of the program, in its order."""
    inputs: Store


class Store:
    """A set of rows."""

    merger: Merger | None = None

    def __init__(self, runtime: Runtime, bases: Sequence[BaseType], rows: Sequence[Row] = ()) -> None:
        self.runtime, self.bases, self.table = runtime, bases, Table(runtime.engine, len(bases))
        self.codecs = [runtime.codecs[base.name] for base in bases]
        self.add(rows)

    @property
    def size(self) -> int:
        return len(self.table)

    def __contains__(self, row: Row) -> bool:
        return self.number_of(row) is not None

    def number_of(self, row: Row) -> int | None:
        """Rows are numbered in the order in which they were added."""
        return self.table.find(self._pack([row]))

    def add(self, rows: Sequence[Row]) -> None:
        if rows:
            self.table.insert(self._pack(rows), len(rows))

    def rows(self, first: int = 0) -> Iterator[Row]:
        """In the order of their numbers. The store must have no dead rows."""
        for start in range(first, count := self.table.struct.count, _CHUNK):
            end = min(start + _CHUNK, count)
            yield from self._unpack(self.table.cells(start, end), end - start)

    def distinct_cells(self, column: int) -> list[Cell]:
        """The different cells in one column. The store must have no dead rows."""
        typecode = self.runtime.engine.typecode
        words = array(typecode, self.table.cells(0, self.table.struct.count))[column :: len(self.bases)]
        return self.codecs[column].unpack(array(typecode, set(words)).tobytes())

    def order(self, *, as_found: bool = False) -> array[int]:
        """The numbers of the rows, sorted."""
        return self.table.sort(sort_formats(self.runtime, self.bases, as_found=as_found))

    def numbered(self, numbers: range) -> Table:
        """The rows with one more column: `numbers`, in the order in which Soufflé would come upon them."""
        engine, arity = self.runtime.engine, len(self.bases)
        words = array(engine.typecode, self.table.gather(self.order(as_found=True)))
        columns = [*(words[column::arity] for column in range(arity)), array(engine.typecode, numbers)]
        table = Table(engine, arity + 1)
        table.insert(b"".join(columns), len(numbers))
        return table

    def sorted_rows(self, *, as_found: bool = False) -> Iterator[Row]:
        order = self.order(as_found=as_found)
        for start in range(0, len(order), _CHUNK):
            yield from self._unpack(self.table.gather(part := order[start : start + _CHUNK]), len(part))

    def listed(self) -> Store:
        """A store whose table has exactly the relation's rows."""
        return self

    def load(self, given: Given) -> None:
        for rows in given:
            if self.merger:
                self.merger.absorb(rows.table)
            elif rows.size:
                self.table.insert_all(rows.table)

    def target(self, clause: Clause) -> Table | Merger:
        """Where the rows that `clause` derives go."""
        return self.merger or self.table

    def finish(self) -> None:
        """No more rows will come."""
        self.merger = None
        self.table.struct.limit = 0
        if self.table.struct.dead_count:
            self.table.compact()

    def _pack(self, rows: Sequence[Row]) -> bytes:
        columns = zip(self.codecs, zip(*rows, strict=True), strict=True)
        return b"".join([codec.pack(cells) for codec, cells in columns])

    def _unpack(self, words: bytes, count: int) -> Iterator[Row]:
        arity = len(self.codecs)
        columns = [codec.unpack(words, number, arity) for number, codec in enumerate(self.codecs)]
        return zip(*columns, strict=True) if arity else iter([()] * count)


def sort_formats(runtime: Runtime, bases: Sequence[BaseType], *, as_found: bool = False) -> list[Format]:
    """How the core orders these columns. `as_found` puts symbols in the order of their appearance, as Soufflé does."""
    formats = []
    for base in bases:
        kind = runtime.codecs[base.name].kind
        ranker = Function(runtime.engine, partial(_rank, runtime, base)) if kind == C.OTHER else None
        formats.append(Format(C.UNSIGNED if as_found and kind == C.SYMBOL else kind, ranker))
    return formats


def _rank(runtime: Runtime, base: BaseType, request: Any) -> None:
    """Give each of the distinct cells of a column its place in their order."""
    assert base.sort_key
    engine = runtime.engine
    keys = list(map(base.sort_key, runtime.codecs[base.name].unpack(engine.input_bytes(request, 0))))
    ranks = array(engine.typecode, [0]) * len(keys)
    for rank, place in enumerate(sorted(range(len(keys)), key=keys.__getitem__)):
        ranks[place] = rank
    engine.respond(request, ranks.tobytes())
