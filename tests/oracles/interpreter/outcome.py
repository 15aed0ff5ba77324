"""What a run comes to, in a form that can be compared between two programs."""

from typing import NamedTuple


class Trap(Exception):
    """The program stops. The first argument is the kind, as `Outcome.trap` gives it."""


class Unsupported(Exception):
    """The interpreter does not know an op. This is never an outcome, so that it cannot hide a difference."""


class Outcome(NamedTuple):
    trap: str | None
    """None, "assertion", "division by zero", "overflow", "out of bounds", "negative size", "bad step", "bad cast",
    "use after free", "double free", "invalid free", "uninitialized", "unreachable" or "out of fuel"."""
    results: tuple
    """Numbers, with "nan" for NaN, and for a memref the tuple of its elements. Empty after a trap."""
    memory: tuple
    """The elements of each memref argument and then of each global; "freed" for one that is."""
    trace: tuple
    """Each call to a declaration, as its name followed by its arguments."""
    leaks: int
    """The heap buffers that were neither freed nor left reachable from a result, an argument or a global."""

    def agrees_with(self, before):
        """Whether a rewrite may turn a program with the outcome `before` into one with this outcome.

        A run that stops must still stop after the same calls, but its memory and which of two traps comes first
        are free. The interpreter cannot tell a long run from an endless one, so fuel only bounds the trace.
        """
        if before.trap == "uninitialized":  # any contents would have been right
            return True
        if "out of fuel" in (self.trap, before.trap):
            shared = min(len(self.trace), len(before.trace))
            return self.trap == before.trap and self.trace[:shared] == before.trace[:shared]
        if before.trap:
            return self.trap is not None and self.trace == before.trace
        return self._replace(leaks=0) == before._replace(leaks=0) and self.leaks <= before.leaks
