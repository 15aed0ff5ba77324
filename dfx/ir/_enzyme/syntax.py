"""Converts Enzyme's ops between the user's spelling and generic form, which MLIR parses without their dialect.

In generic form their properties become attributes, since the bindings cannot list or set an unregistered op's.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from dfx.ir._bindings import lazy
from dfx.ir._enzyme import MEMCPY, OPS, REGION_OPS, WRAPPER, YIELD, Spelling, Style, family
from dfx.ir._text import Malformed, TextEdit, apply, brace_pairs, closer, items, key_of, mask, on_one_line, skip_space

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


_TOKEN = b"!gpu.async.token"


def to_generic_form(text: bytes) -> tuple[list[TextEdit], Spelling]:
    scanner = Scanner(text)
    spelling = Spelling()
    edits: list[TextEdit] = []
    for op in scanner.ops():
        _note_spelling(op, scanner, spelling)
        if op.custom:
            edits += _typed_operand_edits(op, scanner) if op.name in (YIELD, MEMCPY) else _custom_edits(op, scanner)
        else:
            edits += _generic_edits(op, scanner)
    if activity := re.search(rb"#enzyme([.<])activity", scanner.masked):
        spelling.old_activities = activity[1] == b"<"
    return edits, spelling


def _note_spelling(op: OpText, scanner: Scanner, spelling: Spelling) -> None:
    kind = family(op.name)
    spelling.custom.setdefault(kind, op.custom)
    known = spelling.properties.setdefault(kind, [])
    if op.properties:
        known += [key for key in map(scanner.key, scanner.entries(op.properties)) if key not in known]
        spelling.styles.setdefault(kind, op.style)
    elif kind not in spelling.styles and any(scanner.key(entry) in known for entry in scanner.entries(op.attributes)):
        spelling.styles[kind] = Style.ATTRIBUTES


def _custom_edits(op: OpText, scanner: Scanner) -> Iterator[TextEdit]:
    yield TextEdit(op.start, op.operands[0], b'"%s"' % op.name.encode())
    if op.body:
        yield TextEdit(op.body[0], op.body[0], b"(")
        yield from _one_dictionary(op, scanner, op.body[1], b") ", [], [op.properties, op.attributes])
    elif op.callee:
        callee = b"fn = " + _moved(op.callee, scanner)
        yield from _one_dictionary(op, scanner, op.operands[1], b" ", [callee], [op.properties, op.attributes])


def _generic_edits(op: OpText, scanner: Scanner) -> Iterator[TextEdit]:
    if op.body:
        yield TextEdit(op.operands[1], op.body[0], b" (")
        properties = [_moved(entry, scanner) for entry in scanner.entries(op.properties)]
        yield from _one_dictionary(op, scanner, op.body[1], b") ", properties, [op.attributes])
    elif op.properties:
        yield from _one_dictionary(op, scanner, op.operands[1], b" ", [], [op.properties, op.attributes])


def _one_dictionary(
    op: OpText, scanner: Scanner, start: int, prefix: bytes, moved: list[bytes], parts: list[Span | None]
) -> Iterator[TextEdit]:
    """Turn the text from `start` to the op's colon into one dictionary. The entries of `parts` keep their columns."""
    pending = prefix + b"{" + b", ".join(moved)
    comma = b", " if moved else b""
    for part in parts:
        for entry_start, entry_end in scanner.entries(part):
            yield TextEdit(start, entry_start, pending + comma)
            start, pending, comma = entry_end, b"", b", "
    yield TextEdit(start, op.colon, pending + b"} ")


def _typed_operand_edits(op: OpText, scanner: Scanner) -> Iterator[TextEdit]:
    attributes = _moved(op.attributes, scanner) if op.attributes else b""
    name = op.name.encode()
    if not op.types:
        yield TextEdit(op.start, op.end, b'"%s"() %s : () -> ()' % (name, attributes))
        return
    if op.name == MEMCPY and len(op.types) != 2:
        raise Malformed(f"cannot read '{op.name}': expected the types of the target and the source", op.types[0][0])
    dependencies = [_moved(entry, scanner) + b", " for entry in scanner.entries(op.dependencies)]
    size = b", index" if op.name == MEMCPY else b""
    yield TextEdit(op.start, op.operands[0], b'"%s"(%s' % (name, b"".join(dependencies)))
    yield TextEdit(op.operands[1], op.types[0][0], b") %s : (%s" % (attributes, (_TOKEN + b", ") * len(dependencies)))
    yield TextEdit(op.types[-1][1], op.end, b"%s) -> (%s)" % (size, _TOKEN if op.is_async else b""))


