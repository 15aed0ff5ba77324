"""The integers from which a program computes the sizes of its tensors, as polynomials.

An integer whose value is no polynomial of others is a variable, with the bounds that are known of it. So a comparison,
a minimum or a division either simplifies, or gives a new variable.

As in `analyses.formulas`, arithmetic on `index` is taken not to wrap around. Neither does arithmetic of 64 bits on
dimensions alone, which is how torch computes them, and one dimension is taken to fit 32 bits, as JAX does. Any other
integer keeps its formula only if its bounds prove that it fits its type.
"""

from __future__ import annotations

import operator
from collections.abc import Hashable, Iterable
from math import inf

from analyses.formulas import Formula, quotient
from dfx.dialects import Expression, fold
from dfx.ir import Value

Interval = tuple[float, float]
_RING = {"addi": operator.add, "subi": operator.sub, "muli": operator.mul}
_LOGIC = {"andi": operator.and_, "ori": operator.or_, "xori": operator.xor}
_ORDERS = {"lt": (1, 1), "le": (1, 0), "gt": (-1, 1), "ge": (-1, 0)}
"""`a < b` holds if `1 * (b - a) >= 1`, and so on."""
_DIVISIONS = ("divsi", "divui", "floordivsi", "floordiv", "ceildivsi", "ceildivui", "ceildiv")
_REMAINDERS = ("remsi", "remui", "mod")
_LARGE_FACTOR = 1 << 31
"""No size has such a factor. A hash, which does wrap around, may."""


