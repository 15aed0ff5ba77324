"""The liveness of buffers."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import dfx
from analyses.liveness._names import Buffer, Names
from dfx import Facts
from dfx.explorer import Edge, EdgeKind
from dfx.ir import Op, Value
from dfx.solver import Map, SetOf


class LiveBuffers(dfx.Backward[Any]):
    """For each live buffer, the live values that may point into it, and any op that lets code out of sight reach it."""

    name = "buffer_liveness"
    lattice = Map(object, SetOf(object))

    def transfer(self, op: Op, after: Any, /) -> Any:
        return self._with(self._without(after, op.results), op.operands)

    def along(self, edge: Edge, state: Any, /) -> Any:
        op, names = edge.op, self.shared(Names)
        passed = [
            flow.source
            for flow in edge.flows
            if any(flow.target in state[buffer] for buffer in names.buffers.get(flow.target, ()))
        ]
        if edge.kind is EdgeKind.REGION and not edge.target.is_first:
            # An op uses its operands for as long as its regions run, unless it hands them over.
            passed += [each for each in op.operands if not any(f.op is op for f in self.explorer.flows_from(each))]
        exposed = self.boundary(op.function or op)
        if (sample := next(iter(exposed), None)) and not exposed[sample] <= state[sample]:  # no exit follows
            state = self.lattice.join(state, exposed)
        return self._with(self._without(state, edge.defines), passed)

    def boundary(self, function: Op, /) -> Any:
        return self.shared(_exposed_by_function).get(function, self.lattice.best)

    def _with(self, state: Any, used: Iterable[Any]) -> Any:
        for value in used:
            for buffer in self.shared(Names).buffers.get(value, ()):
                state = state.set(buffer, state[buffer] | [value])
        return state

    def _without(self, state: Any, defined: Iterable[Value]) -> Any:
        for value in defined:
            for buffer in self.shared(Names).buffers.get(value, ()):
                state = state.set(buffer, state[buffer] - [value])
        return state


def _exposed_by_function(facts: Facts) -> dict[Op | None, Any]:
    names, lattice = facts.shared(Names), LiveBuffers.lattice
    found: dict[Op | None, dict[Buffer, Any]] = {}
    for buffer, op in names.exposed.items():
        for pointer in names.pointers[buffer]:
            found.setdefault(pointer.function, {})[buffer] = lattice.values.best | [op]
    return {function: lattice.best | exposed for function, exposed in found.items()}
