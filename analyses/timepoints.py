"""Which timepoints are reached already, which cover which, and which work may still be under way on the device.

    facts[Reached, timepoint]
    earlier in facts[Covered, timepoint]
    for race in races(facts):
        print(race.op, "does not wait for", *race.missing)

IREE's timepoints follow values: a region waits for what it reads, but not for those that read what it overwrites. A
forward analysis keeps, for each piece of storage, the timepoints of the work that uses it. Storage goes by its
`Origins`. A call hands storage back to its caller when it returns, or if it is asynchronous when it signals its fence.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import reduce
from typing import Any, ClassVar, NamedTuple, TypeVar

import dfx
from analyses.storage import Arguments, Handles, Origins, is_state
from dfx import Facts, InputError, ValueElement
from dfx.dialects import FlowKind, Node, Role, Slot, stream
from dfx.dialects.stream import timepoints_in
from dfx.explorer import Edge, EdgeKind, Explorer
from dfx.graphs import reachable
from dfx.ir import Block, Op, Program, Value
from dfx.solver import ANYTHING, Boolean, Map, PersistentMap, PersistentSet, PotentialValues, SetOf
from dfx.toolchain import require_stream_phase

__all__ = [
    "STATE_IN_USE",
    "Covered",
    "PendingWork",
    "Race",
    "Reached",
    "caller_signals",
    "early_accesses",
    "pending_before",
    "races",
]

STATE_IN_USE = "dfx.state_in_use"
"""The global that says when the last asynchronous call is done with the state. It also stands for that as storage."""
_WITHOUT_WORK = (stream.TimepointBarrier.name, stream.TestTimeline.name)
T = TypeVar("T")
_Storage = frozenset[object]
_State = PersistentMap[Any, Any]
Work = Value | Block | Op
"""A timepoint. Work that none covers is named by the block or op where paths last met, and the work of the previous
asynchronous call by its function."""


class _OnTimepoints(ValueElement[T]):
    @classmethod
    def applies_to(cls, value: Value) -> bool:
        return value.type.text == stream.TIMEPOINT

    @classmethod
    def key_for(cls, facts: Facts, function: Op | None, value: Value | None) -> Any:
        if value and not cls.applies_to(value):
            raise InputError(f"{cls.name} is about timepoints, and {value} has the type {value.type}", value.location)
        return value or function


class Reached(_OnTimepoints[bool]):
    """Whether a timepoint is always reached as soon as it is defined. All calls of a function share one answer."""

    lattice = Boolean(best=True)

    def initialize(self) -> None:
        node, op = self.value, self.defining_op
        flows = self.explorer.flows_to(node)
        if entries := self.explorer.entries_at(node):
            self.indicate_pessimistic_fixpoint(f"comes from {entries[0].kind.value}", entries[0].op)
        elif join := stream.Join.match(op):
            for each in join.timepoints:
                self.inherit(Reached, each, because="waits for another", at=op)
        elif isinstance(node, Value) and not flows and not stream.Immediate.match(op):
            self.indicate_pessimistic_fixpoint("is signalled later" if op else "has no source in sight", node.home)
        for flow in flows:  # a global starts as immediate, as no other timepoint can be written as an attribute
            if flow.source.type is node.type:
                self.inherit(Reached, flow.source, because="may be another", at=flow.op)
            else:
                self.indicate_pessimistic_fixpoint("is cast from another type", flow.op)


class Covered(_OnTimepoints[PersistentSet[Value]]):
    """The timepoints that are sure to be reached once this one is. It is one of them.

    Each is of the same call, and stands for the last time that it was defined. A timepoint that is passed on covers
    what all of its sources do. This is the least solution, so one that a loop carries covers no more than its first
    trip shows.
    """

    lattice = SetOf(Value)

    def initialize(self) -> None:
        if isinstance(self.value, Value):
            self.join(self.lattice.best | [self.value], "is the timepoint itself")

    def update(self) -> None:
        op = self.defining_op
        if op and op.dialect == "stream" and not self.explorer.role(op):
            self._wait_for([*_awaited_by(op), *_before_signals(self.explorer, op)], "waits for it", op)
        else:
            self._receive()

    def _wait_for(self, timepoints: Sequence[Value], because: str, op: Op) -> None:
        """One that a later one covers adds nothing, and uniting their sets would take the time of their difference.

        On a cycle it is not left out, as the later one may get its answer from here.
        """
        found, may_skip = self.lattice.best, not _may_repeat(self.explorer, op)
        for each in sorted(timepoints, key=_in_text_order, reverse=True):
            if not (may_skip and each in found):
                self.join(covered := self.ask(Covered, each), because, op)
                found = self.lattice.join(found, covered)

    def _receive(self) -> None:
        flows = self.explorer.flows_to(self.value)
        if not flows or self.explorer.entries_at(self.value) or flows[0].kind in (FlowKind.CALL, FlowKind.LOAD):
            return
        common = reduce(operator.and_, [self.ask(Covered, flow.source) for flow in flows])
        if flows[0].kind is not FlowKind.RESULT:
            self.join(common, "is passed on from timepoints that all cover it", flows[0].op)
            return
        call, result = flows[0].op, flows[0].source
        assert isinstance(result, Slot)
        passed = zip(self.explorer.parameters(result.op), call.operands, strict=False)
        covered = [argument for parameter, argument in passed if self.applies_to(argument) and parameter in common]
        self._wait_for(covered, "is a result that covers an argument", call)


def _awaited_by(op: Op) -> list[Value]:
    """The timepoints that `op` takes, and those with which its resources have just been awaited."""
    awaits = (stream.Await.match(each.defining_op) for each in op.operands)
    return [*timepoints_in(op.operands), *(each.awaited for each in awaits if each)]


def _before_signals(explorer: Explorer, op: Op) -> list[Value]:
    """For an import of fences, the timepoints that the only op to signal one of them waits for."""
    found = []
    for fence in imported.fences if (imported := stream.TimepointImport.match(op)) else ():
        others = [user for user, _ in fence.uses if user.name != op.name]
        if len(others) != 1 or others[0].block is not op.block or others[0].index > op.index:
            continue
        if fence.block is not op.block and _may_repeat(explorer, op):  # an earlier trip may have signalled it
            continue
        if chain := stream.ChainExternal.match(others[0]):
            found.append(chain.awaited)
        elif (call := stream.TestTimelineAware.match(others[0])) and fence is call.signal_fence:
            exports = (stream.TimepointExport.match(each.defining_op) for each in call.wait_fences)
            found += [each.awaited for each in exports if each]
    return found


def _may_repeat(explorer: Explorer, op: Op) -> bool:
    """Whether `op` may be in a loop or a recursion. Any op that is nested in a region counts."""
    if op.block is None or op.parent is not op.function or op.function in explorer.recursive_functions:
        return True
    return explorer.dominance.on_cycle(op.block)


class PendingWork(dfx.Forward[_State]):
    """For each piece of storage, the timepoints of the work that uses it and that may not be done."""

    name = "pending"
    lattice = Map(object, PotentialValues(1 << 62))
    _removed: ClassVar[Collection[Op]] = ()
    """The waits of the host that are taken not to be there."""

    @classmethod
    def precondition(cls, program: Program) -> None:
        require_stream_phase(program)

    def boundary(self, function: Op, /) -> _State:
        entry, used = function.regions[0][0], self.shared(_Device).used_by.get(function, frozenset())
        given = frozenset(timepoints_in(entry.arguments))
        state = self.lattice.best | dict.fromkeys(used, given)
        if STATE_IN_USE in used and self.explorer.is_open(function):
            loads = (op.result for op in entry.ops if str(op.attribute("global")) == f"@{STATE_IN_USE}" and op.results)
            state |= {STATE_IN_USE: given | {next(loads, function)}}
        return state

    def transfer(self, op: Op, before: _State, /) -> _State:
        device = self.shared(_Device)
        if op in device.uses:
            # What it overwrites is its own from then on, as the earlier work is either waited for or reported.
            own = timepoints_in(op.results)[0]
            covered, written = self.final(Covered, own), () if device.only_writes_new_storage(op) else device.writes[op]
            return before | {
                each: _uncovered(() if each in written else before[each], [covered]) | {own} for each in device.uses[op]
            }
        if used := device.used_by.get(self.explorer.callee(op)):
            return before | {each: before[each].union(timepoints_in(op.results)) for each in used}
        if op not in self._removed and (done := [self.final(Covered, each) for each in _awaited_by_host(op)]):
            return before | {each: _uncovered(pending, done) for each, pending in before.items()}
        return before

    def along(self, edge: Edge, state: _State, /) -> _State:
        """Where paths meet, the work gets the name of a timepoint that is passed along and covers it.

        If there is none, and the paths are those through the regions of an op, work from before that op keeps its name.
        """
        if len(edge.target.predecessors) == 1:
            return state
        merge = edge.target.block if edge.target.is_first else edge.op
        flows = (flow for flow in edge.flows if flow.target.type.text == stream.TIMEPOINT)
        passed = [(flow.target, self.final(Covered, flow.source)) for flow in flows]

        def renamed(work: Work) -> object:
            is_earlier = edge.kind is EdgeKind.REGION and not edge.op.contains(_place(work))
            return next((name for name, covered in passed if work in covered), work if is_earlier else merge)

        return state | {each: frozenset(map(renamed, pending)) for each, pending in state.items()}


def _uncovered(pending: Iterable[Work], covered: Sequence[PersistentSet[Value]]) -> frozenset[Work]:
    return frozenset(work for work in pending if not any(work in each for each in covered))


def _awaited_by_host(op: Op) -> list[Value]:
    if wait := stream.FenceAwait.match(op):
        exports = (stream.TimepointExport.match(fence.defining_op) for fence in wait.fences)
        return [each.awaited for each in exports if each and wait.timeout.home.attribute("value") == -1]
    return timepoints_in(op.operands) if op.name == stream.Await.name else []


class Race(NamedTuple):
    """An op that may start, or hand storage back, before earlier work is done with that storage."""

    op: Op
    action: str
    """What `op` does, such as "overwrites or frees storage"."""
    missing: Sequence[Work]
    """The work that it does not wait for."""


def races(facts: Facts, *, without: Collection[Op] = ()) -> Iterator[Race]:
    """In text order. For an asynchronous function the op is its return, which its signal must not come before.

    It raises InputError if the budget runs out, since no list of races would then be complete.

    `without` lists awaits. The races are then those that there would be if only the users of their results waited.
    """
    kind = _pending_work(without)
    explorer, device, signals = facts.explorer, facts.shared(_Device), facts.shared(caller_signals)
    late_signals = set(signals.values())
    for op in explorer.ops():
        function, awaited = op.function, _awaited_by(signals.get(op) or op)
        if function is None or function not in device.used_by:
            continue
        if op in device.uses:
            action, storage = "overwrites or frees storage", device.writes[op]
        elif (callee := explorer.callee(op)) in device.used_by:
            action, storage = "overwrites storage", device.written_by.get(callee, frozenset())
        elif explorer.role(op) is Role.RETURN or (op.name == stream.ChainExternal.name and op not in late_signals):
            action, storage = "hands back storage", device.changed_later(function)
        else:
            continue
        pending = _work_on(facts[kind, op], storage)
        if device.only_writes_new_storage(op):  # work from an earlier run of the block used an earlier allocation
            pending = [
                work for work in pending if isinstance(work, Value) and work.defining_op and work.block is op.block
            ]
        if missing := _uncovered(pending, [_solved(facts[Covered, each]) for each in awaited]):
            yield Race(op, action, [work for work in pending if work in missing])


def early_accesses(facts: Facts, *, without: Collection[Op] = ()) -> Iterator[Race]:
    """The reads that do not wait for a write, and the host's writes that do not wait for all use. As for `races`.

    An export counts as a read, and a signal of the host as a write of everything. IREE's own timepoints leave none of
    these, but a wait of the host may be all that prevents one.
    """
    kind, device, handles = _pending_work(without), facts.shared(_Device), facts.shared(Handles)
    for op in facts.explorer.ops():
        if op.function not in device.used_by:
            continue
        if op.name == stream.FenceSignal.name:
            storage, writes = device.used_by[op.function], True
        elif op in device.uses or (op.dialect == "stream" and op.name.endswith((".load", ".store", ".export"))):
            storage, writes = device.storage_of(op.operands), op not in device.uses and op in handles.writes
        else:
            continue
        pending = [
            work
            for work in _work_on(facts[kind, op], storage)
            if writes or not (isinstance(work, Value) and storage.isdisjoint(device.writes.get(work.home, storage)))
        ]
        if missing := _uncovered(pending, [_solved(facts[Covered, each]) for each in _awaited_by(op)]):
            yield Race(op, "uses storage", [work for work in pending if work in missing])


def _pending_work(without: Collection[Op]) -> type[PendingWork]:
    return type("PendingWork", (PendingWork,), {"_removed": without}) if without else PendingWork


def pending_before(facts: Facts, op: Op, storage: Iterable[object] | None = None) -> list[Work]:
    """The work that may be under way just before `op`, in text order: all of it, or that which uses `storage`."""
    state = facts[PendingWork, op]
    return _work_on(state, state if storage is None else storage)


def _work_on(state: _State, storage: Iterable[object]) -> list[Work]:
    return sorted({work for each in storage for work in _solved(state[each])}, key=_in_text_order)


def _solved(found: T) -> T:
    """A set holds everything only where the budget ran out."""
    if found is ANYTHING or (isinstance(found, PersistentSet) and not found.is_finite):
        raise InputError("the budget ran out before it was known which work uses which storage; raise --budget")
    return found


def _in_text_order(work: Work) -> tuple[int, int]:
    return (work.home.index, work.index) if isinstance(work, Value) else (_place(work).index, -1)


def _place(work: Work) -> Op:
    """The op that gives it, or the first of the block that does."""
    if isinstance(work, Value):
        return work.defining_op or work.block.ops[0]
    return work.ops[0] if isinstance(work, Block) else work


def caller_signals(facts: Facts) -> dict[Op, Op]:
    """For each return of an asynchronous function, the op of its block that signals only the caller's fences."""
    found = {}
    for signal in facts.explorer.ops(stream.ChainExternal.name, stream.FenceSignal.name):
        fences = [each for each in signal.operands if each.type.text == "!hal.fence"]
        are_given = all(
            each.home is signal.function and each.block.index == 0 and len(each.uses) == 1 for each in fences
        )
        if are_given and signal.block and facts.explorer.role(end := signal.block.ops[-1]) is Role.RETURN:
            found[end] = signal
    return found


