"""Which dialects that the bindings lack can be read without `--allow-unregistered-dialect`.

Every module that comes from LLVM has a data layout, so the attributes of `dlti` need no flag. Neither do the ops of
Enzyme that dfx knows, nor, in a file that uses Enzyme, any attribute or type. MLIR has one switch for all of these, so
it reads such a file with the switch on, and the rest is refused here.
"""

from __future__ import annotations

import re
from typing import Any

from dfx._errors import Location
from dfx.ir._bindings import all_ops, is_known_dialect
from dfx.ir._diagnostics import file_position, unregistered_error
from dfx.ir._enzyme.ops import OPS
from dfx.ir._guards.disguise import real_name
from dfx.ir._text import Malformed, closer, mask

DATA_LAYOUT = "dlti"
ENZYME_DIALECTS = ("enzyme", "enzymexla")


def uses_enzyme(text: bytes) -> bool:
    """Whether Enzyme is named outside comments and strings, or by the quoted name of an op."""
    if b"enzyme" not in text:
        return False
    masked = mask(text)
    quoted_op = re.compile(rb'"_+"\s*\(\s*[%)]')
    return any(
        masked[found.start()] == ord("e") or quoted_op.match(masked, found.start() - 1)
        for found in re.finditer(rb"enzyme(?:xla)?[.<]", text)
    )


def uses_data_layout(text: bytes) -> bool:
    return b"#dlti" in text and bool(re.search(rb"#dlti[.<]", mask(text)))


def refuse_unknown_attributes(text: bytes, context: Any) -> None:
    """Raise Malformed at the first attribute or type of an unknown dialect, outside the data layout."""
    masked = mask(text)
    known: set[bytes] = set()
    layout_end = 0
    for found in re.finditer(rb"([#!])([A-Za-z_][\w$]*+)(?:\.[\w$.]*+(<)?|(<))", masked):
        sigil, dialect = found[1], found[2]
        if dialect in known or found.start() < layout_end:
            continue
        if dialect == DATA_LAYOUT.encode():
            layout_end = closer(masked, found.end() - 1) if found[3] or found[4] else 0
        elif is_known_dialect(dialect.decode(), context):
            known.add(dialect)
        else:
            kind = "type" if sigil == b"!" else "attribute"
            advice = "pass --allow-unregistered-dialect to read it all the same"
            raise Malformed(f"this {kind} is of the unregistered dialect '{dialect.decode()}'; {advice}", found.start())


def refuse_unknown_ops(module: Any, name: str) -> None:
    """Raise an InputError at the first op of an unknown dialect, other than those of Enzyme that dfx knows."""
    accepted = set(OPS)
    for op in all_ops(module.operation):
        if (op_name := real_name(op.name)) not in accepted:
            if not is_known_dialect(op_name.partition(".")[0], module.context):
                raise unregistered_error(op_name, file_position(op.location) or Location(name))
            accepted.add(op_name)
