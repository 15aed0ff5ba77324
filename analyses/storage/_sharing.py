"""The pairs of roots and globals that may be one buffer, at each point."""

from __future__ import annotations

import enum
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sized
from typing import Any

import dfx
from analyses.ranges import runs_at_least_once
from analyses.storage._arguments import Arguments
from analyses.storage._calls import Calls
from analyses.storage._handles import Handles, OperandAccess
from analyses.storage._needed import is_needed, later_uses
from analyses.storage._origins import escapes, is_allocated_here, is_handle, passes_storage
from dfx import Facts, OpElement
from dfx.dialects import Node, Role, Slot
from dfx.explorer import Edge, EdgeKind, Explorer, Point
from dfx.ir import Op, Value
from dfx.solver import ANYTHING, Map, PersistentMap, PotentialValues


class Held(enum.Enum):
    """A holder of a buffer that no value names. Each value completes "the buffer ..."."""

    OUTSIDE = "is shared with code out of sight"
    READ_ONLY = "is a constant"
    PARAMETER = "is a parameter, which may be the caller's memory or a read-only mapping"
    FOR_CALLER = "holds a result for the caller"

    def __str__(self) -> str:
        return self.name.lower()


Holder = Node | Held
_State = PersistentMap[Any, Any]
_LATTICE = Map(object, PotentialValues(1 << 62))
_CONSTANTS = ("stream.async.constant", "stream.resource.constants")
_PARAMETER_LOADS = ("stream.async.parameter.load", "stream.cmd.parameter.load")


def sharers(state: _State, node: Node) -> frozenset[Holder]:
    found = state[node]
    return frozenset([Held.OUTSIDE]) if found is ANYTHING else found


def _assign(state: _State, sources: Mapping[Node, Iterable[Holder]]) -> _State:
    """Give each target the buffer of one of its sources, all at the same time."""
    buffers = {target: frozenset(_closure(state, given)) for target, given in sources.items()}
    state = _forget(state, list(buffers))
    takers: dict[Holder, set[Holder]] = {}
    for target, given in sources.items():
        for source in given:
            takers.setdefault(source, set()).add(target)
    changes: dict[Any, Any] = {}
    for target, buffer in buffers.items():
        others = set(buffer - buffers.keys()).union(
            *(takers.get(each, ()) for each in buffer if not isinstance(each, Held))
        )
        others.discard(target)
        changes[target] = changes.get(target, frozenset()) | others
        for other in others:
            if not isinstance(other, Held):
                changes[other] = changes.get(other, sharers(state, other)) | {target}
    return state | changes


def _closure(state: _State, holders: Iterable[Holder]) -> Iterable[Holder]:
    for holder in holders:
        yield holder
        yield from () if isinstance(holder, Held) else sharers(state, holder)


def _forget(state: _State, nodes: list[Any]) -> _State:
    gone = frozenset(node for node in nodes if node in state)
    others = {other for node in gone for other in sharers(state, node) if not isinstance(other, Held)} - gone
    return state.without(gone) | {other: sharers(state, other) - gone for other in others} if gone else state


def _mark(state: _State, nodes: Iterable[Node], mark: Held) -> _State:
    marked = {each for each in _closure(state, nodes) if not isinstance(each, Held)}
    return state | {each: sharers(state, each) | {mark} for each in marked}


def _prune(facts: Facts, state: _State, nodes: Iterable[Any], point: Point) -> _State:
    """Forget those of `nodes` that are dead. A caller's value stays: it is there only if needed after the call."""
    function, lent = point.op.function, facts.shared(Arguments).lent
    own = [node for node in nodes if isinstance(node, Value) and node.function is function and node not in lent]
    return _forget(state, [node for node in own if not is_needed(facts, node, point)])


