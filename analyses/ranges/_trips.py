"""Trip counts, of counted ops and of cycles of branches or regions alike."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from analyses.ranges._element import IntegerRange, MovableRange
from analyses.ranges._questions import range_of
from analyses.ranges._range import Range, Span, width_of
from dfx import Facts
from dfx.dialects import Apply, Counter, Expression
from dfx.explorer import Edge, Segment
from dfx.ir import Op, Value

_NO_REAL_BOUND = (1 << 31) - 2
"""A distance this long comes from the width of a type."""
_OPPOSITE = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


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
    counts: Span | None = None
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
        known = facts.shared(_known_trips)
        return known.get(loop) or known.setdefault(loop, _trips_of_op(facts, loop))
    head = loop[0]
    if facts.explorer.row(head.block.parent).counters and head.block.index == 0 and head.is_first:
        return trips_of(facts, head.block.parent)
    return _trips_of_cycle(facts, head, set(loop))


def runs_at_least_once(facts: Facts, loop: Op) -> bool:
    """Whether `loop` is a counted op that makes a trip even if it is moved out of the branches around it."""
    counters = facts.explorer.row(loop).counters
    return counters is not None and all(_trip_bounds(facts, MovableRange, each)[0] > 0 for each in counters(loop))


class Repeats(NamedTuple):
    distance: Expression
    step: int
    most: int | None
    is_exact: bool
    has_other_exits: bool


def repeats(facts: Facts, head: Segment, members: Collection[Segment]) -> Repeats | None:
    """`trips_of` less one, as analyses.footprint counts."""
    trips = trips_of(facts, [head, *members])
    if trips.distance is None:
        return None
    distance, most = Apply("subi", trips.distance, trips.step), trips.most and trips.most - 1
    return Repeats(distance, trips.step, most, trips.number is not None, trips.has_other_exits)


def _known_trips(facts: Facts) -> dict[Op, Trips]:
    return {}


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


def _length(facts: Facts, kind: type[IntegerRange], counter: Counter, starts: Span) -> Span | None:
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


def _in_order(facts: Facts, kind: type[IntegerRange], counter: Counter, expression: Expression) -> Span | None:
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
    """How far a counter that the edge's condition tests has to go, and in what steps."""
    condition, goes_on = way_out.condition, False
    while True:
        if isinstance(condition, Value) and isinstance(inner := facts.explorer.expression(condition), Apply):
            condition = inner
        elif isinstance(condition, Apply) and condition.function == "not":
            condition, goes_on = condition.operands[0], not goes_on
        else:
            break
    if not (
        isinstance(condition, Apply)
        and (relation := condition.function[-2:]) in _OPPOSITE
        and len(condition.function) < 4
    ):
        return
    relation = relation if goes_on else _OPPOSITE[relation]
    blocks = {segment.block for segment in members}
    for (tested, bound), holds in zip(
        (condition.operands, condition.operands[::-1]), (relation, _MIRRORED[relation]), strict=True
    ):
        counter, ahead = _plus_constant(facts, tested, way_out.op)
        is_fixed = (
            not isinstance(bound, Value) or bound.block not in blocks or _constant(facts, bound, way_out.op) is not None
        )
        if not (is_fixed and isinstance(counter, Value) and counter.owner is head.block):
            continue
        sources = [
            (edge.source in members, flow.source)
            for edge in head.predecessors
            for flow in edge.flows
            if flow.target is counter
        ]
        starts = {source for is_back, source in sources if not is_back}
        steps = {_plus_constant(facts, source, way_out.op) for is_back, source in sources if is_back}
        if (
            len(starts) != 1
            or len(steps) != 1
            or next(iter(steps))[0] is not counter
            or not isinstance(start := starts.pop(), Value)
        ):
            continue
        step, first = steps.pop()[1], Apply("addi", start, ahead)
        if step > 0 and (holds in ("lt", "le") or (holds == "ne" and step == 1)):
            yield Apply("addi", Apply("subi", bound, first), int(holds == "le")), step
        elif step < 0 and (holds in ("gt", "ge") or (holds == "ne" and step == -1)):
            yield Apply("addi", Apply("subi", first, bound), int(holds == "ge")), -step


def _plus_constant(facts: Facts, expression: object, op: Op) -> tuple[object, int]:
    """`expression` as something plus a number. A value that only one other is passed to stands for that one."""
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
    bounds = (expression, expression) if isinstance(expression, int) else range_of(facts, expression, op).signed
    return bounds[0] if bounds and bounds[0] == bounds[1] else None
