"""Sizes and offsets as polynomials, so that two of them can be compared although neither is known.

    formula_of(facts, end) - formula_of(facts, start)  # 1024, a Formula whose `number` is 1024

A formula follows additions, subtractions and multiplications of `index` values, which it takes not to wrap around. Any
other value is its number if it is a constant, and otherwise a variable of its own.
"""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from math import inf, prod
from typing import Any, NamedTuple

from dfx import Facts
from dfx.dialects import Apply, Expression, FlowKind, Node, fold, values_in
from dfx.graphs import reachable
from dfx.ir import Value

__all__ = ["Formula", "expanded", "formula_of"]

TYPICAL_DIMENSION = 32
"""What a dynamic dimension counts as where sizes must be compared or drawn."""
_MOST_TERMS = 64
_Monomial = frozenset[tuple[Any, int]]
"""Each variable with its power."""
_FUNCTIONS: dict[str, Callable[..., int]] = {
    "align": lambda number, unit: -(-number // unit) * unit,
    "ceildiv": lambda number, divisor: -(-number // divisor),
    "div": lambda number, divisor: number // divisor,
    "mod": operator.mod,
    "max": max,
    "min": min,
}
_NAMES = {
    **{f"{name}{sign}i": name for name in ("ceildiv", "div", "max", "min") for sign in "su"},
    **{name: name for name in ("align", "ceildiv", "mod")},
    "floordivsi": "div",
    "floordiv": "div",
    "remui": "mod",
}
_COMPARISONS = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
_NARROW = 32
"""A dimension is taken to fit an integer of this many bits."""
_Interval = tuple[float, float]
_OPERATORS: dict[str, Callable[..., Formula]] = {"addi": operator.add, "subi": operator.sub, "muli": operator.mul}
_MERGES = (FlowKind.BRANCH, FlowKind.REGION, FlowKind.TIE)


class _Application(NamedTuple):
    """A variable that is a function of other formulas."""

    function: str
    operands: tuple[Formula, ...]

    def __str__(self) -> str:
        if self.function == "if_less":
            return "({2} if {0} < {1} else {3})".format(*self.operands)
        return f"{self.function}({', '.join(map(str, self.operands))})"

    def interval(self, of_variable: Callable[[Any], _Interval]) -> _Interval:
        (a, b), (c, d) = (each.interval(of_variable) for each in self.operands[-2:])
        if self.function in ("if_less", "max", "min"):
            return (max if self.function == "max" else min)(a, c), (min if self.function == "min" else max)(b, d)
        if c < 1:
            return -inf, inf
        if self.function == "mod":
            return 0, d - 1
        if c != d:
            return min(a, 0), max(b, 0) + (d if self.function == "align" else 0)
        least, most = (_FUNCTIONS[self.function](int(n), int(c)) if abs(n) < inf else n for n in (a, b))
        return least, most


class Formula:
    """A polynomial with whole coefficients. Its variables are values, names, and calls of `align`, `max` and so on.

    Its arithmetic is that of unbounded integers. One without variables equals its number.
    """

    __slots__ = ("_terms",)

    def __init__(self, leaf: Hashable = 0) -> None:
        """A number, or a variable."""
        self._terms: dict[_Monomial, int] = {frozenset([(leaf, 1)]): 1}
        if isinstance(leaf, int):
            self._terms = {frozenset(): leaf} if leaf else {}

    @property
    def number(self) -> int | None:
        """Its value, if it has no variables."""
        return None if any(self._terms) else self.constant

    @property
    def constant(self) -> int:
        """The term without variables."""
        return self._terms.get(frozenset(), 0)

    @property
    def variables(self) -> set[Any]:
        """Its values and names, also those inside calls."""
        found = {variable for monomial in self._terms for variable, _ in monomial}
        calls = {variable for variable in found if isinstance(variable, _Application)}
        return (found - calls).union(*(operand.variables for call in calls for operand in call.operands))

    @property
    def terms(self) -> list[tuple[int, list[Any]]]:
        """Each coefficient, with the variables that it multiplies."""
        return [
            (factor, [each for each, power in monomial for _ in range(power)])
            for monomial, factor in self._terms.items()
        ]

    def is_at_least(self, other: Formula) -> bool:
        """Whether no coefficient of `self - other` is negative, which proves it if no variable is negative."""
        return all(coefficient > 0 for coefficient in (self - other)._terms.values())

    def interval(self, of_variable: Callable[[Any], _Interval]) -> _Interval:
        """Its least and greatest value, given those of each value or name. They may be infinite."""
        least: float = 0
        most: float = 0
        for factor, variables in self.terms:
            low: float = factor
            high: float = factor
            for each in variables:
                ends = each.interval(of_variable) if isinstance(each, _Application) else of_variable(each)
                products = [x * y if x and y else 0 for x in (low, high) for y in ends]
                low, high = min(products), max(products)
            least, most = least + low, most + high
        return least, most

    def substitute(self, known: Mapping[Any, Formula]) -> Formula:
        def replaced(variable: Any) -> Formula:
            if isinstance(variable, _Application):
                return Formula.call(variable.function, *(operand.substitute(known) for operand in variable.operands))
            return known.get(variable, Formula(variable))

        products = (prod(map(replaced, variables), start=Formula(factor)) for factor, variables in self.terms)
        return sum(products, Formula()) if any(self._terms) else self

    @staticmethod
    def call(function: str, *operands: Formula) -> Formula:
        """`align`, `div`, `ceildiv`, `mod`, `max` or `min` of two formulas; or `if_less(a, b, then, otherwise)`."""
        first, second = operands[:2]
        if function == "if_less":
            is_less, is_not = _is_natural(second - first - 1), _is_natural(first - second)
            if is_less or is_not or operands[2] == operands[3]:
                return operands[2 if is_less else 3]
        elif function in ("max", "min"):
            for larger, smaller in ((first, second), (second, first)):
                if _is_natural(larger - smaller):
                    return larger if function == "max" else smaller
        elif (b := second.number) is not None and b > 0:  # the terms that `b` divides come out of the call
            whole = _summed((monomial, factor // b) for monomial, factor in first._terms.items() if factor % b == 0)
            rest = first - whole * second
            inside = (
                _Application(function, (rest, second)) if rest.number is None else _FUNCTIONS[function](rest.number, b)
            )
            return whole * {"align": b, "mod": 0}.get(function, 1) + Formula(inside)
        return Formula(_Application(function, operands))

    def __add__(self, other: Formula | int) -> Formula:
        return _summed(_terms_of(other), self._terms) if other else self

    def __mul__(self, other: Formula | int) -> Formula:
        if isinstance(other, int):
            return self if other == 1 else _summed((monomial, x * other) for monomial, x in self._terms.items())
        return _summed((_times(a, b), x * y) for a, x in self._terms.items() for b, y in other._terms.items())

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Formula | int) -> Formula:
        return _summed(((monomial, -factor) for monomial, factor in _terms_of(other)), self._terms)

    def __rsub__(self, other: int) -> Formula:
        return self * -1 + other

    def __eq__(self, other: object) -> bool:
        return (
            self._terms == other._terms
            if isinstance(other, Formula)
            else isinstance(other, int) and self.number == other
        )

    def __hash__(self) -> int:
        return hash(frozenset(self._terms.items()) if any(self._terms) else self.constant)

    def __str__(self) -> str:
        """The formula as a Python expression: `512*batch*length + 64`."""
        terms = []
        for factor, variables in self.terms:
            names = sorted(map(str, variables))
            factors = names if factor == 1 and names else [str(factor), *names]
            terms.append((-len(names), names, "*".join(factors)))
        return " + ".join(text for *_, text in sorted(terms)).replace("+ -", "- ").replace("- 1*", "- ") or "0"

    def __repr__(self) -> str:
        return f"<Formula {self}>"


def quotient(size: Formula | int, divisor: Formula | int) -> Formula | int | None:
    """None unless `divisor` divides `size` whatever values their variables have."""
    if isinstance(size, int) and isinstance(divisor, int):
        return size // divisor if divisor and size % divisor == 0 else None
    if size == divisor != 0:
        return 1
    terms, divisor_terms = (Formula(0) + size).terms, (Formula(0) + divisor).terms
    if len(divisor_terms) != 1:
        return None
    (by, removed), found = divisor_terms[0], Formula(0)
    for factor, variables in terms:
        if factor % by or Counter(removed) - Counter(variables):
            return None
        found += prod(map(Formula, (Counter(variables) - Counter(removed)).elements()), start=Formula(factor // by))
    return found if found.number is None else found.number


def _is_natural(formula: Formula) -> bool:
    """Whether it is plainly not negative, if no value or name is."""
    return formula.interval(lambda _: (0, inf))[0] >= 0


def _summed(terms: Iterable[tuple[_Monomial, int]], start: Mapping[_Monomial, int] = {}) -> Formula:
    summed = dict(start)
    for monomial, factor in terms:
        summed[monomial] = summed.get(monomial, 0) + factor
    made = Formula.__new__(Formula)
    made._terms = {monomial: factor for monomial, factor in summed.items() if factor}
    return made


def _terms_of(operand: Formula | int) -> Iterable[tuple[_Monomial, int]]:
    return [(frozenset(), operand)] if isinstance(operand, int) else operand._terms.items()


def _times(a: _Monomial, b: _Monomial) -> _Monomial:
    if not b:
        return a
    powers = dict(a)
    for variable, power in b:
        powers[variable] = powers.get(variable, 0) + power
    return frozenset(powers.items())


def formula_of(facts: Facts, expression: Expression) -> Formula:
    """The formula of a value, or of an expression from a row."""
    return facts.shared(_Formulas).of(expression)


def expanded(facts: Facts, expression: Expression) -> Formula:
    """Like `formula_of`, but for sizes: it takes integers of 32 bits or more not to wrap around. Narrower ones do.

    It also looks through casts, quotients, alignments, minima, maxima, selects, and merges that have one source.
    """
    return facts.shared(_Estimates).of(expression)


class _Formulas:
    """The formulas of one program's values, each computed once."""

    def __init__(self, facts: Facts) -> None:
        from analyses.constants import constant_of  # here, as the alias analysis needs Formula and no constants

        self._facts, self._constant_of = facts, partial(constant_of, facts)
        self._known: dict[Value, Formula] = {}

    def of(self, expression: Expression) -> Formula:
        if isinstance(expression, Value) and expression in self._known:
            return self._known[expression]
        pending = values_in(expression)
        definitions: dict[Value, Expression | None] = {}
        while pending:  # not recursive, as a chain of additions can be thousands long
            value = pending.pop()
            if value in self._known:
                continue
            if value in definitions:
                self._known[value] = self._of_value(value, definitions[value])
            else:
                definition = definitions[value] = self._definition(value)
                pending += [value] if definition is None else [value, *values_in(definition)]
        return self._evaluate(expression) or Formula(object())

    def _of_value(self, value: Value, definition: Expression | None) -> Formula:
        found = None if definition is None else self._evaluate(definition)
        # Constants come second, as they wrap around and a size that overflows must stay large.
        if (found is None or found.number is None) and (number := self._constant_of(value)) is not None:
            return Formula(number)
        return found or Formula(value)

    def _definition(self, value: Value) -> Expression | None:
        expression = self._facts.explorer.expression(value)
        return expression if isinstance(expression, int) or value.type.text == "index" else None

    def _evaluate(self, expression: Expression) -> Formula | None:
        def leaf(node: Hashable) -> Formula | None:
            return self._known.get(node) if isinstance(node, Value) else Formula(node)

        def apply(function: str, operands: list[Formula | None]) -> Formula | None:
            formulas = [each for each in operands if each is not None]
            return self._apply(function, formulas) if len(formulas) == len(operands) else None

        return fold(expression, leaf, apply)

    def _apply(self, function: str, operands: list[Formula]) -> Formula | None:
        if function == "assume":
            return operands[0]
        found = _OPERATORS[function](*operands) if function in _OPERATORS else None
        return found if found and len(found._terms) <= _MOST_TERMS else None


class _Estimates(_Formulas):
    def _definition(self, value: Value) -> Expression | None:
        explorer = self._facts.explorer
        if (expression := explorer.expression(value)) is not None:
            if not isinstance(expression, Apply) or (value.type.text == "index" and expression.function in _OPERATORS):
                return expression
            number = self._constant_of(value)
            return _with_widths(expression, value) if number is None else number

        def sources_of(node: Node) -> list[Node]:
            return [flow.source for flow in explorer.flows_to(node) if flow.kind in _MERGES]

        start: list[Node] = [value]
        sources = [node for node in reachable(start, sources_of) if not sources_of(node)]
        return sources[0] if len(sources) == 1 and isinstance(sources[0], Value) and sources[0] is not value else None

    def _apply(self, function: str, operands: list[Formula]) -> Formula | None:
        a, b, call = operands[0], operands[-1], Formula.call
        zero, one, are_natural = Formula(0), Formula(1), all(map(_is_natural, operands))
        if function == "select":
            return _selected(*operands)
        if function in _COMPARISONS[2:] and (function[0] == "s" or are_natural):
            less = (a, b) if function[1:] in ("lt", "ge") else (b, a)
            return call("if_less", *less, *((one, zero) if function[2] == "t" else (zero, one)))
        if function in ("eq", "ne"):
            equal, unequal = (one, zero) if function == "eq" else (zero, one)
            return call("if_less", a, b, unequal, call("if_less", b, a, unequal, equal))
        if function == "divsi" and not _is_natural(a):  # which rounds towards zero
            return call("if_less", a, zero, call("ceildiv", a, b), call("div", a, b))
        if function == "minui":  # to which a negative number is huge
            return call("if_less", a, zero, b, call("if_less", b, zero, a, call("min", a, b)))
        if function in _NAMES or (function == "remsi" and are_natural):
            return call(_NAMES.get(function, "mod"), *operands)
        return a if function in ("extsi", "extui") else super()._apply(function, operands)


def _selected(condition: Formula, then: Formula, otherwise: Formula) -> Formula:
    """A condition is 1 or 0."""
    for test in (variable for _, variables in condition.terms for variable in variables):
        if isinstance(test, _Application) and test.function == "if_less" and condition == Formula(test):
            choices = (_selected(each, then, otherwise) for each in test.operands[2:])
            return Formula.call("if_less", *test.operands[:2], *choices)
    return Formula.call("if_less", Formula(0), condition, then, otherwise)


def _with_widths(expression: Apply, value: Value) -> Expression | None:
    """With the wrap-around of narrow integers spelt out, so that unbounded arithmetic gives the same number."""
    function, bits = expression.function, value.type.bit_width or _NARROW
    operands = (each for each in expression.operands if isinstance(each, Value))
    operand_bits = min((each.type.bit_width or _NARROW for each in operands), default=_NARROW)
    if bits == 1:
        return expression if function in _COMPARISONS and operand_bits > 1 else None
    if function == "extui" and operand_bits < _NARROW:
        expression = Apply("mod", expression.operands[0], 1 << operand_bits)
    elif function == "extsi" and operand_bits == 1:
        expression = Apply("subi", 0, expression.operands[0])
    elif function.endswith("ui") and operand_bits < _NARROW:
        return None
    half = 1 << bits - 1
    return (
        Apply("subi", Apply("mod", Apply("addi", expression, half), 2 * half), half) if bits < _NARROW else expression
    )