def is_untouched(facts: Facts, holder: Holder, write: OperandAccess) -> bool:
    """Whether `holder` is a value of which only other bytes are read after `write`."""
    if not isinstance(holder, Value) or holder.function is not write.op.function or write.start is None:
        return False
    writes = facts.shared(Handles).writes
    return not any(
        use.may_overlap(write) or use in writes.get(use.op, ()) for use in later_uses(facts, holder, write.op)
    )


class Sharing(dfx.Forward[Any]):
    """For each root and global, the others that may be the same buffer, and the holders that no value names."""

    lattice = _LATTICE
    follows_calls = True

    def boundary(self, function: Op, /) -> _State:
        has_state = any(map(is_state, self.shared(Handles).globals))
        between: _State = self.ask(_BetweenCalls, self.program.module) if has_state else self.lattice.best
        unseen = [slot for slot in self.shared(Handles).globals if self.explorer.is_open(slot.op)]
        return _mark(between, unseen, Held.OUTSIDE)

    def transfer(self, op: Op, before: _State, /) -> _State:
        handles, state = self.shared(Handles), before
        if flows := handles.flows.get(op):
            sources: dict[Node, list[Holder]] = {}
            for flow in flows:
                if op not in handles.writes:
                    sources.setdefault(flow.target, []).append(handles.node(flow.source))
            state = _assign(state, sources) if sources else self._written(op, state)
            touched = [handles.node(node) for flow in flows for node in flow[:2]]
            state = _prune(self.facts, state, touched, Point.after(op))
        if op in handles.self_copies or handles.is_write_back(op):
            state = _mark(state, map(handles.root, filter(is_handle, op.results)), Held.FOR_CALLER)
        for value, holder in self.shared(_foreign_by_op).get(op, ()):
            state = _mark(state, [handles.root(value)], holder)
        return state

    def _written(self, op: Op, state: _State) -> _State:
        """The result is a buffer of its own, as those who held the operand are either dead or reported.

        It does stay in a donated argument, and beside a value whose other bytes are still to be read.
        """
        handles, donated, after = self.shared(Handles), self.shared(Arguments).donated, Point.after(op)
        for flow in handles.flows[op]:
            write = next((each for each in handles.writes[op] if each.operand == flow.operand), None)
            kept = {
                holder
                for holder in _closure(state, [handles.node(flow.source)])
                if holder in donated
                or write is None
                or (
                    isinstance(holder, Value)
                    and is_needed(self.facts, holder, after)
                    and is_untouched(self.facts, holder, write)
                )
            }
            others = {each: sharers(state, each) | {flow.target} for each in kept if not isinstance(each, Held)}
            state = state | others | {flow.target: frozenset(kept)}
        return state

    def along(self, edge: Edge, state: _State, /) -> _State | None:
        return _along(self.facts, edge, state)


def sharers_along(facts: Facts, edge: Edge, root: Value) -> frozenset[Holder]:
    """Those that share the buffer of `root` when control has just come along `edge`."""
    last = edge.source.ops[-1]
    state = _along(facts, edge, facts[Sharing, Point.before(last)]) if Sharing.is_reached(facts, last) else None
    return frozenset() if state is None else sharers(state, root)


