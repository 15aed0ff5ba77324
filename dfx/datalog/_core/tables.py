"""Tables of words, and their indexes."""

from __future__ import annotations

import ctypes
from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

from dfx.datalog._core.engine import Engine, Function, address, sizes
from dfx.datalog._core.library import NO_ROW, C


class Ordering(NamedTuple):
    """What a sorted index can bound: the column `low` from above and `high` from below. `kind` is the core's Kind."""

    low: int
    high: int
    kind: int


class Format(NamedTuple):
    """How the core reads, orders or writes one column. It leaves to `function` what it cannot do itself."""

    kind: int
    function: Function | None = None
    field: int = 0


def pack_formats(formats: Sequence[Format]) -> Any:
    """The C array. The caller must keep `formats` alive too."""
    structs = (
        C.Format(kind=kind, function=function.number if function else 0, field=field)
        for kind, function, field in formats
    )
    return (C.Format * len(formats))(*structs)


class Table:
    def __init__(self, engine: Engine, arity: int) -> None:
        self.engine, self.arity = engine, arity
        self.struct = C.Table(engine=engine.address, arity=arity)
        self.address = ctypes.addressof(self.struct)
        self._indexes: dict[tuple[tuple[int, ...], Ordering | None], tuple[Any, array[int]]] = {}
        self._estimates: dict[tuple[tuple[int, ...], tuple[int, ...]], tuple[int, float]] = {}

    def __del__(self) -> None:
        self.engine.library.call("table_release", self.address)

    def __len__(self) -> int:
        """The number of live rows."""
        return int(self.struct.count - self.struct.dead_count)

    def publish(self) -> None:
        """Let joins see every row."""
        self.struct.visible = self.struct.count

    def insert(self, columns: bytes, count: int) -> None:
        """Add `count` rows, given as the words of one column after the other."""
        self.engine.call("dfx_insert", self.address, columns, count, None)
        self.publish()

    def intern(self, row: bytes) -> int:
        """The number of a row, which is added if it is new."""
        self.engine.call("dfx_insert", self.address, row, 1, address(number := array("I", [0])))
        self.publish()
        return number[0]

    def insert_all(self, source: Table, first: int = 0, last: int | None = None) -> None:
        """Add the live rows of `source`, or of a range of it."""
        last = source.struct.count if last is None else last
        self.engine.call("dfx_insert_all", self.address, source.address, first, last)
        self.publish()

    def find(self, row: bytes) -> int | None:
        self.engine.call("dfx_find", self.address, row, address(number := array("I", [0])))
        return None if number[0] == NO_ROW else number[0]

    def cells(self, first: int, last: int) -> bytes:
        """The words of a range of rows, row after row."""
        size = self.arity * self.engine.word_bytes
        return ctypes.string_at(self.struct.cells + first * size, (last - first) * size)

    def gather(self, rows: array[int]) -> bytes:
        """The same for the rows with these numbers."""
        cells = ctypes.create_string_buffer(len(rows) * self.arity * self.engine.word_bytes)
        self.engine.call("dfx_gather", self.address, address(rows), len(rows), cells)
        return cells.raw

    def sort(self, formats: Sequence[Format]) -> array[int]:
        """The numbers of the live rows, least row first."""
        order = array("I", [0]) * len(self)
        self.engine.call("dfx_sort", self.address, pack_formats(formats), address(order))
        return order

    def clear(self) -> None:
        self.engine.call("dfx_clear", self.address)

    def compact(self) -> None:
        self.engine.call("dfx_compact", self.address)

    def index(self, key: tuple[int, ...], ordering: Ordering | None = None) -> int:
        """The address of the index on the columns `key`. It is built when a plan first reads it."""
        if (key, ordering) not in self._indexes:
            columns = sizes(key)
            index = C.Index(table=self.address, next=self.struct.indexes, key=address(columns), width=len(key))
            if ordering:
                index.is_sorted, (index.low, index.high, index.kind) = True, ordering
            self._indexes[key, ordering] = index, columns
            self.struct.indexes = ctypes.addressof(index)
        return ctypes.addressof(self._indexes[key, ordering][0])

    def has_index(self, key: tuple[int, ...]) -> bool:
        return (key, None) in self._indexes

    def estimate(self, key: tuple[int, ...], constants: tuple[int, ...] = ()) -> float:
        """How many rows a probe of the columns `key` can expect, if the first of them hold the words `constants`."""
        size = self.struct.visible
        if not key:
            return float(len(self))
        measured_at, rows = self._estimates.get((key, constants), (-1, 0.0))
        if not measured_at <= size <= measured_at * 3 // 2:
            columns, words, result = sizes(key), array(self.engine.typecode, constants), array("d", [0])
            arguments = address(columns), len(key), address(words), len(words), address(result)
            self.engine.call("dfx_estimate", self.address, *arguments)
            self._estimates[key, constants] = size, (rows := result[0])
        return rows
