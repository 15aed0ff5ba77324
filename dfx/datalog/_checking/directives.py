"""The parameters of `.input`, `.output`, `.printsize` and `.limitsize`."""

from __future__ import annotations

import re
from typing import NamedTuple

from dfx._errors import InputError, suggest
from dfx.datalog._syntax.tree import Directive, unsupported
from dfx.datalog._types import spell

_SWITCHES = ("headers", "rfc4180", "compress")
_PARAMETERS = ["IO", "filename", "dbname", "name", "delimiter", "columns", "format", *_SWITCHES]


class FileFormat(NamedTuple):
    """The parameters of an `.input` or `.output`. `filename` is None for a standard stream."""

    filename: str | None
    delimiter: str = "\t"
    headers: bool = False
    quoted: bool | None = None
    """What `rfc4180` says, if it is given."""
    fields: tuple[int, ...] = ()
    """The field that each column is read from, if `columns` gives that."""
    json: str | None = None
    """For JSON, whether a row or a record is written as a `list` or an `object`."""
    compressed: bool = False
    table: str | None = None
    """For SQLite, the name of the table."""


def file_format(directive: Directive, arity: int) -> FileFormat:
    action, (name, at), parameters = directive
    stream = parameters.get("IO", "file")
    if stream not in ("file", "jsonfile", "json", "sqlite", "stdin" if action == "input" else "stdout"):
        raise unsupported(f"`.{action}` directives with IO={stream}", at)
    for key, value in parameters.items():
        if key not in _PARAMETERS:
            raise InputError(f"the I/O parameter `{key}` is not supported{suggest(key, _PARAMETERS)}", at)
        allowed = ("true", "false") if key in _SWITCHES else ("list", "object") if key == "format" else ()
        if allowed and value not in allowed:
            raise InputError(f"`{key}` is {' or '.join(allowed)}, not {spell(value)}", at)
        if not value or "\0" in value:
            raise InputError(f"`{key}` cannot be {spell(value)}", at)
    if stream == "sqlite":
        return _table_format(directive, arity)
    headers, quoted, compressed = (parameters[key] == "true" if key in parameters else None for key in _SWITCHES)
    delimiter = parameters.get("delimiter", "," if quoted else "\t").replace("\\t", "\t")
    if quoted and '"' in delimiter:
        raise InputError("with rfc4180, the delimiter cannot hold a double quote", at)
    fields: tuple[int, ...] = ()
    if "columns" in parameters:
        numbers = parameters["columns"].split(":")
        if len(numbers) != arity or not all(re.fullmatch("[0-9]{1,9}", number) for number in numbers):
            raise InputError(f'`columns` takes {arity} field number(s), counted from 0 and joined by ":"', at)
        fields = tuple(map(int, numbers))
    json = parameters.get("format", "list") if stream.startswith("json") else None
    suffix = ".json" if json else ".facts" if action == "input" else ".csv"
    suffix += ".gz" if compressed and action == "output" else ""
    filename = parameters.get("filename", parameters.get("name", name) + suffix) if stream.endswith("file") else None
    return FileFormat(filename, delimiter, bool(headers), quoted, fields, json, bool(compressed and filename))


def _table_format(directive: Directive, arity: int) -> FileFormat:
    _, (name, at), parameters = directive
    if not arity:
        raise InputError(f"`{name}` has no columns, and a table of SQLite needs one", at)
    if "columns" in parameters:
        raise InputError("`columns` does not apply to SQLite; read a view that has the columns in order", at)
    table = parameters.get("name", name)
    return FileFormat(parameters.get("filename", parameters.get("dbname", f"{table}.sqlite")), table=table)


def size_limit(directive: Directive) -> int:
    if directive.parameters.keys() != {"n"} or not re.fullmatch("[0-9]{1,18}", directive.parameters["n"]):
        raise InputError("`.limitsize` takes a number of rows, as in (n=1000)", directive.relation.at)
    return int(directive.parameters["n"])
