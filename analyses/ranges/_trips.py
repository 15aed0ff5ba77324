"""Trip counts, of counted ops and of cycles of branches or regions alike."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from analyses._cache import per_facts
from analyses.ranges._arithmetic import MIRRORED, OPPOSITE
from analyses.ranges._element import IntegerRange, MovableRange, range_of
from analyses.ranges._range import Interval, Range, width_of
from dfx import Facts
from dfx.dialects import Apply, Counter, Expression
from dfx.explorer import Edge, Segment
from dfx.ir import Op, Value

_NO_REAL_BOUND = (1 << 31) - 2
"""A distance this long comes from the width of a type."""


@dataclass(frozen=True, kw_only=True)
class Trips:
    """How often the first block of a loop runs, each time that control reaches the loop."""

    least: int = 0
    most: int | None = None
    distance: Expression | None = None
    """With one counter and a constant step, the loop makes `distance / step` trips, rounded up."""
    step: int = 1
    has_other_exits: bool = False
    """Whether it may end before its counter does."""
    counts: Interval | None = None
    """The least and the greatest value of a counted op's only counter, read as signed."""

    @property
    def number(self) -> int | None:
        """The trip count, if it is always the same."""
        return self.least if self.least == self.most else None


def trips_of(facts: Facts, loop: Op | Sequence[Segment]) -> Trips:
    """The trips of a counted op, or of a cycle of the control-flow graph that is listed head first.

    The counter of a cycle is taken not to wrap around.
    """
    if isinstance(loop, Op):
        return _trips_of_op(facts, loop)
    head = loop[0]
    if facts.explorer.row(head.block.parent).counters and head.block.index == 0 and head.is_first:
        return trips_of(facts, head.block.parent)
    return _trips_of_cycle(facts, head, set(loop))


def runs_at_least_once(facts: Facts, loop: Op) -> bool:
    """Whether `loop` is a counted op that makes a trip even if it is moved out of the branches around it."""
    counters = facts.explorer.row(loop).counters
    return counters is not None and all(_trip_bounds(facts, MovableRange, each)[0] > 0 for each in counters(loop))


@per_facts
def _trips_of_op(facts: Facts, loop: Op) -> Trips:
    if (counters_of := facts.explorer.row(loop).counters) is None:
        return Trips()
    counters = counters_of(loop)
    bounds = [_trip_bounds(facts, IntegerRange, counter) for counter in counters]
    least, mosts = math.prod(low for low, _ in bounds), [high for _, high in bounds if high is not None]
    most = math.prod(mosts) if len(mosts) == len(bounds) else None
    if len(counters) != 1:
        return Trips(least=least, most=most)
    counter = counters[0]
    # Code that never runs has no IntegerRange.
    kind = MovableRange if facts[IntegerRange, counter.variable].is_empty else IntegerRange
    step = _range_beside(facts, kind, counter, counter.step).constant
    if step is None or step <= 0:
        return Trips(least=least, most=most)
    distance, counts = Apply("subi", counter.upper, counter.lower), facts[kind, counter.variable].signed
    return Trips(least=least, most=most, distance=distance, step=step, counts=counts)


def _trip_bounds(facts: Facts, kind: type[IntegerRange], counter: Counter) -> tuple[int, int | None]:
    """The fewest and the most values that `counter` takes."""
    lower, upper = (_in_order(facts, kind, counter, end) for end in (counter.lower, counter.upper))
    if lower is None or upper is None:
        return 0, 0
    shortest, longest = upper[0] - lower[1], upper[1] - lower[0]
    if shortest < longest and (length := _length(facts, kind, counter, lower)):
        shortest, longest = length
    steps = _range_beside(facts, kind, counter, counter.step).unsigned or (1, 1)
    least, most = _steps(shortest, max(steps[1], 1)), _steps(longest, max(steps[0], 1))
    return least, most if longest < _NO_REAL_BOUND else None


def _length(facts: Facts, kind: type[IntegerRange], counter: Counter, starts: Interval) -> Interval | None:
    """The bounds of `length`, if the counter runs from `start` to `start + length` and that cannot wrap around."""
    start, upper = counter.lower, counter.upper
    end = facts.explorer.expression(upper) if isinstance(upper, Value) else upper
    if not (isinstance(start, Value) and isinstance(end, Apply) and end.function == "addi" and start in end.operands):
        return None
    lengths = _in_order(facts, kind, counter, end.operands[1 if end.operands[0] is start else 0])
    greatest = (1 << width_of(start) - counter.signed) - 1
    return lengths if lengths and lengths[0] > 0 and starts[1] + lengths[1] <= greatest else None


def _range_beside(facts: Facts, kind: type[IntegerRange], counter: Counter, expression: Expression) -> Range:
    variable = counter.variable
    return range_of(facts, expression, variable.home, width=width_of(variable), given=lambda value: facts[kind, value])


