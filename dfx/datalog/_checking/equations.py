"""Which goals are equations, once the types are known.

An equation can give a value to either side, and holds if the two have the same bits, as the cells of a join do.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from dfx.datalog._checking.clauses import (
    Atom,
    Body,
    Clause,
    Compute,
    Constant,
    Construct,
    Fold,
    Goal,
    Term,
    Test,
    Variable,
    flowing_from,
    is_equation,
    matched_variables,
    positive_atoms,
)
from dfx.datalog._checking.grounding import Hosts, known_columns, runnable
from dfx.datalog._operators import CAST, EQUAL_FLOATS, EQUALS, EXISTS


def settle_equations(clause: Clause, hosts: Hosts) -> Clause:
    """A cast within one base type becomes an equation. An `=` that only compares floats becomes IEEE's."""
    rows = 2 if clause.is_subsumption else 0  # the two rows that it compares stay as they are written
    body = (*clause.body[:rows], *_comparing_zeros(clause.body[rows:]))
    return clause._replace(body=_settled_body(body, (), hosts))


def _comparing_zeros(body: Body) -> Iterator[Goal]:
    """As in Soufflé, a constant in a positive atom or in its records is compared as a number, so 0.0 matches -0.0.

    Under a negation, and in the lone atom of an aggregate, the bits are compared.
    """
    for goal in body:
        zeros = list(filter(_is_float_zero, goal.terms))
        if zeros and _is_matched(goal, body):
            cells: dict[Term, Term] = {zero: Variable("", zero.at, zero.base) for zero in zeros}
            assert isinstance(goal, Atom | Construct)
            yield goal._replace(terms=tuple(cells.get(term, term) for term in goal.terms))
            yield from (Test(EQUAL_FLOATS, (cell, zero), zero.at) for zero, cell in cells.items())
        elif isinstance(goal, Fold) and goal.operator is not EXISTS and len(positive_atoms(goal.body)) > 1:
            yield goal._replace(body=tuple(_comparing_zeros(goal.body)))
        else:
            yield goal


def _is_matched(goal: Goal, body: Body) -> bool:
    if isinstance(goal, Construct):
        return goal.result in flowing_from(matched_variables(body), body)
    return isinstance(goal, Atom) and not goal.negated


def _is_float_zero(term: Term) -> bool:
    return isinstance(term, Constant) and term.base == "float" and not term.value


def _settled_body(body: Body, given: Iterable[Variable], hosts: Hosts) -> Body:
    goals = [_settled(goal, hosts) for goal in body]
    matched = matched_variables(goals)
    for number, goal in enumerate(goals):
        if is_equation(goal) and goal.terms[0].base == "float":
            has_zero = any(map(_is_float_zero, goal.terms))
            runnable(goals[:number] + goals[number + 1 :], bound := set(given), hosts)
            if len(known_columns(goal, bound)) == 2 and (has_zero or matched.isdisjoint(goal.terms)):
                goals[number] = Test(EQUAL_FLOATS, goal.terms, goal.at)
    return tuple(goals)


def _settled(goal: Goal, hosts: Hosts) -> Goal:
    if isinstance(goal, Fold):
        return goal._replace(body=_settled_body(goal.body, goal.terms, hosts))
    if isinstance(goal, Compute) and goal.operator.name == CAST.name and goal.terms[0].base == goal.result.base:
        return Test(EQUALS, (goal.result, goal.terms[0]), goal.at)
    return goal
