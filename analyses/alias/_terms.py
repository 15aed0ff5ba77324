"""Offsets, sizes and strides: integers, or polynomials in numbers that are only known when the program runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable

from analyses._pointers import constant_of
from dfx.ir import Type, Value

_Monomial = frozenset[tuple[Hashable, int]]
"""Each symbol with its power."""
_ONE: _Monomial = frozenset()
_MOST_SYMBOLS = 16
_LARGEST = 1 << 62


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


def is_tame(term: Term) -> bool:
    """Whether `term` is short enough to keep, and too small to have wrapped around."""
    if isinstance(term, int):
        return abs(term) < _LARGEST
    length = sum(power for monomial in term.coefficients for _, power in monomial)
    return length <= _MOST_SYMBOLS and all(map(is_tame, term.coefficients.values()))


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
    bits = element.bit_width
    return bits // 8 if bits in (8, 16, 32, 64) else symbol(element)


def term_of(value: Value, depth: int = 3) -> Term:
    """An integer value. Arithmetic is followed only at the width of addresses, where both wrap alike."""
    if (number := constant_of(value)) is not None:
        return number
    op = value.defining_op
    if op and depth and op.name in ("arith.addi", "arith.subi", "arith.muli") and value.type.text in ("index", "i64"):
        left, right = (term_of(operand, depth - 1) for operand in op.operands)
        term = left + right if op.name == "arith.addi" else left - right if op.name == "arith.subi" else left * right
        if is_tame(term):
            return term
    return symbol(value)
