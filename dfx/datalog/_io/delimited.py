"""Rows as lines of fields: plain, or quoted as in RFC 4180.

The core reads and writes the lines (read.c and write.c). This module parses and formats the fields that are neither
numbers nor symbols, and explains what is wrong with a file.
"""

from __future__ import annotations

import ctypes
import re
import warnings
from array import array
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from dfx._errors import InputError, Location
from dfx.datalog._checking.directives import FileFormat
from dfx.datalog._core.engine import Engine, Function, Stopped, Symbols, address, sizes
from dfx.datalog._core.library import C
from dfx.datalog._core.tables import Format, pack_formats
from dfx.datalog._evaluation.stores import Store
from dfx.datalog._evaluation.words import Codec, Memo
from dfx.datalog._records import Compound
from dfx.datalog._relations import Column
from dfx.datalog._types import PRIMITIVES, Cell, spell

_QUOTES_ADVICE = "give .input the parameter rfc4180=true, and the delimiter"
_ROWS_PER_WRITE = 1 << 14


def read_rows(data: bytes, file: str, form: FileFormat, columns: Sequence[Column], store: Store) -> None:
    """Add the rows in `data`, the contents of `file`, to `store`."""
    source = _Source(data, file, form, form.fields or tuple(range(len(columns))))
    if form.headers and not form.fields:
        source.check_header(columns)
    if form.quoted is None:
        source.refuse_split_fields()
    source.read(columns, store)
    if form.quoted is None and form.delimiter != "\t":  # between tabs, quotes are common, as around a program's strings
        source.warn_of_quotes()


class _Source:
    """The text of one file. `fields` has the number of the field that each column takes."""

    def __init__(self, data: bytes, file: str, form: FileFormat, fields: Sequence[int]) -> None:
        self._data, self._file, self._form, self._fields = data, file, form, fields
        self._delimiter = form.delimiter.encode(errors="surrogateescape")
        self._line_end = b"\n" if b"\n" in data or b"\r" not in data else b"\r"
        self._width = max(fields, default=-1) + 1

    def read(self, columns: Sequence[Column], store: Store) -> None:
        engine = store.runtime.engine
        texts = [Symbols(engine) for _ in columns]
        reader = C.Reader(
            table=store.table.address,
            text=_address_of(self._data),
            length=len(self._data),
            delimiter=_address_of(self._delimiter),
            delimiter_length=len(self._delimiter),
            line_end=ord(self._line_end),
            is_quoted=bool(self._form.quoted),
            has_header=self._form.headers,
            keeps_brackets=self._keeps_brackets,
        )

        def parse(number: int, request: Any) -> None:
            base, text = store.bases[number], texts[number].text(engine.input_words(request, 0)[0])
            try:
                cell = base.parse(text)
            except ValueError as error:
                problem = f"column `{columns[number].name}` takes {base.description}, not {spell(text[:60])}"
                if base.name not in PRIMITIVES:
                    problem += f": {error}"
                raise self._bad_field(problem, text, reader) from None
            engine.respond(request, store.codecs[number].pack([cell]))

        formats = [
            Format(codec.kind, Function(engine, partial(parse, number)), self._fields[number])
            for number, codec in enumerate(store.codecs)
        ]
        packed, text_tables = pack_formats(formats), sizes(each.address for each in texts)
        reader.formats, reader.texts = ctypes.addressof(packed), address(text_tables)
        try:
            engine.call("dfx_read", ctypes.addressof(reader))
        except Stopped as stop:
            at = Location(self._file, reader.line, 1)
            if stop.status == C.TOO_FEW_FIELDS:
                raise InputError(self._too_few_fields(reader), at) from None
            if stop.status == C.UNCLOSED_QUOTE:
                raise InputError("a quoted field must end with a quote, then the delimiter", at) from None
            raise
        store.table.publish()

    def check_header(self, columns: Sequence[Column]) -> None:
        """Columns take their fields by position, so a header that puts their names elsewhere shows a mistake."""
        header = [field.strip(' "').casefold() for field in self._fields_of_line(0)]
        declared = [column.name.casefold() for column in columns]
        if set(declared) <= set(header) and header[: len(declared)] != declared:
            numbers = ":".join(str(header.index(name)) for name in declared)
            raise InputError(
                f"the header does not start with {', '.join(column.name for column in columns)}, the declared order; "
                f'to read the fields by these names, give .input the parameter columns="{numbers}"',
                Location(self._file, 1, 1),
            )

    def refuse_split_fields(self) -> None:
        """Refuse a quoted field that holds the delimiter or a line end, since quotes are not being read as such.

        Between tabs, a stray quote is often data. There the field must lie in one line, which has fields to spare.
        """
        is_tabbed = self._delimiter == b"\t"
        if is_tabbed:
            contents = rb'(?:[^"\t\r\n]++|"")*+\t(?:[^"\r\n]++|"")*+'
        else:
            contents = rb'(?=(?:[^"]|"")*?(?:%b|[\r\n]))(?:[^"]++|"")*+' % re.escape(self._delimiter)
        for field in self._quoted_fields(contents):
            if is_tabbed and len(self._fields_of_line(self._line_start(field.start()))) <= self._width:
                continue
            mark = self._delimiter if self._delimiter in field[1] else self._line_end
            problem = f"the quoted field {spell(_decode(field[1])[:60])} would be split at {spell(_decode(mark))}"
            raise InputError(f"{problem}; {_QUOTES_ADVICE}, or rfc4180=false if that is right", self._at(field.start()))

    def warn_of_quotes(self) -> None:
        if field := next(self._quoted_fields(rb'(?:[^"]++|"")*+'), None):
            problem = f"the quoted field {spell(_decode(field[1])[:60])} keeps its quotes"
            advice = f"{_QUOTES_ADVICE}, or rfc4180=false if that is right"
            warnings.warn(f"{self._at(field.start())}: {problem}; {advice}", stacklevel=1)

    def _quoted_fields(self, contents: bytes) -> Iterator[re.Match[bytes]]:
        """The fields that have the pattern `contents` between quotes, leaving out those that no row depends on."""
        if b'"' not in self._data:
            return
        delimiter = re.escape(self._delimiter)
        # The pattern starts with the quote and looks back from there, since `re` finds a literal start quickly.
        pattern = rb'"(?:(?<![^\r\n]")|(?<=%b"))(%b)"(?=%b|[\r\n]|\Z)' % (delimiter, contents, delimiter)
        for field in re.finditer(pattern, self._data):
            start = self._line_start(field.start())
            before = self._data[start : field.start()]
            if self._keeps_brackets:
                if before.count(b"[") > before.count(b"]"):
                    continue
                before = re.sub(rb"\[.*\]", b"", before)
            is_read = before.count(self._delimiter) < self._width and not (self._form.headers and start == 0)
            if is_read or self._line_end in field[1]:
                yield field

    @property
    def _keeps_brackets(self) -> bool:
        """For Soufflé, a comma between square brackets separates no fields."""
        return b"," in self._delimiter and not self._form.quoted

    def _bad_field(self, problem: str, text: str, reader: Any) -> InputError:
        advice = self._advice_on_quotes(self._fields_of_line(reader.line_start))
        if not advice and reader.line == 1 and text.isidentifier():
            advice = "; if this line is a header, give .input the parameter headers=true"
        return InputError(problem + advice, self._at(reader.field_start))

    def _too_few_fields(self, reader: Any) -> str:
        delimiter, fields = self._form.delimiter, self._fields_of_line(reader.line_start)
        problem = f"expected {self._width} fields separated by {spell(delimiter)}, found {reader.fields}"
        if advice := self._advice_on_quotes(fields):
            return problem + advice
        for mark in "\t,;| ":
            if mark != delimiter and mark in fields[0]:
                return f"{problem}; if {spell(mark)} separates them, give .input the parameter delimiter={spell(mark)}"
        return problem

    def _advice_on_quotes(self, fields: Sequence[str]) -> str:
        if not self._form.quoted and any(field.startswith('"') for field in fields):
            return f"; if fields are quoted, {_QUOTES_ADVICE}"
        return ""

    def _line_start(self, offset: int) -> int:
        return self._data.rfind(self._line_end, 0, offset) + 1

    def _fields_of_line(self, start: int) -> list[str]:
        """The line that starts at this offset, split at every delimiter."""
        end = self._data.find(self._line_end, start)
        line = self._data[start:] if end < 0 else self._data[start:end]
        return _decode(line).removesuffix("\r").split(self._form.delimiter)

    def _at(self, offset: int) -> Location:
        column = len(_decode(self._data[self._line_start(offset) : offset])) + 1
        return Location(self._file, self._data.count(self._line_end, 0, offset) + 1, column)


