"""Rows as lines of fields: plain, or quoted as in RFC 4180."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from operator import call

from dfx._errors import InputError, Location
from dfx.datalog._checking.directives import Format
from dfx.datalog._evaluation.stores import Store
from dfx.datalog._records import Compound
from dfx.datalog._relations import Column, Row
from dfx.datalog._types import NUMERIC, PRIMITIVES, BaseType, Cell, spell

_Line = tuple[int, list[str]]  # its number and its fields
_QUOTES_ADVICE = "give .input the parameter rfc4180=true, and the delimiter"


def parse_rows(text: str, file: str, form: Format, columns: Sequence[Column], bases: Sequence[BaseType]) -> list[Row]:
    line_end = "\n" if "\n" in text or "\r" not in text else "\r"
    lines = list(
        _quoted_lines(text, form.delimiter, line_end, file) if form.quoted else _lines(text, form.delimiter, line_end)
    )
    lines = lines[form.headers :]
    if not columns:
        return [()] if lines else []
    if len(columns) > 1 or columns[0].base != "symbol":  # else a blank line is the empty symbol
        is_text = all(column.base == "symbol" for column in columns)  # then bare delimiters are a row
        lines = [line for line in lines if "".join(line[1]).strip() or (is_text and len(line[1]) > 1)]
    width = max(form.columns) + 1
    for number, fields in lines:
        if len(fields) < width:  # further fields are ignored, as Soufflé ignores them
            other = next((mark for mark in "\t,;| " if mark != form.delimiter and mark in fields[0]), None)
            advice = f"; if {spell(other)} separates them, give .input the parameter delimiter={spell(other)}" * bool(
                other
            )
            message = f"expected {width} fields separated by {spell(form.delimiter)}, found {len(fields)}"
            raise InputError(message + (_advice_on_quotes(fields, form) or advice), Location(file, number, 1))
    cells = [_column(lines, file, form, *each) for each in zip(form.columns, columns, bases, strict=True)]
    if form.quoted is None and '"' in text:
        _warn_of_quotes(lines, file, form)
    return list(zip(*cells, strict=True))


def _lines(text: str, delimiter: str, line_end: str) -> Iterator[_Line]:
    for number, line in enumerate(text.replace("\r\n", "\n").removesuffix(line_end).split(line_end) if text else (), 1):
        fields = line.split(delimiter)
        yield number, _rejoin_brackets(fields, delimiter) if "[" in line and "," in delimiter else fields


def _rejoin_brackets(pieces: list[str], delimiter: str) -> list[str]:
    """For Soufflé, a comma between square brackets separates no fields."""
    fields: list[list[str]] = []
    depth = 0
    for piece in pieces:
        if depth <= 0:
            fields.append([])
            depth = 0
        fields[-1].append(piece)
        depth += piece.count("[") - piece.count("]")
    return list(map(delimiter.join, fields))


def _quoted_lines(text: str, delimiter: str, line_end: str, file: str) -> Iterator[_Line]:
    # The csv module takes neither a delimiter of several characters nor, without a global setting, a long field.
    field = re.compile(rf'(?:"((?:[^"]++|"")*+)"|(?!")([^{line_end}]*?))(?:{re.escape(delimiter)}|(\r\n|{line_end}))')
    text += line_end * (bool(text) and not text.endswith(line_end))
    position, start, number = 0, 0, 1
    fields: list[str] = []
    while position < len(text):
        if not (match := field.match(text, position)):
            raise InputError("a quoted field must end with a quote, then the delimiter", Location(file, number, 1))
        fields.append(match[2] if match[1] is None else match[1].replace('""', '"'))
        position = match.end()
        if match[3]:
            yield number, fields
            fields, number, start = [], number + text.count(line_end, start, position), position


def _column(lines: list[_Line], file: str, form: Format, field: int, column: Column, base: BaseType) -> list[Cell]:
    with suppress(ValueError):
        return base.parse_all([fields[field] for _, fields in lines])
    for number, fields in lines:
        try:
            base.parse(text := fields[field])
        except ValueError as error:
            advice = _advice_on_quotes(fields, form)
            if not advice and number == 1 and text.isidentifier():
                advice = "; if this line is a header, give .input the parameter headers=true"
            reason = "" if base.name in PRIMITIVES else f": {error}"
            message = f"column `{column.name}` takes {base.description}, not {spell(text[:60])}{reason}{advice}"
            raise InputError(message, _place(file, number, fields[:field], form)) from None
    raise AssertionError("no field is faulty")


def _place(file: str, line: int, before: list[str], form: Format) -> Location:
    return Location(file, line, 1 + sum(len(field) + len(form.delimiter) for field in before))


def _advice_on_quotes(fields: list[str], form: Format) -> str:
    return f"; if fields are quoted, {_QUOTES_ADVICE}" * (
        not form.quoted and any(field.startswith('"') for field in fields)
    )


def _warn_of_quotes(lines: list[_Line], file: str, form: Format) -> None:
    """Between tabs, a symbol in quotes is common, as for a string in a program. There, only a lost field is suspect."""
    delimiter, width = form.delimiter, max(form.columns) + 1
    quoted = re.compile(rf'("(?:[^"]++|"")*+")(?:{re.escape(delimiter)}|$)')
    for number, fields in lines if delimiter != "\t" else (line for line in lines if len(line[1]) > width):
        for position, field in enumerate(fields[:width]):
            if field.startswith('"') and (match := quoted.match(delimiter.join(fields[position:]))):
                is_split = delimiter in match[1]
                if delimiter != "\t" or is_split:
                    effect = f"is split at {spell(delimiter)}" if is_split else "keeps its quotes"
                    at = _place(file, number, fields[:position], form)
                    message = f"the quoted field {spell(match[1][1:-1][:60])} {effect}; {_QUOTES_ADVICE}"
                    warnings.warn(f"{at}: {message}, or rfc4180=false if that is right", stacklevel=1)
                    return


def format_rows(store: Store, bases: Sequence[BaseType], form: Format) -> Iterator[str]:
    """The sorted rows of `store` as text, a group at a time."""
    if not bases:
        yield "()\n" * store.size
        return
    layout, groups = store.in_order(bases)
    shows = [_formatter(base, bool(form.quoted)) for base in bases]
    show_key, show_value = (_packed_formatter([shows[number] for number in part], form.delimiter) for part in layout)
    after_key = form.delimiter if layout.key else ""
    for key, values in groups:
        prefix = show_key(key) + after_key
        yield prefix + f"\n{prefix}".join(map(show_value, values)) + "\n"


def _packed_formatter(shows: list[Callable[[Cell], str]], delimiter: str) -> Callable[[Cell], str]:
    if len(shows) == 1:
        return shows[0]
    if all(show is str for show in shows):
        return delimiter.replace("%", "%%").join(["%s"] * len(shows)).__mod__
    return lambda cells: delimiter.join(map(call, shows, cells))


def _formatter(base: BaseType, is_quoted: bool) -> Callable[[Cell], str]:
    show = base.quoted if is_quoted and isinstance(base, Compound) else base.format
    if base.name not in PRIMITIVES:
        show = cache(show)
    return (lambda cell: '"' + show(cell).replace('"', '""') + '"') if is_quoted and base.kind not in NUMERIC else show
