"""The equation for the range at each position, with the branches and assertions that narrow an op's operands."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from analyses._paths import COPIES, PathConditions, Way
from analyses.ranges._arithmetic import (
    MIRRORED,
    OPPOSITE,
    TRUE,
    counted,
    evaluate,
    integer_operands,
    integers_in,
    satisfying,
)
from analyses.ranges._range import Range, Ranges, width_of
from dfx import Facts, InCall
from dfx.dialects import Apply, Expression, Flow, FlowKind, Slot
from dfx.explorer import Explorer, Segment
from dfx.ir import Block, Op, Value

_MOST = 8
"""How many parts of a condition, and how many tests of a value, are looked at. It keeps the work linear."""


class Comparison(NamedTuple):
    """The fact `value predicate other`, which `op` tested."""

    value: Value
    predicate: str
    other: Value | int
    op: Op


class Tested(NamedTuple):
    """A position: `source`, in the runs where `test` holds."""

    source: Value | Tested
    test: Comparison

    def __str__(self) -> str:
        return f"{self.source} where {self.test.predicate} {self.test.other}"


def tested(value: Value, tests: Iterable[Comparison]) -> Value | Tested:
    position: Value | Tested = value
    own = [test for test in tests if test.value is value]
    for test in sorted(dict.fromkeys(own), key=lambda test: test.op.index) if len(own) > 1 else own:
        position = Tested(position, test)
    return position


def implied_by(explorer: Explorer, condition: Expression, op: Op, truth: bool = True) -> list[Comparison]:
    """The tests that hold when `condition`, which `op` looks at, has the value `truth`."""
    parts: list[tuple[Expression | None, bool, Op]] = [(condition, truth, op)]
    tests = []
    for part, holds, at in parts:
        if isinstance(part, Value):
            at = part.home
            part = explorer.expression(part)
        if not isinstance(part, Apply):
            continue
        function, operands = part.function, part.operands
        if function in OPPOSITE:
            predicate = function if holds else OPPOSITE[function]
            for value, relation, other in (
                (operands[0], predicate, operands[1]),
                (operands[1], MIRRORED[predicate], operands[0]),
            ):
                if isinstance(value, Value) and width_of(value) and isinstance(other, (Value, int)):
                    tests.append(Comparison(value, relation, other, at))
        elif len(parts) < 2 * _MOST:
            if function == "not" or (function == "xori" and _is_true(explorer, operands[1])):
                parts.append((operands[0], not holds, at))
            elif function == ("andi" if holds else "ori"):
                parts += [(operand, holds, at) for operand in operands]
    return tests


def _is_true(explorer: Explorer, expression: Expression) -> bool:
    return isinstance(expression, Value) and explorer.expression(expression) in (1, -1)


class _DominatingTests:
    """For each value, the tests of it, with the op or block from which each holds."""

    def __init__(self, facts: Facts) -> None:
        self._explorer = explorer = facts.explorer
        self.by_value: dict[Value, list[tuple[int, Op | Block, Comparison]]] = {}
        for place, condition, op in _conditional_places(explorer):
            for test in implied_by(explorer, condition, op):
                start = place if isinstance(place, Op) else place.ops[0]
                self.by_value.setdefault(test.value, []).append((start.index, place, test))
        for tests in self.by_value.values():
            tests.sort(key=lambda entry: entry[0])

    def at(self, value: Value, user: Op) -> list[Comparison]:
        """The tests of `value` that hold whenever `user` runs."""
        tests = self.by_value[value]
        end = max(_MOST, bisect(tests, user.index, key=lambda entry: entry[0]))
        dominates = self._explorer.dominance.dominates
        return [test for _, place, test in tests[end - _MOST : end] if place is not user and dominates(place, user)]


def _conditional_places(explorer: Explorer) -> Iterator[tuple[Op | Block, Expression, Op]]:
    """Assertions, and the blocks that have one way in, with what is true from there on."""
    for op in explorer.ops_where(lambda row: row.asserts):
        if asserts := explorer.row(op).asserts:
            yield op, asserts(op), op
    for op in explorer.ops_where(lambda row: row.conditions or row.region_edges):
        for edge in explorer.control_flow.segment(op).successors:
            target = edge.target
            if edge.condition is not None and target.is_first and target.ops and len(target.predecessors) == 1:
                yield target.block, edge.condition, op


Position = Value | Slot | Tested | Segment | InCall
"""The range of a segment is true if it can run, and empty if not."""
RangeAt = Callable[[Position], Range]

_JOIN = Ranges().join


@dataclass(frozen=True)
class RangeRule:
    """For a row's `rules`: `compute(result, *ranges)` gives a result's Range from those of the integer operands."""

    compute: Callable[..., Range]


@dataclass(slots=True)
class Equation:
    """`compute` may read the ranges of `inputs`, which `why` shows, and of `gates`, which say what can run."""

    inputs: Sequence[Position]
    compute: Callable[[RangeAt], Range]
    because: str
    at: Op
    gates: Sequence[Position] = ()
    segment: Position | None = None
    """Where a value first exists. It has no range unless that can run."""


def width_at(position: Position) -> int:
    if isinstance(position, InCall):
        return width_at(position.position)
    if isinstance(position, Segment):
        return 1
    return width_of(position.test.value if isinstance(position, Tested) else position)


class RangeEquations:
    """With `in_place`, only paths that can run count, and the tests on the way to an op narrow its operands.

    `key_of_source` gives the position of the slot that a flow comes from, which may be that in one call.
    """

    def __init__(self, facts: Facts, key_of_source: Callable[[Flow], Position], *, in_place: bool) -> None:
        self._explorer, self._in_place, self._key_of_source = facts.explorer, in_place, key_of_source
        self._paths = facts.shared(PathConditions)
        self._tests = facts.shared(_DominatingTests) if in_place else None
        self._equations: dict[Position, Equation] = {}

    def __getitem__(self, position: Position) -> Equation:
        return self._equations.get(position) or self._equations.setdefault(position, self._find(position))

    def passed(self, node: Value | Slot, range_at: RangeAt) -> Sequence[Position]:
        """The inputs of a merge that arrive on a way that can be taken."""
        flows = self._explorer.flows_to(node)
        return [
            self._source(flow) for flow in flows if not self._in_place or self._is_open(self._paths.of(flow), range_at)
        ]

    def _find(self, position: Position) -> Equation:
        if isinstance(position, InCall):
            return self._in_call(*position)
        if isinstance(position, Segment):
            return self._reachability(position)
        if isinstance(position, Tested):
            return _comparison(position)
        if isinstance(position, Slot):
            return self._merge(position, position.op)
        op = position.home
        own = self._computed(position, op) if position.owner is op else self._counter(position, op)
        rule = own or self._merge(position, op)
        if self._in_place:
            rule.segment = self._explorer.control_flow.segment(position)
        return rule

    def _in_call(self, calls: tuple[Op, ...], position: Position) -> Equation:
        """The callee's own equation, on its positions in the same call. Only that call enters it."""
        call, callee = calls[-1], self._explorer.callee(calls[-1])
        assert callee
        entry = callee.regions[0][0]
        if position is self._explorer.control_flow.segment(entry):
            return Equation((), lambda _: TRUE, "", call)
        if isinstance(position, Value) and position.owner is entry and position.index < len(call.operands):
            argument = call.operand(position.index)
            if argument.type is position.type and width_of(argument) == width_of(position):
                source = InCall.of(calls[:-1], self._operand(argument, call))
                return Equation([source], lambda range_at: range_at(source), "passed from", call)

        def moved(other: Position) -> Position:
            is_foreign = isinstance(other, Slot) and other.op is not callee
            return other if is_foreign else InCall.of(calls, other)

        rule = self[position]
        return replace(
            rule,
            segment=rule.segment and moved(rule.segment),
            inputs=list(map(moved, rule.inputs)),
            compute=lambda range_at: rule.compute(lambda other: range_at(moved(other))),
            gates=list(map(moved, rule.gates)),
        )

    def _reachability(self, segment: Segment) -> Equation:
        ways = self._paths.into(segment)

        def compute(range_at: RangeAt) -> Range:
            return TRUE if any(self._is_open(way, range_at) for way in ways) else Range(1)

        return Equation((), compute, "", ways[0].op if ways else segment.block.parent, self._gates(ways))

    def _gates(self, ways: Iterable[Way]) -> list[Position]:
        gates: dict[Position, None] = {}
        for source, conditions, _ in ways:
            if source:
                gates[source] = None
            if conditions:
                gates.update(dict.fromkeys(integers_in(self._explorer, *conditions)))
        return list(gates)

    def _is_open(self, way: Way, range_at: RangeAt) -> bool:
        if way.source and range_at(way.source).is_empty:
            return False
        for condition in way.conditions:
            if not evaluate(self._explorer, condition, 1, range_at, way.op.index_width).negative:
                return False
        return True

    def _operand(self, value: Value, user: Op, tests: Sequence[Comparison] = ()) -> Position:
        if self._tests and value in self._tests.by_value:
            tests = [*tests, *self._tests.at(value, user)]
        return tested(value, tests) if tests else value

    def _counter(self, value: Value, loop: Op) -> Equation | None:
        counters = self._explorer.row(loop).counters
        counter = next((each for each in counters(loop) if each.variable is value), None) if counters else None
        if counter is None:
            return self._computed(value, loop)
        bounds = integers_in(self._explorer, counter.lower, counter.upper, counter.step)
        places = {bound: self._operand(bound, loop) for bound in bounds}

        def compute(range_at: RangeAt) -> Range:
            return counted(counter, partial(self._evaluated, value, places, range_at))

        return Equation(list(places.values()), compute, "counting by" if places else "the counter of a loop", loop)

    def _computed(self, value: Value, op: Op) -> Equation | None:
        explorer = self._explorer
        row = explorer.row(op)
        if row.rules and value.owner is op and (own := row.rule(RangeRule)):
            inputs = [self._operand(operand, op) for operand in op.operands if width_of(operand)]
            return Equation(inputs, partial(_by_rule, own, value, inputs), "computed from", op)
        if (expression := explorer.expression(value)) is None:
            return None
        if isinstance(expression, int):
            number = Range.exactly(width_of(value), expression)
            return Equation((), lambda _: number, "a constant", op)
        values = (isinstance(expression, Apply) and integer_operands(expression)) or integers_in(explorer, expression)
        places = {each: self._operand(each, op) for each in values}
        because = "computed from" if places else "by its op's definition"
        if isinstance(expression, Apply) and expression.function == "select":
            because = "selected by"
            if len(places) == 3:
                condition, if_true, if_false = places
                places[if_true] = self._operand(if_true, op, implied_by(explorer, condition, op))
                places[if_false] = self._operand(if_false, op, implied_by(explorer, condition, op, False))
        inputs, width, index_width = list(places.values()), width_of(value), op.index_width
        is_untested = inputs == list(places)

        def compute(range_at: RangeAt) -> Range:
            range_of = range_at if is_untested else lambda leaf: range_at(places[leaf])
            return evaluate(explorer, expression, width, range_of, index_width)

        return Equation(inputs, compute, because, op)

    def _evaluated(
        self, value: Value, places: dict[Value, Position], range_at: RangeAt, expression: Expression
    ) -> Range:
        width = value.home.index_width
        return evaluate(self._explorer, expression, width_of(value), lambda leaf: range_at(places[leaf]), width)

    def _merge(self, node: Value | Slot, op: Op) -> Equation:
        width, flows = width_of(node), self._explorer.flows_to(node)
        for entry in self._explorer.entries_at(node):
            return _anything(width, f"as it comes from {entry.kind.value}", entry.op)
        initial = Range(width)
        if isinstance(node, Slot) and self._paths.may_load_initial_value(node):
            if not isinstance(number := op.attribute("initial_value"), int):
                return _anything(width, "as it may be loaded before it is set", op)
            initial = Range.exactly(width, number)
        elif not flows:
            return _anything(
                width, "as nothing calls its function" if op.function is op else "as no rule bounds it", op
            )
        for flow in flows:
            if flow.kind not in COPIES or flow.source.type is not node.type or width_of(flow.source) != width:
                return _anything(width, "as no rule bounds it", flow.op)
        sources = [self._source(flow) for flow in flows]
        ways = [self._paths.of(flow) if self._in_place else Way(None, (), flow.op) for flow in flows]

        def compute(range_at: RangeAt) -> Range:
            found = initial
            for source, way in zip(sources, ways, strict=True):
                if self._is_open(way, range_at):
                    found = _JOIN(found, range_at(source))
            return found

        if not flows:
            return Equation((), compute, "its initial value", op)
        return Equation(sources, compute, "passed from", flows[0].op if len(flows) == 1 else op, self._gates(ways))

    def _source(self, flow: Flow) -> Position:
        """What a flow passes, narrowed by the test that its own op makes first."""
        if isinstance(flow.source, Slot):
            return self._key_of_source(flow)
        row = self._explorer.row(flow.op.parent if flow.kind is FlowKind.REGION and flow.op.parent else flow.op)
        edge = self._paths.edge_of(flow) if row.conditions or row.region_edges else None
        tests = implied_by(self._explorer, edge.condition, flow.op) if edge and edge.condition is not None else ()
        return self._operand(flow.source, flow.op, tests)


def _comparison(position: Tested) -> Equation:
    source, (value, predicate, other, op) = position
    if isinstance(other, int):
        number = Range.exactly(width_of(value), other)
        return Equation([source], lambda at: satisfying(at(source), predicate, number), "by a comparison of", op)
    return Equation([source, other], lambda at: satisfying(at(source), predicate, at(other)), "by a comparison of", op)


def _by_rule(rule: RangeRule, result: Value, inputs: Sequence[Position], range_at: RangeAt) -> Range:
    ranges, width = list(map(range_at, inputs)), width_of(result)
    found = Range(width) if any(each.is_empty for each in ranges) else rule.compute(result, *ranges)
    if not isinstance(found, Range) or found.width != width:
        raise TypeError(f"the RangeRule of {result.home.name} must give a Range of {width} bits, not {found!r}")
    return found


def _anything(width: int, because: str, at: Op) -> Equation:
    return Equation((), lambda _: Range.full(width), because, at)
