"""Integers in a world: computing them, and splitting the world until a condition is decided."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from operator import eq, ge, gt, le, lt, ne
from typing import Any

from analyses.alias import is_pointer, root_of
from analyses.ownership._inputs import Inputs
from analyses.ownership._needed import variables_in
from analyses.ownership._worlds import UNTRACKED, Instance, Span, Status, World, doubted
from analyses.ranges import IntegerRange, Range, range_of, width_of
from dfx import Facts
from dfx.dialects import Apply, Counter, Expression, Node, Role, Whole, fold, values_in
from dfx.graphs import reachable
from dfx.ir import Op, Value

_COMPARISONS = {"eq": eq, "ne": ne, "slt": lt, "sle": le, "sgt": gt, "sge": ge}
_MIRRORED = {lt: gt, le: ge, gt: lt, ge: le}
_MOST_CUTS = 32
_LARGEST_COUNT = 3  # what a counter can reach before it is only known by its range
Outcomes = Iterator[tuple[Any, World]]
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

    def unknown(self, value: Value, *, is_lost: bool = False) -> int | Span:
        """What `value` is when it cannot be computed."""
        op, explorer = value.home, self._explorer
        is_parameter = value.defining_op is None and value.block.index == 0 and explorer.role(op) is Role.FUNCTION
        found = (
            Range.full(width_of(value)) if is_parameter and explorer.is_open(op) else self._facts[IntegerRange, value]
        )
        low, high = found.signed or Range.full(width_of(value)).signed or (0, 0)
        if low == high:
            return low
        return Span(low, high, not is_parameter and (is_lost or not self._facts.shared(Inputs).is_free(value)))

    def copies(self, world: World, operand: Value) -> Outcomes:
        """What another variable gets from `operand`. A span cannot be shared, so a short one is split."""
        found = self.read(world, operand)
        if not isinstance(found, Span):
            yield found, world
        elif found.high - found.low > 1:
            yield found._replace(is_lost=True), world
        else:
            yield from ((part[operand], part) for part in _split(world, operand, [found.high]))

    def result(self, world: World, value: Value, expression: Expression) -> Outcomes:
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
        """Whether it reads what is not tracked. How two addresses relate is not, if their comparison is undecided."""
        inputs = [self.read(world, each) for each in values_in(expression)]
        addresses = sum(isinstance(each, Instance) for each in inputs)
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
            read |= {each: world[each] for each in read.values() if isinstance(each, Instance) and each in world}
            if (cases := known.get(key := tuple(read.items()))) is None:
                cases = known[key] = [case for truth, case in self.truth(read, condition, op, doubts=doubts) if truth]
            found += (world | case for case in cases)
        return found

    def within(self, world: World, operand: Value, low: int, high: int, op: Op) -> Iterator[World]:
        """The cases in which `operand` is from `low` to `high`."""
        condition = Apply("andi", Apply("sge", operand, low), Apply("sle", operand, high))
        return (case for truth, case in self.truth(world, condition, op) if truth)

    def _cases(self, world: World, expression: Expression, op: Op, width: int, *, doubts: bool = True) -> Outcomes:
        if isinstance(expression, Apply) and expression.function in ("eq", "ne"):
            sides = [self.read(world, each) for each in expression.operands]
            if any(isinstance(each, Instance) for each in sides):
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
            name: span for name in variables_in(self._facts, expression) if isinstance(span := world.get(name), Span)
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
        if isinstance(b, Span):
            name, a, b, holds = right, b, a, _MIRRORED.get(holds, holds)
        if not (isinstance(a, Span) and isinstance(b, int)):
            return None
        cuts = [cut for cut in (b, b + 1) if a.low < cut <= a.high and holds(cut - 1, b) != holds(cut, b)]
        parts = _split(world, name, cuts, doubts=doubts) if cuts else [world]
        return [(-(holds(_least(part[name]), b) != negated), part) for part in parts]

    def _where_to_split(
        self, world: World, expression: Expression, spans: dict[Value, Span], width: int
    ) -> tuple[Any, list[int]]:
        """A flag is split into its two values, and the one span in a condition at the numbers that it is tested for."""
        for name, span in spans.items():
            if span.high - span.low == 1:
                return name, [span.high]
        if len(spans) != 1 or width != 1:
            return None, []
        ((name, span),), numbers = spans.items(), {-1}
        fold(expression, lambda leaf: numbers.add(n) if isinstance(n := self.read(world, leaf), int) else None, _ignore)
        cuts = {cut for number in numbers for cut in (number, number + 1)} - {-1} | (
            {-1} if len(numbers) == 1 else set()
        )
        return name, sorted(cut for cut in cuts if span.low < cut <= span.high)

    def _range(self, world: World, value: Value) -> Range:
        found, width = self.read(world, value), width_of(value)
        if isinstance(found, Span | int):
            return Range.of(width, found[:2] if isinstance(found, Span) else (found, found))
        return Range.full(width)

    def _is_same_address(self, world: World, comparison: Apply, a: Any, b: Any) -> bool | None:
        """None if that cannot be told, as for pointers that may be at different offsets."""
        if a == b:
            return True if all(self._is_whole(each) for each in comparison.operands) else None
        origins = [self._origin(world, each) for each in (a, b)]
        return False if None not in origins and (sorted(origins) != ["null", "parameter"]) else None  # type: ignore[type-var]

    def _origin(self, world: World, address: Any) -> str | None:
        """Different addresses with known origins are distinct, except that a parameter may be null."""
        if not isinstance(address, Instance):
            return "null" if address == 0 else None
        if address.site.defining_op is None:
            return "parameter" if self._explorer.role(address.site.home) is Role.FUNCTION else None
        is_loaded = world.get(address) in (Status.BORROWED, Status.USED) and not self._is_on_stack(address.site)
        return None if is_loaded else "allocation"

    def _is_on_stack(self, site: Value) -> bool:
        return self._explorer.row(site.home).size_operands is not None

    def _is_whole(self, operand: Expression) -> bool:
        """Whether it is the address that its root has. An integer is that of a memref's base."""
        if not (isinstance(operand, Value) and is_pointer(operand)):
            return True
        start: list[Node] = [operand]
        return all(
            isinstance(each, Value) and (root_of(self._facts, each) is each or self._is_whole_view(each))
            for each in reachable(start, self._sources)
        )

    def _sources(self, pointer: Node) -> list[Node]:
        """What is passed to a pointer within its function. A parameter is an instance of its own."""
        is_parameter = isinstance(pointer, Value) and pointer in self._explorer.parameters(
            pointer.function or pointer.home
        )
        return [] if is_parameter else [flow.source for flow in self._explorer.flows_to(pointer)]

    def _is_whole_view(self, pointer: Value) -> bool:
        view = self._explorer.row(pointer.home).view
        return view is not None and isinstance(view(pointer.home, pointer), Whole)


def _wrapped(number: int, width: int) -> int:
    half = 1 << width - 1
    return (number + half) % (2 * half) - half


def _least(value: int | Span) -> int:
    return value.low if isinstance(value, Span) else value


def _ignore(function: str, operands: list[None]) -> None:
    return None


def _split(world: World, name: Expression, cuts: list[int], *, doubts: bool = True) -> Iterator[World]:
    """A world for each part of a span. Each of `cuts` starts a part."""
    span = world[name]
    for low, end in pairwise([span.low, *cuts, span.high + 1]):
        part = {**world, name: low if low == end - 1 else Span(low, end - 1, span.is_lost)}
        yield doubted(part) if span.is_lost and doubts else part
