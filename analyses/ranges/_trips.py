"""How often control goes back to the head of a loop, for counted ops and for cycles of branches or regions alike."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from analyses.ranges._questions import range_of
from dfx import Facts
from dfx.dialects import Apply, Expression
from dfx.explorer import Edge, Segment
from dfx.ir import Op, Value

_NO_REAL_BOUND = (1 << 31) - 2
"""A bound this high comes from the width of a type."""
_OPPOSITE = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


@dataclass(frozen=True, kw_only=True)
class Repeats:
    """The number of times that a loop goes round, each time that it is entered: `distance / step`, rounded up."""

    distance: Expression
    step: int
    most: int | None
    """The greatest that the ranges allow."""
    is_exact: bool
    """Whether the ranges give one number, and the loop has no other way out."""
    has_other_exits: bool = False


def repeats(facts: Facts, head: Segment, members: Collection[Segment]) -> Repeats | None:
    """Of the loop of the control-flow graph that has these segments. None if it has no counter with a constant step."""
    op = head.block.parent
    if (counters := facts.explorer.row(op).counters) and head.block.index == 0 and head.is_first:
        if len(found := counters(op)) != 1 or (step := _constant(facts, found[0].step, op)) is None or step <= 0:
            return None
        return _counted(facts, Apply("subi", Apply("subi", found[0].upper, found[0].lower), step), step, op, False)
    exits = [edge for segment in members for edge in segment.successors if edge.target not in members]
    back = [edge for edge in head.predecessors if edge.source in members]
    dominates = facts.explorer.dominance.dominates
    for edge in exits:
        if edge.condition is not None and all(dominates(edge.source.ops[-1], each.source.ops[-1]) for each in back):
            for distance, step in _distances(facts, edge, head, members):
                return _counted(facts, distance, step, edge.op, len(exits) > 1)
    return None


def _counted(facts: Facts, distance: Expression, step: int, op: Op, has_other_exits: bool) -> Repeats:
    low, high = range_of(facts, distance, op).signed or (0, 0)
    most = max(-(-high // step), 0) if high + step < _NO_REAL_BOUND else None
    is_exact = low == high and not has_other_exits
    return Repeats(distance=distance, step=step, most=most, is_exact=is_exact, has_other_exits=has_other_exits)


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
