"""The effect of a call: the worlds at the callee's exits, matched against those of the caller.

A summary takes the arguments to be distinct, so a buffer that is passed twice is checked separately. It cannot describe
a callee that computes on tracked arrays, such as the helper that `bufferization.dealloc` lowers to. All inputs of such
a callee are known in each world, so it is executed.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

from analyses._cache import per_facts
from analyses._pointers import USES
from analyses.alias import is_pointer, root_of
from analyses.effects import accesses_within
from analyses.ownership._heap import Fault, Heap
from analyses.ownership._integers import Integers
from analyses.ownership._variables import (
    DEALLOCATION,
    TrackedArray,
    access_of,
    computes_with,
    counter_of,
    is_global,
    is_summarized,
    tracked_array,
    variable_of,
    variables_in,
)
from analyses.ownership._worlds import (
    DOUBTFUL,
    UNKNOWN,
    UNREACHABLE,
    UNTRACKED,
    ArrayCell,
    BufferInstance,
    Factor,
    Freed,
    IntSpan,
    ResultSlot,
    Status,
    World,
    WorldSet,
    bounds_of,
    create,
    doubted,
    instances_of,
    passed_in,
)
from analyses.ranges import Range, range_of, width_of
from dfx import Facts
from dfx.dialects import Apply, Expression, Role
from dfx.explorer import Edge
from dfx.ir import Op, Value

_MOST_STEPS = 20_000


class CallEffect:
    def __init__(self, heap: Heap, call: Op, callee: Op) -> None:
        self._heap, self._facts, self._integers = heap, heap.facts, Integers(heap.facts)
        self._call, self._callee = call, callee
        self._operands = dict(zip(callee.regions[0][0].arguments, call.operands, strict=False))

    def apply(self, state: WorldSet, exits: WorldSet) -> WorldSet:
        """The state after the call. The factors of the callee's `exits` are independent, so each is applied alone."""
        if exits is UNREACHABLE or exits is UNKNOWN:
            return exits
        factors = exits.factors_of([*map(passed_in, self._operands), *map(ResultSlot, range(len(self._call.results)))])
        for factor in factors:
            self._check_uses(state, factor)
        _check_repeated_arguments(self._heap, state, exits, self._call, self._operands)
        state = self._with_arrays_written(state)
        for factor in factors:
            if state is not UNREACHABLE and self._changes_caller(factor):
                state = self._applied(state, factor)
        return state

    def _changes_caller(self, factor: Factor) -> bool:
        if len(factor.worlds) > 1:
            return any(not isinstance(name, Value) for name in factor.variables)
        (world,) = factor.worlds
        return any(
            isinstance(name, ResultSlot) or (isinstance(name, BufferInstance) and had is not Status.BORROWED)
            for name, had in world
        )

    def _matches(self, state: WorldSet, factor: Factor) -> tuple[list[Any], list[tuple[World, World]]]:
        """The caller's variables that `factor` concerns, and the pairs of a world of theirs and an exit it allows."""
        results = [self._call.results[name.number] for name in factor.variables if isinstance(name, ResultSlot)]
        mentioned = {each for world in factor.worlds for item in world for each in item}
        operands = (
            operand for name, operand in self._operands.items() if not mentioned.isdisjoint([name, passed_in(name)])
        )
        variables = state.with_statuses(variables_in(self._facts, *operands))
        variables += [each for result in results for each in (result, *instances_of(result))]
        exits = list(map(dict, factor.worlds))
        if any(isinstance(had, Freed) for exit in exits for had in exit.values()) and self._may_see_same_pointer(state):
            spared = [
                {name: Status.USED if isinstance(had, Freed) else had for name, had in each.items()} for each in exits
            ]
            exits = list(map(doubted, [*exits, *spared]))
        return variables, [
            (case, exit) for world in state.worlds(variables) for exit in exits for case in self._taking(world, exit)
        ]

    def _may_see_same_pointer(self, state: WorldSet) -> bool:
        """Whether the callee may find an argument equal to another or to a global, and so not free it after all."""
        if not _compares_pointers(self._facts, self._callee):
            return False
        roots = [root_of(self._facts, each) for each in self._call.operands if is_pointer(each)]
        passed = (world.get(root) for root in roots for world in state.worlds([root]))
        return any(isinstance(each, BufferInstance) and is_global(self._facts, each.site) for each in passed) or any(
            isinstance(world.get(a), BufferInstance) and world[a] == world.get(b)
            for a, b in combinations(roots, 2)
            for world in state.worlds([a, b])
        )

    def _taking(self, world: World, exit: World) -> list[World]:
        cases = [doubted(world) if DOUBTFUL in exit else dict(world)]
        for parameter, operand in self._operands.items():
            if isinstance(passed := exit.get(parameter), IntSpan | int) and not is_pointer(parameter):
                low, high = bounds_of(passed)
                cases = [part for case in cases for part in self._integers.within(case, operand, low, high, self._call)]
        return cases

    def _pointers(self, exit: World) -> Iterator[tuple[Value, Any]]:
        """The operands that a factor is about, each with what the callee did to it."""
        for parameter, operand in self._operands.items():
            if passed_in(parameter) in exit:
                yield operand, exit[passed_in(parameter)]

    def _check_uses(self, state: WorldSet, factor: Factor) -> None:
        _, matches = self._matches(state, factor)
        for operand in dict.fromkeys(operand for _, exit in matches for operand, _ in self._pointers(exit)):
            using = [
                world
                for world, exit in matches
                if any(each is operand and status is not Status.BORROWED for each, status in self._pointers(exit))
            ]
            self._heap.check(state, using, len(matches), self._call, operand)
            freeing = [
                world
                for world, exit in matches
                if any(each is operand and isinstance(status, Freed) for each, status in self._pointers(exit))
            ]
            self._heap.check_free(state, freeing, len(matches), self._call, operand)

    def _applied(self, state: WorldSet, factor: Factor) -> WorldSet:
        variables, matches = self._matches(state, factor)
        for world, exit in matches:
            for operand, status in self._pointers(exit):
                instance = world.get(root_of(self._facts, operand))
                if isinstance(status, Freed):
                    is_again = world.get(instance) == Freed(self._call)  # it was passed twice, and freed as both
                    if is_again and not _compares_pointers(self._facts, self._callee):
                        self._heap.check(state, [world], len(matches), self._call, operand)
                    status = Freed(self._call)
                if status is not Status.BORROWED:
                    self._heap.mark(world, instance, status, self._call)
            self._receive(world, exit)
        return state.replaced(variables, [world for world, _ in matches])

    def _receive(self, world: World, exit: World) -> None:
        """What the callee allocated is named after the first result that holds it."""
        renamed: dict[BufferInstance, Any] = {}
        for result in self._call.results:
            if (given := exit.get(ResultSlot(result.index))) is None:
                continue
            if not isinstance(given, BufferInstance):
                world[result] = given._replace(is_lost=True) if isinstance(given, IntSpan) else given
            elif given.site in self._operands:
                world[result] = self._integers.read(world, self._operands[given.site])
            else:
                if given not in renamed:
                    renamed[given] = create(world, result, exit[given]) if is_pointer(result) else UNTRACKED
                world[result] = renamed[given]

    def _with_arrays_written(self, state: WorldSet) -> WorldSet:
        arrays = {
            each: found
            for each in self._call.operands
            if is_pointer(each) and (found := tracked_array(self._facts, each))
        }
        cells = [cell for array in arrays.values() for cell in array.cells]
        scalars = [variable_of(self._facts, each) for each in self._call.operands if each not in arrays]

        def change(world: World) -> Iterator[World]:
            arguments = tuple(arrays.get(each) or self._integers.read(world, each) for each in self._call.operands)
            before = {cell: world.pop(cell) for cell in cells if cell in world}
            yield world | (_execute(self._facts, self._callee, arguments, frozenset(before.items())) or {})

        return self._heap.rewritten(state, [*cells, *filter(None, scalars)], change, self._call) if cells else state


