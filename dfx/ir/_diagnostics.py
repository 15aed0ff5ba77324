"""MLIR's diagnostics and locations, translated into errors and positions in the user's files."""

from __future__ import annotations

import enum
import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import Any, NamedTuple

from dfx._errors import InputError, Location
from dfx.ir._bindings import ir
from dfx.ir._guards.disguise import PREFIX, real_name

_LONGEST_MESSAGE = 2_000  # MLIR quotes attributes whole, weights too
_MOST_LOCATION_PARTS = 1_000
TAG_PREFIX = "dfx.op."
"""Starts the names that `_tags` wraps locations in, which say nothing about the model."""
_GENERIC_FORM = "print the file in generic form (--mlir-print-op-generic) with the tool that wrote it"


class MlirError(Exception):
    """The first error that MLIR reported, at a position in the text that it was given."""

    def __init__(
        self, message: str, position: Location | None, notes: Sequence[tuple[str, Location | None]] = ()
    ) -> None:
        super().__init__(message)
        self.message = message
        self.position = position
        self.notes = notes


def op_error(op: Any, message: str, name: str) -> InputError:
    return InputError(f"'{real_name(op.name)}' op {message}", file_position(op.location) or Location(name))


def unregistered_error(op_name: str, location: Location) -> InputError:
    advice = "pass --allow-unregistered-dialect to read it as an op that may do anything"
    return InputError(f"'{op_name}' is an unregistered op; {advice}", location)


def diagnosed(context: Any, action: Callable[[], Any]) -> Any:
    """Run `action`, which parses or verifies, and raise MlirError if it raises MLIRError or returns False.

    The bindings' own MLIRError cannot be made when a message quotes bytes that are not UTF-8.
    """
    errors: list[MlirError] = []

    def record(diagnostic: Any) -> bool:
        if diagnostic.severity == ir.DiagnosticSeverity.ERROR and not errors:
            notes = [(_message_of(note), file_position(note.location)) for note in diagnostic.notes]
            errors.append(MlirError(_message_of(diagnostic), file_position(diagnostic.location), notes))
        return True

    handler = context.attach_diagnostic_handler(record)
    context.emit_error_diagnostics = True
    try:
        outcome = action()
    except ir.MLIRError:
        outcome = False
    finally:
        context.emit_error_diagnostics = False
        handler.detach()
    if outcome is False:
        raise errors.pop() if errors else MlirError("MLIR cannot read it, and gives no reason", None)
    return outcome


def _message_of(diagnostic: Any) -> str:
    try:
        message: str = diagnostic.message.replace(PREFIX, "")
    except (UnicodeError, RuntimeError):
        return "this is not valid, and MLIR's reason quotes a name that is not UTF-8"
    return message if len(message) <= _LONGEST_MESSAGE else f"{message[:_LONGEST_MESSAGE]}..."


def input_error(
    error: MlirError, name: str, place: Callable[[Location], Location] = lambda position: position, advice: str = ""
) -> InputError:
    """An error as the user reads it, with those of its notes that have a position. `place` maps those to the file."""
    lines = [_explained(error.message, advice)]
    for text, at in error.notes:
        if at and at.line and not text.startswith(("see current operation", "Available dialects")):
            lines.append(f"{place(at)}: note: {text}")
    return InputError("\n".join(lines), place(error.position) if error.position else Location(name))


def _explained(message: str, advice: str) -> str:
    if foreign := re.match(
        r"Dialect `[^']*' not found for custom op '([^']*)'|custom op '(llvm\..*?)' is unk", message
    ):
        return (
            f"cannot read the op '{foreign[1] or foreign[2]}', as dfx does not know its syntax; "
            f"{_GENERIC_FORM}, and pass --allow-unregistered-dialect"
        )
    if missing := re.match(r"custom op '([^']*)' is unknown|unregistered operation '([^']*)' found in", message):
        op_name = missing[1] or missing[2]
        return (
            f"cannot read the op '{op_name}': the MLIR that dfx uses has no such op, in generic form either; "
            "have the tool that wrote it turn it into other ops"
            + (" (--linalg-generalize-named-ops)" if op_name.startswith("linalg.") else "")
        )
    if "allow-unregistered-dialect" in message:
        cause = re.split(r"\. If this is intended|; if this is intended", message)[0]
        return f"{cause}; pass --allow-unregistered-dialect to read it anyway"
    return message + advice


def other_version_advice(op_name: str) -> str:
    return f"; if another version of MLIR wrote this '{op_name}', {_GENERIC_FORM}"


class _Origin(enum.IntEnum):
    """Whose file a position is in, the most useful to the user first."""

    USER = enum.auto()
    PACKAGE = enum.auto()
    MLIR = enum.auto()
    FRAMEWORK = enum.auto()


