"""The limits of a run, and what it says on reaching one.

Memory alone is not enough: `n(x + y) :- n(x), n(y)` would take years to fill it, and a lattice that never settles needs
none. So a recursion that may never end also has a limit on its work. Work is counted, not timed, so a faster machine
gives the same answer. A recursion that only moves existing values about always ends, and is exempt.
"""

from __future__ import annotations

import os
import resource
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from dfx._errors import DfxError, Location
from dfx.datalog._checking.clauses import Atom, Clause, Construct, Test, flowing_from, matched_variables, variables
from dfx.datalog._checking.strata import is_recursive
from dfx.datalog._core.engine import Stopped
from dfx.datalog._core.library import C

MAX_WORK = 20_000_000_000
_LARGEST_LIMIT = 2**62
_MEMORY_SHARE = 2  # the default limit is the machine's memory divided by this
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class LimitError(DfxError):
    """The rules need more than a limit allows, most likely because a recursion never ends."""


class Limits(NamedTuple):
    memory: int
    """In bytes."""
    work: int
    tuples: int | None

    def error(self, stop: Stopped, subject: str, at: Location | None) -> LimitError:
        if stop.status == C.TABLE_IS_FULL:
            return LimitError(f"{subject} has more rows or values than the engine can number", at)
        excess, flag = {
            C.OUT_OF_MEMORY: (f"needs more memory than the limit of {self.memory / 2**20:,.0f} MiB", "memory"),
            C.TOO_MUCH_WORK: (f"still grows after the limit of {self.work:,} steps of work", "work"),
            C.TOO_MANY_ROWS: (f"grew past the limit of {self.tuples or 0:,} tuples", "tuples"),
        }[stop.status]
        return LimitError(f"{subject} {excess}; if that is intended, raise the limit with --max-{flag}", at)

    @contextmanager
    def blaming(self, subject: str, at: Location | None = None) -> Iterator[None]:
        """Report a limit that the block reaches as one that `subject` has reached."""
        try:
            yield
        except Stopped as stop:
            raise self.error(stop, subject, at) from None


def new_limits(memory: int | None, work: int, tuples: int | None) -> Limits:
    """A user's limits, as integers that the core can hold."""

    def fitted(limit: int) -> int:
        return max(0, min(int(limit), _LARGEST_LIMIT))

    memory = _default_memory() if memory is None else memory
    return Limits(fitted(memory), fitted(work), None if tuples is None else fitted(tuples))


def _default_memory() -> int:
    """A share of what the machine, the container or `ulimit -v` allows."""
    allowed = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    if (address_space := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        allowed.append(address_space)
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError), open(path, "rb") as file:
            allowed.append(int(file.read()))
    return min(allowed) // _MEMORY_SHARE


def peak_memory() -> int:
    """The most bytes that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def invents_values(clause: Clause, stratum: Collection[str]) -> bool:
    """Whether `clause` is recursive and can put a value in its head that no relation held."""
    if not is_recursive(clause, stratum) or all(isinstance(goal, Atom | Test) for goal in clause.body):
        return False
    constants = {goal.result for goal in clause.body if isinstance(goal, Construct) and not goal.terms}
    return not flowing_from(matched_variables(clause.body) | constants, clause.body).issuperset(variables(clause.head))
