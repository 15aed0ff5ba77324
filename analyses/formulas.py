"""Sizes and offsets as polynomials, so that two of them can be compared although neither is known.

    formula_of(facts, end) - formula_of(facts, start)  # 1024, a Formula whose `number` is 1024

A formula follows additions, subtractions and multiplications of `index` values, which it takes not to wrap around. Any
other result, and each block argument, is a variable of its own. `expanded` also looks into divisions and alignments.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterable, Mapping
from itertools import chain
from math import prod
from typing import Any, NamedTuple

from dfx import Facts, ValueElement
from dfx.dialects import Expression, FlowKind, Node, Slot, fold
from dfx.graphs import reachable
from dfx.ir import Value
from dfx.solver import ANYTHING, NOTHING, Flat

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
    "max": max,
    "min": min,
}
_NAMES = {f"{name}{sign}i": name for name in ("ceildiv", "div", "max", "min") for sign in "su"} | {"align": "align"}
_OPERATORS: dict[str, Callable[..., Formula]] = {"addi": operator.add, "subi": operator.sub, "muli": operator.mul}
_MERGES = (FlowKind.BRANCH, FlowKind.REGION, FlowKind.TIE)
_KEPT = (FlowKind.SELECT, FlowKind.LOAD, FlowKind.STORE)
_SAME_NUMBER = ("extsi", "extui", "assume")


class _Call(NamedTuple):
    """A variable that is a function of other formulas."""

    function: str
    operands: tuple[Formula, ...]

    def __str__(self) -> str:
        return f"{self.function}({', '.join(map(str, self.operands))})"


class Formula:
    """A polynomial with whole coefficients. Its variables are values, names, and calls of `align`, `max` and so on."""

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
        calls = {variable for variable in found if isinstance(variable, _Call)}
        return (found - calls).union(*(operand.variables for call in calls for operand in call.operands))

    @property
    def terms(self) -> list[tuple[int, list[Any]]]:
        """Each coefficient, with the variables that it multiplies."""
        return [
            (factor, [each for each, power in monomial for _ in range(power)])
            for monomial, factor in self._terms.items()
        ]

    def is_at_least(self, other: Formula) -> bool:
        """Whether that is plain to see, if no variable is negative."""
        return all(coefficient > 0 for coefficient in (self - other)._terms.values())

    def substitute(self, known: Mapping[Any, Formula]) -> Formula:
        def replaced(variable: Any) -> Formula:
            if isinstance(variable, _Call):
                return Formula.call(variable.function, *(operand.substitute(known) for operand in variable.operands))
            return known.get(variable, Formula(variable))

        products = (prod(map(replaced, variables), start=Formula(factor)) for factor, variables in self.terms)
        return sum(products, Formula()) if any(self._terms) else self

    @staticmethod
    def call(function: str, first: Formula, second: Formula) -> Formula:
        """`align`, `div`, `ceildiv`, `max` or `min` of two formulas that are not negative."""
        a, b = first.number, second.number
        if function in ("max", "min"):
            if a is not None and b is not None:
                return Formula(_FUNCTIONS[function](a, b))
            for larger, smaller in ((first, second), (second, first)):
                if larger.is_at_least(smaller):
                    return larger if function == "max" else smaller
        elif b is not None and b > 0:  # the terms that `b` divides come out of the call
            whole = _of((monomial, factor // b) for monomial, factor in first._terms.items() if factor % b == 0)
            rest = first - whole * second
            inside = _Call(function, (rest, second)) if rest.number is None else _FUNCTIONS[function](rest.number, b)
            return (whole * second if function == "align" else whole) + Formula(inside)
        return Formula(_Call(function, (first, second)))

    def __add__(self, other: Formula) -> Formula:
        return _of((*self._terms.items(), *other._terms.items()))

    def __sub__(self, other: Formula) -> Formula:
        return _of((*self._terms.items(), *((monomial, -factor) for monomial, factor in other._terms.items())))

    def __mul__(self, other: Formula) -> Formula:
        return _of((_times(a, b), x * y) for a, x in self._terms.items() for b, y in other._terms.items())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Formula) and self._terms == other._terms

    def __hash__(self) -> int:
        return hash(frozenset(self._terms.items()))

    def __str__(self) -> str:
        """As Python would take it: `512*batch*length + 64`."""
        terms = []
        for factor, variables in self.terms:
            names = sorted(map(str, variables))
            terms.append((-len(names), names, "*".join([str(factor)] * (factor != 1 or not names) + names)))
        return " + ".join(text for *_, text in sorted(terms)).replace("+ -", "- ") or "0"

    def __repr__(self) -> str:
        return f"<Formula {self}>"


def _of(terms: Iterable[tuple[_Monomial, int]]) -> Formula:
    summed: dict[_Monomial, int] = {}
    for monomial, factor in terms:
        summed[monomial] = summed.get(monomial, 0) + factor
    made = Formula()
    made._terms = {monomial: factor for monomial, factor in summed.items() if factor}
    return made


def _times(a: _Monomial, b: _Monomial) -> _Monomial:
    powers = dict(a)
    for variable, power in b:
        powers[variable] = powers.get(variable, 0) + power
    return frozenset(powers.items())


class _ValueFormula(ValueElement[Any]):
    lattice = Flat(Formula)

    def update(self) -> Any:
        expression = self.explorer.expression(self.value)
        if expression is None or not (isinstance(expression, int) or self.value.type.text == "index"):
            return Formula(self.value)
        found = _evaluate(expression, lambda value: self.ask(_ValueFormula, value))
        return Formula(self.value) if found is ANYTHING else found


def _evaluate(expression: Expression, formula: Callable[[Value], Any]) -> Any:
    """A Formula; NOTHING while an operand is not solved; ANYTHING if no formula can say it."""

    def apply(function: str, operands: list[Any]) -> Any:
        for special in (NOTHING, ANYTHING):
            if any(operand is special for operand in operands):
                return special
        found = operands[0] if function == "assume" else _arithmetic(function, operands)
        return ANYTHING if found is None else found

    return fold(expression, lambda leaf: formula(leaf) if isinstance(leaf, Value) else Formula(leaf), apply)


def _arithmetic(function: str, operands: list[Formula]) -> Formula | None:
    found = _OPERATORS[function](*operands) if function in _OPERATORS else None
    return found if found and len(found._terms) <= _MOST_TERMS else None


def formula_of(facts: Facts, expression: Expression) -> Formula:
    """The formula of a value, or of an expression from a row."""

    def solved(value: Value) -> Formula:
        if isinstance(number := facts.explorer.expression(value), int):
            return Formula(number)
        found = facts[_ValueFormula, value]
        return found if isinstance(found, Formula) else Formula(value)

    found = _evaluate(expression, solved)
    return found if isinstance(found, Formula) else Formula(object())


def expanded(facts: Facts, expression: Expression) -> Formula:
    """Like `formula_of`, for estimates: it also looks through casts, quotients, alignments, extremes and merges of
    equal values, asks the ranges for constants, and takes no number to be negative.
    """
    known = facts.shared(_expansions)
    pending = _values_in(expression)
    entered = set()
    while pending:
        if (value := pending.pop()) in known:
            continue
        definition = _definition(facts, value)
        missing = [each for each in _values_in(definition) if each not in known] if value not in entered else []
        if missing and definition is not value:
            entered.add(value)
            pending += (value, *missing)
        else:
            found = None if definition is value else _expand(definition, known)
            # The ranges come second for sizes, as their numbers wrap around and ours do not.
            if (found is None or found.number is None) and (number := _only_number(facts, value)) is not None:
                found = Formula(number)
            known[value] = Formula(value) if found is None else found
    found = _expand(expression, known)
    return Formula(object()) if found is None else found


def _only_number(facts: Facts, value: Value) -> int | None:
    from analyses.ranges import IntegerRange

    bounds = facts[IntegerRange, value].signed
    return bounds[0] if bounds and bounds[0] == bounds[1] else None


def _definition(facts: Facts, value: Value) -> Expression:
    explorer = facts.explorer
    if isinstance(expression := explorer.expression(value), int):
        return expression
    if (expression is None or value.type.text != "index") and (number := _only_number(facts, value)) is not None:
        return number
    if (number := _stored_number(facts, value)) is not None:
        return number
    if expression is not None:
        return expression

    def sources_of(node: Node) -> list[Node]:
        return [flow.source for flow in explorer.flows_to(node) if flow.kind in _MERGES]

    start: list[Node] = [value]
    merged = reachable(start, sources_of)
    sources = [node for node in merged if not sources_of(node)]
    return sources[0] if len(sources) == 1 and isinstance(sources[0], Value) else value


def _stored_number(facts: Facts, value: Value) -> int | None:
    """The one constant that can reach `value` through globals. IREE keeps the size of a global tensor in another."""
    explorer = facts.explorer

    def sources_of(node: Node) -> list[Node]:
        return [flow.source for flow in explorer.flows_to(node) if flow.kind in (*_MERGES, *_KEPT)]

    start: list[Node] = [value]
    numbers: set[object] = set()
    for node in reachable(start, sources_of):
        if isinstance(node, Slot):
            is_set_first = any(flow.op.function and not flow.op.function.symbol for flow in explorer.flows_to(node))
            initial = node.op.attribute("initial_value")
            numbers.update(
                [None] if explorer.is_open(node.op) else [] if is_set_first and initial is None else [initial]
            )
        elif not sources_of(node) or explorer.entries_at(node):
            numbers.add(number if isinstance(number := explorer.expression(node), int) else None)
    (only, *others) = numbers or [None]
    return only if isinstance(only, int) and not others else None


def _values_in(expression: Expression) -> list[Value]:
    return fold(expression, lambda leaf: [leaf] if isinstance(leaf, Value) else [], lambda _, parts: [*chain(*parts)])


def _expand(expression: Expression, known: Mapping[Value, Formula]) -> Formula | None:
    def apply(function: str, operands: list[Formula | None]) -> Formula | None:
        formulas = [each for each in operands if each is not None]
        if len(formulas) < len(operands):
            return None
        if function in _NAMES:
            return Formula.call(_NAMES[function], *formulas)
        return formulas[0] if function in _SAME_NUMBER else _arithmetic(function, formulas)

    return fold(expression, lambda leaf: known.get(leaf) if isinstance(leaf, Value) else Formula(leaf), apply)


def _expansions(facts: Facts) -> dict[Value, Formula]:
    return {}