def format_rows(store: Store, form: FileFormat) -> Iterator[bytes]:
    """The sorted rows of `store` as text, in pieces."""
    if not store.bases:
        yield b"()\n" * store.size
        return
    engine, delimiter = store.runtime.engine, form.delimiter.encode(errors="surrogateescape")
    texts, formats = Symbols(engine), []
    for base, codec in zip(store.bases, store.codecs, strict=True):
        show = base.quoted if form.quoted and isinstance(base, Compound) else base.format
        formats.append(Format(codec.kind, _formatter(engine, codec, show, texts)))
    packed, order = pack_formats(formats), store.order()
    writer = C.Writer(
        table=store.table.address,
        formats=ctypes.addressof(packed),
        delimiter=_address_of(delimiter),
        delimiter_length=len(delimiter),
        is_quoted=bool(form.quoted),
        texts=texts.address,
    )
    try:
        for start in range(0, len(order), _ROWS_PER_WRITE):
            rows = order[start : start + _ROWS_PER_WRITE]
            engine.call("dfx_write", ctypes.addressof(writer), address(rows), len(rows))
            yield ctypes.string_at(writer.text, writer.length)
    finally:
        engine.library.call("writer_release", ctypes.addressof(writer))


def _formatter(engine: Engine, codec: Codec, show: Callable[[Cell], str], texts: Symbols) -> Function:
    """A function that gives the core, for each word, the number of its text in `texts`."""
    numbers = Memo(lambda word: texts.intern(show(codec.cell(word))))

    def serve(request: Any) -> None:
        found = map(numbers.__getitem__, engine.input_words(request, 0))
        engine.respond(request, array(engine.typecode, found).tobytes())

    return Function(engine, serve)


def _address_of(data: bytes) -> int:
    return ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p).value or 0


def _decode(data: bytes) -> str:
    return data.decode(errors="surrogateescape")
