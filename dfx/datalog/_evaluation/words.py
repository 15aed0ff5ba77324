"""Cells to and from the words that the native core holds.

A number or a float is its bits. A symbol is its number in the core's table of symbols, and a record the number of its
row in the table of its type. Any other value, such as a lattice's, stays in Python and is numbered here.
"""

from __future__ import annotations

import struct
import sys
from array import array
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from dfx.datalog._core.engine import Engine, Symbols
from dfx.datalog._core.library import C
from dfx.datalog._core.tables import Table
from dfx.datalog._records import NIL, Compound, RecordStore
from dfx.datalog._relations import Row
from dfx.datalog._types import BaseType, Cell, Float, Integer, Symbol


class Memo(dict[Any, Any]):
    """Calls `compute` once for each key. Mapping its `__getitem__` over a column runs at the speed of a dictionary."""

    def __init__(self, compute: Callable[[Any], Any]) -> None:
        self._compute = compute

    def __missing__(self, key: Hashable) -> Any:
        value = self[key] = self._compute(key)
        return value


class Codec:
    """Converts the cells of one base type. `encode` and `decode` go to and from the items of an array of `typecode`."""

    def __init__(
        self,
        kind: int,
        typecode: str,
        encode: Callable[[Cell], Any] | None = None,
        decode: Callable[[Any], Cell] | None = None,
    ) -> None:
        self.kind, self.typecode, self.encode, self.decode = kind, typecode, encode, decode

    def pack(self, cells: Iterable[Cell]) -> bytes:
        return array(self.typecode, list(map(self.encode, cells) if self.encode else cells)).tobytes()

    def unpack(self, words: bytes, column: int = 0, arity: int = 1) -> list[Cell]:
        """One column of rows that lie one after the other."""
        items = array(self.typecode, words)[column::arity]
        return list(map(self.decode, items)) if self.decode else items.tolist()

    def word(self, cell: Cell) -> int:
        return int.from_bytes(self.pack([cell]), sys.byteorder)

    def cell(self, word: int) -> Cell:
        return self.unpack(word.to_bytes(struct.calcsize(self.typecode), sys.byteorder))[0]


def new_codec(base: BaseType, engine: Engine, symbols: Symbols) -> Codec:
    unsigned = engine.typecode
    if isinstance(base, Integer):
        return Codec(C.SIGNED, unsigned.lower()) if base.least else Codec(C.UNSIGNED, unsigned)
    if isinstance(base, Float):
        return Codec(C.FLOAT, "f" if base.bits == 32 else "d", decode=base.round)
    if isinstance(base, Symbol):
        return Codec(C.SYMBOL, unsigned, Memo(symbols.intern).__getitem__, Memo(symbols.text).__getitem__)
    if isinstance(base, Compound):
        return Codec(C.OTHER, unsigned)
    objects: list[Cell] = []

    def number(value: Cell) -> int:
        objects.append(value)
        return len(objects) - 1

    return Codec(C.OTHER, unsigned, Memo(number).__getitem__, objects.__getitem__)


class RecordTable(RecordStore):
    """The values of a record or an algebraic type, as rows of a tag and the fields, padded with zeros."""

    def __init__(self, engine: Engine, base: Compound, codecs: Sequence[Sequence[Codec]]) -> None:
        """`codecs` are those of the fields, for each tag."""
        self.table = Table(engine, 1 + max(map(len, codecs)))
        self._codecs, self._tag = codecs, struct.Struct(f"={engine.typecode}")
        self._layouts = [
            struct.Struct(
                f"={engine.typecode}{''.join(codec.typecode for codec in fields)}"
                f"{(self.table.arity - 1 - len(fields)) * engine.word_bytes}x"
            )
            for fields in codecs
        ]
        self._contents: dict[int, Row] = {}
        # As in Soufflé, `ord` is 0 for nil, and numbers the branches of an enum in the order of their names.
        for name in [NIL] if base.kind == "record" else sorted(base.branches):
            if not base.branches[name]:
                self.cell((base.tags[name],))

    def cell(self, content: Row) -> int:
        tag, *cells = content
        fields = zip(self._codecs[tag], cells, strict=True)
        items = [codec.encode(cell) if codec.encode else cell for codec, cell in fields]
        return self.table.intern(self._layouts[tag].pack(tag, *items))

    def content(self, cell: int) -> Row:
        if (content := self._contents.get(cell)) is None:
            words = self.table.cells(cell, cell + 1)
            tag, *items = self._layouts[self._tag.unpack_from(words)[0]].unpack(words)
            fields = zip(self._codecs[tag], items, strict=True)
            content = tag, *[codec.decode(item) if codec.decode else item for codec, item in fields]
            self._contents[cell] = content
        return content
