"""Rows as a JSON list. A row or a record is a list, or an object by the names of its columns; nil is null.

JSON has no way to write a value of an algebraic type or a float that is not finite, so those are strings.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from dfx._errors import InputError, Location
from dfx.datalog._checking.directives import FileFormat
from dfx.datalog._evaluation.stores import Store
from dfx.datalog._records import NIL, RECORD, Compound
from dfx.datalog._relations import Column, Row
from dfx.datalog._types import NUMERIC, BaseType, Cell


def read_rows(data: bytes, file: str, form: FileFormat, columns: Sequence[Column], store: Store) -> None:
    """Add the rows in `data`, the contents of `file`, to `store`."""
    try:
        items = json.loads(data.decode(errors="surrogateescape"), parse_float=_number)
    except json.JSONDecodeError as error:
        raise InputError(f"this is not JSON: {error.msg}", Location(file, error.lineno, error.colno)) from None
    except (RecursionError, ValueError) as error:
        raise InputError(f"cannot read the JSON: {error}", Location(file)) from None
    if not isinstance(items, list):
        raise InputError("expected a JSON list of rows", Location(file))
    at = Location(file)
    store.add([_row(item, columns, store.bases, f"row {number}", at) for number, item in enumerate(items, 1)])


def _number(text: str) -> float:
    """JSON has one type of number, so `1.0` suits a column of integers."""
    number = float(text)
    return int(number) if number.is_integer() and abs(number) < 2**53 and str(number) != "-0.0" else number


def _row(item: Any, columns: Sequence[Column], bases: Sequence[BaseType], row: str, at: Location) -> Row:
    names = [column.name for column in columns]
    if isinstance(item, dict) and item.keys() == set(names):
        item = [item[name] for name in names]
    if not (isinstance(item, list) and len(item) == len(names)) and (names or item is not None):
        raise InputError(f"{row} must be a list of {len(names)}, or an object with the keys {', '.join(names)}", at)
    cells = []
    for name, base, value in zip(names, bases, item or (), strict=True):
        try:
            cells.append(base.accept(value))
        except ValueError as error:
            raise InputError(f"{row}, column `{name}`: {error}", at) from None
    return tuple(cells)


def format_rows(store: Store, columns: Sequence[Column], form: FileFormat) -> Iterator[str]:
    def marks(branch: str, fields: Sequence[Column]) -> Sequence[str]:
        opener, closer = "{}" if form.json == "object" else "[]"
        keys = [f"{json.dumps(field.name)}: " if form.json == "object" else "" for field in fields]
        if not fields:
            return ["null" if branch == NIL else opener + closer]
        return [opener + keys[0], *(", " + key for key in keys[1:]), closer]

    writers = [
        base.writer(_leaf, marks) if isinstance(base, Compound) and base.kind == "record" else partial(_leaf, base)
        for base in store.bases
    ]
    opener, *afters = marks(RECORD if columns else NIL, columns)
    yield "["
    for number, row in enumerate(store.sorted_rows()):
        cells = (write(cell) + after for write, cell, after in zip(writers, row, afters, strict=True))
        yield (",\n" if number else "") + opener + "".join(cells)
    yield "]\n"


def _leaf(base: BaseType, cell: Cell) -> str:
    if base.kind in NUMERIC and math.isfinite(cell):
        return base.spell(cell)
    return json.dumps(base.quoted(cell) if isinstance(base, Compound) else base.format(cell), ensure_ascii=False)