def _check_repeated_arguments(
    heap: Heap, state: WorldSet, exits: WorldSet, call: Op, operands: Mapping[Value, Value]
) -> None:
    """Log where the callee frees a buffer as one parameter, and then uses it as another."""
    facts, explorer = heap.facts, heap.facts.explorer
    roots = {parameter: root_of(facts, operand) for parameter, operand in operands.items() if is_pointer(operand)}
    for freed, root in roots.items():
        statuses = [world.get(passed_in(freed)) for world in exits.worlds([passed_in(freed)])]
        frees = list(dict.fromkeys(status.op for status in statuses if isinstance(status, Freed)))
        for other in roots.keys() - {freed} if frees else ():
            worlds = state.worlds(state.with_statuses([root, roots[other]]))
            same = [
                each
                for each in worlds
                if isinstance(each.get(root), BufferInstance) and each[root] == each.get(roots[other])
            ]
            later = list(_uses_after(facts, frees, other)) if same else []
            if not later:
                continue
            is_sure = all(isinstance(status, Freed) for status in statuses) and len(frees) == 1
            is_sure = is_sure and any(explorer.dominance.post_dominates(use, frees[0]) for use in later)
            if is_sure and not _compares_pointers(facts, freed.home):
                after = [{**world, world[root]: Freed(call)} for world in same]
                heap.check(state, after, len(worlds), call, operands[other])
            else:
                site = same[0][root].site
                fault = Fault(op=call, pointer=operands[other], allocation=site, free=call, is_certain=False)
                heap.log.append(fault)


