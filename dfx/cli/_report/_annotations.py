"""Annotations as the page stores them: sections of values and ops, and the tables of the summary."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from dfx._annotations import Annotation, ByteSize, Chain, Mark
from dfx._errors import Location
from dfx.cli._report._index import Entry, Index, shown
from dfx.device._tables import byte_text
from dfx.dialects import Slot
from dfx.ir import Op, Value

_COLOURS = ("violet", "red", "orange", "yellow", "green", "blue", "pink", "grey")


class Annotations:
    """A piece is the number of a string, or a list that starts with its kind, as parts.js reads it."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._tables: list[Entry] = []
        self._marks: dict[str, tuple[int, Mark]] = {}
        self._bodies: dict[Hashable, int] = {(): 0}
        """The lines of sections, each distinct set once."""
        self._shared: dict[int, tuple[object, int]] = {}
        """The body of each tuple of lines by its address. The tuple is kept, so that the address stays its own."""
        self._steps: list[list[object]] = []
        self._step_numbers: dict[Chain | None, int | None] = {None: None}

    def add(self, annotations: Iterable[Annotation]) -> int:
        """Return how many there were."""
        count = 0
        for annotation in annotations:
            count += 1
            if annotation.subject is None:
                self._add_table(annotation)
            else:
                self._add_section(annotation)
        return count

    def contents(self) -> dict[str, Any]:
        marks = [{name: shown(text) for name, text in mark._asdict().items()} for _, mark in self._marks.values()]
        return {"marks": marks, "bodies": list(self._bodies), "steps": self._steps, "tables": self._tables}

    def _add_table(self, annotation: Annotation) -> None:
        columns = list(map(self._index.string, annotation.columns))
        rows = list(map(self._line, annotation.lines))
        self._tables.append({"title": self._index.string(annotation.title), "columns": columns, "rows": rows})

    def _add_section(self, annotation: Annotation) -> None:
        """A section is [title, body, first step, row of buttons, label], without the absent ones at its end."""
        index, subject = self._index, annotation.subject
        if not isinstance(subject, Op | Value | Slot):
            raise TypeError(f"the subject of an Annotation is a value or an op, and not {subject!r}")
        entry = index.ops[subject.index] if isinstance(subject, Op) else index.entry(subject)
        section: list[int | None] = [index.string(annotation.title), self._body(annotation.lines)]
        if annotation.chain or annotation.choice:
            section += (self._first_step(annotation.chain), *map(index.string, annotation.choice or ()))
        entry.setdefault("sections", []).append(section)
        if annotation.mark and (mark := self._mark(Mark(*annotation.mark))) not in entry.setdefault("marks", []):
            entry["marks"].append(mark)

    def _body(self, lines: Sequence[Sequence[object]]) -> int:
        if id(lines) in self._shared:
            return self._shared[id(lines)][1]
        number = self._bodies.setdefault(tuple(map(self._line, lines)), len(self._bodies))
        if isinstance(lines, tuple):
            self._shared[id(lines)] = lines, number
        return number

    def _first_step(self, chain: Chain | None) -> int | None:
        """A step is [pieces, op, next step]. This is no recursion, as a chain can be thousands long."""
        new, link = [], chain
        while link and link not in self._step_numbers:
            new.append(link)
            link = link.rest
        for link in reversed(new):
            self._step_numbers[link] = len(self._steps)
            self._steps.append([self._line(link.pieces), link.op and link.op.index, self._step_numbers[link.rest]])
        return self._step_numbers[chain]

    def _mark(self, mark: Mark) -> int:
        if mark.colour not in _COLOURS:
            raise ValueError(f"the colour of a Mark is one of {', '.join(_COLOURS)}, and not {mark.colour!r}")
        return self._marks.setdefault(mark.word, (len(self._marks), mark))[0]

    def _line(self, pieces: Sequence[object]) -> tuple[Hashable, ...]:
        return tuple(map(self._piece, [pieces] if isinstance(pieces, str) else pieces))

    def _piece(self, piece: object) -> Hashable:
        match piece:
            case str():
                return self._index.string(piece)
            case Value() | Slot():
                return "value", self._index.number(piece)
            case Op():
                return "op", piece.index
            case Mark():
                return "mark", self._mark(piece)
            case ByteSize(None):
                return ("size",)
            case ByteSize(int(number)):
                return "size", byte_text(number), str(number)  # as digits, because JavaScript rounds large numbers
            case Location():
                return "source", self._index.string(piece)
            case list():
                return "group", *self._line(piece)
            case int() if not isinstance(piece, bool):
                return "number", str(piece)
        return self._index.string(piece)
