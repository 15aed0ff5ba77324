"""What rewrites ask. False means "not proved", which is also the answer about code that never runs."""

from __future__ import annotations

from collections.abc import Callable

from analyses.ranges._arithmetic import PREDICATES
from analyses.ranges._element import IntegerRange, MovableRange
from analyses.ranges._expressions import TRUE, evaluate, integers_in
from analyses.ranges._range import Range, width_of
from dfx import Facts
from dfx.dialects import Apply, Expression, Unless
from dfx.ir import Op, Value

_DIVISIONS = ("divsi", "remsi", "floordivsi", "ceildivsi", "divui", "remui", "ceildivui")


def range_of(
    facts: Facts, expression: Expression, op: Op, *, width: int = 0, given: Callable[[Value], Range] | None = None
) -> Range:
    """The range of an expression from the row of `op`.

    `given` replaces IntegerRange for the values in it. `width` is that of the result, where its values do not tell.
    """
    if not width:
        values = integers_in(facts.explorer, expression)
        width = 1 if _is_truth(expression) else width_of(values[-1]) if values else op.index_width
    return evaluate(
        facts.explorer, expression, width, given or (lambda value: facts[IntegerRange, value]), op.index_width
    )


def is_proved(facts: Facts, condition: Expression, op: Op) -> bool:
    return evaluate(facts.explorer, condition, 1, lambda value: facts[MovableRange, value], op.index_width) == TRUE


def is_not_negative(facts: Facts, value: Value) -> bool:
    """Whether `value` is an integer whose sign bit is never set."""
    found = facts[MovableRange, value] if width_of(value) else Range(0)
    return not found.is_empty and not found.negative


def division_cannot_trap(facts: Facts, op: Op) -> bool:
    """Whether `op` is a scalar integer division or remainder that neither divides by zero nor overflows."""
    expression = facts.explorer.expression(op.result) if len(op.results) == 1 and width_of(op.result) else None
    if not (isinstance(expression, Apply) and expression.function in _DIVISIONS):
        return False
    effects = facts.explorer.row(op).effects_of(op)
    return effects is not None and all(
        isinstance(effect, Unless) and is_proved(facts, effect.condition, op) for effect in effects
    )


def _is_truth(expression: Expression) -> bool:
    while isinstance(expression, Apply) and expression.function in ("not", "andi", "ori", "xori"):
        expression = expression.operands[0]
    return isinstance(expression, Apply) and expression.function in PREDICATES
