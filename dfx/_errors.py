"""The errors that dfx raises on purpose, and the places that they point at."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple


class Location(NamedTuple):
    """A place in a file. Lines and columns count from 1; 0 means not known."""

    file: str
    line: int = 0
    column: int = 0

    def __str__(self) -> str:
        return ":".join([self.file, *(str(number) for number in (self.line, self.column) if number)])


class DfxError(Exception):
    """A problem that the user can act on. `str()` gives `file:line:col: error: message`."""

    def __init__(self, message: str, location: Location | None = None) -> None:
        super().__init__(message, location)
        self.message = message
        self.location = location

    def __str__(self) -> str:
        return f"{self.location or 'dfx'}: error: {self.message}"


class InputError(DfxError):
    """A file, or a name given for something in it, cannot be read."""


class OutputError(DfxError):
    """A result cannot be written. Whatever was at the destination is still there."""


class EditError(DfxError):
    """A rewrite cannot be done, or a plan would leave the program broken."""


class StaleError(DfxError):
    """An op, a value or a fact was used after the program it came from was edited."""


def suggest(name: str, known: list[str], cutoff: float = 0.5) -> str:
    """Return "; did you mean ...?" with the closest names in `known`, or "" if none is close."""
    import difflib

    close = difflib.get_close_matches(name, list(dict.fromkeys(known)), n=3, cutoff=cutoff)
    return f"; did you mean {' or '.join(close)}?" if close else ""


def describe(error: BaseException) -> str:
    """Format an exception on one line, with its innermost frame outside dfx and, if possible, outside libraries."""
    import traceback

    problem = error.message if isinstance(error, DfxError) else f"{type(error).__name__}: {error}".removesuffix(": ")
    places = [
        Location(frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if (package := frame.f_globals.get("__name__", "").partition(".")[0]) not in ("dfx", "analyses", "rewrites")
        and package not in sys.stdlib_module_names
    ]
    own = [place for place in places if "-packages" not in place.file and not place.file.startswith("<")]
    return f"{problem} (raised at {own[-1] if own else places[0]})" if places else problem


@contextmanager
def blamed(culprit: object, location: Location | None = None) -> Iterator[None]:
    """Turn an exception from a plugin's code into a DfxError that names `culprit`."""
    try:
        yield
    except (DfxError, MemoryError, BrokenPipeError):
        raise
    except Exception as error:
        raise DfxError(f"in {culprit}: {describe(error)}", location) from error
