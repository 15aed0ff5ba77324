"""Calls: the worlds at a callee's exits, matched against those of the caller."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from analyses.alias import is_pointer, root_of
from analyses.ownership._cells import contents_of
from analyses.ownership._execution import execute
from analyses.ownership._integers import Integers
from analyses.ownership._memory import Heap
from analyses.ownership._needed import variable_of, variables_in
from analyses.ownership._repeated import check_repeated_arguments, compares_pointers
from analyses.ownership._states import UNKNOWN, UNREACHABLE, Factor, State
from analyses.ownership._worlds import (
    DOUBTFUL,
    UNTRACKED,
    Freed,
    Instance,
    Result,
    Span,
    Status,
    World,
    create,
    doubted,
    instances_of,
    passed_in,
)
from dfx.ir import Op, Value


class Call:
    def __init__(self, memory: Heap, call: Op, callee: Op) -> None:
        self._memory, self._facts, self._integers = memory, memory.facts, Integers(memory.facts)
        self._call, self._callee = call, callee
        self._operands = dict(zip(callee.regions[0][0].arguments, call.operands, strict=False))

    def apply(self, state: State, exits: State) -> State:
        """The factors of the callee are independent, so each is applied alone."""
        if exits is UNREACHABLE or exits is UNKNOWN:
            return exits
        factors = exits.factors_of([*map(passed_in, self._operands), *map(Result, range(len(self._call.results)))])
        for factor in factors:
            self._check_uses(state, factor)
        check_repeated_arguments(self._memory, state, exits, self._call, self._operands)
        state = self._with_arrays_written(state)
        for factor in factors:
            if state is not UNREACHABLE and self._says_something(factor):
                state = self._applied(state, factor)
        return state

    def _says_something(self, factor: Factor) -> bool:
        if len(factor.worlds) > 1:
            return any(not isinstance(name, Value) for name in factor.variables)
        (world,) = factor.worlds
        return any(
            isinstance(name, Result) or (isinstance(name, Instance) and had is not Status.BORROWED)
            for name, had in world
        )

    def _matches(self, state: State, factor: Factor) -> tuple[list[Any], list[tuple[World, World]]]:
        """The caller's variables that a factor is about, and each of their worlds with each exit that it can take."""
        results = [self._call.results[name.number] for name in factor.variables if isinstance(name, Result)]
        mentioned = {each for world in factor.worlds for item in world for each in item}
        operands = (
            operand for name, operand in self._operands.items() if not mentioned.isdisjoint([name, passed_in(name)])
        )
        variables = state.with_statuses(variables_in(self._facts, *operands))
        variables += [each for result in results for each in (result, *instances_of(result))]
        exits = list(map(dict, factor.worlds))
        return variables, [
            (case, exit) for world in state.worlds(variables) for exit in exits for case in self._taking(world, exit)
        ]

    def _taking(self, world: World, exit: World) -> list[World]:
        cases = [doubted(world) if DOUBTFUL in exit else dict(world)]
        for parameter, operand in self._operands.items():
            if isinstance(passed := exit.get(parameter), Span | int) and not is_pointer(parameter):
                low, high = passed[:2] if isinstance(passed, Span) else (passed, passed)
                cases = [part for case in cases for part in self._integers.within(case, operand, low, high, self._call)]
        return cases

    def _pointers(self, exit: World) -> Iterator[tuple[Value, Any]]:
        """The operands that a factor is about, each with what the callee did to it."""
        for parameter, operand in self._operands.items():
            if passed_in(parameter) in exit:
                yield operand, exit[passed_in(parameter)]

    def _check_uses(self, state: State, factor: Factor) -> None:
        _, matches = self._matches(state, factor)
        for operand in dict.fromkeys(operand for _, exit in matches for operand, _ in self._pointers(exit)):
            using = [
                world
                for world, exit in matches
                if any(each is operand and status is not Status.BORROWED for each, status in self._pointers(exit))
            ]
            self._memory.check(state, using, len(matches), self._call, operand)

    def _applied(self, state: State, factor: Factor) -> State:
        variables, matches = self._matches(state, factor)
        for world, exit in matches:
            for operand, status in self._pointers(exit):
                instance = world.get(root_of(self._facts, operand))
                if isinstance(status, Freed):
                    is_again = world.get(instance) == Freed(self._call)  # it was passed twice, and freed as both
                    if is_again and not compares_pointers(self._facts, self._callee):
                        self._memory.check(state, [world], len(matches), self._call, operand)
                    status = Freed(self._call)
                if status is not Status.BORROWED:
                    self._memory.mark(world, instance, status, self._call)
            self._receive(world, exit)
        return state.replaced(variables, [world for world, _ in matches])

    def _receive(self, world: World, exit: World) -> None:
        """What the callee allocated is named after the first result that holds it."""
        renamed: dict[Instance, Any] = {}
        for result in self._call.results:
            if (given := exit.get(Result(result.index))) is None:
                continue
            if not isinstance(given, Instance):
                world[result] = given._replace(is_lost=True) if isinstance(given, Span) else given
            elif given.site in self._operands:
                world[result] = self._integers.read(world, self._operands[given.site])
            else:
                if given not in renamed:
                    renamed[given] = create(world, result, exit[given]) if is_pointer(result) else UNTRACKED
                world[result] = renamed[given]

    def _with_arrays_written(self, state: State) -> State:
        arrays = {
            each: found
            for each in self._call.operands
            if is_pointer(each) and (found := contents_of(self._facts, each))
        }
        cells = [cell for contents in arrays.values() for cell in contents.cells]
        scalars = [variable_of(self._facts, each) for each in self._call.operands if each not in arrays]

        def change(world: World) -> Iterator[World]:
            arguments = tuple(arrays.get(each) or self._integers.read(world, each) for each in self._call.operands)
            before = {cell: world.pop(cell) for cell in cells if cell in world}
            yield world | (execute(self._facts, self._callee, arguments, before) or {})

        return self._memory.rewritten(state, [*cells, *filter(None, scalars)], change, self._call) if cells else state
