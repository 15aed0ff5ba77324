"""At each point, whose contents may still be read, and which roots and globals may be one buffer."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from typing import Any

import dfx
from analyses.ranges import IntegerRange, Range, range_of, runs_at_least_once, width_of
from analyses.storage._accesses import ByteAccess, Handles
from analyses.storage._origins import Arguments, Held, escaping_uses, is_handle, is_state, owner_of
from dfx import Facts, OpElement
from dfx.dialects import FlowKind, Node, Role, Slot
from dfx.explorer import Edge, EdgeKind, Point
from dfx.ir import Op, Program, Value
from dfx.solver import ANYTHING, Map, PersistentMap, PersistentSet, PotentialValues, SetOf
from dfx.toolchain import require_stream_phase

Holder = Node | Held
_State = PersistentMap[Any, Any]
_LATTICE = Map(object, PotentialValues(1 << 62))


# The liveness of contents


class _NeededValues(dfx.Backward[PersistentSet[Any]]):
    lattice = SetOf(Value)

    def transfer(self, op: Op, after: PersistentSet[Any], /) -> PersistentSet[Any]:
        handles = self.shared(Handles)
        if op.results:
            after = after - op.results
        return after | [handles.root(use.value) for use in handles.uses[op]] if op in handles.uses else after


class _NeededGlobals(dfx.Backward[PersistentSet[Any]]):
    """A later call of the module may load any of them."""

    lattice = SetOf(Slot)
    follows_calls = True

    def boundary(self, function: Op, /) -> PersistentSet[Any]:
        return self.lattice.worst

    def transfer(self, op: Op, after: PersistentSet[Any], /) -> PersistentSet[Any]:
        for source, target, kind, _, _ in self.shared(Handles).flows.get(op, ()):
            if kind is FlowKind.LOAD:
                return after | [source]
            if kind is FlowKind.STORE and isinstance(target, Slot) and not self.explorer.is_open(target.op):
                return after - [target]
        return self.lattice.worst if self.explorer.role(op) is Role.INDIRECT else after


def is_needed(facts: Facts, node: Node, point: Point) -> bool:
    """Whether what a root or a global holds at `point` may be read afterwards."""
    return node in facts[_NeededGlobals if isinstance(node, Slot) else _NeededValues, point]


def later_uses(facts: Facts, root: Value, op: Op) -> list[ByteAccess]:
    """The uses of what `root` holds at `op` that may come after it."""
    leads_to = facts.explorer.control_flow.leads_to
    return [use for use in facts.shared(Handles).uses_of.get(root, ()) if leads_to(op, use.op, avoiding=root)]


def is_untouched(facts: Facts, holder: Holder, write: ByteAccess) -> bool:
    """Whether `holder` is a value of which only other bytes are read after `write`."""
    if not isinstance(holder, Value) or holder.function is not write.op.function or write.start is None:
        return False
    return not any(use.writes or use.may_overlap(write) for use in later_uses(facts, holder, write.op))


# Sharing


class Sharing(dfx.Forward[_State]):
    """For each root and global, the others that may be the same buffer, and the holders that no value names."""

    name = "storage"
    lattice = _LATTICE
    follows_calls = True

    @classmethod
    def precondition(cls, program: Program) -> None:
        require_stream_phase(program)

    def boundary(self, function: Op, /) -> _State:
        slots = self.shared(Handles).globals
        between = self.ask(_BetweenCalls, self.program.module) if any(map(is_state, slots)) else self.lattice.best
        if between.default is ANYTHING:
            return between
        return _mark(between, [slot for slot in slots if self.explorer.is_open(slot.op)], Held.OUTSIDE)

    def transfer(self, op: Op, before: _State, /) -> _State:
        if op not in self.shared(_ops_that_matter) or before.default is ANYTHING:
            return before
        handles, state = self.shared(Handles), before
        if flows := handles.flows.get(op):
            if op in handles.writes:
                state = self._written(op, state)
            else:
                sources = defaultdict(list)
                for flow in flows:
                    sources[flow.target].append(handles._node(flow.source))
                state = _assign(state, sources)
            touched = [handles._node(node) for flow in flows for node in (flow.source, flow.target)]
            state = _forget_dead(self.facts, state, touched, Point.after(op))
        if op in handles.self_copies or handles.is_write_back(op):
            state = _mark(state, map(handles.root, filter(is_handle, op.results)), Held.FOR_CALLER)
        for value, holder in self.shared(_foreign_by_op).get(op, ()):
            state = _mark(state, [handles.root(value)], holder)
        return state

    def _written(self, op: Op, state: _State) -> _State:
        """The result of a write is a buffer of its own, as those who held the operand are either dead or reported.

        It does stay in a donated argument, and beside a value whose other bytes are still to be read.
        """
        facts, handles, donated = self.facts, self.shared(Handles), self.shared(Arguments).donated

        def stays(holder: Holder, write: ByteAccess | None) -> bool:
            if write is None or holder in donated:
                return True
            is_live = isinstance(holder, Value) and is_needed(facts, holder, Point.after(op))
            return is_live and is_untouched(facts, holder, write)

        for flow in handles.flows[op]:
            write = next((each for each in handles.writes[op] if each.operand == flow.operand), None)
            kept = frozenset(each for each in _with_sharers(state, [handles._node(flow.source)]) if stays(each, write))
            others = {each: _sharers(state, each) | {flow.target} for each in kept if not isinstance(each, Held)}
            state = state | others | {flow.target: kept}
        return state

    def along(self, edge: Edge, state: _State, /) -> _State | None:
        return state if state.default is ANYTHING else _along(self.facts, edge, state)


class SharingByPath(Sharing):
    """As `Sharing`, but a block that only branches passes on just the states with which that branch may be taken.

    So a loop of `cf` branches that must make a trip does not give its initial values. It needs ranges, and is slower.
    """

    def along(self, edge: Edge, state: _State, /) -> _State | None:
        head, matter = edge.source, self.shared(_ops_that_matter)
        is_plain = head.is_first and all(each.kind is EdgeKind.BRANCH for each in (edge, *head.predecessors))
        if is_plain and head.predecessors and edge.condition is not None and matter.isdisjoint(head.ops):
            arriving = [each for each in head.predecessors if _may_follow(self.facts, each, edge)]
            if len(arriving) < len(head.predecessors):
                along = super().along
                states = (along(each, self.ask(SharingByPath, each.source.ops[-1])) for each in arriving)
                state = reduce(self.lattice.join, (each for each in states if each is not None), self.lattice.best)
        return super().along(edge, state)


def _may_follow(facts: Facts, arrival: Edge, departure: Edge) -> bool:
    """Whether the condition of `departure` may hold for the values that `arrival` passes to its block."""
    passed = {flow.target: flow.source for flow in arrival.flows}

    def given(value: Value) -> Range:
        if isinstance(source := passed.get(value), Value):
            return facts[IntegerRange, source]
        if value.block is departure.source.block and (expression := facts.explorer.expression(value)) is not None:
            return range_of(facts, expression, value.home, width=width_of(value), given=given)
        return facts[IntegerRange, value]

    assert departure.condition is not None
    return range_of(facts, departure.condition, departure.op, width=1, given=given).constant != 0


def sharers(facts: Facts, value: Value, at: Op | Edge) -> frozenset[Holder]:
    """The root of `value`, and all that may have its buffer: just before an op, or just after an edge."""
    root = facts.shared(Handles).root(value)
    if isinstance(at, Op):
        return _sharers(facts[Sharing, at], root) | {root}
    last = at.source.ops[-1]
    state = _along(facts, at, facts[Sharing, last]) if Sharing.is_reached(facts, last) else None
    return frozenset([root]) if state is None else _sharers(state, root) | {root}


def _along(facts: Facts, edge: Edge, state: _State) -> _State | None:
    explorer, handles, op = facts.explorer, facts.shared(Handles), edge.op
    if explorer.callee(op) in explorer.recursive_functions:
        if edge.kind is EdgeKind.RETURN:
            return None
        given = [handles.root(each) for each in op.operands if is_handle(each) and edge.kind is EdgeKind.OVER_CALL]
        state = _mark(_LATTICE.best if edge.kind is EdgeKind.CALL else state, [*given, *handles.globals], Held.OUTSIDE)
        return _assign(state, {value: [Held.OUTSIDE] for value in edge.defines if is_handle(value)})
    skips_regions = edge.kind is EdgeKind.REGION and edge.source.block is op.block and edge.target.block is op.block
    if edge.kind is EdgeKind.OVER_CALL or (skips_regions and runs_at_least_once(facts, op)):
        return None
    lent = facts.shared(Arguments).lent
    merges = [value for value in edge.defines if is_handle(value) and handles.root(value) is value]
    sources: dict[Node, list[Holder]] = {value: [] for value in merges}
    for flow in edge.flows if merges else ():
        if flow.target in sources and not (flow.target in lent and "stream" not in flow.target.type.text):
            sources[flow.target].append(handles._node(flow.source))
    for value in merges:
        if value not in lent and explorer.entries_at(value):
            sources[value].append(Held.OUTSIDE)
    state = _assign(state, sources) if sources else state
    if edge.kind is EdgeKind.CALL:
        return _forget_dead(facts, state, list(state), Point.after(op))
    if edge.kind is EdgeKind.RETURN and op.function:
        running = explorer.call_graph.transitive_callers(op.function)
        state = _forget(state, [node for node in state if isinstance(node, Value) and node.function not in running])
    if not edge.target.ops or (not sources and len(edge.target.predecessors) == 1):
        return state
    return _forget_dead(facts, state, list(state), Point.before(edge.target.ops[0]))


class _BetweenCalls(OpElement[_State]):
    """What the globals may share when no function of the module is running."""

    lattice = _LATTICE

    def update(self) -> None:
        explorer, handles, lent = self.explorer, self.shared(Handles), self.shared(Arguments).lent
        slots = set(handles.globals)
        for function in explorer.with_role(Role.FUNCTION):
            is_entry = explorer.is_open(function) or not explorer.calls_to(function)
            for end in explorer.control_flow.exits(function) if is_entry and function.parent is self.op else ():
                state = self.ask(Sharing, Point.after(end.ops[-1]))
                if state.default is ANYTHING:
                    self.indicate_pessimistic_fixpoint()
                    return
                handed_out = lent.union(map(handles.root, filter(is_handle, end.ops[-1].operands)))
                lasting: dict[Any, Any] = {}
                for slot in slots.intersection(state):
                    found = {Held.OUTSIDE if each in handed_out else each for each in _sharers(state, slot)}
                    if is_state(slot) or any(isinstance(each, Slot) for each in found):
                        lasting[slot] = frozenset(each for each in found if not isinstance(each, Value))
                self.join(self.lattice.best | lasting, "is how a function leaves the globals", end.ops[-1])


def _ops_that_matter(facts: Facts) -> set[Op]:
    handles = facts.shared(Handles)
    write_backs = filter(handles.is_write_back, handles.writes)
    return {
        *(op for op, flows in handles.flows.items() if flows),
        *write_backs,
        *handles.self_copies,
        *facts.shared(_foreign_by_op),
    }


def _foreign_by_op(facts: Facts) -> dict[Op, list[tuple[Value, Held]]]:
    """For each op, the buffers that are not the module's alone once it has run, each with who else holds it."""
    found: dict[Op, list[tuple[Value, Held]]] = defaultdict(list)
    explorer = facts.explorer
    for value in filter(is_handle, facts.program.values()):
        if value.defining_op and not value.home.regions and (holder := owner_of(explorer, value)):
            found[value.home].append((value, holder))
    for op, node in facts.shared(escaping_uses):
        if isinstance(node, Value) and is_handle(node) and not op.regions:
            found[op].append((node, Held.OUTSIDE))
    return found


