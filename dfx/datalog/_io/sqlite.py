"""Relations as tables of an SQLite database. A table's columns are matched by position, as in Soufflé."""

from __future__ import annotations

import math
import os
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from dfx._errors import InputError, Location, OutputError
from dfx.datalog._evaluation.stores import Store
from dfx.datalog._records import Compound
from dfx.datalog._relations import Column, Row
from dfx.datalog._types import BaseType, Cell, Integer

_CHUNK = 4096
_LARGEST_INTEGER = 2**63 - 1


def read_rows(path: str, table: str, columns: Sequence[Column], store: Store) -> None:
    """Add the rows of a table or a view to `store`."""
    at = Location(path)
    if not os.path.exists(path):
        raise InputError("cannot read the file: No such file or directory", at)
    try:
        with closing(sqlite3.connect(f"{Path(path).absolute().as_uri()}?mode=ro", uri=True)) as database:
            database.text_factory = _decode
            cursor = database.execute(f"SELECT * FROM {_identifier(table)}")
            _check_columns([name for name, *_ in cursor.description], table, columns, at)
            while rows := cursor.fetchmany(_CHUNK):
                store.add([_cells(row, table, columns, store.bases, at) for row in rows])
    except (sqlite3.Error, UnicodeError) as error:
        raise InputError(f"cannot read the table `{table}`: {error}", at) from None


def _check_columns(names: list[str], table: str, columns: Sequence[Column], at: Location) -> None:
    found, declared = [name.casefold() for name in names], [column.name.casefold() for column in columns]
    if len(found) < len(declared):
        raise InputError(f"the table `{table}` has {len(found)} column(s), and the relation has {len(declared)}", at)
    if set(declared) <= set(found) and found[: len(declared)] != declared:
        problem = f"the table `{table}` has the columns {', '.join(names)}, which is not the declared order"
        raise InputError(f"{problem}; columns are read by position, so declare them in that order", at)


def _cells(row: Row, table: str, columns: Sequence[Column], bases: Sequence[BaseType], at: Location) -> Row:
    cells = []
    for column, base, value in zip(columns, bases, row, strict=False):
        try:
            cells.append(_cell(base, value))
        except ValueError as error:
            raise InputError(f"table `{table}`, column `{column.name}`: {error}", at) from None
    return tuple(cells)


def _cell(base: BaseType, value: Any) -> Cell:
    """Any column of SQLite can hold text, an integer, a float, bytes or NULL."""
    if isinstance(value, bytes):
        value = _decode(value)
    if isinstance(value, str):
        return base.parse(value)
    if base.kind == "symbol":
        return "" if value is None else str(value)
    if isinstance(base, Integer) and isinstance(value, float) and value.is_integer():
        value = int(value)
    return base.accept(value)


def write_rows(path: str, table: str, columns: Sequence[Column], store: Store) -> None:
    """Replace one table in one transaction. The rest of the database stays as it is."""
    is_new, name = not os.path.lexists(path), _identifier(table)
    declared = (
        f"{_identifier(column.name)} {_column_type(base)}" for column, base in zip(columns, store.bases, strict=True)
    )
    rows = (tuple(map(_value, store.bases, row)) for row in store.sorted_rows())
    try:
        with closing(sqlite3.connect(os.path.abspath(path), isolation_level=None)) as database:
            database.execute("BEGIN IMMEDIATE")
            _drop(database, table)
            database.execute(f"CREATE TABLE {name} ({', '.join(declared)})")
            database.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' for _ in columns)})", rows)
            database.execute("COMMIT")
            is_new = False
    except (sqlite3.Error, UnicodeError) as error:
        raise OutputError(f"cannot write the table `{table}`: {error}", Location(path)) from None
    finally:
        if is_new:
            with suppress(OSError):
                os.unlink(path)


def _drop(database: sqlite3.Connection, table: str) -> None:
    """SQLite ignores the case of names. One that differs only so is another relation's: it stays, and is an error."""
    query = "SELECT type FROM sqlite_master WHERE name = ? AND type IN ('table', 'view')"
    for (kind,) in database.execute(query, [table]).fetchall():
        database.execute(f"DROP {kind} {_identifier(table)}")


def _column_type(base: BaseType) -> str:
    """A column with no type converts nothing. REAL would lose -0.0, and INTEGER the digits of a large unsigned."""
    if isinstance(base, Integer):
        return "INTEGER" if base.greatest <= _LARGEST_INTEGER else ""
    return "" if base.kind == "float" else "TEXT"


def _value(base: BaseType, cell: Cell) -> int | float | str | bytes:
    if isinstance(base, Integer) and cell <= _LARGEST_INTEGER:
        return int(cell)
    if base.kind == "float" and not math.isnan(cell):
        return float(cell)
    text = base.quoted(cell) if isinstance(base, Compound) else base.format(cell)
    data = text.encode(errors="surrogateescape")
    return text if data.decode(errors="replace") == text else data


def _identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _decode(data: bytes) -> str:
    return data.decode(errors="surrogateescape")