def _uses_after(facts: Facts, frees: list[Op], parameter: Value) -> Iterator[Op]:
    for kind in USES:
        for use, access in accesses_within(facts, parameter.home, parameter, kind):
            is_named = isinstance(access.on, Value) and root_of(facts, access.on) is parameter
            if is_named and any(facts.explorer.control_flow.leads_to(free, use) for free in frees):
                yield use


@per_facts
def _compares_pointers(facts: Facts, function: Op) -> bool:
    """Whether `function`, or one that it passes pointers to, could notice that two of them are the same."""
    callees = facts.explorer.call_graph.transitive_callees(function)
    ops = (op for callee in callees if is_summarized(facts, callee) for op in callee.walk())
    return any(
        op.name == DEALLOCATION
        or (any(map(is_pointer, op.operands)) and computes_with(facts, op, "address", "eq", "ne"))
        for op in ops
    )


class _Stuck(Exception):
    """The function does something else, or needs a value that is not known."""


@per_facts
def _execute(
    facts: Facts, function: Op, arguments: tuple[Any, ...], cells: frozenset[tuple[ArrayCell, Any]]
) -> World | None:
    """The `cells` after the call, or None. Each argument is a number, an address or a TrackedArray."""
    try:
        return _Execution(facts, function, arguments, dict(cells)).finish()
    except _Stuck:
        return None


class _Execution:
    def __init__(self, facts: Facts, function: Op, arguments: tuple[Any, ...], world: World) -> None:
        self._facts, self._explorer, self._world = facts, facts.explorer, world
        self._segment = facts.explorer.control_flow.segments(function)[0]
        self._values: dict[Value, Any] = dict(zip(function.regions[0][0].arguments, arguments, strict=False))

    def finish(self) -> World:
        for _ in range(_MOST_STEPS):
            for op in self._segment.ops:
                if self._explorer.role(op) is Role.RETURN:
                    return self._world
                self._run(op)
            self._take(next((edge for edge in self._segment.successors if self._is_taken(edge)), None))
        raise _Stuck

    def _run(self, op: Op) -> None:
        row = self._explorer.row(op)
        if moved := access_of(op):
            array, index = self._values.get(moved.array), self._value(moved.position, op)
            if not isinstance(array, TrackedArray) or (cell := ArrayCell(array.site, index)) not in array.cells:
                raise _Stuck
            if moved.is_store:
                self._world[cell] = self._value(moved.element, op)
            else:
                self._values[moved.element] = self._world.get(cell)
        elif row.role or not (row.effects == () or row.computes):
            raise _Stuck
        for result in op.results if (row.computes or row.constant) and not op.regions else ():
            expression = self._explorer.expression(result)
            self._values[result] = None if expression is None else self._value(expression, op, width_of(result))

    def _is_taken(self, edge: Edge) -> bool:
        if (counter := counter_of(self._facts, edge)) and edge.source.block is not edge.op.block:
            following = Apply("addi", counter.variable, counter.step)
            goes_on = self._value(Apply("slt" if counter.signed else "ult", following, counter.upper), edge.op, 1)
            return bool(goes_on) == edge.target.is_first
        if edge.condition is None and len(self._segment.successors) > 1:
            raise _Stuck
        return edge.condition is None or bool(self._value(edge.condition, edge.op, 1))

    def _take(self, edge: Edge | None) -> None:
        if edge is None:
            raise _Stuck
        passed: dict[Any, Any] = dict.fromkeys(edge.defines)
        passed |= {flow.target: self._values.get(flow.source) for flow in edge.flows if isinstance(flow.source, Value)}
        if (counter := counter_of(self._facts, edge)) and edge.target.is_first:
            is_entry = edge.source.block is edge.op.block
            start = counter.lower if is_entry else Apply("addi", counter.variable, counter.step)
            passed[counter.variable] = self._value(start, edge.op, width_of(counter.variable))
        self._values |= passed
        self._segment = edge.target

    def _value(self, expression: Expression, op: Op, width: int = 64) -> Any:
        if isinstance(expression, Value):
            if not isinstance(found := self._values.get(expression), int | BufferInstance):
                raise _Stuck
            return found
        if isinstance(expression, Apply) and expression.function in ("dim", "eq", "ne"):
            a, b = (self._values.get(each) if isinstance(each, Value) else each for each in expression.operands)
            if expression.function == "dim" and isinstance(a, TrackedArray):
                return len(a.cells)
            if isinstance(a, BufferInstance) and isinstance(b, BufferInstance):
                return -((a == b) == (expression.function == "eq"))
        number = range_of(self._facts, expression, op, width=width, given=self._range).constant if width else None
        if number is None:
            raise _Stuck
        return number

    def _range(self, value: Value) -> Range:
        if not isinstance(number := self._values.get(value), int):
            raise _Stuck
        return Range.exactly(width_of(value), number)
