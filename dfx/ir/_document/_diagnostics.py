"""MLIR's diagnostics as errors that point into the user's file and say what to do."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from dfx._errors import InputError, Location
from dfx.ir._document._bindings import ir

Placer = Callable[[Location], Location]

_LONGEST_MESSAGE = 2_000  # MLIR quotes attributes whole, weights too
_GENERIC_FORM = "print the file in generic form (--mlir-print-op-generic) with the tool that wrote it"


def file_position(location: Any) -> Location | None:
    """The first place in a file that an MLIR location names."""
    pending = [location]
    while pending:
        location = pending.pop()
        if type(location) is ir.Location:  # that of a diagnostic does not come as its own class
            location = ir.Location.from_attr(location.attr, location.context)
        if isinstance(location, ir.FileLineColLoc):
            try:
                return Location(location.filename, location.start_line, location.start_col)
            except UnicodeError:
                return None
        if isinstance(location, ir.NameLoc):
            pending.append(location.child_loc)
        elif isinstance(location, ir.CallSiteLoc):
            pending.append(location.callee)
        elif isinstance(location, ir.FusedLoc):
            pending += reversed(location.locations)
    return None


def op_error(op: Any, message: str, name: str) -> InputError:
    return InputError(f"'{op.name}' op {message}", file_position(op.location) or Location(name))


def unregistered_error(op_name: str, location: Location) -> InputError:
    return InputError(f"'{op_name}' is not an op that dfx knows; {_ALLOW_IT}", location)


_ALLOW_IT = "pass --allow-unregistered-dialect to read it as an op that may do anything"


def message_of(diagnostic: Any) -> str:
    try:
        message: str = diagnostic.message
    except UnicodeDecodeError as error:
        message = error.object.decode(errors="backslashreplace")
    return message if len(message) <= _LONGEST_MESSAGE else f"{message[:_LONGEST_MESSAGE]}..."


def input_error(error: Any, name: str, place: Placer = lambda position: position, advice: str = "") -> InputError:
    """The first diagnostic of an `MLIRError`, with those of its notes that point somewhere else."""
    if not error.error_diagnostics:
        return InputError("MLIR cannot read the file, and gives no reason", Location(name))
    first = error.error_diagnostics[0]
    position = file_position(first.location)
    lines = [_explained(message_of(first), advice)]
    for note in first.notes:
        text, at = message_of(note), file_position(note.location)
        if at and not text.startswith("see current operation"):
            lines.append(f"{place(at)}: note: {text}")
    return InputError("\n".join(lines), place(position) if position else Location(name))


def _explained(message: str, advice: str) -> str:
    unknown = re.match(r"Dialect `[^']*' not found for custom op '([^']*)'|custom op '([^']*)' is unknown", message)
    if unknown:
        return (
            f"cannot read the op '{unknown[1] or unknown[2]}', as dfx does not know its syntax; "
            f"{_GENERIC_FORM}, and pass --allow-unregistered-dialect"
        )
    if unregistered := re.match(r"unregistered operation '([^']*)' found in dialect", message):
        return f"'{unregistered[1]}' is not an op of the MLIR version that dfx reads, though its dialect is"
    if "allow-unregistered-dialect" in message:
        cause = re.split(r"\. If this is intended|; if this is intended", message)[0]
        return f"{cause}; pass --allow-unregistered-dialect to read it all the same"
    return message + advice


def other_version_advice(op_name: str) -> str:
    return f"; if another version of MLIR wrote this '{op_name}', {_GENERIC_FORM}"
