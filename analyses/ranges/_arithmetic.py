"""What integer ops do to ranges.

Within one half of a range no operand changes sign, so most ops take their extremes at the corners. They are worked
out in unbounded integers, and `Range.of` wraps the outcome around. Flags such as `nsw` are not relied on.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from itertools import product

from analyses.ranges._range import Range, Span, within

Binary = Callable[[Range, Range], Range]
SpanRule = Callable[[Span, Span], Span]

PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
OPPOSITE = dict(zip(PREDICATES, ("ne", "eq", "sge", "sgt", "sle", "slt", "uge", "ugt", "ule", "ult"), strict=True))
MIRRORED = dict(zip(PREDICATES, ("eq", "ne", "sgt", "sge", "slt", "sle", "ugt", "uge", "ult", "ule"), strict=True))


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


def _by_halves(rule: SpanRule, *, signed: bool) -> Binary:
    def apply(a: Range, b: Range) -> Range:
        return Range.of(a.width, *(rule(*pair) for pair in product(a.spans(signed=signed), b.spans(signed=signed))))

    return apply


def _corners(function: Callable[[int, int], int]) -> SpanRule:
    def rule(a: Span, b: Span) -> Span:
        outcomes = [function(x, y) for x in a for y in b]
        return min(outcomes), max(outcomes)

    return rule


def _division(rule: SpanRule, *, signed: bool) -> Binary:
    """A division by zero gives no result."""
    divide = _by_halves(rule, signed=signed)
    return lambda a, b: divide(a, satisfying(b, "ne", Range.of(b.width, (0, 0))))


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


def _modulo(a: Span, b: Span) -> Span:
    """For a positive divisor, the remainder that is never negative."""
    if b[0] == b[1] and a[0] // b[0] == a[1] // b[0]:
        return a[0] % b[0], a[1] % b[0]
    if a[0] < 0:
        return 0, b[1] - 1
    return a if a[1] < b[0] else (0, min(a[1], b[1] - 1))


def _remainder(a: Span, b: Span) -> Span:
    """The remainder that has the sign of the dividend."""
    divisor = b if b[0] > 0 else _negated(b)
    return _modulo(a, divisor) if a[0] >= 0 else _negated(_modulo(_negated(a), divisor))


def _negated(span: Span) -> Span:
    return -span[1], -span[0]


def _varying(span: Span) -> int:
    """The bits below the prefix that all numbers of `span` share."""
    return (1 << (span[0] ^ span[1]).bit_length()) - 1


def _and(a: Span, b: Span) -> Span:
    return a[0] & b[0] & ~(_varying(a) | _varying(b)), min(a[1], b[1], (a[0] | _varying(a)) & (b[0] | _varying(b)))


def _or(a: Span, b: Span) -> Span:
    return max(a[0], b[0], a[0] & ~_varying(a) | b[0] & ~_varying(b)), a[0] | b[0] | _varying(a) | _varying(b)


def _xor(a: Span, b: Span) -> Span:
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
