"""Where the range at each position comes from."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import NamedTuple

from analyses.ranges import _affine
from analyses.ranges._arithmetic import BINARY, PREDICATES, TWO_RESULTS, arith_name, compare, satisfying
from analyses.ranges._conditions import Surroundings, Test, Tested, along, implied_by, tested
from analyses.ranges._loops import bounds_of
from analyses.ranges._range import Range, width_of
from dfx import Facts
from dfx.explorer import Flow, FlowKind, Slot
from dfx.ir import Op, Value

Position = Value | Slot | Tested
Compute = Callable[..., Range]

_SIGN_EXTENDS = {"extsi": True, "index_cast": True, "trunci": True, "extui": False, "index_castui": False}
_COPIES = (FlowKind.SELECT, FlowKind.BRANCH, FlowKind.REGION, FlowKind.CALL, FlowKind.RETURN, FlowKind.RESULT)
_SIZED_BY_OPERANDS = ("memref.alloc", "memref.alloca", "tensor.empty")


class Rule(NamedTuple):
    """`compute` takes the ranges of `inputs`. Without it, the position may be any of them."""

    inputs: Sequence[Position]
    compute: Compute | None
    because: str
    at: Op


def width_at(position: Position) -> int:
    return width_of(position.test.value.type if isinstance(position, Tested) else position.type)


class Rules:
    """With `in_place`, an op's operands are narrowed by the branches and assertions on the way to it."""

    def __init__(self, facts: Facts, *, in_place: bool) -> None:
        self._explorer = facts.explorer
        self._surroundings = facts.shared(Surroundings) if in_place else None
        self._rules: dict[Position, Rule] = {}

    def __getitem__(self, position: Position) -> Rule:
        if position not in self._rules:
            self._rules[position] = self._find(position)
        return self._rules[position]

    def _find(self, position: Position) -> Rule:
        if isinstance(position, Tested):
            test = position.test
            inputs = (position.source, test.other)
            return Rule(inputs, lambda a, b: satisfying(a, test.predicate, b), "by a comparison of", test.op)
        if isinstance(position, Slot):
            return self._merge(position, position.op)
        op = position.defining_op
        if op:
            return self._result(position, op) or self._merge(position, op)
        return self._counter(position) or self._merge(position, position.block.parent)

    def _operand(self, value: Value, user: Op, tests: Iterable[Test] = ()) -> Position:
        return tested(value, [*tests, *(self._surroundings.at(value, user) if self._surroundings else ())])

    def _computed(self, op: Op, operands: Sequence[Value], compute: Compute) -> Rule | None:
        if not all(width_of(operand.type) for operand in operands):
            return None
        return Rule([self._operand(operand, op) for operand in operands], compute, "computed from", op)

    def _result(self, value: Value, op: Op) -> Rule | None:
        name, width = arith_name(op.name), width_of(value.type)
        if name == "constant" and isinstance(number := op.attribute("value"), int):
            return Rule((), lambda: Range.of(width, (int(number), int(number))), "a constant", op)
        if name == "select":
            condition, *choices = op.operands
            chosen = [self._operand(choices[not holds], op, implied_by(condition, holds)) for holds in (True, False)]
            return Rule((condition, *chosen), partial(_select, width), "selected by", op)
        if op.name in ("memref.dim", "tensor.dim"):
            return self._dimension(op, width)
        if op.name == "affine.parallel":
            return _anything(width, "as it is a reduction", op)
        compute = _arithmetic(value, op, name, width)
        return self._computed(op, op.operands, compute) if compute else None

    def _dimension(self, op: Op, width: int) -> Rule | None:
        source, number = op.operands
        shape, maker = source.type.shape, source.defining_op
        given = maker.operands[: shape.count(None)] if shape and maker and maker.name in _SIZED_BY_OPERANDS else ()
        unknown = Range.of(width, (0, (1 << width - 1) - 1))

        def size(numbers: Range, *dynamic: Range) -> Range:
            rest = iter(dynamic)
            sizes = [next(rest, unknown).natural if size is None else (size, size) for size in shape or (None,)]
            return Range.of(width, *(span for n, span in enumerate(sizes) if span and (not shape or n in numbers)))

        return self._computed(op, (number, *given), size)

    def _counter(self, value: Value) -> Rule | None:
        loop = value.block.parent
        bounds = bounds_of(loop)
        if bounds is None or value.index >= bounds.dimensions:
            return None
        rule = self._computed(loop, bounds.operands, lambda *ranges: bounds.counters(ranges)[value.index].values)
        return rule and rule._replace(because="counting by" if rule.inputs else "the counter of a loop")

    def _merge(self, node: Value | Slot, op: Op) -> Rule:
        width, flows = width_of(node.type), self._explorer.flows_to(node)
        for entry in self._explorer.entries_at(node):
            return _anything(width, f"as it comes from {entry.kind.value}", entry.op)
        if not flows:
            return _anything(
                width, "as nothing calls its function" if op.function is op else "as no rule bounds it", op
            )
        for flow in flows:
            # A global also has an initial value, which is no flow.
            if flow.kind not in _COPIES or flow.source.type is not node.type:
                return _anything(width, "as no rule bounds it", flow.op)
        return Rule([self._passed(flow) for flow in flows], None, "passed from", flows[0].op if len(flows) == 1 else op)

    def _passed(self, flow: Flow) -> Position:
        return self._operand(flow.source, flow.op, along(flow)) if isinstance(flow.source, Value) else flow.source


def _arithmetic(value: Value, op: Op, name: str | None, width: int) -> Compute | None:
    """How a result follows from all the operands."""
    if name in BINARY:
        return BINARY[name]
    if name in TWO_RESULTS:
        return TWO_RESULTS[name][value.index]
    if name in _SIGN_EXTENDS:
        return lambda a: Range.of(width, *a.spans(signed=_SIGN_EXTENDS[name]))
    if name == "bitcast":
        return lambda a: a
    if name == "cmpi":
        return partial(compare, PREDICATES[op.attribute("predicate")])
    if op.name in ("affine.apply", "affine.min", "affine.max"):
        text, choose = str(op.attribute("map")), BINARY["maxsi" if op.name == "affine.max" else "minsi"]
        return lambda *ranges: reduce(choose, _affine.evaluate(text, ranges) or [Range.full(width)])
    return None


def _select(width: int, condition: Range, if_true: Range, if_false: Range) -> Range:
    choices = ((if_true, condition.negative), (if_false, condition.natural))
    return Range.of(width, *(span for choice, possible in choices if possible for span in choice.spans()))


def _anything(width: int, because: str, at: Op) -> Rule:
    return Rule((), lambda: Range.full(width), because, at)
