"""The place in a user's model that an op's `loc(...)` points at."""

from __future__ import annotations

import enum
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from dfx._errors import Location
from dfx.ir._bindings import ir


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


@lru_cache(maxsize=1024)
def _origin(file: str) -> _Origin:
    path = file.replace("\\", "/")
    return next((origin for origin, pattern in _ORIGINS if re.search(pattern, path)), _Origin.USER)


def _positions(location: Any) -> Iterator[Location]:
    """Callees before their callers. Inlining shares the parts of locations, so each is entered once."""
    pending, seen = [location], set()
    while pending:
        location = pending.pop()
        if (key := hash(location.attr)) in seen:
            continue
        seen.add(key)
        if isinstance(location, ir.FileLineColLoc):
            yield Location(location.filename, location.start_line, location.start_col)
        elif isinstance(location, ir.NameLoc):
            pending.append(location.child_loc)
        elif isinstance(location, ir.CallSiteLoc):
            pending += (location.caller, location.callee)
        elif isinstance(location, ir.FusedLoc):
            pending += reversed(location.locations)
