"""Integers in a world: computing them, and splitting the world until a condition is decided."""

from __future__ import annotations

import collections
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain, pairwise
from operator import eq, ge, gt, le, lt, ne
from typing import Any

from analyses._pointers import is_parameter
from analyses.alias import BaseKind, bases_of, is_pointer, root_of
from analyses.ownership._variables import is_global, variables_in
from analyses.ownership._worlds import UNTRACKED, BufferInstance, IntSpan, Status, World, bounds_of, doubted
from analyses.ranges import IntegerRange, Range, range_of, width_of
from dfx import Facts
from dfx.dialects import Apply, Counter, Expression, MemoryEffect, Node, Role, Whole, fold, values_in
from dfx.graphs import reachable
from dfx.ir import Op, Value

_COMPARISONS = {"eq": eq, "ne": ne, "slt": lt, "sle": le, "sgt": gt, "sge": ge}
_MIRRORED = {lt: gt, le: ge, gt: lt, ge: le}
_MOST_CUTS = 32
_MOST_LOOKED_AT = 64
_LARGEST_COUNT = 3  # what a counter can reach before it is only known by its range
Cases = Iterator[tuple[Any, World]]
"""The cases that a world splits into, each with a number, an address, or None if that is not known."""


class Integers:
    def __init__(self, facts: Facts) -> None:
        self._facts, self._explorer = facts, facts.explorer

    def read(self, world: World, operand: Any) -> Any:
        """What a value or a plain number is in `world`."""
        if not isinstance(operand, Value):
            return operand
        if is_pointer(operand):
            return world.get(root_of(self._facts, operand), UNTRACKED)
        if isinstance(number := self._explorer.expression(operand), int):
            return _wrapped(number, width) if (width := width_of(operand)) else UNTRACKED
        return world.get(operand, UNTRACKED)

    def goes_on(self, counter: Counter, count: Expression) -> Expression:
        """Whether a loop makes another trip after the one at `count`. Constants are added here, for `_common_cases`."""
        number, step, width = self.read({}, count), self.read({}, counter.step), width_of(counter.variable)
        less = "slt" if counter.signed else "ult"
        if not (isinstance(number, int) and isinstance(step, int) and width):
            return Apply(less, Apply("addi", count, counter.step), counter.upper)
        end = 1 << width - counter.signed
        following = number + step if counter.signed else number % end + step % end
        return Apply(less, following, counter.upper) if following < end else 0  # a counter does not wrap around

    def unknown(self, value: Value, *, is_lost: bool = False) -> int | IntSpan:
        """The number or the span for a value that cannot be computed."""
        op, explorer = value.home, self._explorer
        is_passed = is_parameter(explorer, value)
        found = Range.full(width_of(value)) if is_passed and explorer.is_open(op) else self._facts[IntegerRange, value]
        low, high = found.signed or Range.full(width_of(value)).signed or (0, 0)
        if low == high:
            return low
        return IntSpan(low, high, not is_passed and (is_lost or not self._facts.shared(FreeInputs).is_free(value)))

    def copies(self, world: World, operand: Value) -> Cases:
        """What another variable gets from `operand`. A span cannot be shared, so a short one is split."""
        found = self.read(world, operand)
        if not isinstance(found, IntSpan):
            yield found, world
        elif found.high - found.low > 1:
            yield found._replace(is_lost=True), world
        else:
            yield from ((part[operand], part) for part in _split(world, operand, [found.high]))

    def result(self, world: World, value: Value, expression: Expression) -> Cases:
        """The cases of an op's result."""
        function, operands = (expression.function, expression.operands) if isinstance(expression, Apply) else ("", ())
        if function == "select" and all(isinstance(each, Value) for each in operands):
            for truth, case in self.truth(world, operands[0], value.home):
                chosen: Any = operands[1 if truth else 2]
                yield from self.copies(case, chosen)
        elif function == "address":
            yield self.read(world, operands[0]), world
        else:
            for number, case in self._cases(world, expression, value.home, width_of(value)):
                if number is None or abs(number) > _LARGEST_COUNT:
                    number = self.unknown(value, is_lost=number is not None or self._has_lost(case, expression))
                yield number, case

    def _has_lost(self, world: World, expression: Expression) -> bool:
        """Whether `expression` reads something that is not tracked, such as the order of two addresses."""
        inputs = [self.read(world, each) for each in values_in(expression)]
        addresses = sum(isinstance(each, BufferInstance) for each in inputs)
        return addresses > 1 or any(each is UNTRACKED or getattr(each, "is_lost", False) for each in inputs)

    def truth(
        self, world: World, condition: Expression, op: Op, *, doubts: bool = True
    ) -> Iterator[tuple[bool, World]]:
        """The cases of a condition. With `doubts`, those that rest on a guess are marked."""
        for number, case in self._cases(world, condition, op, 1, doubts=doubts):
            if number is not None:
                yield number != 0, case
            else:
                yield from ((truth, doubted(case) if doubts else dict(case)) for truth in (True, False))

    def satisfying(
        self, worlds: Sequence[World], variables: Sequence[Value], condition: Expression, op: Op, *, doubts: bool
    ) -> list[World]:
        """The cases of `worlds` in which a condition on `variables` holds. It is decided once for worlds that agree."""
        known: dict[tuple[Any, ...], list[World]] = {}
        found: list[World] = []
        for world in worlds:
            read = {name: world[name] for name in variables if name in world}
            read |= {each: world[each] for each in read.values() if isinstance(each, BufferInstance) and each in world}
            if (cases := known.get(key := tuple(read.items()))) is None:
                cases = known[key] = [case for truth, case in self.truth(read, condition, op, doubts=doubts) if truth]
            found += (world | case for case in cases)
        return found

    def within(self, world: World, operand: Value, low: int, high: int, op: Op) -> Iterator[World]:
        """The cases in which `operand` is from `low` to `high`."""
        condition = Apply("andi", Apply("sge", operand, low), Apply("sle", operand, high))
        return (case for truth, case in self.truth(world, condition, op) if truth)

    def _cases(self, world: World, expression: Expression, op: Op, width: int, *, doubts: bool = True) -> Cases:
        if isinstance(expression, Apply) and expression.function in ("eq", "ne"):
            sides = [self.read(world, each) for each in expression.operands]
            if any(isinstance(each, BufferInstance) for each in sides):
                same = self._is_same_address(world, expression, *sides)
                yield None if same is None else -(same == (expression.function == "eq")), world
                return
        if (outcomes := self._common_cases(world, expression, doubts)) is not None:
            yield from outcomes
            return
        found = range_of(self._facts, expression, op, width=width, given=lambda value: self._range(world, value))
        if found.constant is not None or found.is_empty:
            yield found.constant, world
            return
        spans = {
            name: span for name in variables_in(self._facts, expression) if isinstance(span := world.get(name), IntSpan)
        }
        name, cuts = self._where_to_split(world, expression, spans, width)
        if len(cuts) > _MOST_CUTS:  # such as the default of a large switch, which is taken to be possible
            world = {**world, name: spans[name]._replace(is_lost=True)}
            yield from ((number, dict(world)) for number in (-1, 0))
        elif cuts:
            for part in _split(world, name, cuts, doubts=doubts):
                yield from self._cases(part, expression, op, width, doubts=doubts)
        else:
            yield None, world

    def _common_cases(self, world: World, expression: Expression, doubts: bool) -> list[tuple[int, World]] | None:
        """Most conditions test a flag or compare a value with a number, which takes no arithmetic on ranges."""
        negated = isinstance(expression, Apply) and expression.function == "not"
        test = expression.operands[0] if isinstance(expression, Apply) and negated else expression
        if isinstance(test, Value) and test.type.text == "i1":
            test = Apply("ne", test, 0)
        if not isinstance(test, Apply) or test.function not in _COMPARISONS:
            return None
        holds, (left, right) = _COMPARISONS[test.function], test.operands
        a, b = self.read(world, left), self.read(world, right)
        if isinstance(a, int) and isinstance(b, int):
            return [(-(holds(a, b) != negated), world)]
        name = left
        if isinstance(b, IntSpan):
            name, a, b, holds = right, b, a, _MIRRORED.get(holds, holds)
        if not (isinstance(a, IntSpan) and isinstance(b, int)):
            return None
        cuts = [cut for cut in (b, b + 1) if a.low < cut <= a.high and holds(cut - 1, b) != holds(cut, b)]
        parts = _split(world, name, cuts, doubts=doubts) if cuts else [world]
        return [(-(holds(bounds_of(part[name])[0], b) != negated), part) for part in parts]

    def _where_to_split(
        self, world: World, expression: Expression, spans: dict[Value, IntSpan], width: int
    ) -> tuple[Any, list[int]]:
        """A flag is split into its two values, and the one span in a condition at the numbers that it is tested for."""
        for name, span in spans.items():
            if span.high - span.low == 1:
                return name, [span.high]
        if len(spans) != 1 or width != 1:
            return None, []
        ((name, span),) = spans.items()
        leaves = fold(expression, lambda leaf: [self.read(world, leaf)], lambda _, parts: list(chain(*parts)))
        numbers = {leaf for leaf in leaves if isinstance(leaf, int)} - {-1}
        # An unsigned comparison also changes where the sign does, at 0.
        cuts = {0, *numbers, *(number + 1 for number in numbers)} - {-1} if numbers else {-1, 0}
        return name, sorted(cut for cut in cuts if span.low < cut <= span.high)

    def _range(self, world: World, value: Value) -> Range:
        found, width = self.read(world, value), width_of(value)
        if isinstance(found, IntSpan | int):
            return Range.of(width, bounds_of(found))
        return Range.full(width)

    def _is_same_address(self, world: World, comparison: Apply, a: Any, b: Any) -> bool | None:
        """None if that cannot be told, as for pointers that may be at different offsets."""
        if self.identity(a) == self.identity(b):
            return True if all(self._is_whole(each) for each in comparison.operands) else None
        origins = {self._origin(world, a), self._origin(world, b)}
        return None if None in origins or origins == {"null", "parameter"} else False

    def identity(self, address: Any) -> Any:
        """What tells allocations apart. Each reference to a global is an instance, and they all have one address."""
        is_reference = isinstance(address, BufferInstance) and is_global(self._facts, address.site)
        return frozenset(bases) if is_reference and (bases := bases_of(self._facts, address.site)) else address

    def _origin(self, world: World, address: Any) -> str | None:
        """Different addresses with known origins are distinct, except that a parameter may be null."""
        if not isinstance(address, BufferInstance):
            return "null" if address == 0 else None
        if address.site.defining_op is None:
            return "parameter" if self._explorer.role(address.site.home) is Role.FUNCTION else None
        is_loaded = world.get(address) in (Status.BORROWED, Status.USED) and not self._is_on_stack(address.site)
        return None if is_loaded else "allocation"

    def _is_on_stack(self, site: Value) -> bool:
        return self._explorer.row(site.home).size_operands is not None

    def _is_whole(self, operand: Expression) -> bool:
        """Whether `operand` has the address of its root. An integer always holds that of a memref's base."""
        if not (isinstance(operand, Value) and is_pointer(operand)):
            return True
        start: list[Node] = [operand]
        return all(
            isinstance(each, Value) and (root_of(self._facts, each) is each or self._is_whole_view(each))
            for each in reachable(start, self._sources)
        )

    def _sources(self, pointer: Node) -> list[Node]:
        """What is passed to a pointer within its function. A parameter is an instance of its own."""
        if isinstance(pointer, Value) and is_parameter(self._explorer, pointer):
            return []
        return [flow.source for flow in self._explorer.flows_to(pointer)]

    def _is_whole_view(self, pointer: Value) -> bool:
        view = self._explorer.row(pointer.home).view
        return view is not None and isinstance(view(pointer.home, pointer), Whole)


