"""Soufflé's files of rows."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from dfx._errors import InputError, Location, suggest
from dfx._files import display_name
from dfx.datalog._evaluation.stores import Table
from dfx.datalog._relations import Column
from dfx.datalog._syntax.lexer import read_text, spell
from dfx.datalog._syntax.tree import Cell, Directive, Row, unsupported

_PARAMETERS = ["IO", "filename", "delimiter", "headers", "rfc4180", "columns"]
_NUMBER = re.compile(r" *[-+]?(?:(0x[0-9a-fA-F]{1,99}|0b[01]{1,99})|[0-9]{1,99}) *")
_NOT_DECIMAL = re.compile(r"[^-0-9]")


class Format(NamedTuple):
    """The parameters of an `.input` or `.output`. `filename` is None for a standard stream."""

    filename: str | None
    delimiter: str = "\t"
    headers: bool = False
    quoted: bool = False
    columns: tuple[int, ...] = ()  # the field that each column is read from


def file_format(directive: Directive, arity: int) -> Format:
    action, (name, at), parameters = directive
    stream = parameters.get("IO", "file")
    if stream not in ("file", "stdin" if action == "input" else "stdout"):
        raise unsupported(f"`.{action}` directives with IO={stream}", at)
    for key, value in parameters.items():
        if key not in _PARAMETERS:
            raise InputError(f"the I/O parameter `{key}` is not supported{suggest(key, _PARAMETERS)}", at)
        if key in ("headers", "rfc4180") and value not in ("true", "false"):
            raise InputError(f"`{key}` is true or false, not {spell(value)}", at)
        if not value or "\0" in value:
            raise InputError(f"`{key}` cannot be {spell(value)}", at)
    quoted = parameters.get("rfc4180") == "true"
    delimiter = parameters.get("delimiter", "," if quoted else "\t").replace("\\t", "\t")
    if quoted and '"' in delimiter:
        raise InputError("with rfc4180, the delimiter cannot hold a double quote", at)
    fields = tuple(range(arity))
    if "columns" in parameters:
        numbers = parameters["columns"].split(":")
        if len(numbers) != arity or not all(re.fullmatch("[0-9]{1,9}", number) for number in numbers):
            raise InputError(f'`columns` takes {arity} field number(s), counted from 0 and joined by ":"', at)
        fields = tuple(map(int, numbers))
    filename = parameters.get("filename", f"{name}.facts" if action == "input" else f"{name}.csv")
    return Format(
        filename if stream == "file" else None, delimiter, parameters.get("headers") == "true", quoted, fields
    )


def read_rows(path: str, form: Format, columns: Sequence[Column], word_size: int) -> list[Row]:
    text, file = read_text(path), display_name(path)
    records = list(_quoted_records(text, form.delimiter, file) if form.quoted else _records(text, form.delimiter))
    records = records[form.headers :]
    if not columns:
        return [()] if records else []
    if len(columns) > 1 or columns[0].base != "symbol":  # else a blank line is the empty symbol
        is_text = all(column.base == "symbol" for column in columns)  # then bare delimiters are a row
        records = [
            (line, fields) for line, fields in records if "".join(fields).strip() or (is_text and len(fields) > 1)
        ]
    width = max(form.columns) + 1
    for line, fields in records:
        if len(fields) < width:  # further fields are ignored, as Soufflé ignores them
            other = next((mark for mark in "\t,;| " if mark != form.delimiter and mark in fields[0]), None)
            advice = (
                f"; if {spell(other)} separates them, give .input the parameter delimiter={spell(other)}"
                if other
                else ""
            )
            message = f"expected {width} fields separated by {spell(form.delimiter)}, found {len(fields)}"
            raise InputError(message + advice, Location(file, line, 1))
    cells = [
        [sys.intern(fields[field]) for _, fields in records]
        if column.base == "symbol"
        else _numbers(records, field, column, form, file, word_size)
        for column, field in zip(columns, form.columns, strict=True)
    ]
    return list(zip(*cells, strict=True))


_Record = tuple[int, list[str]]  # a line number and the fields


def _records(text: str, delimiter: str) -> Iterator[_Record]:
    for number, line in enumerate(text.removesuffix("\n").split("\n") if text else (), 1):
        fields = line.split(delimiter)
        yield number, _rejoin_brackets(fields, delimiter) if "[" in line and "," in delimiter else fields


def _rejoin_brackets(pieces: list[str], delimiter: str) -> list[str]:
    """For Soufflé, a comma between square brackets separates no fields."""
    fields: list[str] = []
    for piece in pieces:
        if fields and fields[-1].count("[") > fields[-1].count("]"):
            fields[-1] += delimiter + piece
        else:
            fields.append(piece)
    return fields


def _quoted_records(text: str, delimiter: str, file: str) -> Iterator[_Record]:
    # The csv module takes neither a delimiter of several characters nor, without a global setting, a long field.
    field = re.compile(rf'(?:"((?:[^"]++|"")*+)"|(?!")([^\n]*?))({re.escape(delimiter)}|\n)')
    text += "\n" * (bool(text) and not text.endswith("\n"))
    position, start, line = 0, 0, 1
    fields: list[str] = []
    while position < len(text):
        if not (match := field.match(text, position)):
            raise InputError("a quoted field must end with a quote, then the delimiter", Location(file, line, 1))
        fields.append(match[2] if match[1] is None else match[1].replace('""', '"'))
        position = match.end()
        if match[3] == "\n":
            yield line, fields
            fields, line, start = [], line + text.count("\n", start, position), position


def _numbers(
    records: list[_Record], field: int, column: Column, form: Format, file: str, word_size: int
) -> Sequence[Cell]:
    least = -(1 << word_size - 1) if column.base == "number" else 0
    allowed = range(least, least + (1 << word_size))
    texts = [fields[field] for _, fields in records]
    with suppress(ValueError):  # plain decimals, all at once
        if not _NOT_DECIMAL.search("".join(texts)):
            numbers = list(map(int, texts))
            if min(numbers) in allowed and max(numbers) in allowed:
                return numbers
    numbers = []
    for (line, fields), text in zip(records, texts, strict=True):
        match = _NUMBER.fullmatch(text)
        if not match or (number := int(text, 0 if match[1] else 10)) not in allowed:
            at = Location(file, line, 1 + sum(len(before) + len(form.delimiter) for before in fields[:field]))
            advice = ""
            if not form.quoted and any(other.startswith('"') for other in fields):
                advice = "; if fields are quoted, give .input the parameter rfc4180=true, and the delimiter"
            elif line == 1 and text.isidentifier():
                advice = "; if this line is a header, give .input the parameter headers=true"
            wanted = f"column `{column.name}` takes a {word_size}-bit {column.base}"
            raise InputError(f"{wanted}, not {spell(text[:60])}{advice}", at)
        numbers.append(number)
    return numbers


def format_rows(table: Table, form: Format, quote: str = '""') -> Iterator[str]:
    """The sorted rows of `table` as text, a group at a time. In a quoted field, a quote becomes `quote`."""

    def quoted(cell: Cell) -> str:
        return '"' + cell.replace('"', quote) + '"' if isinstance(cell, str) else str(cell)

    show = quoted if form.quoted else str
    delimiter, is_pair = form.delimiter, table.arity == 2
    for key, lasts in table.sorted_groups():
        prefix = show(key) + delimiter if is_pair else "".join([show(cell) + delimiter for cell in key])
        yield prefix + f"\n{prefix}".join(map(show, lasts)) + "\n"  # the one row of a nullary relation shows as ()
