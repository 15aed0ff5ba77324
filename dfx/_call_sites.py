"""Positions in one call of a function, for the elements that are solved for each call site.

This is the call-string approach (Sharir and Pnueli, 1981). Only small functions that are not recursive get a context,
so the work is that of inlining them, and the strings need no bound of their own.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from dfx._errors import Location
from dfx._facts import Facts
from dfx.dialects import Flow, FlowKind, Slot
from dfx.ir import Op


class InCall(NamedTuple):
    """A position of a callee, in the runs that come through `calls`, of which the outermost is first."""

    calls: tuple[Op, ...]
    position: Any

    @classmethod
    def of(cls, calls: tuple[Op, ...], key: Any) -> Any:
        """`key` in those runs. With no calls, it is `key` itself."""
        if isinstance(key, InCall):
            return cls((*calls, *key.calls), key.position)
        return cls(calls, key) if calls else key

    @property
    def location(self) -> Location | None:
        return getattr(self.position, "location", None)

    def __str__(self) -> str:
        lines = " from line ".join(str(call.location.line) for call in reversed(self.calls))
        return f"{self.position} in the call at line {lines}"


class CallSites:
    """Which functions are worth solving for each call. Get it with `facts.shared`."""

    def __init__(self, facts: Facts) -> None:
        self._explorer = facts.explorer
        self._answers: dict[tuple[Op, int], bool] = {}

    def source_of(self, flow: Flow, calls: tuple[Op, ...], most_ops: int) -> Any:
        """The key of the source of a flow whose target is in the runs that come through `calls`."""
        source = flow.source
        if flow.kind is FlowKind.CALL:
            return InCall.of(calls[:-1], source)
        if not isinstance(source, Slot):
            return InCall.of(calls, source)
        is_apart = flow.kind is FlowKind.RESULT and self._is_solved_apart(source.op, most_ops)
        return InCall((*calls, flow.op), source) if is_apart else source

    def _is_solved_apart(self, function: Op, most_ops: int) -> bool:
        """Whether it is small, and may be reached in more than one way."""
        if (function, most_ops) not in self._answers:
            explorer, calls = self._explorer, self._explorer.calls_to(function)
            caller = calls[0].function if calls else None
            self._answers[function, most_ops] = self._is_small(function, most_ops) and (
                len(calls) > 1 or explorer.is_open(function) or bool(caller and self._is_solved_apart(caller, most_ops))
            )
        return self._answers[function, most_ops]

    def _is_small(self, function: Op, most_ops: int) -> bool:
        """With its callees inlined. A recursive function never is."""
        bodies, count = [function], 0
        for body in bodies:
            ops = body.walk()
            if (count := count + len(ops)) > most_ops:
                return False
            bodies += (callee for op in ops if (callee := self._explorer.callee(op)))
        return function.has_body
