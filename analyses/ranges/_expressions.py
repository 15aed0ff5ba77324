"""The range of an expression from a row, given the ranges of the values in it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from analyses.ranges._arithmetic import BINARY, PREDICATES
from analyses.ranges._range import Range, width_of, within
from dfx.dialects import Apply, Counter, Expression, fold
from dfx.explorer import Explorer
from dfx.ir import Value

RangeOf = Callable[[Value], Range]
TRUE = Range.of(1, (1, 1))


def integers_in(explorer: Explorer, *expressions: Expression) -> list[Value]:
    """The values whose ranges `evaluate` may ask for."""
    found: dict[Value, None] = {}
    pending = list(expressions[::-1])
    while pending:
        if isinstance(expression := pending.pop(), Apply):
            pending += expression.operands[::-1]
            if expression.function == "dim" and isinstance(shaped := expression.operands[0], Value):
                pending += (size for size in _sizes(explorer, shaped) if size is not None)
        elif isinstance(expression, Value) and width_of(expression):
            found[expression] = None
    return list(found)


def evaluate(explorer: Explorer, expression: Expression, width: int, range_of: RangeOf, index_width: int) -> Range:
    """`width` is that of the result. Numbers with no value beside them are indices, as in an affine map."""

    def leaf(node: Any) -> Any:
        return range_of(node) if isinstance(node, Value) and width_of(node) else node

    def apply(function: str, operands: list[Any]) -> Range:
        if function == "dim":
            return _dimension(_sizes(explorer, operands[0]), _sized(operands[1], width), range_of)
        sized = operands[function == "select" :]
        beside = next((each.width for each in sized if isinstance(each, Range)), None)
        own = beside or (index_width if function in PREDICATES or width == 1 else width)
        result_width = 1 if function in PREDICATES else width if function in ("extsi", "extui") else own
        if not all(isinstance(each, int | Range) for each in operands):  # a pointer, a vector or a type
            return Range.full(width if function in ("address", "sizeof", "offsetof") else result_width)
        return _applied(function, [_sized(each, own) for each in operands], result_width)

    found = fold(expression, leaf, apply)
    found = Range.of(width, (found, found)) if isinstance(found, int) else found
    return found if isinstance(found, Range) and found.width == width else Range.full(width)


def counted(counter: Counter, evaluated: Callable[[Expression], Range]) -> Range:
    """The values that a loop's counter takes."""
    start, end, step = map(evaluated, (counter.lower, counter.upper, counter.step))
    lower, upper = start.spans(signed=counter.signed), end.spans(signed=counter.signed)
    if not lower or not upper:
        return Range(start.width)
    first, last = lower[0][0], upper[-1][1] - 1
    if first == lower[-1][1] and (stride := step.constant) is not None and stride > 0:
        last -= (last - first) % stride
    return Range.of(start.width, (first, last))


def _sized(operand: int | Range, width: int) -> Range:
    return operand if isinstance(operand, Range) else Range.of(width, (operand, operand))


def _applied(function: str, operands: list[Range], width: int) -> Range:
    if function in BINARY and len(operands) == 2 and operands[0].width == operands[1].width:
        return BINARY[function](*operands)
    if function in ("extsi", "extui"):
        return Range.of(width, *operands[0].spans(signed=function == "extsi"))
    if function == "not":
        return BINARY["xori"](operands[0], Range.of(operands[0].width, (-1, -1)))
    if function == "select":
        condition, if_true, if_false = operands
        choices = ((if_true, condition.negative), (if_false, condition.natural))
        return Range.of(width, *(span for choice, possible in choices if possible for span in choice.spans()))
    if function == "assume":
        allowed = BINARY["between"](*operands[1:])
        return within(operands[0], allowed.spans())
    return Range.full(width)


def _sizes(explorer: Explorer, shaped: Value) -> list[int | Value | None]:
    """The size of each axis: its number, the operand that gave it, or None."""
    maker = shaped.defining_op
    given = explorer.row(maker).size_operands if maker else None
    dynamic: Iterator[Value] = (maker.operand(index) for index in given(maker)) if maker and given else iter(())
    return [next(dynamic, None) if size is None else size for size in shaped.type.shape or ()]


def _dimension(sizes: Sequence[int | Value | None], axes: Range, range_of: RangeOf) -> Range:
    """A size is never negative. An unranked value lists no sizes."""
    any_size = (0, (1 << axes.width - 1) - 1)
    spans = [
        any_size if size is None else (size, size) if isinstance(size, int) else range_of(size).natural
        for axis, size in enumerate(sizes)
        if axis in axes
    ]
    return Range.of(axes.width, *(filter(None, spans) if sizes else [any_size]))
