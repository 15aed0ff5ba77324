"""Turns Enzyme's ops from generic form back into the spelling that the user's file had."""

from __future__ import annotations

import re
from collections.abc import Iterator

from dfx.ir._enzyme.ops import MEMCPY, REGION_OPS, WRAPPER, YIELD, Spelling, Style, family
from dfx.ir._enzyme.syntax import OpText, Scanner, Span
from dfx.ir._text import Edit, apply


def respell(printed: bytes, spelling: Spelling, *, generic: bool) -> bytes:
    """MLIR's printing of a module, with Enzyme's ops as `spelling` has them."""
    scanner = Scanner(printed)
    edits: list[Edit] = []
    for op in scanner.ops():
        custom = not generic and spelling.custom.get(family(op.name), True)
        if op.name in (YIELD, MEMCPY):
            edits += [Edit(op.start, op.end, _typed_operand_form(op, scanner))] if custom else []
        elif op.name in (*REGION_OPS, WRAPPER):
            edits += _edits(op, scanner, spelling, custom)
    return apply(printed, sorted(edits))


def _edits(op: OpText, scanner: Scanner, spelling: Spelling, custom: bool) -> Iterator[Edit]:
    entries = {scanner.key(entry): scanner.text[slice(*entry)] for entry in scanner.entries(op.attributes)}
    for key in (b"activity", b"ret_activity"):
        if key in entries and spelling.old_activities is not None:
            entries[key] = _activities(entries[key], old=spelling.old_activities)
    callee = entries.pop(b"fn").removeprefix(b"fn = ") if custom and op.name == WRAPPER else b""
    properties = _take_properties(entries, spelling.properties[family(op.name)], _style(op.name, spelling, custom))
    attributes = b" {%s}" % b", ".join(entries.values()) if entries else b""
    if custom:
        yield Edit(op.start, op.name_end, op.name.encode() + (b" %s " % callee if callee else b""))
    if not op.body:
        yield Edit(op.operands[1], op.colon, properties + attributes + b" ")
    elif custom:
        yield Edit(op.operands[1], op.body[0], b" ")
        yield Edit(op.body[1], op.colon, properties + (attributes and b" attributes" + attributes) + b" ")
    else:
        yield Edit(op.operands[1], op.body[0], properties + b" (")
        yield Edit(op.body[1], op.colon, b")" + attributes + b" ")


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
    waits = [b"async"] * op.is_async + ([b"[%s]" % joined(operands[:-3])] if operands[:-3] else [])
    parts = (op.name.encode(), b" ".join(waits), joined(operands[-3:]), joined(op.types[-3:-1]), attributes)
    return b"%s %s %s : %s%s" % parts
