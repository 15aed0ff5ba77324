"""The user's text as rows for the page: names marked, giant constants cut, and what is seldom read folded."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

from dfx.cli._report._index import Index, shown
from dfx.cli._report._marks import COMMENT, STRING, Mark, Marks
from dfx.ir import Op

_LONGEST_LITERAL, _LONGEST_STRETCH, _KEPT = 320, 4000, 48
_LITERAL = re.compile(b"|".join((STRING, COMMENT, rb'\b(?:dense|sparse|array)<[^>"%]*+>')))
_ALIAS = re.compile(rb"[#!][\w$.]++\s*+=")
_FEWEST_FOLDED = 4


class _Cut(NamedTuple):
    start: int
    end: int


def listing(index: Index) -> dict[str, Any]:
    """`rows`, each a line number and its pieces, and `folds`, each the first and last line of a run to start hidden.

    A piece is text; ["op", text, op]; ["use", text, value]; ["def", text, value, count]; or ["cut", bytes].
    """
    text = index.program._document.text
    marks = Marks(index.program, text)
    rows: list[list[Any]] = [[1]]
    done = 0
    for span in (*sorted((*marks, *_cuts(text, marks)), key=lambda span: span.start), None):
        if span and span.start < done:
            continue
        first, *others = text[done : span.start if span else len(text) - text.endswith(b"\n")].split(b"\n")
        rows[-1] += _plain(first)
        line = bisect_right(marks.line_starts, done)
        rows += ([number, *_plain(other)] for number, other in enumerate(others, line + 1))
        if span:
            rows[-1].append(_piece(span, text, index))
            done = span.end
    folds = [[bisect_right(marks.line_starts, offset) for offset in span] for span in marks.executables]
    folds += _alias_runs(text, marks.line_starts)
    return {"rows": rows, "folds": sorted(fold for fold in folds if fold[1] > fold[0] + 1)}


def _cuts(text: bytes, marks: Marks) -> Iterator[_Cut]:
    yield from (_Cut(_character_start(text, start + _KEPT), end - 1) for start, end in marks.weights)
    for literal in marks.outside_weights(_LITERAL):
        start, end = literal.span()
        if end - start > _LONGEST_LITERAL and text.startswith((b'"0x', b"dense", b"sparse", b"array"), start):
            yield _Cut(_character_start(text, start + _KEPT), end - 1)


def _plain(stretch: bytes) -> list[Any]:
    """No kind of attribute or comment may make the page giant."""
    if len(stretch) > _LONGEST_STRETCH:
        start, end = (_character_start(stretch, offset) for offset in (_LONGEST_LITERAL, len(stretch) - _KEPT))
        return [_decoded(stretch[:start]), ["cut", end - start], _decoded(stretch[end:])]
    return [_decoded(stretch)] if stretch else []


def _character_start(text: bytes, offset: int) -> int:
    return next((place for place in range(offset, offset - 4, -1) if text[place] & 0xC0 != 0x80), offset)


def _piece(span: Mark | _Cut, text: bytes, index: Index) -> list[Any]:
    if isinstance(span, _Cut):
        return ["cut", span.end - span.start]
    written = _decoded(text[span.start : span.end])
    if isinstance(span.subject, Op):
        return ["op", written, span.subject.index]
    if span.defines:
        return ["def", written, index.number(span.subject), span.defines]
    return ["use", written, index.number(span.subject)]


def _decoded(text: bytes) -> str:
    return "\t".join(map(shown, text.decode(errors="surrogateescape").split("\t")))


def _alias_runs(text: bytes, line_starts: list[int]) -> Iterator[list[int]]:
    lines = enumerate(line_starts, 1)
    for is_alias, run in groupby(lines, key=lambda line: bool(_ALIAS.match(text, line[1]))):
        numbers = [number for number, _ in run]
        if is_alias and len(numbers) >= _FEWEST_FOLDED:
            yield [numbers[0], numbers[-1]]