def _along(facts: Facts, edge: Edge, state: _State) -> _State | None:
    handles, calls, op = facts.shared(Handles), facts.shared(Calls), edge.op
    if facts.explorer.callee(op) in facts.explorer.recursive_functions:
        if edge.kind is EdgeKind.RETURN:
            return None
        given = [handles.root(each) for each in op.operands if is_handle(each) and edge.kind is EdgeKind.OVER_CALL]
        state = _mark(_LATTICE.best if edge.kind is EdgeKind.CALL else state, [*given, *handles.globals], Held.OUTSIDE)
        return _assign(state, {value: [Held.OUTSIDE] for value in edge.defines if is_handle(value)})
    skips = edge.kind is EdgeKind.REGION and edge.source.block is op.block and edge.target.block is op.block
    if edge.kind is EdgeKind.OVER_CALL or (skips and runs_at_least_once(facts, op)):
        return None
    lent = facts.shared(Arguments).lent
    merges = [value for value in edge.defines if is_handle(value) and handles.root(value) is value]
    sources: dict[Node, list[Holder]] = {value: [] for value in merges}
    for flow in edge.flows if merges else ():
        if flow.target in sources and not (flow.target in lent and "stream" not in flow.target.type.text):
            sources[flow.target].append(handles.node(flow.source))
    for value in merges:
        if value not in lent and facts.explorer.entries_at(value):
            sources[value].append(Held.OUTSIDE)
    state = _assign(state, sources) if sources else state
    if edge.kind is EdgeKind.CALL:
        return _prune(facts, state, list(state), Point.after(op))
    if edge.kind is EdgeKind.RETURN:
        active = calls.active_with(op.function)
        state = _forget(state, [node for node in state if isinstance(node, Value) and node.function not in active])
    is_straight = not sources and len(edge.target.predecessors) == 1
    return (
        state
        if is_straight or not edge.target.ops
        else _prune(facts, state, list(state), Point.before(edge.target.ops[0]))
    )


class _BetweenCalls(OpElement[Any]):
    """What the globals may share when no function of the module is running."""

    lattice = _LATTICE

    def update(self) -> None:
        explorer, handles, lent = self.explorer, self.shared(Handles), self.shared(Arguments).lent
        for function in explorer.with_role(Role.FUNCTION):
            is_entry = explorer.is_open(function) or not explorer.calls_to(function)
            for end in explorer.control_flow.exits(function) if is_entry and function.parent is self.op else ():
                state = self.ask(Sharing, Point.before(end.ops[-1]))
                handed_out = lent.union(map(handles.root, filter(is_handle, end.ops[-1].operands)))
                for slot in handles.globals:
                    found = {Held.OUTSIDE if each in handed_out else each for each in sharers(state, slot)}
                    if is_state(slot) or any(isinstance(each, Slot) for each in found):
                        self.join({slot: frozenset(each for each in found if not isinstance(each, Value))})


def is_state(slot: Slot) -> bool:
    """Whether a global or its contents may change. IREE makes one immutable if it is only ever updated in place."""
    return bool(slot.op.attribute("is_mutable")) or "variable" in slot.type.text


def _foreign_by_op(facts: Facts) -> dict[Op, list[tuple[Value, Held]]]:
    """For each op, the buffers that are not ours alone once it has run, each with who else holds it."""
    found: dict[Op, list[tuple[Value, Held]]] = defaultdict(list)
    explorer = facts.explorer
    for value in filter(is_handle, facts.program.values()):
        if value.defining_op and not value.home.regions and (holder := _owner(explorer, value)):
            found[value.home].append((value, holder))
        for op in dict.fromkeys(user for user, _ in value.uses):
            if not op.regions and escapes(explorer, op, value):
                found[op].append((value, Held.OUTSIDE))
    return found


def _owner(explorer: Explorer, result: Value) -> Held | None:
    """Who owns the storage of a result, unless it is newly allocated or is storage that the program has already."""
    op = result.home
    if op.name in _PARAMETER_LOADS or (op.name in _CONSTANTS and _is_parameter(result)):
        return Held.PARAMETER
    if op.name in _CONSTANTS and "constant" in result.type.text:
        return Held.READ_ONLY
    if explorer.entries_at(result):
        return Held.OUTSIDE
    is_part_of_slab = op.name == "stream.resource.subview"
    is_passed = is_part_of_slab or any(passes_storage(explorer, flow) for flow in explorer.flows_to(result))
    return None if is_passed or is_allocated_here(explorer, result) else Held.OUTSIDE


def _is_parameter(constant: Value) -> bool:
    attributes = constant.home.attributes
    listed = attributes["values"].parts if "values" in attributes else (attributes["value"],)
    assert isinstance(listed, tuple)
    value = listed[constant.index]
    return not isinstance(value, Sized) and str(value).startswith("#stream.parameter")  # dense data is slow to print
