"""Recovers the positions and names that the ops and values of a module have in the user's text."""

from __future__ import annotations

import re
from typing import Any

from dfx._errors import InputError, Location
from dfx.ir._bindings import ir, lazy
from dfx.ir._document.parsing import parse
from dfx.ir._document.weights import without_weights
from dfx.ir._guards.disguise import PREFIX
from dfx.ir._guards.threads import release
from dfx.ir._text import Source, mask, without_locations

VALUE_NAME = rb"(?:\d+|[A-Za-z$._-][\w$.-]*)"
_RESULT = rb"%%%s(?:\s*+:\s*+\d+)?" % VALUE_NAME
PLACED_LATE = "stablehlo.reduce"  # its parser gives it the location of the token after its name


class SourceMap:
    """A second parse of a text, never edited, in which every location is the place in that text.

    MLIR forgets names as it parses. But an op's location is where its name is written, just after those of its
    results, and a block argument's is where its own name is.
    """

    def __init__(self, text: bytes, name: str, context: Any) -> None:
        self._name = name
        self._shortened = without_weights(text)
        try:
            self._parse(context)
        except InputError:  # a verifier needs the elements of a constant that was elided
            self._shortened = Source(text)
            self._parse(context)

    def _parse(self, context: Any) -> None:
        text = self._shortened.text
        self._has_late_locations = PLACED_LATE.encode() in text
        resources = text.rfind(b"\n{-#")
        if resources >= 0 and text[-64:].rstrip().endswith(b"#-}"):
            text = text[:resources]  # they would be added to those of the module
        self.module, self._source, _, _ = parse(without_locations(text), self._name, context)

    def __del__(self) -> None:
        release(self.__dict__, "module")

    def position(self, subject: Any) -> Location | None:
        """Where an op or a block argument of `module` is. One that is not written out may have its parent's place."""
        line, column = self._line_and_column(subject)
        if not line:
            return None
        return Location(self._name, line, self._shortened.users_column(line, self._source.users_column(line, column)))

    def result_names(self, op: Any) -> list[str]:
        """The name of each result of `op`, or nothing if the text gives none."""
        offset = self._offset(op)
        start = self._statement_starts.get(offset)
        if start is None or not self._is_written_at(op, offset):
            return []
        names = []
        for result in self._masked[start:offset].decode().rstrip().removesuffix("=").split(","):
            name, _, count = (part.strip() for part in result.partition(":"))
            names += [f"{name}#{index}" for index in range(int(count))] if count and int(count) > 1 else [name]
        return names if len(names) == len(op.results) else []

    def argument_name(self, argument: Any) -> str | None:
        offset = self._offset(argument)
        match = self._value_name.match(self._masked, offset) if offset >= 0 else None
        return match[0].decode() if match else None

    def _offset(self, subject: Any) -> int:
        line, column = self._line_and_column(subject)
        return self._source.offset(line, column) if line else -1

    def _line_and_column(self, subject: Any) -> tuple[int, int]:
        location = subject.location
        if not isinstance(location, ir.FileLineColLoc):
            return 0, 0
        line, column = location.start_line, location.start_col
        if self._has_late_locations and not isinstance(subject, ir.Value) and subject.operation.name == PLACED_LATE:
            before = self._source.line(line)[: column - 1].rstrip()
            if before.endswith(PLACED_LATE.encode()):
                column = len(before) - len(PLACED_LATE) + 1
        return line, column

    def _is_written_at(self, op: Any, offset: int) -> bool:
        """Whether the op's name is at `offset`. An op that is not written out has its parent's location."""
        written = self._op_name.match(self._source.text, offset)
        name, held_name = written[1].decode() if written else "", op.operation.name
        # The text may leave out the op's dialect, or have a stand-in for it.
        return f".{held_name}".endswith(f".{name}") or (name.startswith(PREFIX) and name.endswith(f".{held_name}"))

    @lazy
    def _masked(self) -> bytes:
        return mask(self._source.text)

    @lazy
    def _value_name(self) -> re.Pattern[bytes]:
        return re.compile(b"%" + VALUE_NAME)

    @lazy
    def _op_name(self) -> re.Pattern[bytes]:
        return re.compile(rb'"?([\w$.-]+)')

    @lazy
    def _statement_starts(self) -> dict[int, int]:
        """For the offset of each op that has results, the offset of the first result."""
        lists = re.finditer(rb"%s(?:\s*+,\s*+%s)*+(\s*+=\s*+)?" % (_RESULT, _RESULT), self._masked)
        return {match.end(): match.start() for match in lists if match.lastindex}