class Integers:
    """The formulas of the integers that have been given to `define`, which must be in the order of their execution."""

    def __init__(self) -> None:
        self._known: dict[Value, Formula] = {}
        self._bounds: dict[Hashable, Interval] = {}
        self._from_dimensions: set[Hashable] = set()

    def of(self, value: Value) -> Formula:
        return self._known.get(value) or Formula(value)

    def interval(self, formula: Formula) -> Interval:
        return formula.interval(self.bounds)

    def bounds(self, variable: Hashable) -> Interval:
        return self._bounds.get(variable, (-inf, inf))

    def dimension(self, variable: Hashable) -> Formula:
        """Declare a variable to be the size of a dimension."""
        self._from_dimensions.add(variable)
        self.narrow(formula := Formula(variable), 0, inf)
        return formula

    def narrow(self, formula: Formula, least: float, most: float) -> None:
        """Record bounds that hold from here on. Only those of a single variable are kept."""
        for variable in formula.variables:
            if (offset := (formula - Formula(variable)).number) is not None:
                low, high = self.bounds(variable)
                self._bounds[variable] = max(low, least - offset), min(high, most - offset)

    def assume(self, predicate: str, a: Formula, b: Formula) -> None:
        """Record that a comparison holds from here on."""
        (a_least, a_most), (b_least, b_most) = self.interval(a), self.interval(b)
        if predicate == "eq":
            self.narrow(a, b_least, b_most)
            self.narrow(b, a_least, a_most)
        elif predicate[1:] in _ORDERS and (predicate[0] == "s" or min(a_least, b_least) >= 0):
            sign, gap = _ORDERS[predicate[1:]]
            smaller, larger = (a, b) if sign > 0 else (b, a)
            self.narrow(smaller, -inf, self.interval(larger)[1] - gap)
            self.narrow(larger, self.interval(smaller)[0] + gap, inf)

    def set(self, value: Value, formula: Formula) -> None:
        self._known[value] = formula

    def define(self, value: Value, expression: Expression) -> None:
        def leaf(node: Hashable) -> Formula:
            return self.of(node) if isinstance(node, Value) else Formula(node)

        bits, temporaries = value.type.bit_width or 64, list[Hashable]()

        def apply(function: str, operands: list[Formula]) -> Formula:
            if (exact := self._exact(function, operands, bits)) is not None:
                return exact
            temporaries.append(unknown := object())
            self._bounds[unknown] = self._estimate(function, operands)
            if self.are_dimensions(operands):
                self._from_dimensions.add(unknown)
            return Formula(unknown)

        formula = fold(expression, leaf, apply)
        if bits == 1:  # which is 0 or 1 here, whereas arith reads true as -1 where it extends or orders signed numbers
            if formula.number is not None and not self._reads_as_signed(value):
                self._known[value] = Formula(formula.number & 1)
        elif self._fits(formula, value) and not self._reads_as_signed(value):
            if formula.variables.isdisjoint(temporaries):
                self._known[value] = formula
            else:
                self._bounds[value] = self.interval(formula)
                if self.are_dimensions([formula]):
                    self._from_dimensions.add(value)

    def _reads_as_signed(self, value: Value) -> bool:
        """Whether its op may take a true operand for -1."""
        op = value.home
        is_logic = op.name in (
            "arith.select",
            "arith.extui",
            "arith.index_castui",
            *(f"arith.{each}" for each in _LOGIC),
        )
        return not is_logic and any(each.type.bit_width == 1 for each in op.operands)

    def are_dimensions(self, formulas: Iterable[Formula]) -> bool:
        return all(each.variables <= self._from_dimensions for each in formulas)

    def _fits(self, formula: Formula, value: Value) -> bool:
        bits = value.type.bit_width or 64
        least, most = self.interval(formula)
        if -(1 << bits - 1) <= least and most < 1 << bits - 1:
            return True
        if formula.number is not None or any(abs(factor) >= _LARGE_FACTOR for factor, _ in formula.terms):
            return False
        is_alone = any(formula == Formula(each) for each in formula.variables)
        return value.type.text == "index" or (bits >= (32 if is_alone else 64) and self.are_dimensions([formula]))

    def _exact(self, function: str, operands: list[Formula], bits: int) -> Formula | None:
        if not operands:
            return None
        a, b = operands[0], operands[-1]
        if function in _RING:
            found: Formula = _RING[function](a, b)
            return found if len(found.terms) <= 64 else None
        if function in ("extsi", "assume"):
            return a
        if function == "select":
            return b if a == 0 or operands[1] == b else operands[1] if a == 1 else None
        if function in _LOGIC:
            if a.number is not None and b.number is not None:
                return Formula(_LOGIC[function](a.number, b.number))
            decisive = {"andi": 0, "ori": 1}.get(function)
            return Formula(decisive) if bits == 1 and decisive in operands else None
        are_natural = all(self.interval(each)[0] >= 0 for each in operands)
        if (function.endswith("ui") or function.startswith("u")) and not are_natural:
            return None
        if function == "extui":
            return a
        if function in ("eq", "ne"):
            is_equal = a == b
            return Formula(int(is_equal == (function == "eq"))) if is_equal or self._differ(a, b) else None
        if function[1:] in _ORDERS:
            sign, gap = _ORDERS[function[1:]]
            least, most = self.interval((b - a) * sign)
            return Formula(1) if least >= gap else Formula(0) if most < gap else None
        if function in ("minsi", "minui", "maxsi", "maxui"):
            least, most = self.interval(b - a)
            ordered = (a, b) if least >= 0 else (b, a) if most <= 0 else None
            return ordered and ordered[function.startswith("max")]
        if function in _DIVISIONS or function in _REMAINDERS:
            return _divided(function, a, b)
        return None

    def _differ(self, a: Formula, b: Formula) -> bool:
        least, most = self.interval(b - a)
        return least > 0 or most < 0

    def _estimate(self, function: str, operands: list[Formula]) -> Interval:
        """Bounds on a result that has no formula."""
        if len(operands) < 2:
            return -inf, inf
        (a, b), (c, d) = map(self.interval, operands[-2:])
        are_natural = a >= 0 and c >= 0
        if function == "select":
            return min(a, c), max(b, d)
        if function == "minsi" or (function == "minui" and are_natural):
            return min(a, c), min(b, d)
        if function == "maxsi" or (function == "maxui" and are_natural):
            return max(a, c), max(b, d)
        if function in _DIVISIONS and are_natural:
            return 0, b if b == inf else -(-b // max(c, 1))
        if function in _REMAINDERS and are_natural:
            return 0, min(b, d - 1)
        return -inf, inf


def _divided(function: str, a: Formula, b: Formula) -> Formula | None:
    """A division by zero is undefined, so a divisor with variables is taken not to be zero."""
    if (exact := quotient(a, b)) is not None:
        return Formula(0) + (exact if function in _DIVISIONS else 0)
    x, y = a.number, b.number
    if x is None or y is None or y <= 0 or (x < 0 and function in ("divsi", "remsi")):
        return None
    return Formula(x % y if function in _REMAINDERS else -(-x // y) if function.startswith("ceil") else x // y)
