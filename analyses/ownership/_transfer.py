"""The transfer functions of the ownership analysis, for ops and for edges."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from analyses._pointers import stated_accesses
from analyses.alias import is_pointer, root_of
from analyses.escape import Escape
from analyses.ownership._calls import CallEffect
from analyses.ownership._heap import Disposal, Finding, Heap, UntrackedCondition, UntrackedUse
from analyses.ownership._integers import Cases, FreeInputs, Integers
from analyses.ownership._variables import (
    DEALLOCATION,
    CellAccess,
    LiveVariables,
    TrackedArray,
    access_of,
    computes_with,
    counter_of,
    followed_callee,
    is_global,
    is_passed_on_edge,
    is_summarized,
    tracked_array,
    variables_in,
)
from analyses.ownership._worlds import (
    DOUBTFUL,
    START,
    UNKNOWN,
    UNREACHABLE,
    UNTRACKED,
    ArrayCell,
    BufferInstance,
    Freed,
    IntSpan,
    ResultSlot,
    Status,
    World,
    WorldSet,
    doubted,
    passed_in,
)
from analyses.ranges import trips_of, width_of
from dfx import Facts
from dfx.dialects import AccessKind, Apply, Counter, Expression, MemoryEffect, Role, Row, Runs
from dfx.explorer import Edge, EdgeKind, Point
from dfx.ir import Op, Value
from dfx.solver import PersistentSet

_MOST_TRIPS = 8


class TransferFunctions:
    """They add the faults that they meet to `log`."""

    def __init__(self, facts: Facts) -> None:
        self._facts, self._explorer = facts, facts.explorer
        self._heap, self._integers = Heap(facts), Integers(facts)
        self.log = self._heap.log

    def start(self, function: Op) -> WorldSet:
        entry, state = function.regions[0][0], START
        needed = self._facts[LiveVariables, entry] if entry.ops else ()
        for parameter in entry.arguments:
            if parameter in needed and is_pointer(parameter):
                state = state.replaced([], [{parameter: passed_in(parameter), passed_in(parameter): Status.BORROWED}])
            elif parameter in needed:
                state = self._unknown(state, parameter)
        return state

    def through(self, op: Op, state: WorldSet, exits: WorldSet) -> WorldSet:
        """For a call that is followed, `exits` is the state at those of its callee."""
        row = self._explorer.row(op)
        if state is UNREACHABLE or state is UNKNOWN or not (op.operands or op.results or row.role or row.asserts):
            return state
        before, after = self._facts[LiveVariables, op], self._facts[LiveVariables, Point.after(op)]
        if not (before.is_finite and after.is_finite):  # a budget ran out
            return UNKNOWN
        if row.role is Role.CALL and (callee := followed_callee(self._facts, op)):
            return CallEffect(self._heap, op, callee).apply(state, exits)
        if row.role is Role.RETURN:
            state = self._return(state, op)
        elif op.name == DEALLOCATION:
            state = self._deallocate(state, op)
        else:
            state = self._access(state, op, row)
            state = state if op.regions else self._define(state, op, row, after)
        if row.asserts and state is not UNREACHABLE:
            state = self._assume(state, row.asserts(op), op)[0]
        segment = self._explorer.control_flow.segment(op)
        if state is UNREACHABLE or (op is segment.ops[-1] and segment.successors):  # its edges drop dead variables
            return state
        return self._heap.forget(state, _dying(before, after, op.results), op)

    def along(self, edge: Edge, state: WorldSet) -> WorldSet:
        if state is UNREACHABLE or state is UNKNOWN:
            return state
        source, target, last = edge.source, edge.target, edge.source.block.ops[-1:]
        if not (last and target.block.ops):
            return state
        before = self._facts[LiveVariables, source.ops[-1] if source.ops else Point.after(last[0])]
        after = self._facts[LiveVariables, target.block if target.is_first else Point.after(edge.op)]
        if not (before.is_finite and after.is_finite):
            return UNKNOWN
        counter = counter_of(self._facts, edge)
        if (condition := self._condition(edge, counter, before)) is not None:
            state, is_doubtful = self._assume(state, condition, edge.op, doubts=self._may_be_dead(edge, counter))
            state = state.past_doubtful_edge(edge) if is_doubtful and not self._leaves_loop(edge) else state
        if state is UNREACHABLE:
            return state
        if edge.kind is EdgeKind.REGION and edge.op.contains(last[0]):
            state = self._leave_region(state, edge, last[0])
        defined = [value for value in edge.defines if value in after]
        if defined and not (edge.kind is EdgeKind.OVER_CALL and followed_callee(self._facts, edge.op)):
            state = self._pass(state, edge, defined, counter)
        at = source.ops[-1] if source.ops else edge.op
        return self._heap.forget(state, _dying(before, after, edge.defines), at)

    def _leave_region(self, state: WorldSet, edge: Edge, end: Op) -> WorldSet:
        for flow in edge.flows if self._explorer.row(edge.op).is_allocation_scope else ():
            if isinstance(flow.source, Value) and is_pointer(flow.source):
                state = self._heap.leave_scope(state, edge.op, end, flow.source)
        return state

    def _condition(self, edge: Edge, counter: Counter | None, needed: PersistentSet[Hashable]) -> Expression | None:
        """A counted loop goes round only if it has a second trip, and ends after its first only if it has none."""
        if counter is None or edge.source.block is edge.op.block:
            return edge.condition
        if counter.variable in needed and (limit := self._last_count(counter)) is not None:
            # The bound may be tracked more loosely than the counter's range, which also rules out wrapping around.
            has_room = Apply("slt", counter.variable, limit)
            again: Expression = Apply("andi", has_room, self._integers.goes_on(counter, counter.variable))
            return again if edge.target.is_first else Apply("not", again)
        again = self._integers.goes_on(counter, counter.lower)
        if edge.target.is_first:
            return again
        is_later = Apply("ne", counter.variable, counter.lower)
        return Apply("ori", is_later, Apply("not", again)) if counter.variable in needed else None

    def _may_be_dead(self, edge: Edge, counter: Counter | None) -> bool:
        """Whether `edge` may be infeasible. A counted loop allows any trips, unless its operands share an input."""
        if not self._explorer.row(edge.op).counters:
            return True
        if counter is None or edge.source.block is edge.op.block or not edge.target.is_first:
            return False
        return self._facts.shared(FreeInputs).are_related([counter.lower, counter.upper, counter.step])

    def _last_count(self, counter: Counter) -> int | None:
        """The count from which a loop cannot go on, if it has so few trips that each can have a world of its own."""
        trips = trips_of(self._facts, counter.variable.home)
        if trips.counts is None or not isinstance(self._integers.read({}, counter.step), int):
            return None
        low, high = trips.counts
        is_in_order = counter.signed or (low < 0) == (high < 0)
        return max(low, high - trips.step + 1) if is_in_order and high - low < _MOST_TRIPS else None

    def _leaves_loop(self, edge: Edge) -> bool:
        """Whether `edge` is the way out of a loop. It is feasible, since loops are taken to end."""
        if edge.kind is EdgeKind.REGION:
            return self._explorer.runs(edge.op) is Runs.LOOP and not edge.target.is_first
        dominance, (after, *_) = self._explorer.dominance, edge.target.block.ops
        return (
            dominance.on_cycle(edge.source.block)
            and dominance.post_dominates(edge.target.block, edge.op)
            and self._explorer.control_flow.leads_to(edge.op, edge.op, avoiding=after)
        )

    def _assume(self, state: WorldSet, condition: Expression, op: Op, *, doubts: bool = True) -> tuple[WorldSet, bool]:
        """The state in which `condition` holds, and whether all of it is doubtful."""
        variables = variables_in(self._facts, condition)
        old = state.worlds(variables)
        self.log += (UntrackedCondition(op, each) for each in variables if old[0].get(each) is UNTRACKED)
        new = self._integers.satisfying(old, variables, condition, op, doubts=doubts)
        is_doubtful = bool(new) and all(DOUBTFUL in world for world in new)
        return state if new == old else state.replaced(variables, new), is_doubtful

    def _pass(self, state: WorldSet, edge: Edge, defined: list[Value], counter: Counter | None) -> WorldSet:
        """All the values of an edge are passed at once, since one may take the place of another."""
        sources: dict[Any, Any] = {flow.target: flow.source for flow in edge.flows if flow.target in defined}
        sources = {target: source for target, source in sources.items() if is_pointer(source) == is_pointer(target)}
        is_entry = edge.source.block is edge.op.block
        if counter and is_entry and counter.variable in defined and isinstance(counter.lower, Value):
            sources[counter.variable] = counter.lower
        staged = {target: ("passed", target) for target in sources}
        for target, source in sources.items():
            state = self._assign(state, staged[target], [source], partial(self._integers.copies, operand=source))
        is_stepped = counter and not is_entry and counter.variable in defined and counter.variable in state.factors
        if counter and is_stepped and self._last_count(counter) is not None:
            staged[counter.variable] = ("passed", counter.variable)
            state = self._assign(state, staged[counter.variable], [counter.variable], partial(self._stepped, counter))
        state = self._heap.forget(state, edge.defines, edge.source.ops[-1] if edge.source.ops else edge.op)
        for target in defined:
            if target in staged:
                state = state.changed([staged[target]], partial(_renamed, staged[target], target))
            elif counter and target is counter.variable:
                state = self._count(state, counter, is_entry)
            else:
                state = self._unknown(state, target)
        return state

    def _stepped(self, counter: Counter, world: World) -> Cases:
        count, step = (self._integers.read(world, each) for each in (counter.variable, counter.step))
        yield count + step if isinstance(count, int) else self._integers.unknown(counter.variable, is_lost=True), world

    def _count(self, state: WorldSet, counter: Counter, is_entry: bool) -> WorldSet:
        """After the first trip, a counter is only known to be past its start."""
        lower, found = self._integers.read({}, counter.lower), self._integers.unknown(counter.variable, is_lost=True)
        if isinstance(lower, int) and isinstance(found, IntSpan) and lower == found.low:
            found = lower if is_entry else found._replace(low=lower + 1)
        return state.replaced([counter.variable], [{counter.variable: found}])

    def _assign(
        self, state: WorldSet, name: Hashable, inputs: Iterable[Expression], cases: Callable[[World], Cases]
    ) -> WorldSet:
        variables = [name, *variables_in(self._facts, *inputs)]
        return state.changed(variables, lambda world: ({**case, name: value} for value, case in cases(world)))

    def _unknown(self, state: WorldSet, value: Value) -> WorldSet:
        if is_pointer(value):
            return self._heap.allocate(
                state, value, Status.GLOBAL if is_global(self._facts, value) else Status.BORROWED
            )
        return state.changed([value], lambda world: [{**world, value: self._integers.unknown(value)}])

    def _access(self, state: WorldSet, op: Op, row: Row) -> WorldSet:
        pointers = [(index, value) for index, value in enumerate(op.operands) if is_pointer(value)]
        if not pointers:
            return state
        effects = row.effects_of(op) if row.role is not Role.CALL or row.describes_callee else None
        accesses = [(each.kind, each.target(op)) for each in effects or () if isinstance(each, MemoryEffect)]
        for index, pointer in pointers:
            kinds = [kind for kind, on in accesses if on is pointer]
            is_passed = is_passed_on_edge(self._facts, op, pointer)
            if kinds or (effects is None and not is_passed):
                state = self._heap.use(state, op, pointer)
            if AccessKind.FREE in kinds and not (row.describes_callee and len(accesses) > 1):
                state = self._heap.free(state, op, pointer)
            elif AccessKind.FREE in kinds or (not is_passed and self._keeps(op, row, index)):
                state = self._heap.set_status(state, op, pointer, Status.KEPT)
        return state

    def _keeps(self, op: Op, row: Row, operand: int) -> bool:
        """Whether someone out of sight may get the pointer, and so may free it. Comparing its address gives nothing."""
        pointer = op.operands[operand]
        if not row.may_capture(op, operand):
            return False
        if computes_with(self._facts, op, "address"):
            return not all(self._only_compares(user, op.result) for user, _ in op.result.uses)
        targets = [
            flow.target for flow in self._explorer.flows_from(pointer) if flow.op is op and flow.operand == operand
        ]
        if targets and all(isinstance(target, Value) and is_pointer(target) for target in targets):
            return False
        return self._facts[Escape, pointer].captured_by is not None

    def _only_compares(self, user: Op, address: Value) -> bool:
        if (moved := access_of(user)) and moved.is_store and moved.element is address:
            return tracked_array(self._facts, moved.array) is not None
        return computes_with(self._facts, user, "eq", "ne")

    def _define(self, state: WorldSet, op: Op, row: Row, needed: PersistentSet[Hashable]) -> WorldSet:
        moved = access_of(op)
        array = tracked_array(self._facts, moved.array) if moved else None
        if moved and array and moved.is_store and array in needed:
            return self._store(state, op, moved, array)
        for result in op.results:
            expression = self._explorer.expression(result)
            if is_pointer(result) and (status := self._allocated_as(op, row, result)):
                state = self._heap.allocate(state, result, status)
            elif result not in needed:
                continue
            elif moved and array:
                state = self._load(state, moved, array)
            elif isinstance(expression, int):  # a null pointer
                state = state.replaced([result], [{result: expression}])
            elif expression is not None:
                state = self._assign(
                    state, result, [expression], partial(self._integers.result, value=result, expression=expression)
                )
            elif is_pointer(result) and not self._explorer.callee(op) and self._explorer.flows_to(result):
                state = self._choose(state, result)
            else:
                state = self._unknown(state, result)
        return state

    def _allocated_as(self, op: Op, row: Row, result: Value) -> Status | None:
        kinds = {kind for kind, on in stated_accesses(self._explorer, op) if on is result}
        if AccessKind.ALLOCATE in kinds:
            # A `noalias` result of a declaration does not say who has to free it.
            return Status.OWNED if row.role is not Role.CALL or row.size_operands or len(kinds) > 1 else Status.KEPT
        return Status.STACK if AccessKind.ALLOCATE_AUTOMATIC in kinds else None

    def _choose(self, state: WorldSet, result: Value) -> WorldSet:
        """Define the result of an op that gives one of its operands, and does not say which."""
        sources = [flow.source for flow in self._explorer.flows_to(result)]
        pointers = [source for source in sources if isinstance(source, Value) and is_pointer(source)]
        if len(pointers) < len(sources) or any(pointer not in result.home.operands for pointer in pointers):
            return self._unknown(state, result)
        read = self._integers.read
        return self._assign(
            state, result, pointers, lambda world: ((read(world, each), doubted(world)) for each in pointers)
        )

    def _load(self, state: WorldSet, moved: CellAccess, array: TrackedArray) -> WorldSet:
        def cases(world: World) -> Iterator[World]:
            found = world.get(ArrayCell(array.site, self._integers.read(world, moved.position)))
            if not isinstance(found, int | BufferInstance):
                found = self._integers.unknown(moved.element, is_lost=True)
            yield {**world, moved.element: found}

        return state.changed([moved.element, *self._cells(state, moved, array)], cases)

    def _store(self, state: WorldSet, op: Op, moved: CellAccess, array: TrackedArray) -> WorldSet:
        def cases(world: World) -> Iterator[World]:
            if isinstance(index := self._integers.read(world, moved.position), int):
                for value, case in self._integers.copies(world, moved.element):
                    yield {**case, ArrayCell(array.site, index): value}
            else:
                yield {name: value for name, value in world.items() if name not in array.cells}

        variables = [*self._cells(state, moved, array), *variables_in(self._facts, moved.element)]
        return self._heap.rewritten(state, variables, cases, op)

    def _cells(self, state: WorldSet, moved: CellAccess, array: TrackedArray) -> list[Hashable]:
        """The cells that a load or a store may touch, and its index."""
        if isinstance(index := self._integers.read({}, moved.position), int):
            return [ArrayCell(array.site, index)]
        return [*array.cells, *variables_in(self._facts, moved.position)]

    def _return(self, state: WorldSet, op: Op) -> WorldSet:
        for index, value in enumerate(op.operands):
            if is_pointer(value):
                state = self._heap.leave_scope(state, op.function or op, op, value)
                self._heap.use(state, op, value)  # only to log a fault: handing back a parameter does not use it
                root = root_of(self._facts, value)
                returned = (world.get(root) for world in state.worlds([root]))
                self.log += (Disposal(each.site, op) for each in returned if isinstance(each, BufferInstance))
            if is_pointer(value) or (width_of(value) and is_summarized(self._facts, op.function)):
                state = self._assign(state, ResultSlot(index), [value], partial(self._integers.copies, operand=value))
        return state

    def _deallocate(self, state: WorldSet, op: Op) -> WorldSet:
        """Each buffer is freed once, if one of its conditions is true and it is not retained. The result for a retained
        buffer is whether one of its conditions was true.
        """
        buffers, conditions, retained = ([op.operands[index] for index in op.segment(number)] for number in range(3))
        variables = state.with_statuses([*variables_in(self._facts, *op.operands), *op.results])
        worlds = state.worlds(variables)
        for condition in dict.fromkeys(conditions):  # each is split into its two values
            worlds = [case for world in worlds for _, case in self._integers.copies(world, condition)]
        read, identity = self._integers.read, self._integers.identity
        freeing: dict[Value, list[World]] = {buffer: [] for buffer in buffers}
        for world in worlds:
            kept = [identity(read(world, each)) for each in retained]
            owned = {
                read(world, each): each for each, flag in zip(buffers, conditions, strict=True) if read(world, flag)
            }
            if UNTRACKED in (*kept, *(read(world, flag) for flag in conditions)):
                self.log += (UntrackedUse(op, each) for each in owned.values())
                world.update({each: UNTRACKED for each in (*owned, *op.results) if each is not UNTRACKED})
                continue
            world.update(
                (result, -(each in map(identity, owned))) for result, each in zip(op.results, kept, strict=True)
            )
            for instance, buffer in owned.items():
                if identity(instance) not in kept:
                    freeing[buffer].append(world)
        for buffer, cases in freeing.items():
            self._heap.check(state, cases, len(worlds), op, buffer)
            self._heap.check_free(state, cases, len(worlds), op, buffer)
        for buffer, world in ((buffer, world) for buffer, cases in freeing.items() for world in cases):
            self._heap.mark(world, read(world, buffer), Freed(op), op)
        return state.replaced(variables, worlds)


def _dying(before: PersistentSet[Hashable], after: PersistentSet[Hashable], defined: Iterable[Value]) -> list[Hashable]:
    """The variables that were needed or have just been defined, and are not needed any more."""
    changed = () if before is after else before ^ after
    return [name for name in (*changed, *defined) if name not in after]


def _renamed(old: Hashable, new: Hashable, world: World) -> Iterator[World]:
    world[new] = world.pop(old, UNTRACKED)
    yield world


class Transition(NamedTuple):
    before: WorldSet
    exits: WorldSet
    """For a call that is followed, the state at the exits of its callee."""
    after: WorldSet
    findings: tuple[Finding, ...]


class Transitions:
    """The last application of the transfer function at each op and edge, with the faults that it met.

    Solving, replaying and reporting reach an op with the same state, so only the first does the work. One thread at a
    time may use it, so `facts.shared(Transitions)` is for code that the solver runs.
    """

    def __init__(self, facts: Facts) -> None:
        self._facts, self.transfer = facts, TransferFunctions(facts)
        self._last: dict[Op | Edge, Transition] = {}

    def through(self, op: Op, state: WorldSet, summary: Callable[[Op], WorldSet]) -> Transition:
        """`summary` gives the state at the exits of a call's callee."""
        is_call = self._facts.explorer.role(op) is Role.CALL and followed_callee(self._facts, op)
        exits = summary(op) if is_call and state is not UNREACHABLE else UNREACHABLE
        last = self._last.get(op)
        if last and last.before.equals(state) and last.exits.equals(exits):
            return last
        self.transfer.log.clear()
        after = self.transfer.through(op, state, exits)
        last = self._last[op] = Transition(state, exits, after, tuple(self.transfer.log))
        return last

    def along(self, edge: Edge, state: WorldSet) -> Transition:
        last = self._last.get(edge)
        if last and last.before.equals(state):
            return last
        self.transfer.log.clear()
        after = self.transfer.along(edge, state)
        last = self._last[edge] = Transition(state, UNREACHABLE, after, tuple(self.transfer.log))
        return last