# Operations on a state. Sharing is symmetric, so each keeps both directions of a pair.


def _sharers(state: _State, node: Node) -> frozenset[Holder]:
    found = state[node]
    return frozenset([Held.OUTSIDE]) if found is ANYTHING else found


def _with_sharers(state: _State, holders: Iterable[Holder]) -> Iterator[Holder]:
    for holder in holders:
        yield holder
        if not isinstance(holder, Held):
            yield from _sharers(state, holder)


def _assign(state: _State, sources: Mapping[Node, Iterable[Holder]]) -> _State:
    """Give each target the buffer of one of its sources, all at the same time."""
    buffers = {target: frozenset(_with_sharers(state, given)) for target, given in sources.items()}
    state = _forget(state, list(buffers))
    takers: dict[Holder, set[Holder]] = defaultdict(set)
    for target, given in sources.items():
        for source in given:
            takers[source].add(target)
    changes: dict[Holder, frozenset[Holder]] = {}
    for target, buffer in buffers.items():
        others = {each for each in buffer if each not in buffers}
        others.update(*(takers.get(each, ()) for each in buffer if not isinstance(each, Held)))
        others.discard(target)
        changes[target] = changes.get(target, frozenset()) | others
        for other in others:
            if not isinstance(other, Held):
                changes[other] = changes.get(other, _sharers(state, other)) | {target}
    return state | changes


def _mark(state: _State, nodes: Iterable[Node], mark: Held) -> _State:
    marked = {each for each in _with_sharers(state, nodes) if not isinstance(each, Held)}
    return state | {each: _sharers(state, each) | {mark} for each in marked}


def _forget(state: _State, nodes: Iterable[Node]) -> _State:
    gone = frozenset(node for node in nodes if node in state)
    others = {other for node in gone for other in _sharers(state, node) if not isinstance(other, Held)} - gone
    return state.without(gone) | {other: _sharers(state, other) - gone for other in others} if gone else state


def _forget_dead(facts: Facts, state: _State, nodes: Iterable[Node], point: Point) -> _State:
    """A caller's value stays, as it is in the state only if it is needed after the call."""
    function, lent = point.op.function, facts.shared(Arguments).lent
    own = [node for node in nodes if isinstance(node, Value) and node.function is function and node not in lent]
    return _forget(state, [node for node in own if not is_needed(facts, node, point)])
