"""Edits that turn Enzyme's ops into generic form, which MLIR parses without their dialect.

Their properties become attributes, since those of an unregistered op cannot be listed or set.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from dfx.ir._enzyme.ops import MEMCPY, YIELD, Spelling, Style, family
from dfx.ir._enzyme.syntax import OpText, Scanner, Span
from dfx.ir._text import Edit, Malformed, on_one_line

_TOKEN = b"!gpu.async.token"


def to_generic_form(text: bytes) -> tuple[list[Edit], Spelling]:
    scanner = Scanner(text)
    spelling = Spelling()
    edits: list[Edit] = []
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


def _custom_edits(op: OpText, scanner: Scanner) -> Iterator[Edit]:
    yield Edit(op.start, op.operands[0], b'"%s"' % op.name.encode())
    if op.body:
        yield Edit(op.body[0], op.body[0], b"(")
        yield from _one_dictionary(op, scanner, op.body[1], b") ", [], [op.properties, op.attributes])
    elif op.callee:
        callee = b"fn = " + _moved(op.callee, scanner)
        yield from _one_dictionary(op, scanner, op.operands[1], b" ", [callee], [op.properties, op.attributes])


def _generic_edits(op: OpText, scanner: Scanner) -> Iterator[Edit]:
    if op.body:
        yield Edit(op.operands[1], op.body[0], b" (")
        properties = [_moved(entry, scanner) for entry in scanner.entries(op.properties)]
        yield from _one_dictionary(op, scanner, op.body[1], b") ", properties, [op.attributes])
    elif op.properties:
        yield from _one_dictionary(op, scanner, op.operands[1], b" ", [], [op.properties, op.attributes])


def _one_dictionary(
    op: OpText, scanner: Scanner, start: int, prefix: bytes, moved: list[bytes], parts: list[Span | None]
) -> Iterator[Edit]:
    """Turn the text from `start` to the op's colon into one dictionary. The entries of `parts` keep their columns."""
    pending = prefix + b"{" + b", ".join(moved)
    comma = b", " if moved else b""
    for part in parts:
        for entry_start, entry_end in scanner.entries(part):
            yield Edit(start, entry_start, pending + comma)
            start, pending, comma = entry_end, b"", b", "
    yield Edit(start, op.colon, pending + b"} ")


def _typed_operand_edits(op: OpText, scanner: Scanner) -> Iterator[Edit]:
    attributes = _moved(op.attributes, scanner) if op.attributes else b""
    name = op.name.encode()
    if not op.types:
        yield Edit(op.start, op.end, b'"%s"() %s : () -> ()' % (name, attributes))
        return
    if op.name == MEMCPY and len(op.types) != 2:
        raise Malformed(f"cannot read '{op.name}': expected the types of the target and the source", op.types[0][0])
    dependencies = [_moved(entry, scanner) + b", " for entry in scanner.entries(op.dependencies)]
    size = b", index" if op.name == MEMCPY else b""
    yield Edit(op.start, op.operands[0], b'"%s"(%s' % (name, b"".join(dependencies)))
    yield Edit(op.operands[1], op.types[0][0], b") %s : (%s" % (attributes, (_TOKEN + b", ") * len(dependencies)))
    yield Edit(op.types[-1][1], op.end, b"%s) -> (%s)" % (size, _TOKEN if op.is_async else b""))


def _moved(span: Span, scanner: Scanner) -> bytes:
    return on_one_line(scanner.text, scanner.masked, span)
