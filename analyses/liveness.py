"""Which values, and which buffers, may still be used at each point of a function.

    value in facts[LiveValues, Point.after(op)]
    facts[LiveBuffers, Point.after(op)]  # for each live buffer, what keeps it live
    last_uses(facts, buffer)             # the ops at which it dies

Both are the classic backward analysis, on the control-flow graph of blocks and regions. A buffer is live while a value
that may point into it is, by the alias analysis for memrefs and by the flows for stream resources. A write is a use
too: this is about storage, and not about whether its contents are read. Each function is solved alone, so two arguments
count as two buffers, and what code out of sight can reach is live throughout. Device work counts where it is issued.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import dfx
from analyses.alias import Base, BaseKind, bases_of, is_pointer
from analyses.escape import Escape
from analyses.storage import Origins
from dfx import Facts
from dfx.dialects import Node, Slot
from dfx.explorer import Edge, EdgeKind, Point, Segment
from dfx.graphs import reachable
from dfx.ir import Op, Value
from dfx.solver import Map, PersistentMap, PersistentSet, SetOf

__all__ = ["LiveBuffers", "LiveValues", "buffers_of", "last_uses"]


class LiveValues(dfx.Backward[PersistentSet[Value]]):
    """The values that some path from here uses before it defines them again."""

    name = "liveness"
    lattice = SetOf(Value)

    def transfer(self, op: Op, after: PersistentSet[Value], /) -> PersistentSet[Value]:
        return after - op.results | op.operands


_BufferName = Value | Op
"""The value that first names the storage, or the op of a global."""
_Holders = PersistentMap[object, PersistentSet[object]]
_MOST_ORIGINS = 16


def buffers_of(facts: Facts, value: Value) -> Sequence[_BufferName] | None:
    """The buffers that a pointer or a resource may point into; None if they are too many to follow."""
    if is_pointer(value):
        bases = bases_of(facts, value)
        return None if bases is None else [base.site for base in bases if isinstance(base.site, Value | Op)]
    if not Origins.applies_to(value):
        return ()
    origins = facts[Origins, value]
    if not origins.is_finite or len(listed := list(islice(origins, _MOST_ORIGINS + 1))) > _MOST_ORIGINS:
        return None
    return [each.op if isinstance(each, Slot) else each for each in listed]


class _BufferNames:
    """The buffers of each value, and the values of each buffer."""

    def __init__(self, facts: Facts) -> None:
        self.buffers: dict[Node, Sequence[_BufferName]] = {}
        """Only for the values that have any."""
        self.pointers: dict[_BufferName, list[Value]] = {}
        self.exposed: dict[_BufferName, Op] = {}
        """The buffers that can be used other than by their `pointers`, each with the op that makes that so."""
        for value in facts.program.values():
            if (buffers := buffers_of(facts, value)) is None:
                self.exposed |= dict.fromkeys(_going_into(facts, value), value.home)
            elif buffers:
                self.buffers[value] = buffers
                self.exposed |= _exposed(facts, value, buffers)
                for buffer in buffers:
                    self.pointers.setdefault(buffer, []).append(value)


def _going_into(facts: Facts, value: Value) -> Iterator[_BufferName]:
    sources = [flow.source for flow in facts.explorer.flows_to(value) if isinstance(flow.source, Value)]
    return (buffer for source in (*sources, *value.home.operands) for buffer in buffers_of(facts, source) or ())


def _exposed(facts: Facts, value: Value, buffers: Sequence[_BufferName]) -> dict[_BufferName, Op]:
    found: dict[_BufferName, Op] = {buffer: buffer for buffer in buffers if isinstance(buffer, Op)}
    if is_pointer(value):
        if Base(BaseKind.UNKNOWN, value) in (bases_of(facts, value) or ()):
            found[value] = value.home
        elif value in buffers and (op := facts[Escape, value].captured_by):
            found[value] = op
        for flow in facts.explorer.flows_from(value):
            if isinstance(flow.target, Value) and not is_pointer(flow.target):  # such as a tensor that stands for it
                found |= dict.fromkeys(buffers, flow.op)
        return found
    explorer = facts.explorer
    stores = (flow.op for flow in explorer.flows_from(value) if getattr(flow.target, "role", None) == "global")
    exits = (way.op for way in explorer.exits_at(value))
    return found | dict.fromkeys(buffers, op) if (op := next(chain(stores, exits), None)) else found


class LiveBuffers(dfx.Backward[_Holders]):
    """For each live buffer, the live values that may point into it, and any op that lets code out of sight reach it."""

    name = "buffer_liveness"
    lattice = Map(object, SetOf(object))

    def transfer(self, op: Op, after: _Holders, /) -> _Holders:
        return self._with(self._without(after, op.results), op.operands)

    def along(self, edge: Edge, state: _Holders, /) -> _Holders:
        op, names = edge.op, self.shared(_BufferNames)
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

    def boundary(self, function: Op, /) -> _Holders:
        return self.shared(_exposed_by_function).get(function, self.lattice.best)

    def _with(self, state: _Holders, used: Iterable[Node]) -> _Holders:
        for value in used:
            for buffer in self.shared(_BufferNames).buffers.get(value, ()):
                state = state.set(buffer, state[buffer] | [value])
        return state

    def _without(self, state: _Holders, defined: Iterable[Value]) -> _Holders:
        for value in defined:
            for buffer in self.shared(_BufferNames).buffers.get(value, ()):
                state = state.set(buffer, state[buffer] - [value])
        return state


def _exposed_by_function(facts: Facts) -> dict[Op | None, _Holders]:
    names, lattice = facts.shared(_BufferNames), LiveBuffers.lattice
    found: dict[Op | None, dict[object, PersistentSet[object]]] = {}
    for buffer, op in names.exposed.items():
        for pointer in names.pointers[buffer]:
            found.setdefault(pointer.function, {})[buffer] = lattice.values.best | [op]
    return {function: lattice.best | exposed for function, exposed in found.items()}


def last_uses(facts: Facts, buffer: _BufferName) -> list[Op] | None:
    """The ops after which a buffer is dead, in order; None if code out of sight can reach it.

    A branch, or an op with regions, is among them if the buffer dies on one of its edges, as on the way out of a loop.
    A return counts as a use.
    """
    names, graph = facts.shared(_BufferNames), facts.explorer.control_flow
    if buffer in names.exposed:
        return None
    pointers = names.pointers.get(buffer, ())
    ops = {op for pointer in pointers for op in (pointer.defining_op, *(user for user, _ in pointer.uses)) if op}
    found = {op for op in ops if buffer not in facts[LiveBuffers, Point.after(op)]}

    def onward(segment: Segment) -> list[Segment]:
        targets = [edge.target for edge in segment.successors if edge.target.ops]
        alive = [target for target in targets if buffer in facts[LiveBuffers, target.ops[0]]]
        found.update(edge.op for edge in segment.successors if alive and edge.target not in alive)
        return alive

    reachable([*map(graph.segment, ops), *(graph.segment(pointer.block) for pointer in pointers)], onward)
    return sorted(found, key=lambda op: op.index)
