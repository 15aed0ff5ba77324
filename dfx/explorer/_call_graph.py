"""The call graph: which functions call which, directly and through others."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property

from dfx.graphs import components, reachable
from dfx.ir import Op


class CallGraph:
    """The graph of direct calls. A function for which `explorer.is_open` holds may have other, unseen callers.

    `calls` gives the calls of each function. `launches` gives those ops that run it on copies of their operands.
    """

    def __init__(self, calls: Mapping[Op, Sequence[Op]], launches: Mapping[Op, Sequence[Op]]) -> None:
        self._calls, self._launches = calls, launches

    def callers(self, function: Op) -> list[Op]:
        """The functions that have a call of `function`."""
        return list(dict.fromkeys(call.function for call in self._calls.get(function, ()) if call.function))

    def callees(self, function: Op) -> Sequence[Op]:
        """The functions that `function` has a call of."""
        return self._callees.get(function, ())

    def transitive_callers(self, *functions: Op) -> Collection[Op]:
        """`functions`, and every function that may be waiting for one of them to return. The nearest come first."""
        return reachable(functions, self.callers).keys()

    def transitive_callees(self, *functions: Op) -> Collection[Op]:
        """`functions`, and every function that may run before one of them returns. The nearest come first."""
        return reachable(functions, self.callees).keys()

    def with_calls(self, ops: Iterable[Op]) -> list[Op]:
        """`ops`, and every call during which one of them may run."""
        return list(reachable(ops, lambda op: self._calls.get(op.function, ()) if op.function else ()))

    @cached_property
    def _recursive(self) -> Collection[Op]:
        """The functions on a cycle of calls or launches."""

        def starters(function: Op) -> list[Op]:
            launchers = [launch.function for launch in self._launches.get(function, ()) if launch.function]
            return self.callers(function) + launchers

        found = components([*self._calls, *self._launches], starters)
        return {function for members, is_cycle in found if is_cycle for function in members}

    def roots(self, functions: Iterable[Op]) -> set[Op]:
        """Those of `functions` that are not called, or only from a cycle of calls that they are on."""
        found = set()
        for members, _ in components(functions, self.callers):
            cycle = set(members)
            if all(call.function in cycle for member in members for call in self._calls.get(member, ())):
                found |= cycle
        return found

    @cached_property
    def _callees(self) -> dict[Op, list[Op]]:
        callees: dict[Op, list[Op]] = {}
        for function in self._calls:
            for caller in self.callers(function):
                callees.setdefault(caller, []).append(function)
        return callees
