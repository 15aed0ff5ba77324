"""Parses text into a module whose locations point back into that text.

Some dialects that the bindings lack need no `--allow-unregistered-dialect`: the attributes of `dlti`, which every
module from LLVM has; the ops of Enzyme that dfx knows; and any attribute or type in a file that uses Enzyme. MLIR has
one switch for all of these, so such a file is parsed with the switch on, and everything else is refused here.
"""

from __future__ import annotations

import os
import re
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from dfx._errors import InputError, Location
from dfx.ir._bindings import all_ops, ir, is_known_dialect
from dfx.ir._diagnostics import (
    MlirError,
    diagnosed,
    file_position,
    input_error,
    other_version_advice,
    unregistered_error,
)
from dfx.ir._document.weights import without_weights
from dfx.ir._enzyme import OPS, Spelling
from dfx.ir._guards.disguise import disguising_edits, real_name
from dfx.ir._text import Malformed, Source, closer, line_and_column, mask

_UNNAMED = "-"  # what MLIR calls a text that it did not read from a file
_CHUNK = 1 << 20


class Parsed(NamedTuple):
    module: Any
    source: Source  # what MLIR read
    spelling: Spelling | None  # None if the text has nothing of Enzyme's
    is_placed: bool  # whether the module's locations already have the user's file and columns


def parse(text: bytes, name: str, context: Any, *, may_reopen: bool = False) -> Parsed:
    """Parse and verify `text`. With `may_reopen`, MLIR reads it from the file `name` if that is the same."""
    source, spelling, syntax = Source(text), None, without_weights(text).text
    try:
        if uses_enzyme(syntax):
            from dfx.ir._enzyme.syntax import to_generic_form

            context.allow_unregistered_dialects = True
            edits, spelling = to_generic_form(text)
            source = source.edited(edits)
        elif not context.allow_unregistered_dialects and uses_data_layout(syntax):
            refuse_unknown_attributes(text, context)
            context.allow_unregistered_dialects = True
    except Malformed as error:
        raise malformed_error(error, text, name) from None
    if context.allow_unregistered_dialects:
        with suppress(Malformed):  # MLIR says which bracket is never closed
            source = source.edited(disguising_edits(source.text, context))
    # Locations get a file name only if MLIR opens the file itself, and setting each one afterwards is slow.
    reopen = may_reopen and source.text is text and _file_holds(name, text)
    parser = partial(ir.Module.parseFile, name) if reopen else partial(ir.Module.parse, source.text)
    try:
        return Parsed(diagnosed(context, partial(parser, context)), source, spelling, reopen)
    except MlirError as error:
        from dfx.ir._old_syntax import parse_repaired

        outcome, source = parse_repaired(source, error, context)
    if isinstance(outcome, MlirError):
        raise _parse_error(outcome, source, name)
    return Parsed(outcome, source, spelling, is_placed=False)


def malformed_error(error: Malformed, text: bytes, name: str) -> InputError:
    return InputError(error.message, Location(name, *line_and_column(text, error.offset)))


def place_locations(parsed: Parsed, name: str) -> None:
    """Give the locations that the parser made the user's file name and columns."""
    context, users_column = parsed.module.context, parsed.source.users_column
    file_name = name.encode(errors="replace").decode()
    explicit = {
        (int(line), int(column)) for line, column in re.findall(rb'"-":(\d{1,10}):(\d{1,10})', parsed.source.text)
    }
    in_a_file, new_location = ir.FileLineColLoc, ir.Location.file

    def placed(location: Any) -> Any:
        if isinstance(location, in_a_file) and location.filename == _UNNAMED:
            line, column = location.start_line, location.start_col
            if (line, column) not in explicit:
                return new_location(file_name, line, line and users_column(line, column), context)
        return location

    for op in all_ops(parsed.module.operation):
        op.location = placed(op.location)
        if len(regions := op.regions):
            for region in regions:
                for block in region.blocks:
                    for argument in block.arguments:
                        argument.set_location(placed(argument.location))


def _file_holds(name: str, text: bytes) -> bool:
    try:
        name.encode()
        if name == _UNNAMED or not os.path.isfile(name) or os.path.getsize(name) != len(text):
            return False
        with open(name, "rb") as file:
            return all(text.startswith(file.read(_CHUNK), start) for start in range(0, len(text), _CHUNK))
    except (OSError, ValueError):
        return False


def _parse_error(error: MlirError, source: Source, name: str) -> InputError:
    def place(position: Location) -> Location:
        if position.file not in (_UNNAMED, name):
            return position
        return Location(name, position.line, position.line and source.users_column(position.line, position.column))

    at = error.position
    if at and error.message.startswith("operation being parsed with an unregistered dialect"):
        quoted = re.search(rb'"([^"]*)"\s*$', source.line(at.line)[: at.column - 1])
        if quoted:
            return unregistered_error(quoted[1].decode(errors="replace"), place(at._replace(column=quoted.start() + 1)))
    op_name = _op_with_wrong_syntax(error.message, at, source)
    return input_error(error, name, place, other_version_advice(op_name) if op_name else "")


def _op_with_wrong_syntax(message: str, position: Location | None, source: Source) -> str | None:
    """The op in custom form that a syntax error is about. MLIR names it only in some messages."""
    if named := re.match(r"custom op '([^']+)'", message):
        return named[1]
    if position is None or not message.startswith(("expected", "unexpected", "invalid properties")):
        return None
    line = source.line(position.line)[: position.column]
    op = re.match(rb"\s*(?:%[^=]*=\s*)?([a-z_]\w*\.[\w.]+)", mask(line))
    return op[1].decode() if op else None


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
            advice = "pass --allow-unregistered-dialect to read it anyway"
            raise Malformed(
                f"this {kind} belongs to the unregistered dialect '{dialect.decode()}'; {advice}", found.start()
            )


def refuse_unknown_ops(module: Any, name: str) -> None:
    """Raise an InputError at the first op of an unknown dialect, other than those of Enzyme that dfx knows."""
    accepted = set(OPS)
    for op in all_ops(module.operation):
        if (op_name := real_name(op.name)) not in accepted:
            if not is_known_dialect(op_name.partition(".")[0], module.context):
                raise unregistered_error(op_name, file_position(op.location) or Location(name))
            accepted.add(op_name)
