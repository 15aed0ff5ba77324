"""The last application of the transfer function at each op and edge, with the faults that it met.

Solving, replaying and reporting all come by the same op with the same state, so only the first does the work.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from analyses.ownership._memory import Finding
from analyses.ownership._needed import followed_callee
from analyses.ownership._states import UNREACHABLE, State
from analyses.ownership._transfer import Transfer
from dfx import Facts
from dfx.dialects import Role
from dfx.explorer import Edge
from dfx.ir import Op


class Outcome(NamedTuple):
    before: State
    exits: State
    """That of the callee, for a call that is followed."""
    after: State
    findings: tuple[Finding, ...]


class Steps:
    """One thread at a time may use it, so `facts.shared(Steps)` is for code that the solver runs."""

    def __init__(self, facts: Facts) -> None:
        self._facts, self.transfer = facts, Transfer(facts)
        self._last: dict[Op | Edge, Outcome] = {}

    def through(self, op: Op, state: State, summary: Callable[[Op], State]) -> Outcome:
        """`summary` gives the state at the exits of a call's callee."""
        is_call = self._facts.explorer.role(op) is Role.CALL and followed_callee(self._facts, op)
        exits = summary(op) if is_call and state is not UNREACHABLE else UNREACHABLE
        last = self._last.get(op)
        if last and last.before.equals(state) and last.exits.equals(exits):
            return last
        self.transfer.log.clear()
        after = self.transfer.through(op, state, exits)
        last = self._last[op] = Outcome(state, exits, after, tuple(self.transfer.log))
        return last

    def along(self, edge: Edge, state: State) -> Outcome:
        last = self._last.get(edge)
        if last and last.before.equals(state):
            return last
        self.transfer.log.clear()
        after = self.transfer.along(edge, state)
        last = self._last[edge] = Outcome(state, UNREACHABLE, after, tuple(self.transfer.log))
        return last
