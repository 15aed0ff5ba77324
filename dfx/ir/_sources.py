"""The place in a user's model that an op's `loc(...)` points at."""

from __future__ import annotations

from typing import Any

from dfx._errors import Location
from dfx.ir._document import ir


def source_of(location: Any, own_file: str) -> Location | None:
    """The innermost file position in `location` that is not in the IR file itself."""
    pending = [location]
    while pending:
        location = pending.pop()
        if isinstance(location, ir.FileLineColLoc):
            if location.filename != own_file:
                return Location(location.filename, location.start_line, location.start_col)
        elif isinstance(location, ir.NameLoc):
            pending.append(location.child_loc)
        elif isinstance(location, ir.CallSiteLoc):
            pending += (location.caller, location.callee)
        elif isinstance(location, ir.FusedLoc):
            pending += reversed(location.locations)
    return None
