"""Which functions can be running at the same time."""

from __future__ import annotations

from collections.abc import Collection

from dfx import Facts
from dfx.graphs import reachable
from dfx.ir import Op


class Calls:
    """Get it with `facts.shared(Calls)`."""

    def __init__(self, facts: Facts) -> None:
        self._explorer = facts.explorer

    def active_with(self, function: Op | None) -> Collection[Op | None]:
        """It, and the functions that may be waiting for it to return."""
        return reachable([function], self._callers)

    def leading_to(self, function: Op | None, caller: Op | None) -> list[Op]:
        """The calls in `caller` during which `function` may run."""
        callees = filter(None, self.active_with(function))
        return [call for callee in callees for call in self._explorer.calls_to(callee) if call.function is caller]

    def _callers(self, function: Op | None) -> list[Op | None]:
        return [call.function for call in self._explorer.calls_to(function)] if function else []
