"""Works on MLIR text as bytes: finds brackets, checks names, and makes edits whose positions can be traced back."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

from dfx.ir._bindings import lazy

_STRING_OR_COMMENT = re.compile(rb'"(?:[^"\\\n]++|\\.)*+"?|//[^\n]*')
_BRACKET_OR_COMMA = re.compile(rb"->|>=\s*+[-\w(]|<=|[()\[\]{}<>,]")
_SPACE = re.compile(rb"\s*")
_BLANKS = bytes(byte if byte == ord("\n") else ord(" ") for byte in range(256))
_OPENERS = (b"(", b"[", b"{", b"<")
_CLOSERS = (b")", b"]", b"}", b">")


class Malformed(Exception):
    """The text is not what was expected at `offset`."""

    def __init__(self, message: str, offset: int) -> None:
        super().__init__(message)
        self.message = message
        self.offset = offset


def mask(text: bytes) -> bytes:
    """`text` with comments blanked and strings filled with `_`, so that a search finds only syntax."""

    def hide(match: re.Match[bytes]) -> bytes:
        length = match.end() - match.start()
        return b" " * length if text[match.start()] == ord("/") else (b'"' + b"_" * (length - 2) + b'"')[:length]

    return _STRING_OR_COMMENT.sub(hide, text)


def blank(text: bytes) -> bytes:
    """Replace everything but line breaks by spaces."""
    return text.translate(_BLANKS)


def on_one_line(text: bytes, masked: bytes, span: tuple[int, int]) -> bytes:
    """A part of `text` without line breaks and comments, fit to be put elsewhere."""
    part = text[slice(*span)]
    if b"\n" not in part:
        return part
    return bytes(
        ord(" ") if hidden in b" \n" else byte for byte, hidden in zip(part, masked[slice(*span)], strict=True)
    )


def skip_space(masked: bytes, offset: int) -> int:
    match = _SPACE.match(masked, offset)
    return match.end() if match else offset


def separators(masked: bytes, opener: int) -> Iterator[int]:
    """The offsets of the commas directly inside the bracket at `opener`, and lastly of the bracket that closes it."""
    depth = 0
    for match in _BRACKET_OR_COMMA.finditer(masked, opener):
        token = match[0]
        depth += (token in _OPENERS) - (token in _CLOSERS)
        if depth == 0 or (depth == 1 and token == b","):
            yield match.start()
        if depth == 0:
            return
    raise Malformed(f"this '{chr(masked[opener])}' is never closed", opener)


def closer(masked: bytes, opener: int) -> int:
    """The offset of the bracket that closes the one at `opener`."""
    return max(separators(masked, opener))


def items(masked: bytes, opener: int) -> list[tuple[int, int]]:
    """The spans of the comma-separated items inside the bracket at `opener`, without the space around them."""
    spans = []
    start = opener + 1
    for end in separators(masked, opener):
        start = skip_space(masked, start)
        if start < end:
            spans.append((start, start + len(masked[start:end].rstrip())))
        start = end + 1
    return spans


def key_of(text: bytes, masked: bytes, entry: tuple[int, int]) -> bytes:
    """The name of the dictionary entry with the span `entry`."""
    start, end = entry
    return text[start : start + len(masked[start:end].partition(b"=")[0].rstrip())].strip(b'"')


def brace_pairs(masked: bytes) -> dict[int, int]:
    """The offset of the `}` for each `{` that has one. One pass, where `closer` would take one per level of nesting."""
    pairs = {}
    unclosed = []
    for match in re.finditer(rb"[{}]", masked):
        if match[0] == b"{":
            unclosed.append(match.start())
        elif unclosed:
            pairs[unclosed.pop()] = match.start()
    return pairs


def line_and_column(text: bytes, offset: int) -> tuple[int, int]:
    """Where `offset` is. Both count from 1, and columns count bytes, as MLIR's do."""
    return text.count(b"\n", 0, offset) + 1, offset - text.rfind(b"\n", 0, offset)


class TextEdit(NamedTuple):
    start: int
    end: int
    replacement: bytes


def apply(text: bytes, edits: Iterable[TextEdit]) -> bytes:
    """`text` after `edits`, which are in order and do not overlap."""
    view = memoryview(text)
    pieces: list[bytes | memoryview] = []
    done = 0
    for start, end, replacement in edits:
        pieces += view[done:start], replacement
        done = end
    return b"".join([*pieces, view[done:]]) if pieces else text