def _in_order(facts: Facts, kind: type[IntegerRange], counter: Counter, expression: Expression) -> Interval | None:
    """The bounds of `expression`, signed or unsigned as `counter` compares."""
    found = _range_beside(facts, kind, counter, expression)
    return found.signed if counter.signed else found.unsigned


def _steps(distance: int, step: int) -> int:
    return max(-(-distance // step), 0)


def _trips_of_cycle(facts: Facts, head: Segment, members: Collection[Segment]) -> Trips:
    exits = [edge for segment in members for edge in segment.successors if edge.target not in members]
    back = [edge for edge in head.predecessors if edge.source in members]
    dominates = facts.explorer.dominance.dominates
    for edge in exits:
        if edge.condition is not None and all(dominates(edge.source.ops[-1], each.source.ops[-1]) for each in back):
            for distance, step in _distances(facts, edge, head, members):
                shortest, longest = range_of(facts, distance, edge.op).signed or (0, 0)
                is_bounded, has_other_exits = longest + step < _NO_REAL_BOUND, len(exits) > 1
                return Trips(
                    least=1 if has_other_exits else 1 + _steps(shortest, step),
                    most=1 + _steps(longest, step) if is_bounded else None,
                    distance=Apply("addi", distance, step),
                    step=step,
                    has_other_exits=has_other_exits,
                )
    return Trips(least=1)


def _distances(
    facts: Facts, way_out: Edge, head: Segment, members: Collection[Segment]
) -> Iterator[tuple[Expression, int]]:
    """For each counter that the condition of `way_out` tests, how far it has to go, and in what steps."""
    if (test := _test_to_go_on(facts, way_out)) is None:
        return
    predicate, left, right = test
    blocks = {segment.block for segment in members}
    for tested, holds, bound in ((left, predicate, right), (right, MIRRORED[predicate], left)):
        if isinstance(bound, Value) and bound.block in blocks and _constant(facts, bound, way_out.op) is None:
            continue
        counter, ahead = _plus_constant(facts, tested, way_out.op)
        if (induction := _start_and_step(facts, counter, head, members)) is None:
            continue
        start, step = induction
        first, relation = Apply("addi", start, ahead), holds[-2:]
        if step > 0 and (relation in ("lt", "le") or (relation == "ne" and step == 1)):
            yield Apply("addi", Apply("subi", bound, first), int(relation == "le")), step
        elif step < 0 and (relation in ("gt", "ge") or (relation == "ne" and step == -1)):
            yield Apply("addi", Apply("subi", first, bound), int(relation == "ge")), -step


def _test_to_go_on(facts: Facts, way_out: Edge) -> tuple[str, Expression, Expression] | None:
    """The predicate and the operands of the comparison that holds when `way_out` is not taken."""
    condition, goes_on = way_out.condition, False
    while True:
        if isinstance(condition, Value) and isinstance(inner := facts.explorer.expression(condition), Apply):
            condition = inner
        elif isinstance(condition, Apply) and condition.function == "not":
            condition, goes_on = condition.operands[0], not goes_on
        elif isinstance(condition, Apply) and condition.function in OPPOSITE:
            left, right = condition.operands
            return condition.function if goes_on else OPPOSITE[condition.function], left, right
        else:
            return None


def _start_and_step(
    facts: Facts, counter: object, head: Segment, members: Collection[Segment]
) -> tuple[Value, int] | None:
    """The start and the step of an argument of `head` that has one start and grows by a constant on each trip."""
    if not (isinstance(counter, Value) and counter.owner is head.block):
        return None
    starts, steps = set(), set()
    for edge in head.predecessors:
        for flow in edge.flows:
            if flow.target is counter and edge.source in members:
                steps.add(_plus_constant(facts, flow.source, edge.op))
            elif flow.target is counter:
                starts.add(flow.source)
    if len(starts) != 1 or len(steps) != 1:
        return None
    start, (stepped, step) = starts.pop(), steps.pop()
    return (start, step) if stepped is counter and isinstance(start, Value) else None


def _plus_constant(facts: Facts, expression: object, op: Op) -> tuple[object, int]:
    """`expression` as something plus a number. A block argument with one source stands for that source."""
    added, seen = 0, set()
    while isinstance(expression, Value) and expression not in seen:
        seen.add(expression)
        inner, flows = facts.explorer.expression(expression), facts.explorer.flows_to(expression)
        if isinstance(inner, Apply) and inner.function in ("addi", "subi"):
            a, b = inner.operands
            if (number := _constant(facts, b, op)) is None:
                break
            expression, added = a, added + (number if inner.function == "addi" else -number)
        elif expression.defining_op is None and len(flows) == 1:
            expression = flows[0].source
        else:
            break
    return expression, added


def _constant(facts: Facts, expression: Expression, op: Op) -> int | None:
    return expression if isinstance(expression, int) else range_of(facts, expression, op).constant
