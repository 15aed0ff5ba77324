"""The order in which a clause's goals run. A clause that has no order has an ungrounded variable."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping

from dfx._errors import InputError
from dfx.datalog._checking.clauses import (
    WILDCARD,
    Atom,
    Clause,
    Compute,
    Constant,
    Fold,
    Goal,
    Term,
    Test,
    Variable,
    variables,
)
from dfx.datalog._relations import HostRelation, lookup_keys
from dfx.datalog._syntax.tree import unsupported

# What to run next, best first. An operation that can fail waits for every condition that might guard it.
_FILTER, _COMPUTE, _JOIN, _HOST_LOOKUP, _GENERATE_KEY, _RISK_KEY, _PRODUCT, _GENERATE, _RISK, _LAST_RESORT = range(10)


def plan(
    body: Iterable[Goal], bound: set[Variable], size: Callable[[str], int], hosts: Mapping[str, HostRelation]
) -> list[Goal]:
    """Order greedily the goals that can run, adding the variables that they bind to `bound`."""
    waiting, order = list(body), []
    while waiting:
        keys = _join_keys(waiting, bound)
        costs = [
            (cost, position)
            for position, goal in enumerate(waiting)
            if (cost := _cost(goal, bound, keys, size, hosts)) is not None
        ]
        if not costs:
            break
        order.append(waiting.pop(min(costs)[1]))
        bound.update(variables(order[-1]))
    return order


def _join_keys(waiting: list[Goal], bound: set[Variable]) -> set[Variable]:
    """The unbound variables whose values would narrow the search of some atom."""
    keys = {variable for goal in waiting if isinstance(goal, Atom) and not goal.negated for variable in variables(goal)}
    keys -= bound
    for goal in reversed(waiting):  # a result comes before its use
        equates_key = isinstance(goal, Test) and goal.operator == "=" and not keys.isdisjoint(goal.terms)
        if equates_key or (isinstance(goal, Compute) and goal.result in keys):
            keys.update(variables(goal))
    return keys


def _cost(
    goal: Goal,
    bound: set[Variable],
    keys: set[Variable],
    size: Callable[[str], int],
    hosts: Mapping[str, HostRelation],
) -> tuple[int, float] | None:
    """The rank of `goal` and the rows that it is expected to give, or None if it cannot run yet."""
    known = {number for number, term in enumerate(goal.terms) if isinstance(term, Constant) or term in bound}
    if not isinstance(goal, Atom):
        if len(known) < len(goal.terms):
            return (_FILTER, 1) if known and isinstance(goal, Test) and goal.operator == "=" else None
        if isinstance(goal, Test):
            return _FILTER, 0
        if isinstance(goal, Fold) or goal.operator == "range":
            return _GENERATE_KEY if goal.result in keys else _GENERATE, 0
        if _can_fail(goal):
            return _RISK_KEY if goal.result in keys else _RISK, 0
        return _COMPUTE, 0

    free = [term for number, term in enumerate(goal.terms) if number not in known and not _is_wildcard(term)]
    if goal.negated and free:
        return None
    if (host := hosts.get(goal.relation)) and host.lookup:
        if any(key <= known for key in lookup_keys(host)):
            return _HOST_LOOKUP, len(free)
        return (_LAST_RESORT, 0) if host.rows else None
    if not free:
        return _FILTER, 2
    # With no statistics but the size, suppose that each column divides the rows equally.
    rows = size(goal.relation) ** (len(free) / len(goal.terms))
    return _JOIN if not bound.isdisjoint(goal.terms) else _PRODUCT, rows


def _is_wildcard(term: Term) -> bool:
    return isinstance(term, Variable) and term.name == WILDCARD


def _can_fail(goal: Compute) -> bool:
    if goal.operator in ("/", "%"):
        return not (isinstance(goal.terms[1], Constant) and goal.terms[1].value)
    return goal.operator in ("to_number", "to_unsigned")


def detached(clause: Clause) -> Iterator[list[Goal]]:
    """The groups of goals that share no variable with the head or the rest: all that matters is whether they hold."""
    groups: list[tuple[set[Variable], list[Goal]]] = []
    for goal in (clause.head, *clause.body):
        shared, goals = set(variables(goal)), [goal]
        for group in [group for group in groups if not shared.isdisjoint(group[0])]:
            groups.remove(group)
            shared, goals = group[0] | shared, group[1] + goals
        groups.append((shared, goals))
    for _, goals in groups:
        if not any(goal is clause.head or (isinstance(goal, Compute) and _can_fail(goal)) for goal in goals):
            yield goals


def check_grounded(clause: Clause, hosts: Mapping[str, HostRelation]) -> None:
    _check_body(clause.body, set(), variables(clause.head), hosts)


def _check_body(
    body: tuple[Goal, ...], bound: set[Variable], results: list[Variable], hosts: Mapping[str, HostRelation]
) -> None:
    planned = set(map(id, plan(body, bound, lambda _: 1, hosts)))
    stuck = [goal for goal in body if id(goal) not in planned]
    for goal in stuck:
        if isinstance(goal, Atom) and not goal.negated:
            raise _unbound_lookup(goal, hosts[goal.relation])
    # The cause is a variable that nothing defines, not one that waits for a stuck computation.
    defined = {goal.result for goal in stuck if isinstance(goal, Compute | Fold)}
    for goal in stuck:
        if isinstance(goal, Test) and goal.operator == "=" and not defined.isdisjoint(goal.terms):
            defined.update(variables(goal))
    mentioned = [*results, *(variable for goal in stuck for variable in variables(goal))]
    unbound = [variable for variable in mentioned if variable not in bound and variable.name not in ("", WILDCARD)]
    if unbound:
        variable = min(unbound, key=lambda variable: variable in defined)
        for goal in stuck:
            if isinstance(goal, Fold) and variable in goal.terms:
                advice = f"`{variable.name}` is used outside this aggregate, so a relation outside it must bind it"
                raise unsupported("aggregate witnesses", goal.at, advice)
        raise InputError(
            f"ungrounded variable `{variable.name}`: no positive atom or `=` gives it a value", variable.at
        )
    for goal in stuck:
        if isinstance(goal, Atom):
            raise _unbound_lookup(goal, hosts[goal.relation])
    for goal in body:
        if isinstance(goal, Fold):
            _check_body(goal.body, set(goal.terms), [goal.value] if isinstance(goal.value, Variable) else [], hosts)


def _unbound_lookup(atom: Atom, host: HostRelation) -> InputError:
    names = list(host.columns)
    ways = " or ".join(" and ".join(f"`{names[number]}`" for number in sorted(key)) for key in lookup_keys(host))
    return InputError(f"`{atom.relation}` is computed on demand, so the rest of the rule must bind its {ways}", atom.at)