def _wrapped(number: int, width: int) -> int:
    half = 1 << width - 1
    return (number + half) % (2 * half) - half


def _split(world: World, name: Expression, cuts: list[int], *, doubts: bool = True) -> Iterator[World]:
    """A world for each part of a span. Each of `cuts` starts a part."""
    span = world[name]
    for low, end in pairwise([span.low, *cuts, span.high + 1]):
        part = {**world, name: low if low == end - 1 else IntSpan(low, end - 1, span.is_lost)}
        yield doubted(part) if span.is_lost and doubts else part


class FreeInputs:
    """Whether an integer that cannot be computed is a free input, or depends on something that is not tracked.

    A test of a free input can go either way. Two tests of related values, such as `x < 0.0` and `x >= 0.0`, may exclude
    each other, so a path that depends on one is doubtful. Get it with `facts.shared(FreeInputs)`.
    """

    def __init__(self, facts: Facts) -> None:
        self._facts, self._explorer = facts, facts.explorer
        self._free: dict[Value, bool] = {}
        tests = [(op, value) for op in self._explorer.ops() for value in self._tested_by(op)]
        steering = reachable((value for _, value in tests), self._inputs_of)
        readers = {*tests, *((value, each) for value in steering for each in self._inputs_of(value))}
        self._readers = collections.Counter(value for _, value in readers)
        self._loads = collections.Counter(self._place_read(value) for value in steering)

    def is_free(self, value: Value) -> bool:
        if value not in self._free:
            self._free[value] = self._is_free(value)
        return self._free[value]

    def are_related(self, expressions: Iterable[Expression]) -> bool:
        """Whether two of them are computed from one value that is no constant."""
        cones = [set(reachable(filter(self._varies, values_in(each)), self._inputs_of)) for each in expressions]
        return sum(map(len, cones)) > len(set().union(*cones))

    def _varies(self, value: Value) -> bool:
        return not (value.defining_op and self._explorer.row(value.home).constant)

    def _is_free(self, start: Value) -> bool:
        cone = [start]
        for value in cone:
            inputs = self._inputs_of(value)
            if len(cone) > _MOST_LOOKED_AT or any(self._readers[each] > 1 for each in inputs):
                return False
            if not inputs and not self._comes_from_outside(value):
                return False
            cone += inputs
        return True

    def _comes_from_outside(self, value: Value) -> bool:
        """Any loaded float is an input. A loaded integer may be a flag that the program itself has set."""
        op, explorer = value.home, self._explorer
        if value.defining_op is None:
            return is_parameter(explorer, value) or not width_of(value)
        if (place := self._place_read(value)) is None:
            return not op.regions and (bool(explorer.entries_at(value)) or not width_of(value) or self._is_declared(op))
        bases = bases_of(self._facts, place[0])
        is_argument = bases is not None and all(base.kind is BaseKind.ARGUMENT for base in bases)
        return self._loads[place] == 1 and (
            not width_of(value) or (is_argument and explorer.is_open(op.function or op))
        )

    def _is_declared(self, op: Op) -> bool:
        callee = self._explorer.callee(op)
        return callee is not None and not callee.has_body

    def _tested_by(self, op: Op) -> list[Value]:
        row = self._explorer.row(op)
        conditions: list[Expression] = [row.asserts(op)] if row.asserts else []
        if row.conditions or row.region_edges or row.counters:
            ends = (op, *(block.ops[-1] for region in op.regions for block in region if block.ops))
            edges = (edge for end in ends for edge in self._explorer.control_flow.segment(end).successors)
            conditions += [edge.condition for edge in edges if edge.condition is not None and edge.op is op]
        if row.computes and op.results and is_pointer(op.result):  # a select
            conditions += op.operands[:1]
        return [value for condition in conditions for value in values_in(condition)]

    def _inputs_of(self, value: Value) -> list[Value]:
        """The values, constants aside, that an op without regions or accesses computes `value` from."""
        op = value.defining_op
        effects = self._explorer.row(op).effects_of(op) if op and not op.regions and not is_pointer(value) else None
        if not op or effects is None or self._explorer.role(op) is Role.CALL:
            return []
        if any(isinstance(effect, MemoryEffect) for effect in effects):
            return []
        return list(filter(self._varies, op.operands))

    def _place_read(self, value: Value) -> tuple[Value, Hashable] | None:
        """For a loaded value, the memory and those of its indices that are constants."""
        op = value.defining_op
        if not op or not op.operands or not is_pointer(op.operands[0]) or self._inputs_of(value):
            return None
        indices = (self._explorer.expression(index) for index in op.operands[1:])
        return root_of(self._facts, op.operands[0]), tuple(each if isinstance(each, int) else None for each in indices)
