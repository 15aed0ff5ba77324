"""A rule's body as alternatives, each a list of conditions, and the variables that such a list binds."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import product
from math import prod

from dfx._errors import Location
from dfx.datalog._checking.clauses import check_alternatives
from dfx.datalog._operators import EXISTS, OPPOSITES
from dfx.datalog._syntax import tree
from dfx.datalog._syntax.tree import WILDCARD, Constraint, Expression, Predicate

Conjunction = list[tuple[Predicate | Constraint, bool]]
"""Conditions, each with whether it is negated. Only a predicate can be."""


def alternatives(formula: tree.Formula, at: Location, negated: bool = False) -> list[Conjunction]:
    """The disjunctive normal form."""
    if isinstance(formula, tree.Not):
        return alternatives(formula.formula, at, not negated)
    if isinstance(formula, Predicate):
        return [[(absent(formula), False) if negated and _has_open_pattern(formula) else (formula, negated)]]
    if isinstance(formula, Constraint):
        return [_comparison(formula._replace(operator=OPPOSITES[formula.operator]) if negated else formula)]
    parts = [alternatives(part, at, negated) for part in formula.parts]
    if isinstance(formula, tree.Either) != negated:
        check_alternatives(sum(map(len, parts)), at)
        return [conditions for part in parts for conditions in part]
    check_alternatives(prod(map(len, parts)), at)
    return [[condition for conditions in choice for condition in conditions] for choice in product(*parts)]


def absent(*conditions: Predicate | Constraint) -> Constraint:
    """The constraint that `conditions` have no solution."""
    at = conditions[0].at
    return Constraint("=", (tree.Literal(0, at), tree.Aggregate(EXISTS.name, None, tree.All(conditions), at)), at)


def _comparison(constraint: Constraint) -> Conjunction:
    if constraint.operator == "!=" and _has_open_pattern(constraint):
        return [(absent(constraint._replace(operator="=")), False)]
    match constraint:  # each side may give values to the other, as in `[x, 1] = [2, y]`
        case Constraint("=", (tree.Construct(branch, left), tree.Construct(other, right))):
            if branch.text == other.text == "" and len(left) == len(right):
                pairs = (constraint._replace(arguments=pair) for pair in zip(left, right, strict=True))
                return [condition for pair in pairs for condition in _comparison(pair)]
    return [(constraint, False)]


def _has_open_pattern(condition: Predicate | Constraint) -> bool:
    """Whether an argument is like `[x, _]`, which can be matched but not built."""
    patterns = (argument for argument in condition.arguments if isinstance(argument, tree.Construct))
    return any(name.text == WILDCARD for pattern in patterns for name in tree.names(pattern))


def bound_names(conditions: Conjunction, given: Iterable[str], without: tree.Aggregate | None = None) -> set[str]:
    """The `given` variables, and those that atoms and equations then bind. Each aggregate but `without` has a value."""
    bound = set(given)

    def bind(pattern: Expression) -> None:
        if isinstance(pattern, tree.Name) and pattern.text != WILDCARD:
            bound.add(pattern.text)
        elif isinstance(pattern, tree.Cast):
            bind(pattern.argument)
        elif isinstance(pattern, tree.Construct):
            for argument in pattern.arguments:
                bind(argument)

    def is_known(expression: Expression) -> bool:
        if isinstance(expression, tree.Name):
            return expression.text in bound
        if isinstance(expression, tree.Cast):
            return is_known(expression.argument)
        if isinstance(expression, tree.Call | tree.Construct):
            return all(map(is_known, expression.arguments))
        return expression is not without

    before = -1
    while before < len(bound):
        before = len(bound)
        for condition, negated in conditions:
            if isinstance(condition, Predicate):
                is_match = not negated
            else:
                is_match = condition.operator == "=" and any(map(is_known, condition.arguments))
            for argument in condition.arguments if is_match else ():
                bind(argument)
    return bound
