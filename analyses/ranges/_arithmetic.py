"""What integer ops do to ranges.

Within one half of a range no operand changes sign, so most ops take their extremes at the corners. They are worked
out in unbounded integers, and `Range.of` wraps the outcome around. Flags such as `nsw` are not relied on.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

from analyses.ranges._range import MOST_CACHED, Interval, Range, width_of, within
from dfx.dialects import Apply, Counter, Expression, fold
from dfx.explorer import Explorer
from dfx.ir import Value

Binary = Callable[[Range, Range], Range]
_IntervalRule = Callable[[Interval, Interval], Interval]

PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
OPPOSITE = dict(zip(PREDICATES, ("ne", "eq", "sge", "sgt", "sle", "slt", "uge", "ugt", "ule", "ult"), strict=True))
MIRRORED = dict(zip(PREDICATES, ("eq", "ne", "sgt", "sge", "slt", "sle", "ugt", "uge", "ult", "ule"), strict=True))


@lru_cache(maxsize=MOST_CACHED)
def satisfying(a: Range, predicate: str, b: Range) -> Range:
    """The part of `a` for which `a predicate b` can hold."""
    signed, far = predicate[0] != "u", 1 << a.width
    bounds = b.signed if signed else b.unsigned
    if bounds is None:
        return Range(a.width)
    low, high = bounds
    if predicate == "eq":
        return within(a, b.spans())
    if predicate == "ne":
        return within(a, [(-far, low - 1), (low + 1, far)]) if low == high else a
    strict = predicate[2] == "t"
    return within(a, [(-far, high - strict) if predicate[1] == "l" else (low + strict, far)], signed=signed)


def compare(predicate: str, a: Range, b: Range) -> Range:
    return Range(
        1, (-1, -1) if _can_hold(a, predicate, b) else None, (0, 0) if _can_hold(a, OPPOSITE[predicate], b) else None
    )


def _can_hold(a: Range, predicate: str, b: Range) -> bool:
    left, right = (a.unsigned, b.unsigned) if predicate[0] == "u" else (a.signed, b.signed)
    if left is None or right is None:
        return False
    if predicate == "eq":
        return any(x and y and x[0] <= y[1] and y[0] <= x[1] for x, y in zip(a[1:], b[1:], strict=True))
    if predicate == "ne":
        return not left[0] == left[1] == right[0] == right[1]
    low, high = (left[0], right[1]) if predicate[1] == "l" else (right[0], left[1])
    return low < high if predicate[2] == "t" else low <= high


def _by_halves(rule: _IntervalRule, *, signed: bool) -> Binary:
    def apply(a: Range, b: Range) -> Range:
        others = b.spans(signed=signed)
        return Range.of(a.width, *[rule(x, y) for x in a.spans(signed=signed) for y in others])

    return apply


def _corners(function: Callable[[int, int], int]) -> _IntervalRule:
    def rule(a: Interval, b: Interval) -> Interval:
        outcomes = [function(x, y) for x in a for y in b]
        return min(outcomes), max(outcomes)

    return rule


def _division(rule: _IntervalRule, *, signed: bool) -> Binary:
    """A division by zero gives no result."""
    divide = _by_halves(rule, signed=signed)
    return lambda a, b: divide(a, satisfying(b, "ne", Range.exactly(b.width, 0)))


def _shift(function: Callable[[int, int], int], *, signed: bool) -> Binary:
    """A shift by the width or more gives poison, which may be anything."""

    def apply(a: Range, b: Range) -> Range:
        amounts = b.unsigned
        if amounts is None or a.is_empty:
            return Range(a.width)
        if amounts[1] >= a.width:
            return Range.full(a.width)
        return Range.of(a.width, *(_corners(function)(span, amounts) for span in a.spans(signed=signed)))

    return apply


def _by_positive(divide: Binary) -> Binary:
    """An affine map's division, whose divisor must be positive."""
    return lambda a, b: Range.full(a.width) if b.negative or 0 in b else divide(a, b)