_INSTALLED = r"(^|/)(site|dist)-packages/"
_ORIGINS = (
    (_Origin.MLIR, r"\.mlir(bc)?$|^(-|<stdin>)$"),
    (_Origin.FRAMEWORK, rf"{_INSTALLED}(jax|jaxlib|torch|tensorflow|iree)/|(^|/)jax/_src/|^<frozen |^<eval_with_key>"),
    (_Origin.PACKAGE, _INSTALLED),
    (_Origin.FRAMEWORK, r"(^|/)lib/python3[.\d]*/"),
)


class Provenance(NamedTuple):
    """All that an op's `loc(...)` says about where it came from."""

    frames: tuple[Location, ...] = ()
    """The stack of calls that made it, innermost first."""
    library: Location | None = None
    """The innermost frame in an installed package, such as transformers, if the user's own code called that."""
    name: str | None = None
    """Such as the scope that JAX gives, as in `loc("jit(f)/Encoder/add"(...))`."""


def source_of(location: Any, own_file: str) -> Location | None:
    """The innermost position in the user's own code; failing that, the best there is outside the IR file itself."""
    best: tuple[_Origin, Location] | None = None
    for position in _positions(location):
        if position.file != own_file and position.line:
            if (origin := _origin(position.file)) is _Origin.USER:
                return position
            if best is None or origin < best[0]:
                best = origin, position
    return best[1] if best else None


def provenance_of(location: Any, own_file: str) -> Provenance:
    frames = tuple(each for each in _frames(location) if each.file != own_file and each.line)
    called = list(takewhile(lambda frame: _origin(frame.file) is not _Origin.USER, frames))
    in_packages = (frame for frame in called if _origin(frame.file) is _Origin.PACKAGE)
    return Provenance(frames, next(in_packages, None) if len(called) < len(frames) else None, _name(location))


def _name(location: Any) -> str | None:
    location = _downcast(location)
    while isinstance(location, ir.CallSiteLoc) or (isinstance(location, ir.FusedLoc) and location.locations):
        location = _downcast(location.callee if isinstance(location, ir.CallSiteLoc) else location.locations[0])
    if not isinstance(location, ir.NameLoc):
        return None
    return _name(location.child_loc) if location.name_str.startswith(TAG_PREFIX) else location.name_str


def _frames(location: Any) -> Iterator[Location]:
    """Callees before their callers, and of ops that were fused only the first.

    A wrapper's line can be on a stack many times, so shared parts are entered again, up to a limit.
    """
    pending = [location]
    for _ in range(_MOST_LOCATION_PARTS):
        if not pending:
            return
        location = _downcast(pending.pop())
        if isinstance(location, ir.FileLineColLoc):
            yield Location(location.filename, location.start_line, location.start_col)
        elif isinstance(location, ir.NameLoc):
            pending.append(location.child_loc)
        elif isinstance(location, ir.CallSiteLoc):
            pending += (location.caller, location.callee)
        elif isinstance(location, ir.FusedLoc):
            pending += location.locations[:1]


def _downcast(location: Any) -> Any:
    """The bindings do not downcast the location of a diagnostic."""
    return ir.Location.from_attr(location.attr, location.context) if type(location) is ir.Location else location


@lru_cache(maxsize=1024)
def _origin(file: str) -> _Origin:
    path = file.replace("\\", "/")
    return next((origin for origin, pattern in _ORIGINS if re.search(pattern, path)), _Origin.USER)


def is_in_framework(position: Location) -> bool:
    """Whether it is a line of torch, JAX or the like, which says nothing about the user's model."""
    return _origin(position.file) is _Origin.FRAMEWORK


def file_position(location: Any) -> Location | None:
    """The first place in a file that an MLIR location names."""
    return next(_positions(location), None)


def _positions(location: Any) -> Iterator[Location]:
    places = (each for each in parts_of(location) if isinstance(each, ir.FileLineColLoc))
    return (Location(each.filename, each.start_line, each.start_col) for each in places)


def parts_of(location: Any, is_leaf: Callable[[Any], bool] = lambda _: False) -> Iterator[Any]:
    """Callees before their callers. Inlining shares the parts of locations, so each is entered once."""
    pending, seen = [location], set()
    while pending:
        location = pending.pop()
        if (key := hash(location.attr)) in seen:
            continue
        seen.add(key)
        yield (location := _downcast(location))
        if is_leaf(location):
            continue
        if isinstance(location, ir.NameLoc):
            pending.append(location.child_loc)
        elif isinstance(location, ir.CallSiteLoc):
            pending += (location.caller, location.callee)
        elif isinstance(location, ir.FusedLoc):
            pending += reversed(location.locations)
