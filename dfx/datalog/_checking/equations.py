"""Which goals are equations, once the types are known.

An equation can give a value to either side, and holds if the two have the same bits, as the cells of a join do.
"""

from __future__ import annotations

from collections.abc import Iterable

from dfx.datalog._checking.clauses import (
    Body,
    Compute,
    Constant,
    Fold,
    Goal,
    Test,
    Variable,
    is_equation,
    positive_atoms,
    variables,
)
from dfx.datalog._checking.grounding import Hosts, known_columns, runnable
from dfx.datalog._operators import CAST, EQUAL_FLOATS, EQUALS


def settle_equations(body: Body, given: Iterable[Variable], hosts: Hosts) -> Body:
    """A cast within one base type becomes an equation. An `=` that only compares floats becomes IEEE's."""
    goals = [_settled(goal, hosts) for goal in body]
    matched = {variable for atom in positive_atoms(goals) for variable in variables(atom)}
    for number, goal in enumerate(goals):
        if is_equation(goal) and goal.terms[0].base == "float":
            has_zero = any(isinstance(term, Constant) and not term.value for term in goal.terms)
            runnable(goals[:number] + goals[number + 1 :], bound := set(given), hosts)
            if len(known_columns(goal, bound)) == 2 and (has_zero or matched.isdisjoint(goal.terms)):
                goals[number] = Test(EQUAL_FLOATS, goal.terms, goal.at)
    return tuple(goals)


def _settled(goal: Goal, hosts: Hosts) -> Goal:
    if isinstance(goal, Fold):
        return goal._replace(body=settle_equations(goal.body, goal.terms, hosts))
    if isinstance(goal, Compute) and goal.operator.name == CAST.name and goal.terms[0].base == goal.result.base:
        return Test(EQUALS, (goal.result, goal.terms[0]), goal.at)
    return goal
