"""The user's text as rows for the page, with names linked, large constants cut and seldom-read parts folded.

A name can recur in other functions and in sibling regions, so it is resolved through the op whose text contains it.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from dfx.cli._report._index import Index, shown
from dfx.device._tables import byte_text
from dfx.ir import Op, Program, Value
from dfx.ir._document.weights import weights_in

STRING = rb'"(?:[^"\\\n]++|\\.)*+"'
COMMENT = rb"//[^\n]*+"
_NAME = rb"%(?:\d++|[A-Za-z$._-][\w$.-]*+)(?:[ ]*+#\d++)?"
_TOKEN = re.compile(b"|".join((STRING, COMMENT, _NAME, rb"[{}]")))
_OP_NAME = re.compile(STRING + rb"|[\w$.]++")


class Mention(NamedTuple):
    """A span of bytes that names an op, uses a value, or defines values: `%a:3` defines three."""

    start: int
    end: int
    subject: Op | Value
    defines: int = 0


class _Open:
    """An op whose text has not ended yet."""

    def __init__(self, op: Op, start: int, depth: int) -> None:
        self.op, self.start, self.depth = op, start, depth
        self.operands = {value.name: value for value in op.operands}
        self.arguments = {
            value.name: value for region in op.regions for block in region[:1] for value in block.arguments
        }


class Mentions:
    def __init__(self, program: Program, text: bytes) -> None:
        self._program, self._text = program, text
        self.weights = list(weights_in(text))
        self.line_starts = [0, *(match.end() for match in self.outside_weights(re.compile(rb"\n")))]
        self.executables: list[tuple[int, int]] = []
        """The offsets of the start and of the last brace of each executable. Their bodies are not analysed."""
        self._mentions: list[Mention] = []
        self._open: list[_Open] = []
        self._names: list[re.Match[bytes]] = []
        self._depth = 0
        self._arguments = self._by_offset([value for block in program.blocks() for value in block.arguments])
        self._scan()

    def __iter__(self) -> Iterator[Mention]:
        return iter(sorted(self._mentions, key=lambda mention: mention.start))

    def outside_weights(self, pattern: re.Pattern[bytes]) -> Iterator[re.Match[bytes]]:
        bounds = [0, *(offset for span in self.weights for offset in span), len(self._text)]
        for start, end in zip(bounds[::2], bounds[1::2], strict=True):
            yield from pattern.finditer(self._text, start, end)

    def _by_offset(self, subjects: Sequence[Op | Value]) -> dict[int, Op | Value]:
        """Index `subjects` by offset. An implicit op has its parent's position, so the first at each offset wins."""
        found: dict[int, Op | Value] = {}
        for subject in subjects:
            if place := self._program._position_in_text(subject):
                found.setdefault(self.line_starts[place.line - 1] + place.column - 1, subject)
        return found

    def _scan(self) -> None:
        ops = sorted(self._by_offset(self._program.ops()).items(), key=lambda item: -item[0])
        for token in self.outside_weights(_TOKEN):
            while ops and ops[-1][0] <= token.start():
                self._enter(*ops.pop())
            first = self._text[token.start() : token.start() + 1]
            if first == b"%":
                self._names.append(token)
            elif first == b"{":
                self._depth += 1
            elif first == b"}":
                self._close_brace(token.start())
        while ops:
            self._enter(*ops.pop())
        self._resolve_names()

    def _enter(self, offset: int, op: Op | Value) -> None:
        assert isinstance(op, Op)
        if not (name := _OP_NAME.match(self._text, offset)):
            return
        self._take_results(op)
        self._resolve_names()
        while self._open and self._open[-1].depth >= self._depth:
            self._open.pop()
        self._open.append(_Open(op, offset, self._depth))
        self._mentions.append(Mention(offset, name.end(), op))

    def _take_results(self, op: Op) -> None:
        """The names just before an op are those of its results, if it gives them any."""
        packs: dict[str, list[Value]] = {}
        for result in op.results:
            packs.setdefault(result.name.partition("#")[0], []).append(result)
        names = self._names[-len(packs) :]
        if packs and [name[0].decode() for name in names] == list(packs):
            del self._names[-len(packs) :]
            for name, pack in zip(names, packs.values(), strict=True):
                self._mentions.append(Mention(*name.span(), pack[0], len(pack)))

    def _close_brace(self, offset: int) -> None:
        self._resolve_names()
        self._depth -= 1
        while self._open and self._open[-1].depth > self._depth:
            self._open.pop()
        if self._open and (last := self._open[-1]).depth == self._depth and last.op._has_unread_body:
            if self.executables and self.executables[-1][0] == last.start:
                self.executables.pop()
            self.executables.append((last.start, offset))

    def _resolve_names(self) -> None:
        for token in self._names if self._open else ():
            owner, name = self._open[-1], token[0].decode().replace(" ", "")
            argument = self._arguments.get(token.start())
            if isinstance(argument, Value) and argument.name == name:
                self._mentions.append(Mention(*token.span(), argument, 1))
            elif used := next(
                filter(None, map(owner.operands.get, (name, f"{name}#0", name.removesuffix("#0")))), None
            ):
                self._mentions.append(Mention(*token.span(), used))
            elif name in owner.arguments:  # the text of Enzyme's ops is rewritten for the parser, which moves them
                self._mentions.append(Mention(*token.span(), owner.arguments[name], 1))
        self._names.clear()


