"""What each name in a program's text stands for.

Names recur, in other functions and in sibling regions, so none is looked up by itself. A name belongs to the op whose
text it is in, and that op knows its operands.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dfx.ir import Op, Program, Value
from dfx.ir._document.weights import weights_in

STRING = rb'"(?:[^"\\\n]++|\\.)*+"'
COMMENT = rb"//[^\n]*+"
_NAME = rb"%(?:\d++|[A-Za-z$._-][\w$.-]*+)(?:[ ]*+#\d++)?"
_TOKEN = re.compile(b"|".join((STRING, COMMENT, _NAME, rb"[{}]")))
_OP_NAME = re.compile(STRING + rb"|[\w$.]++")


class Mark(NamedTuple):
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


class Marks:
    def __init__(self, program: Program, text: bytes) -> None:
        self._program, self._text = program, text
        self.weights = list(weights_in(text))
        self.line_starts = [0, *(match.end() for match in self.outside_weights(re.compile(rb"\n")))]
        self.executables: list[tuple[int, int]] = []
        """The offsets of the start and of the last brace of each executable. Their bodies are not analysed."""
        self._marks: list[Mark] = []
        self._open: list[_Open] = []
        self._names: list[re.Match[bytes]] = []
        self._depth = 0
        self._arguments = self._by_offset([value for block in program.blocks() for value in block.arguments])
        self._scan()

    def __iter__(self) -> Iterator[Mark]:
        return iter(sorted(self._marks, key=lambda mark: mark.start))

    def outside_weights(self, pattern: re.Pattern[bytes]) -> Iterator[re.Match[bytes]]:
        bounds = [0, *(offset for span in self.weights for offset in span), len(self._text)]
        for start, end in zip(bounds[::2], bounds[1::2], strict=True):
            yield from pattern.finditer(self._text, start, end)

    def _by_offset(self, subjects: Sequence[Op | Value]) -> dict[int, Op | Value]:
        """What the text only implies borrows its parent's place, so the first at each offset is the one written."""
        found: dict[int, Op | Value] = {}
        for subject in subjects:
            if place := self._program.position_in_text(subject):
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
        self._marks.append(Mark(offset, name.end(), op))

    def _take_results(self, op: Op) -> None:
        """The names just before an op are those of its results, if it gives them any."""
        packs: dict[str, list[Value]] = {}
        for result in op.results:
            packs.setdefault(result.name.partition("#")[0], []).append(result)
        names = self._names[-len(packs) :]
        if packs and [name[0].decode() for name in names] == list(packs):
            del self._names[-len(packs) :]
            for name, pack in zip(names, packs.values(), strict=True):
                self._marks.append(Mark(*name.span(), pack[0], len(pack)))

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
                self._marks.append(Mark(*token.span(), argument, 1))
            elif used := next(
                filter(None, map(owner.operands.get, (name, f"{name}#0", name.removesuffix("#0")))), None
            ):
                self._marks.append(Mark(*token.span(), used))
            elif name in owner.arguments:  # the text of Enzyme's ops is rewritten for the parser, which moves them
                self._marks.append(Mark(*token.span(), owner.arguments[name], 1))
        self._names.clear()
