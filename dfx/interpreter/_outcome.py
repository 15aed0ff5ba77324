"""What a run comes to, in a form that can be compared between two programs."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from dfx._errors import DfxError

ASSERTION, OUT_OF_FUEL, UNINITIALIZED = "assertion", "out of fuel", "uninitialized"


class Trap(Exception):
    """Stops a run. Its argument is the kind, as `Outcome.trap` gives it."""


class Unsupported(DfxError):
    """The interpreter does not know an op or a type. This is never an outcome, so that it cannot hide a difference."""


class Outcome(NamedTuple):
    trap: str | None
    """Why it stopped early: "assertion", "out of fuel", or undefined behaviour such as "use after free"."""
    results: tuple[Any, ...]
    """Numbers, with "nan" and "-0.0" for those two. A memref is the tuple of its elements, with None for one unset."""
    memory: tuple[Any, ...]
    """The contents of each memref argument, or "freed"."""
    trace: tuple[Any, ...]
    """Each call of a declaration, as its name followed by its arguments."""
    leaks: int
    """The heap buffers that were neither freed nor left reachable from a result, an argument or a global."""
    globals: Mapping[str, Any] = {}
    """The contents of each global, by its name."""
    fuel_used: int = 0
    has_poison: bool = False
    """Whether an op gave poison, which stands for any value."""
    tolerance: float = 0.0
    """How far its floats may be off, after a fast-math flag or a function such as `exp`."""

    @property
    def is_defined(self) -> bool:
        """Whether MLIR gives the run just this one meaning."""
        return self.trap in (None, ASSERTION) and not self.has_poison

    def agrees_with(self, before: Outcome) -> bool:
        """Whether a rewrite may turn a program with the outcome `before` into one with this outcome.

        A run that stops must still stop after the same calls, but its memory and which of two traps comes first
        are free. The interpreter cannot tell a long run from an endless one, so fuel only bounds the trace.
        """
        if before.trap == UNINITIALIZED:  # any contents would have been right
            return True
        tolerance = before.tolerance
        if OUT_OF_FUEL in (self.trap, before.trap):
            shared = min(len(self.trace), len(before.trace))
            return self.trap == before.trap and _refines(self.trace[:shared], before.trace[:shared], tolerance)
        if before.trap:
            return self.trap is not None and _refines(self.trace, before.trace, tolerance)
        kept = [name for name in before.globals if name in self.globals]  # a rewrite may remove one
        seen, expected = (
            (each.results, each.memory, each.trace, *map(each.globals.get, kept)) for each in (self, before)
        )
        return self.trap is None and _refines(seen, expected, tolerance) and self.leaks <= before.leaks


def _refines(after: Any, before: Any, tolerance: float) -> bool:
    """Whether the two are equal, where an element that was unset before may now be anything."""
    if before is None or after == before:
        return True
    if isinstance(before, tuple) and isinstance(after, tuple) and len(before) == len(after):
        return all(_refines(*pair, tolerance) for pair in zip(after, before, strict=True))
    if tolerance and all(isinstance(each, float) or each == "-0.0" for each in (after, before)):
        return math.isclose(float(after), float(before), rel_tol=tolerance, abs_tol=tolerance)
    return False
