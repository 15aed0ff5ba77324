"""Make the device keep to the order of the program's text wherever storage is overwritten or freed.

IREE's timepoints follow values: a region waits for what it reads, but not for those that read what it overwrites. So
the work that may be under way is tracked here, through branches and calls, and such an op waits for the part of it that
may use the same storage. With that, liveness in the order of the text is enough to reuse storage.

A call hands storage back to its caller when it returns, or if it is asynchronous when it signals its fence, so that
waits too. An asynchronous call also leaves that timepoint in a global, for the next call that uses the module's state.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from analyses.storage import Arguments, Handles, Origins, is_state
from dfx import Facts, InputError, Plan, rewrite
from dfx.dialects import Node, Role, Slot
from dfx.graphs import reachable
from dfx.ir import Block, Op, Symbol, Value
from rewrites._signal_after_results import return_after

ALLOCA, AWAIT, JOIN = "stream.resource.alloca", "stream.timepoint.await", "stream.timepoint.join"
CHAIN, SIGNAL = "stream.timepoint.chain_external", "hal.fence.signal"
TIMEPOINT = "!stream.timepoint"
_STATE_IN_USE = "dfx.state_in_use"
"""The global that says when the last asynchronous call is done with the state. It also stands for that as storage."""
_Storage = frozenset[object]
_Pending = dict[Value, _Storage]
"""Timepoints that together cover the work that may be under way, each with the storage that its work uses."""


@rewrite(repeat=False)
def order_overwrites(facts: Facts) -> Plan:
    """Make each op that overwrites or frees storage wait for the earlier work that uses it."""
    ordering = _Ordering(facts)
    for function in facts.explorer.with_role(Role.FUNCTION):
        if function in ordering.used:
            ordering.order(function)
    return ordering.plan


def _timepoints(values: Iterable[Value]) -> list[Value]:
    return [value for value in values if value.type.text == TIMEPOINT]


class _Ordering:
    def __init__(self, facts: Facts) -> None:
        self.plan, self._facts, self._explorer = Plan(facts.program), facts, facts.explorer
        self._timepoint, handles = facts.program.type(TIMEPOINT), facts.shared(Handles)
        self._stored_in: dict[object, set[Slot]] = {}
        for slot in handles.globals:
            for store in self._explorer.flows_to(slot):
                for origin in facts[Origins, store.source]:
                    self._stored_in.setdefault(origin, set()).add(slot)
        self._uses: dict[Op, _Storage] = {}
        self._writes: dict[Op, _Storage] = {}
        """Of each op that runs on the device."""
        for op in self._explorer.ops():
            if _timepoints(op.results) and not self._explorer.callee(op) and op.name != "stream.timepoint.barrier":
                writes = (write.value for each in op.walk() for write in handles.writes.get(each, ()))
                if used := self._storage(op.results if op.name == ALLOCA else op.operands):
                    self._uses[op], self._writes[op] = used, self._storage(writes)
        self._state = frozenset(
            storage
            for op, written in self._writes.items()
            for storage in written
            if isinstance(storage, Slot) and is_state(storage) and op.function and op.function.symbol
        )
        """The globals that a call may overwrite."""
        self._signals = {end: op for op in self._explorer.ops(CHAIN, SIGNAL) if (end := return_after(facts, op))}
        """For each return of an asynchronous function, the op that signals its fence."""
        if self._signals and self._state:
            self._order_calls()
        self.used, self._overwritten = self._by_function(self._uses), self._by_function(self._writes)
        """Of each function with its callees."""

    def _order_calls(self) -> None:
        """Declare the global for asynchronous calls, and count each use of the state as a write of it."""
        program = self._facts.program
        attributes = {
            "sym_name": _STATE_IN_USE,
            "sym_visibility": "private",
            "is_mutable": program.attribute("unit"),
            "type": self._timepoint,
            "initial_value": program.attribute("#stream.timepoint<immediate> : !stream.timepoint"),
        }
        self.plan.create("util.global", attributes=attributes, before=program.module.regions[0][0].ops[0])
        for op, used in self._uses.items():
            if used & self._state:
                self._uses[op], self._writes[op] = used | {_STATE_IN_USE}, self._writes[op] | {_STATE_IN_USE}

    def _storage(self, values: Iterable[Node]) -> _Storage:
        resources = (value for value in values if value.type.text.startswith("!stream.resource"))
        origins = [origin for value in resources for origin in self._facts[Origins, value]]
        return frozenset(reachable(origins, lambda origin: self._stored_in.get(origin, ())))

    def _by_function(self, storage: dict[Op, _Storage]) -> dict[Op | None, _Storage]:
        own: dict[Op | None, set[object]] = {}
        for op, touched in storage.items():
            own.setdefault(op.function, set()).update(touched)
        found: dict[Op | None, _Storage] = {}
        for function, each in own.items():
            for caller in reachable(
                [function], lambda f: [call.function for call in self._explorer.calls_to(f)] if f else []
            ):
                found[caller] = found.get(caller, frozenset()) | each
        return found

    def order(self, function: Op) -> None:
        blocks = [block for group, _ in self._explorer.nesting.running_order(function.regions[0]) for block in group]
        entries: dict[Block, int] = {}
        for successor in (successor for block in function.regions[0] for successor in block.successors):
            entries[successor] = entries.get(successor, 0) + 1
        chains = {
            block: self.plan.add_argument(block, self._timepoint) for block, count in entries.items() if count > 1
        }
        starts = {block: {chain: self.used[function]} for block, chain in chains.items()}
        starts[blocks[0]] = dict.fromkeys(_timepoints(blocks[0].arguments), self.used[function])
        if _STATE_IN_USE in self.used[function] and self._explorer.is_open(function):
            name = {"global": Symbol((_STATE_IN_USE,))}
            load = self.plan.create("util.global.load", [], [self._timepoint], name, before=blocks[0].ops[0])
            starts[blocks[0]][load.result] = frozenset([_STATE_IN_USE])
        for block in (*blocks, *(each for each in function.regions[0] if each not in set(blocks))):
            pending = dict(starts.get(block, {}))
            for op in block.ops:
                self._pass(op, pending)
            starts |= {successor: pending for successor in block.successors if successor not in chains}
            if any(successor in chains for successor in block.successors):
                self._branch(block.ops[-1], self._join(list(pending), block.ops[-1]), chains)

    def _pass(self, op: Op, pending: _Pending) -> None:
        function, callee = op.function, self._explorer.callee(op)
        if op in self._uses:
            inherited = self._wait(op, pending, self._writes[op], "overwrites or frees storage")
            pending[_timepoints(op.results)[0]] = self._uses[op] | inherited
        elif op.regions and any(each in self._uses for each in op.walk()):
            raise InputError(f"{op.name} must first become branches, with --convert-scf-to-cf", op.location)
        elif op.name == AWAIT:
            self._take_covered(_timepoints(op.operands), pending)
        elif callee in self.used:
            inherited = self._wait(op, pending, self._overwritten.get(callee, frozenset()), "overwrites storage")
            pending |= dict.fromkeys(_timepoints(op.results), self.used[callee] | inherited)
            if not _timepoints(op.results) and inherited:
                pending |= dict.fromkeys(_timepoints(op.operands), inherited)
        elif function and op in self._signals:
            self._signal_last(op, pending, self._changed_later(function))
        elif function and (
            self._explorer.role(op) is Role.RETURN or (op.name == CHAIN and not return_after(self._facts, op))
        ):
            self._wait(op, pending, self._changed_later(function), "hands back storage")

    def _signal_last(self, end: Op, pending: _Pending, storage: _Storage) -> None:
        """Signal the caller's fence just before the return `end`, once the work that uses `storage` is done."""
        signal = self._signals[end]
        awaited = _timepoints(signal.operands)
        covered = self._take_covered(awaited, pending)
        missing = [timepoint for timepoint, used in pending.items() if used & storage]
        uses_state = _STATE_IN_USE in covered.union(*map(pending.__getitem__, missing))
        if not (missing or uses_state):
            return
        done = self._join([*awaited, *missing], end)
        fences = [each for each in signal.operands if each not in awaited]
        self.plan.create(
            CHAIN, [done, *fences], [], {"affinity": signal.attribute("affinity")}, before=end, like=signal
        )
        self.plan.erase(signal)
        if uses_state:
            self.plan.create("util.global.store", [done], [], {"global": Symbol((_STATE_IN_USE,))}, before=end)
        self.plan.did(signal, "hands back storage, so it now waits for the work that uses it")

    def _changed_later(self, function: Op) -> _Storage:
        """The storage that others may overwrite once `function` has returned."""
        everywhere = frozenset().union(*self._overwritten.values())
        callers = [self._overwritten.get(call.function, frozenset()) for call in self._explorer.calls_to(function)]
        own = {each for each in self.used[function] if isinstance(each, Value) and each.function is function}
        returned = self._storage(
            flow.source for slot in self._explorer.results(function) for flow in self._explorer.flows_to(slot)
        )
        shared = self._state | self._facts.shared(Arguments).lent | {_STATE_IN_USE}
        return shared | (everywhere - (own - returned)) if callers else shared

    def _wait(self, op: Op, pending: _Pending, storage: _Storage, why: str) -> _Storage:
        """Make `op` wait for the work that uses `storage`. Gives the storage of all the work that it then waits for."""
        awaited = _timepoints(op.operands)
        inherited = self._take_covered(awaited, pending)
        fresh = {
            each for each in storage if isinstance(each, Value) and each.block is op.block and each.home.name == ALLOCA
        }
        missing = [
            timepoint
            for timepoint, used in pending.items()
            if used & storage and not (storage <= fresh and self._is_older(timepoint, op) and self._takes_directly(op))
        ]
        if not missing:
            return inherited
        self.plan.did(op, f"{why}, so it now waits for earlier work that uses it")
        joined = self._join([*awaited[:1], *missing], op)
        used = frozenset().union(*map(pending.pop, missing))
        if awaited:
            self.plan.set_operand(op, op.operands.index(awaited[0]), joined)
        elif op in self._uses:
            self.plan.rebuild(op, operands=_with_last(op, joined))
        else:  # nothing carries a timepoint there, so the host waits
            self._wait_on_host(joined, op)
            return inherited
        return inherited | used

    def _wait_on_host(self, timepoint: Value, before: Op) -> None:
        """Through a fence, as IREE erases a `stream.timepoint.await` that gives no resource."""
        plan, program = self.plan, self._facts.program
        fence = plan.create("stream.timepoint.export", [timepoint], [program.type("!hal.fence")], before=before)
        forever = plan.constant(-1, program.type("i32"), before=before)
        flags = {"flags": program.attribute("0 : i64")}
        # Its status tells only of a timeout. A fence that fails ends the call by itself.
        plan.create("hal.fence.await", [forever, fence.result], [forever.type], flags, before=before)

    def _is_older(self, timepoint: Value, op: Op) -> bool:
        return timepoint.defining_op is None or timepoint.block is not op.block

    def _takes_directly(self, op: Op) -> bool:
        """Whether all that `op` writes are allocations of this run of its block, which no earlier run can have used."""
        handles = self._facts.shared(Handles)
        roots = [handles.root(write.value) for each in op.walk() for write in handles.writes.get(each, ())]
        return op in self._uses and all(root.home.name == ALLOCA for root in roots)

    def _take_covered(self, timepoints: Sequence[Value], pending: _Pending) -> _Storage:
        """Remove the work that is done once `timepoints` are reached, and give its storage."""
        oldest = min((each.home.index for each in pending), default=1 << 62)

        def earlier(timepoint: Value) -> list[Value]:
            op = timepoint.defining_op
            return (
                _timepoints(op.operands)
                if op and op.index > oldest and (op.name == JOIN or op in self._uses or op.name == ALLOCA)
                else []
            )

        return frozenset().union(*(pending.pop(each) for each in reachable(timepoints, earlier) if each in pending))

    def _join(self, timepoints: list[Value], before: Op) -> Value:
        if len(timepoints) == 1:
            return timepoints[0]
        return self.plan.create(
            JOIN if timepoints else "stream.timepoint.immediate", timepoints, [self._timepoint], before=before
        ).result

    def _branch(self, op: Op, chain: Value, chains: dict[Block, Value]) -> None:
        """Pass `chain` on as the last operand for each successor that takes one."""
        extra = [[chain] * (successor in chains) for successor in op.successors]
        if op.name == "cf.br":
            self.plan.rebuild(op, operands=[*op.operands, chain])
            return
        if op.name not in ("cf.cond_br", "cf.switch"):
            raise InputError(f"cannot pass a timepoint through {op.name}", op.location)
        passed, start = [], 1
        for successor, more in zip(op.successors, extra, strict=True):
            passed.append([*op.operands[start : start + len(successor.arguments)], *more])
            start += len(successor.arguments)
        attributes = {}
        if op.name == "cf.switch":
            counts = ", ".join(str(len(each)) for each in passed[1:])
            attributes["case_operand_segments"] = self._facts.program.attribute(
                f"array<i32{': ' * bool(counts)}{counts}>"
            )
        rest = [value for each in passed[1:] for value in each]
        self.plan.rebuild(op, operands=[op.operand(0), passed[0], rest], attributes=attributes)


def _with_last(op: Op, timepoint: Value) -> list[Value | list[Value]]:
    """The operands of an op whose last one, the timepoint that it waits for, was left out."""
    if (sizes := op.attribute("operandSegmentSizes")) is None:
        return [*op.operands, timepoint]
    return [*([op.operand(index) for index in op.segment(number)] for number in range(len(sizes) - 1)), timepoint]