_LONGEST_LITERAL, _LONGEST_STRETCH, _KEPT = 320, 4000, 48
_LITERAL = re.compile(b"|".join((STRING, COMMENT, rb'\b(?:dense|sparse|array)<[^>"%]*+>')))
_ALIAS = re.compile(rb"[#!][\w$.]++\s*+=")
_FEWEST_FOLDED = 4


class _Cut(NamedTuple):
    start: int
    end: int


def listing(index: Index) -> dict[str, Any]:
    """`rows`, each a line number and its pieces, and `folds`, each the first and last line of a run to start hidden.

    A piece is text; ["op", text, op]; ["use", text, value]; ["def", text, value, count]; or ["cut", size].
    """
    text = index.program._document.text
    mentions = Mentions(index.program, text)
    rows: list[list[Any]] = [[1]]
    done = 0
    for span in (*sorted((*mentions, *_cuts(text, mentions)), key=lambda span: span.start), None):
        if span and span.start < done:
            continue
        first, *others = text[done : span.start if span else len(text) - text.endswith(b"\n")].split(b"\n")
        rows[-1] += _plain(first)
        line = bisect_right(mentions.line_starts, done)
        rows += ([number, *_plain(other)] for number, other in enumerate(others, line + 1))
        if span:
            rows[-1].append(_piece(span, text, index))
            done = span.end
    folds = [[bisect_right(mentions.line_starts, offset) for offset in span] for span in mentions.executables]
    folds += _alias_runs(text, mentions.line_starts)
    return {"rows": rows, "folds": sorted(fold for fold in folds if fold[1] > fold[0] + 1)}


def _cuts(text: bytes, mentions: Mentions) -> Iterator[_Cut]:
    yield from (_Cut(_character_start(text, start + _KEPT), end - 1) for start, end in mentions.weights)
    for literal in mentions.outside_weights(_LITERAL):
        start, end = literal.span()
        if end - start > _LONGEST_LITERAL and text.startswith((b'"0x', b"dense", b"sparse", b"array"), start):
            yield _Cut(_character_start(text, start + _KEPT), end - 1)


def _plain(stretch: bytes) -> list[Any]:
    """Cut the middle out of a very long stretch, so that no attribute or comment can make the page huge."""
    if len(stretch) > _LONGEST_STRETCH:
        start, end = (_character_start(stretch, offset) for offset in (_LONGEST_LITERAL, len(stretch) - _KEPT))
        return [_decoded(stretch[:start]), ["cut", byte_text(end - start)], _decoded(stretch[end:])]
    return [_decoded(stretch)] if stretch else []


def _character_start(text: bytes, offset: int) -> int:
    return next((place for place in range(offset, offset - 4, -1) if text[place] & 0xC0 != 0x80), offset)


def _piece(span: Mention | _Cut, text: bytes, index: Index) -> list[Any]:
    if isinstance(span, _Cut):
        return ["cut", byte_text(span.end - span.start)]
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
