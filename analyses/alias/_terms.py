"""Offsets, sizes and strides: integers, or polynomials in numbers that are only known when the program runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from typing import Any

from dfx.dialects import Expression, fold
from dfx.explorer import Explorer
from dfx.ir import Op, Type, Value

_Monomial = frozenset[tuple[Hashable, int]]
"""Each symbol with its power."""
_ONE: _Monomial = frozenset()
_MOST_SYMBOLS = 16
_DIVISIONS = ("floordiv", "ceildiv", "mod")


class Polynomial:
    """A symbol is an index value, a Type for its width in bytes, or a tuple that names part of a descriptor."""

    __slots__ = ("coefficients",)

    def __init__(self, coefficients: dict[_Monomial, int]) -> None:
        self.coefficients = coefficients

    def __add__(self, other: Term) -> Term:
        total = dict(self.coefficients)
        for monomial, coefficient in _coefficients(other).items():
            total[monomial] = total.get(monomial, 0) + coefficient
        return _simplest(total)

    def __mul__(self, other: Term) -> Term:
        total: dict[_Monomial, int] = {}
        for left, first in self.coefficients.items():
            for right, second in _coefficients(other).items():
                both = frozenset((Counter(dict(left)) + Counter(dict(right))).items()) if right else left
                total[both] = total.get(both, 0) + first * second
        return _simplest(total)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Term) -> Term:
        return self + other * -1

    def __rsub__(self, other: Term) -> Term:
        return self * -1 + other

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial) and self.coefficients == other.coefficients

    def __hash__(self) -> int:
        return hash(frozenset(self.coefficients.items()))

    def __repr__(self) -> str:
        return "?"


Term = int | Polynomial


def _coefficients(term: Term) -> dict[_Monomial, int]:
    return {_ONE: term} if isinstance(term, int) else term.coefficients


def _simplest(coefficients: dict[_Monomial, int]) -> Term:
    kept = {monomial: coefficient for monomial, coefficient in coefficients.items() if coefficient}
    return Polynomial(kept) if any(kept) else kept.get(_ONE, 0)


def symbol(name: Hashable) -> Polynomial:
    return Polynomial({frozenset([(name, 1)]): 1})


def is_small(term: Term, address_width: int) -> bool:
    """Whether `term` is short enough to keep, and too small to have wrapped around."""
    if isinstance(term, int):
        return abs(term) < 1 << max(address_width - 2, 0)
    length = sum(power for monomial in term.coefficients for _, power in monomial)
    return length <= _MOST_SYMBOLS and all(is_small(each, address_width) for each in term.coefficients.values())


def is_fixed(term: Term) -> bool:
    """Whether `term` is the same number wherever and whenever it is read."""
    return isinstance(term, int) or all(isinstance(name, Type) for part in term.coefficients for name, _ in part)


def in_units(term: Term, unit: Term) -> int | None:
    """`term / unit`, where `unit` is 1 or one symbol, if that is a plain number."""
    if isinstance(term, int):
        return term if term == 0 or unit == 1 else None
    count = next(iter(term.coefficients.values()))
    return count if unit * count == term else None


def width_of(element: Type) -> Term:
    """The bytes from one element to the next. For an index, a vector or an odd width, the target decides."""
    return element.byte_size or 0 if element.bit_width in (8, 16, 32, 64) else symbol(element)


def term_of(explorer: Explorer, expression: Expression, op: Op, depth: int = 3) -> Term:
    """An expression from the row of `op`, with the values in it followed through `depth` further ops."""

    def leaf(node: Any) -> Any:
        return _followed(explorer, node, depth) if isinstance(node, Value) else node

    def apply(function: str, operands: list[Any]) -> Any:
        if function in ("addi", "subi", "muli"):
            left, right = operands
            term = left + right if function == "addi" else left - right if function == "subi" else left * right
            if is_small(term, op.index_width):
                return term
        elif function == "sizeof":
            return width_of(operands[0])
        elif function == "offsetof" and all(index == 0 for index in operands[1:]):
            return 0
        elif function not in ("offsetof", *_DIVISIONS):
            return symbol((op, function, *operands))
        return symbol((function, *operands))  # equal operands give equal results

    term: Term = fold(expression, leaf, apply)
    return term


def _followed(explorer: Explorer, value: Value, depth: int) -> Term:
    """Arithmetic is followed only at the width of addresses, where both wrap alike."""
    expression, op = explorer.expression(value), value.home
    if isinstance(expression, int):
        return expression if is_small(expression, op.index_width) else symbol(value)
    is_address_wide = value.type.text == "index" or (value.type.bit_width or 0) == op.index_width
    if depth and is_address_wide and expression is not None and _is_affine(expression):
        return term_of(explorer, expression, op, depth - 1)
    return symbol(value)


def _is_affine(expression: Expression) -> bool:
    known = ("addi", "subi", "muli", *_DIVISIONS)
    return fold(expression, lambda _: True, lambda function, operands: function in known and all(operands))