class Source:
    """A text, and the way back from places in it to places in the user's text. Lines are the same in both."""

    def __init__(self, text: bytes, origin: Source | None = None, edits: Iterable[TextEdit] = ()) -> None:
        self.text = text
        self._origin = origin
        self._edits = edits

    def edited(self, edits: Iterable[TextEdit]) -> Source:
        """This text after `edits`. Replacements hold no line break, and those of the replaced text are kept."""
        kept = []
        done = 0
        for start, end, replacement in sorted(edits, key=lambda edit: edit[:2]):
            if start < done:
                raise Malformed("unexpected op inside another op's attributes or types", start)
            first_break = self.text.find(b"\n", start, end)
            if first_break >= 0:
                replacement += blank(self.text[first_break:end])
            kept.append(TextEdit(start, end, replacement))
            done = end
        return Source(apply(self.text, kept), self, kept) if kept else self

    def offset(self, line: int, column: int) -> int:
        return self.line_starts[max(0, min(line, len(self.line_starts)) - 1)] + column - 1

    def line(self, number: int) -> bytes:
        start = max(0, self.offset(number, 1))
        end = self.text.find(b"\n", start)
        return self.text[start:end] if end >= 0 else self.text[start:]

    def users_column(self, line: int, column: int) -> int:
        """The column in the user's text that became `column`. All of a replacement stands for where it starts."""
        if self._origin is None:
            return column
        if line not in self._edited_lines:
            return self._origin.users_column(line, column)
        offset = self.offset(line, column)
        starts, edits = self._placed_edits
        if index := bisect_right(starts, offset):
            edit = edits[index - 1]
            beyond = offset - starts[index - 1] - len(edit.replacement)
            offset = edit.start if beyond < 0 else edit.end + beyond
        return self._origin.users_column(line, max(1, offset - self._origin.offset(line, 1) + 1))

    @lazy
    def line_starts(self) -> list[int]:
        starts = [0]
        while start := self.text.find(b"\n", starts[-1]) + 1:  # a regular expression would be slow on long lines
            starts.append(start)
        return starts

    @lazy
    def _edited_lines(self) -> set[int]:
        starts, edits = self._placed_edits
        ends = (start + len(edit.replacement) for start, edit in zip(starts, edits, strict=True))
        return {bisect_right(self.line_starts, offset) for offset in (*starts, *ends)}

    @lazy
    def _placed_edits(self) -> tuple[list[int], list[TextEdit]]:
        edits = list(self._edits)
        shifts = accumulate((len(replacement) - (end - start) for start, end, replacement in edits), initial=0)
        return [edit.start + shift for edit, shift in zip(edits, shifts, strict=False)], edits


def without_locations(text: bytes) -> bytes:
    """`text` with the `loc(...)` after ops and arguments blanked, so that MLIR gives each its place in the text."""
    if not re.search(rb"loc\s*\(", text):
        return text
    masked = mask(text)
    edits = []
    done = 0
    for match in re.finditer(rb"loc(?<![\w$.@%#!^-]loc)\s*\((?:[^()]*+(\)))?", masked):
        if match.start() < done:
            continue
        try:
            done = match.end() if match[1] else closer(masked, masked.index(b"(", match.start())) + 1
        except Malformed:
            break
        before = match.start() - 1
        while before > 0 and masked[before] in b" \t\n":
            before -= 1
        if masked[before] not in b"=[(<,:":  # after these, a location is an attribute's value
            edits.append(TextEdit(match.start(), done, blank(text[match.start() : done])))
    return apply(text, edits)


_HIGH_BYTE = rb"\\[89A-Fa-f][0-9A-Fa-f]"


def with_readable_names(text: bytes) -> bytes:
    """Refuse names that are not UTF-8, since the bindings end the process when they are asked for one.

    That covers ops, symbols and attributes. In a location's file name each such byte becomes `?`. Data may hold any.
    """
    if text.isascii() and (b"\\" not in text or not re.search(_HIGH_BYTE, text)):
        return text
    masked = mask(text)
    edits = []
    brackets = [b""]
    for match in re.finditer(rb'([{\[(])|([}\])])|"_*"', masked):
        if match[1]:
            brackets.append(match[1])
        elif match[2]:
            del brackets[max(1, len(brackets) - 1) :]
        elif not _is_utf8(string := text[match.start() : match.end()]):
            before = masked[max(0, match.start() - 200) : match.start()].rstrip()
            after = masked[(next_token := skip_space(masked, match.end())) : next_token + 20]
            if re.match(rb":\s*\d", after):
                edits.append(TextEdit(*match.span(), re.sub(rb"\\\\|%s|[\x80-\xff]" % _HIGH_BYTE, _hidden, string)))
            elif (
                re.search(rb"@$|sym_name\s*=$", before)
                or (before.endswith((b"{", b",")) and brackets[-1] == b"{")
                or re.match(rb"\(\s*[%)]", after)
            ):
                raise Malformed("this name is not UTF-8", match.start())
    return apply(text, edits)


def _is_utf8(string: bytes) -> bool:
    unescaped = re.sub(rb"\\\\|%s" % _HIGH_BYTE, _unescaped, string)
    return unescaped.isascii() or unescaped.decode(errors="replace").encode() == unescaped


def _unescaped(escape: re.Match[bytes]) -> bytes:
    return escape[0] if escape[0] == b"\\\\" else bytes([int(escape[0][1:], 16)])


def _hidden(escape: re.Match[bytes]) -> bytes:
    return escape[0] if escape[0] == b"\\\\" else b"?" * len(escape[0])