def _moved(span: Span, scanner: Scanner) -> bytes:
    return on_one_line(scanner.text, scanner.masked, span)


def respell(printed: bytes, spelling: Spelling, *, generic: bool) -> bytes:
    """MLIR's printing of a module, with Enzyme's ops as `spelling` has them."""
    scanner = Scanner(printed)
    edits: list[TextEdit] = []
    for op in scanner.ops():
        custom = not generic and spelling.custom.get(family(op.name), True)
        if op.name in (YIELD, MEMCPY):
            if custom:
                edits.append(TextEdit(op.start, op.end, _typed_operand_form(op, scanner)))
        elif op.name in (*REGION_OPS, WRAPPER):
            edits += _edits(op, scanner, spelling, custom)
    return apply(printed, sorted(edits))


def _edits(op: OpText, scanner: Scanner, spelling: Spelling, custom: bool) -> Iterator[TextEdit]:
    entries = {scanner.key(entry): scanner.text[slice(*entry)] for entry in scanner.entries(op.attributes)}
    for key in (b"activity", b"ret_activity"):
        if key in entries and spelling.old_activities is not None:
            entries[key] = _activities(entries[key], old=spelling.old_activities)
    callee = entries.pop(b"fn").removeprefix(b"fn = ") if custom and op.name == WRAPPER else b""
    properties = _take_properties(entries, spelling.properties[family(op.name)], _style(op.name, spelling, custom))
    attributes = b" {%s}" % b", ".join(entries.values()) if entries else b""
    if custom:
        yield TextEdit(op.start, op.name_end, op.name.encode() + (b" %s " % callee if callee else b""))
    if not op.body:
        yield TextEdit(op.operands[1], op.colon, properties + attributes + b" ")
    elif custom:
        yield TextEdit(op.operands[1], op.body[0], b" ")
        yield TextEdit(op.body[1], op.colon, properties + (attributes and b" attributes" + attributes) + b" ")
    else:
        yield TextEdit(op.operands[1], op.body[0], properties + b" (")
        yield TextEdit(op.body[1], op.colon, b")" + attributes + b" ")


def _style(op_name: str, spelling: Spelling, custom: bool) -> Style:
    style = spelling.styles.get(family(op_name))
    if not custom:
        written_generic = not spelling.custom.get(family(op_name), True)
        return style if style is Style.ATTRIBUTES and written_generic else Style.DICTIONARY
    if style:
        return style
    if Style.ATTRIBUTES in spelling.styles.values():
        return Style.ATTRIBUTES
    return Style.KEYED if op_name == WRAPPER else Style.DICTIONARY


def _take_properties(entries: dict[bytes, bytes], names: list[bytes], style: Style) -> bytes:
    """Remove the properties from `entries`, unless they are written among them, and give their text."""
    present = [name for name in names if name in entries]
    if style is Style.ATTRIBUTES or not present:
        return b""
    if style is Style.DICTIONARY:
        return b" <{%s}>" % b", ".join(entries.pop(name) for name in sorted(present))
    return b" <%s>" % b", ".join(re.sub(rb"(= -?\d+) : i64$", rb"\1", entries.pop(name)) for name in present)


def _activities(entry: bytes, *, old: bool) -> bytes:
    spelled = rb"#enzyme<activity \1>" if old else rb"#enzyme.activity<\1>"
    return re.sub(rb"#enzyme(?:\.activity<|<activity\s)\s*(\w+)\s*>", spelled, entry)


def _typed_operand_form(op: OpText, scanner: Scanner) -> bytes:
    def joined(spans: list[Span]) -> bytes:
        return b", ".join(scanner.text[start:end] for start, end in spans)

    operands = scanner.entries(op.operands)
    attributes = b" " + joined([op.attributes]) if op.attributes else b""
    if op.name == YIELD:
        return op.name.encode() + attributes + (b" %s : %s" % (joined(operands), joined(op.types)) if operands else b"")
    waits = [b"async"] if op.is_async else []
    if dependencies := operands[:-3]:
        waits.append(b"[%s]" % joined(dependencies))
    parts = (op.name.encode(), b" ".join(waits), joined(operands[-3:]), joined(op.types[-3:-1]), attributes)
    return b"%s %s %s : %s%s" % parts