class _Device:
    """The storage that each op on the device uses and overwrites, and the same for each function with its callees."""

    def __init__(self, facts: Facts) -> None:
        self._facts, self._handles, explorer = facts, facts.shared(Handles), facts.explorer
        self._stored_in: dict[object, set[Slot]] = defaultdict(set)
        for slot in self._handles.globals:
            for store in explorer.flows_to(slot):
                for origin in _solved(facts[Origins, store.source]):
                    self._stored_in[origin].add(slot)
        self.uses: dict[Op, _Storage] = {}
        self.writes: dict[Op, _Storage] = {}
        for op in (op for op in explorer.ops() if timepoints_in(op.results)):
            is_work = not (explorer.callee(op) or op.name in _WITHOUT_WORK or op.dialect == "scf")
            if used := is_work and self.storage_of(op.results if op.name == stream.Alloca.name else op.operands):
                self.uses[op], self.writes[op] = used, self.storage_of(self._written_by(op))
        self._state = frozenset(
            each
            for op, written in self.writes.items()
            for each in written
            if isinstance(each, Slot) and is_state(each) and op.function and op.function.symbol
        )
        """The globals that a call may overwrite."""
        # Asynchronous calls must use the state one after the other, so each use of it counts as a write.
        for op, used in self.uses.items() if facts.shared(caller_signals) else ():
            if not used.isdisjoint(self._state):
                self.uses[op], self.writes[op] = used | {STATE_IN_USE}, self.writes[op] | {STATE_IN_USE}
        self.used_by, self.written_by = self._by_function(self.uses), self._by_function(self.writes)

    def changed_later(self, function: Op) -> _Storage:
        """The storage that others may overwrite once `function` has returned."""
        explorer = self._facts.explorer
        shared = self._state | self._facts.shared(Arguments).lent | {STATE_IN_USE}
        if not explorer.calls_to(function):
            return shared
        own = {each for each in self.used_by[function] if isinstance(each, Value) and each.function is function}
        returned = self.storage_of(
            flow.source for slot in explorer.results(function) for flow in explorer.flows_to(slot)
        )
        return shared | (frozenset().union(*self.written_by.values()) - (own - returned))

    def only_writes_new_storage(self, op: Op) -> bool:
        """Whether all that `op` writes was allocated in this very run of its block."""
        roots = map(self._handles.root, self._written_by(op))
        are_new = all(root.home.name == stream.Alloca.name and root.block is op.block for root in roots)
        return op in self.uses and are_new and not any(isinstance(each, Slot | str) for each in self.writes[op])

    def _written_by(self, op: Op) -> list[Value]:
        return [write.value for each in op.walk() for write in self._handles.writes.get(each, ())]

    def storage_of(self, values: Iterable[Node]) -> _Storage:
        """Their origins, and the globals that those are stored in."""
        resources = filter(stream.is_resource, set(values))
        origins = [each for value in resources for each in _solved(self._facts[Origins, value])]
        return frozenset(reachable(origins, lambda origin: self._stored_in.get(origin, ())))

    def _by_function(self, storage: dict[Op, _Storage]) -> dict[Any, _Storage]:
        own: dict[Op, set[object]] = defaultdict(set)
        for op, touched in storage.items():
            if op.function:
                own[op.function] |= touched
        found: dict[Op, _Storage] = {}
        for function, each in own.items():
            for caller in self._facts.explorer.call_graph.transitive_callers(function):
                found[caller] = found.get(caller, frozenset()) | each
        return found
