"""The order in which a clause's goals run: greedily, by the sizes that the relations have now."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from dfx.datalog._checking.clauses import (
    Atom,
    Clause,
    Compute,
    Constant,
    Construct,
    Fold,
    Goal,
    Test,
    Variable,
    connected,
    is_equation,
    is_wildcard,
    positive_atoms,
    variables,
)
from dfx.datalog._checking.grounding import can_run, known_columns
from dfx.datalog._evaluation.context import Context
from dfx.datalog._operators import ROUND
from dfx.datalog._records import Compound

# What to run next, best first. An operation that can fail waits for every condition that might guard it.
_FILTER, _COMPUTE, _JOIN, _HOST_LOOKUP, _GENERATE_KEY, _RISK_KEY, _PRODUCT, _GENERATE, _RISK, _LAST_RESORT = range(10)


def plan(body: Iterable[Goal], given: Iterable[Variable], context: Context) -> list[Goal]:
    waiting, bound, order = list(body), set(given), []
    stored = matched_variables(atom for atom in positive_atoms(waiting) if atom.relation not in context.lookups)
    stored = flowing_from(stored, waiting)
    while waiting:
        keys = _join_keys(waiting, bound)
        costs = [
            (cost, position)
            for position, goal in enumerate(waiting)
            if (cost := _cost(goal, bound, keys, stored, context)) is not None
        ]
        if not costs:
            break
        order.append(waiting.pop(min(costs)[1]))
        bound.update(variables(order[-1]))
    return order


def matched_variables(atoms: Iterable[Atom]) -> set[Variable]:
    return {variable for atom in atoms for variable in variables(atom)}


def flowing_from(sources: set[Variable], body: Iterable[Goal]) -> set[Variable]:
    """`sources`, and the variables that equal one of them or are a field of one."""
    links = [goal for goal in body if is_equation(goal) or isinstance(goal, Construct)]
    reached = set(sources)
    while more := {
        variable
        for goal in links
        if (goal.result in reached if isinstance(goal, Construct) else not reached.isdisjoint(goal.terms))
        for variable in variables(goal)
        if variable not in reached
    }:
        reached |= more
    return reached


def _join_keys(waiting: list[Goal], bound: set[Variable]) -> set[Variable]:
    """The unbound variables whose values would narrow the search of some atom."""
    keys = matched_variables(positive_atoms(waiting)) - bound
    for goal in reversed(waiting):  # a result comes before its use
        equates_key = is_equation(goal) and not keys.isdisjoint(goal.terms)
        if equates_key or (isinstance(goal, Compute | Construct) and goal.result in keys):
            keys.update(variables(goal))
    return keys


def _cost(
    goal: Goal, bound: set[Variable], keys: set[Variable], stored: set[Variable], context: Context
) -> tuple[int, float] | None:
    """The rank of `goal` and the rows that it is expected to give, or None if it cannot run yet."""
    known = known_columns(goal, bound)
    if not can_run(goal, bound, context.hosts):
        # A record that an atom will match exists already, so it can be looked up by the fields that are known.
        if isinstance(goal, Construct) and goal.result in stored and not bound.isdisjoint(goal.terms):
            base = context.runtime.bases[goal.result.base]
            assert isinstance(base, Compound)
            return _PRODUCT, len(base.contents) ** (1 - len(known) / len(goal.terms))
        return None
    if isinstance(goal, Test):
        return _FILTER, len(goal.terms) - len(known)
    if isinstance(goal, Construct):
        return _FILTER if goal.result in bound else _COMPUTE, 1
    if isinstance(goal, Compute) and can_fail(goal):
        return _RISK_KEY if goal.result in keys else _RISK, 0
    if isinstance(goal, Fold) or (isinstance(goal, Compute) and goal.operator.generates):
        return _GENERATE_KEY if goal.result in keys else _GENERATE, 0
    if isinstance(goal, Compute):
        return _COMPUTE, 0

    free = [term for number, term in enumerate(goal.terms) if number not in known and not is_wildcard(term)]
    if lookup := context.lookups.get(goal.relation):
        return (_HOST_LOOKUP, len(free)) if lookup.can_answer(known) else (_LAST_RESORT, 0)
    if not free:
        return _FILTER, 2
    # With no statistics but the size, suppose that each column divides the rows equally.
    rows = context.stores[goal.relation].size ** (len(free) / len(goal.terms))
    return _JOIN if not bound.isdisjoint(goal.terms) else _PRODUCT, rows


def can_fail(goal: Goal) -> bool:
    if not isinstance(goal, Compute | Test) or not goal.operator.can_fail:
        return False
    return not (goal.operator.name in ("/", "%") and isinstance(goal.terms[1], Constant) and goal.terms[1].value)


def safe_tests(body: Iterable[Goal]) -> list[Goal]:
    return [goal for goal in body if isinstance(goal, Test) and not can_fail(goal)]


def detached(clause: Clause) -> Iterator[list[Goal]]:
    """The groups of goals that share no variable with the head or the rest: all that matters is whether they hold."""
    for goals in connected((clause.head, *clause.body)):
        computed = [goal for goal in goals if isinstance(goal, Compute)]
        if not (
            any(goal is clause.head for goal in goals)
            or any(can_fail(goal) or goal.operator is ROUND for goal in computed)
        ):
            yield goals
