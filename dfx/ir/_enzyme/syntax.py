"""Finds Enzyme's ops in a text and takes them apart, in any of their spellings."""

from __future__ import annotations

import re
from collections.abc import Iterator

from dfx.ir._enzyme.ops import MEMCPY, OPS, REGION_OPS, WRAPPER, YIELD, Style
from dfx.ir._lazy import lazy
from dfx.ir._text import Malformed, brace_pairs, closer, items, key_of, mask, skip_space

Span = tuple[int, int]

_OP_NAME = re.compile(rb"enzyme(?<![\w$.@%#!^-]enzyme)(?:xla)?\.[\w$.]+")
_VALUE = rb"%[\w$.-]+(?:\s*#\d+)?"
_VALUES = re.compile(rb"%s(?:\s*,\s*%s)*" % (_VALUE, _VALUE))
_SYMBOL = re.compile(rb'@(?:[\w$.-]+|"_*")(?:\s*::\s*@(?:[\w$.-]+|"_*"))*')
_TYPE_NAME = re.compile(rb"!?[\w$.]+")
_KEYWORD = re.compile(rb"\w+")


class OpText:
    """Where the parts of one op are. Spans include their brackets, and a part that is absent is None."""

    def __init__(self, name: str, start: int, name_end: int, custom: bool) -> None:
        self.name = name
        self.start = start
        self.name_end = name_end
        self.custom = custom
        self.callee: Span | None = None
        self.is_async = False
        self.dependencies: Span | None = None
        self.operands: Span = (name_end, name_end)
        self.properties: Span | None = None  # the innermost bracket, so the `{...}` of `<{...}>`
        self.style = Style.ATTRIBUTES
        self.body: Span | None = None
        self.attributes: Span | None = None
        self.colon = 0
        self.types: list[Span] = []  # of the operands, for yield and memcpy only
        self.end = 0  # the end of the last part


class Scanner:
    """A cursor over a text that knows the syntax of Enzyme's ops."""

    def __init__(self, text: bytes) -> None:
        self.text = text
        self.masked = mask(text)
        self._at = 0
        self._done = 0  # the end of the last token taken

    def ops(self) -> Iterator[OpText]:
        for match in _OP_NAME.finditer(self.text):
            name, (start, end) = match[0].decode(), match.span()
            if name not in OPS:
                continue
            if self.masked[start] == ord("e"):
                op = OpText(name, start, end, custom=True)
            elif self.masked[start - 1] == ord('"') == self.masked[end : end + 1].ljust(1)[0]:
                op = OpText(name, start - 1, end + 1, custom=False)
            else:
                continue  # in a comment or a longer string
            self._advance(op.name_end)
            if self._sees(b"=") or self._sees(b",") or not (op.custom or self._sees(b"(")):
                continue  # the name or the value of an attribute
            try:
                self._custom(op) if op.custom else self._generic(op)
            except Malformed as error:
                raise Malformed(f"cannot read '{name}': {error.message}", error.offset) from None
            op.end = self._done
            yield op

    def entries(self, span: Span | None) -> list[Span]:
        """The comma-separated items inside a bracketed part."""
        return items(self.masked, span[0]) if span else []

    def key(self, entry: Span) -> bytes:
        return key_of(self.text, self.masked, entry)

    def _generic(self, op: OpText) -> None:
        op.operands = self._bracketed(b"(")
        self._properties(op)
        if op.name in REGION_OPS:
            self._expect(b"(")
            op.body = self._region()
            self._expect(b")")
        op.attributes = self._optional(b"{")
        op.colon = self._expect(b":")
        if op.name in (YIELD, MEMCPY):
            op.types = self.entries(self._bracketed(b"("))
            self._expect(b"->")
            op.is_async = bool(self.entries(self._bracketed(b"(")) if self._sees(b"(") else self._type())

    def _custom(self, op: OpText) -> None:
        if op.name in REGION_OPS:
            op.operands = self._bracketed(b"(")
            op.body = self._region()
            self._properties(op)
            if self._keyword(b"attributes"):
                op.attributes = self._bracketed(b"{")
            op.colon = self._expect(b":")
        elif op.name == WRAPPER:
            op.callee = self._match(_SYMBOL, "the name of a function")
            op.operands = self._bracketed(b"(")
            self._properties(op)
            op.attributes = self._optional(b"{")
            op.colon = self._expect(b":")
        elif op.name == YIELD:
            op.attributes = self._optional(b"{")
            if self._sees(b"%"):
                self._typed_operands(op)
        elif op.name == MEMCPY:
            op.is_async = self._keyword(b"async")
            op.dependencies = self._optional(b"[")
            self._typed_operands(op)
            op.attributes = self._optional(b"{")
        else:
            raise Malformed("it has no custom form; write it in generic form, with its name in quotes", op.start)

    def _typed_operands(self, op: OpText) -> None:
        op.operands = self._match(_VALUES, "an operand")
        op.colon = self._expect(b":")
        op.types = [self._type()]
        while self._take(b","):
            op.types.append(self._type())

    def _properties(self, op: OpText) -> None:
        if not self._sees(b"<"):
            return
        if self.masked.startswith(b"{", skip_space(self.masked, self._at + 1)):
            self._expect(b"<")
            op.style, op.properties = Style.DICTIONARY, self._bracketed(b"{")
            self._expect(b">")
        else:
            op.style, op.properties = Style.KEYED, self._bracketed(b"<")

    def _type(self) -> Span:
        start = self._at
        if self._optional(b"("):
            self._expect(b"->")
            if self._optional(b"("):
                return start, self._done
        self._match(_TYPE_NAME, "a type")
        self._optional(b"<")
        return start, self._done

    def _region(self) -> Span:
        start = self._expect(b"{")
        if start not in self._braces:
            raise Malformed("its region is never closed", start)
        self._advance(self._braces[start] + 1)
        return start, self._done

    @lazy
    def _braces(self) -> dict[int, int]:
        return brace_pairs(self.masked)

    def _optional(self, opener: bytes) -> Span | None:
        return self._bracketed(opener) if self._sees(opener) else None

    def _bracketed(self, opener: bytes) -> Span:
        start = self._expect(opener)
        end = closer(self.masked, start)
        if self.masked[end] != b")]}>"[b"([{<".index(opener)]:
            raise Malformed(f"'{chr(self.masked[end])}' does not close '{opener.decode()}'", end)
        self._advance(end + 1)
        return start, self._done

    def _keyword(self, word: bytes) -> bool:
        match = _KEYWORD.match(self.masked, self._at)
        return match is not None and match[0] == word and self._take(word)

    def _match(self, pattern: re.Pattern[bytes], description: str) -> Span:
        match = pattern.match(self.masked, self._at)
        if match is None:
            raise self._expected(description)
        self._advance(match.end())
        return match.span()

    def _expect(self, token: bytes) -> int:
        start = self._at
        if not self._take(token):
            raise self._expected(f"'{token.decode()}'")
        return start

    def _expected(self, description: str) -> Malformed:
        on_a_later_line = self.masked.find(b"\n", self._done, self._at) >= 0
        return Malformed(f"expected {description}", self._done if on_a_later_line else self._at)

    def _take(self, token: bytes) -> bool:
        if found := self._sees(token):
            self._advance(self._at + len(token))
        return found

    def _sees(self, token: bytes) -> bool:
        return self.masked.startswith(token, self._at)

    def _advance(self, offset: int) -> None:
        self._done, self._at = offset, skip_space(self.masked, offset)