def _align(a: Range, b: Range) -> Range:
    """Up to the next multiple of `b`, which must be a power of two."""
    if (unit := b.constant) is None or unit <= 0 or unit & unit - 1:
        return Range(a.width) if a.is_empty or b.is_empty else Range.full(a.width)
    return Range.of(
        a.width, *((-(-low // unit) * unit, -(-high // unit) * unit) for low, high in a.spans(signed=False))
    )


def _between(a: Range, b: Range) -> Range:
    """Any number from `a` to `b`, read as unsigned."""
    low, high = a.unsigned, b.unsigned
    return Range.of(a.width, (low[0], high[1])) if low and high else Range(a.width)


def _high_half(*, signed: bool) -> Binary:
    return lambda a, b: _by_halves(_corners(lambda x, y: x * y >> a.width), signed=signed)(a, b)


def _carry(a: Range, b: Range) -> Range:
    sums = _by_halves(_corners(lambda x, y: x + y >> a.width), signed=False)(a, b)
    return Range.of(1, *sums.spans())


def _truncated_quotient(a: int, b: int) -> int:
    return a // b if (a < 0) == (b < 0) else -(-a // b)


def _ceiling_quotient(a: int, b: int) -> int:
    return -(-a // b)


def _modulo(a: Interval, b: Interval) -> Interval:
    """For a positive divisor, the remainder that is never negative."""
    if b[0] == b[1] and a[0] // b[0] == a[1] // b[0]:
        return a[0] % b[0], a[1] % b[0]
    if a[0] < 0:
        return 0, b[1] - 1
    return a if a[1] < b[0] else (0, min(a[1], b[1] - 1))


def _remainder(a: Interval, b: Interval) -> Interval:
    """The remainder that has the sign of the dividend."""
    divisor = b if b[0] > 0 else _negated(b)
    return _modulo(a, divisor) if a[0] >= 0 else _negated(_modulo(_negated(a), divisor))


def _negated(span: Interval) -> Interval:
    return -span[1], -span[0]


def _varying(span: Interval) -> int:
    """The bits below the prefix that all numbers of `span` share."""
    return (1 << (span[0] ^ span[1]).bit_length()) - 1


def _and(a: Interval, b: Interval) -> Interval:
    return a[0] & b[0] & ~(_varying(a) | _varying(b)), min(a[1], b[1], (a[0] | _varying(a)) & (b[0] | _varying(b)))


def _or(a: Interval, b: Interval) -> Interval:
    return max(a[0], b[0], a[0] & ~_varying(a) | b[0] & ~_varying(b)), a[0] | b[0] | _varying(a) | _varying(b)


def _xor(a: Interval, b: Interval) -> Interval:
    varying = _varying(a) | _varying(b)
    return (a[0] ^ b[0]) & ~varying, (a[0] ^ b[0]) | varying


add = _by_halves(lambda a, b: (a[0] + b[0], a[1] + b[1]), signed=True)
multiply = _by_halves(_corners(operator.mul), signed=True)

BINARY: dict[str, Binary] = {
    "addi": add,
    "subi": _by_halves(_corners(operator.sub), signed=True),
    "muli": multiply,
    "divsi": _division(_corners(_truncated_quotient), signed=True),
    "divui": _division(_corners(operator.floordiv), signed=False),
    "floordivsi": _division(_corners(operator.floordiv), signed=True),
    "ceildivsi": _division(_corners(_ceiling_quotient), signed=True),
    "ceildivui": _division(_corners(_ceiling_quotient), signed=False),
    "remsi": _division(_remainder, signed=True),
    "remui": _division(_modulo, signed=False),
    "andi": _by_halves(_and, signed=False),
    "ori": _by_halves(_or, signed=False),
    "xori": _by_halves(_xor, signed=False),
    "shli": _shift(operator.lshift, signed=True),
    "shrsi": _shift(operator.rshift, signed=True),
    "shrui": _shift(operator.rshift, signed=False),
    "minsi": _by_halves(_corners(min), signed=True),
    "maxsi": _by_halves(_corners(max), signed=True),
    "minui": _by_halves(_corners(min), signed=False),
    "maxui": _by_halves(_corners(max), signed=False),
    "carry": _carry,
    "mulsi_high": _high_half(signed=True),
    "mului_high": _high_half(signed=False),
    "floordiv": _by_positive(_division(_corners(operator.floordiv), signed=True)),
    "ceildiv": _by_positive(_division(_corners(_ceiling_quotient), signed=True)),
    "mod": _by_positive(_by_halves(_modulo, signed=True)),
    "align": _align,
    "between": _between,
    **{predicate: partial(compare, predicate) for predicate in PREDICATES},
}
"""By the function's name in an expression."""


RangeOf = Callable[[Value], Range]
TRUE = Range.exactly(1, 1)


def integers_in(explorer: Explorer, *expressions: Expression) -> list[Value]:
    """The values whose ranges `evaluate` may ask for."""
    found: dict[Value, None] = {}
    pending = list(expressions[::-1])
    while pending:
        if isinstance(expression := pending.pop(), Value):
            if width_of(expression):
                found[expression] = None
        elif isinstance(expression, Apply):
            pending += expression.operands[::-1]
            if expression.function == "dim" and isinstance(shaped := expression.operands[0], Value):
                pending += (size for size in _sizes(explorer, shaped) if size is not None)
    return list(found)


def evaluate(explorer: Explorer, expression: Expression, width: int, range_of: RangeOf, index_width: int) -> Range:
    """`width` is that of the result. Numbers with no value beside them are indices, as in an affine map."""
    if isinstance(expression, Value):
        found = range_of(expression) if width_of(expression) else None
    elif not isinstance(expression, Apply):
        found = Range.exactly(width, expression) if isinstance(expression, int) else None
    elif operands := integer_operands(expression):
        found = _apply(expression.function, tuple(map(range_of, operands)), width, index_width)
    else:
        found = _folded(explorer, expression, width, range_of, index_width)
    return found if found is not None and found.width == width else Range.full(width)


def integer_operands(expression: Apply) -> Sequence[Value]:
    """The operands, if all are integer values. That is so for most ops, and spares walking the expression."""
    operands: Sequence[Any] = expression.operands
    for operand in operands:
        if not (isinstance(operand, Value) and width_of(operand)):
            return ()
    return operands


def _folded(explorer: Explorer, expression: Apply, width: int, range_of: RangeOf, index_width: int) -> Range:
    def leaf(node: Any) -> Any:
        return range_of(node) if isinstance(node, Value) and width_of(node) else node

    def apply(function: str, operands: list[Any]) -> Range:
        if function == "dim":
            return _dimension(_sizes(explorer, operands[0]), _sized(operands[1], width), range_of)
        if not all(isinstance(each, (int, Range)) for each in operands):  # a pointer, a vector or a type
            is_size = function in ("address", "sizeof", "offsetof")
            return Range.full(width if is_size else _widths(function, operands, width, index_width)[1])
        return _apply(function, tuple(operands), width, index_width)

    found: Range = fold(expression, leaf, apply)
    return found


@lru_cache(maxsize=MOST_CACHED)
def _apply(function: str, operands: tuple[Any, ...], width: int, index_width: int) -> Range:
    """Apply a function to ranges and plain numbers."""
    if function in BINARY and len(operands) == 2:
        a, b = operands
        if isinstance(a, Range) and isinstance(b, Range) and a.width == b.width:
            return BINARY[function](a, b)
    own, result_width = _widths(function, operands, width, index_width)
    return applied(function, [_sized(each, own) for each in operands], result_width)


def _widths(function: str, operands: Sequence[Any], width: int, index_width: int) -> tuple[int, int]:
    """The width that plain numbers among `operands` take from the range beside them, and that of the result."""
    sized = operands[1:] if function == "select" else operands
    beside = next((each.width for each in sized if isinstance(each, Range)), None)
    own = beside or (index_width if function in PREDICATES or width == 1 else width)
    return own, 1 if function in PREDICATES else width if function in ("extsi", "extui") else own


def counted(counter: Counter, evaluated: Callable[[Expression], Range]) -> Range:
    """The values that a loop's counter takes."""
    start, end, step = map(evaluated, (counter.lower, counter.upper, counter.step))
    lower, upper = start.spans(signed=counter.signed), end.spans(signed=counter.signed)
    if not lower or not upper or step.is_empty:
        return Range(start.width)
    first, last = lower[0][0], upper[-1][1] - 1
    if first == lower[-1][1] and (stride := step.constant) is not None and stride > 0:
        last -= (last - first) % stride
    return Range.of(start.width, (first, last))


def _sized(operand: int | Range, width: int) -> Range:
    return operand if isinstance(operand, Range) else Range.exactly(width, operand)


def applied(function: str, operands: list[Range], width: int) -> Range:
    if function in BINARY and len(operands) == 2 and operands[0].width == operands[1].width:
        return BINARY[function](*operands)
    if function in ("extsi", "extui"):
        return Range.of(width, *operands[0].spans(signed=function == "extsi"))
    if function == "not":
        return BINARY["xori"](operands[0], Range.exactly(operands[0].width, -1))
    if function == "select":
        condition, if_true, if_false = operands
        spans = if_true.spans() if condition.negative else []
        return Range.of(width, *spans, *(if_false.spans() if condition.natural else ()))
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
