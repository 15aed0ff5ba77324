"""When a goal can run, and whether the goals of a clause give every variable a value."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from dfx._errors import InputError
from dfx.datalog._checking.clauses import (
    Atom,
    Body,
    Clause,
    Compute,
    Constant,
    Construct,
    Fold,
    Goal,
    Test,
    Variable,
    is_equation,
    is_wildcard,
    positive_atoms,
    variables,
)
from dfx.datalog._operators import AUTOINC
from dfx.datalog._relations import HostRelation, lookup_keys

Hosts = Mapping[str, HostRelation]


def known_columns(goal: Goal, bound: set[Variable]) -> set[int]:
    return {number for number, term in enumerate(goal.terms) if isinstance(term, Constant) or term in bound}


def can_run(goal: Goal, bound: set[Variable], hosts: Hosts) -> bool:
    known = known_columns(goal, bound)
    if not isinstance(goal, Atom):
        runs_backwards = (known and is_equation(goal)) or (isinstance(goal, Construct) and goal.result in bound)
        return len(known) == len(goal.terms) or bool(runs_backwards)
    if goal.negated and not all(number in known or is_wildcard(term) for number, term in enumerate(goal.terms)):
        return False
    host = hosts.get(goal.relation)
    return not host or bool(host.rows) or any(key <= known for key in lookup_keys(host))


def runnable(body: Iterable[Goal], bound: set[Variable], hosts: Hosts) -> list[Goal]:
    """The goals that can run in some order. This adds the variables that they bind to `bound`."""
    waiting, order = list(body), []
    while ready := [goal for goal in waiting if can_run(goal, bound, hosts)]:
        waiting = [goal for goal in waiting if not can_run(goal, bound, hosts)]
        order += ready
        bound.update(
            each for goal in ready if not (isinstance(goal, Atom) and goal.negated) for each in variables(goal)
        )
    return order


def is_counter(goal: Goal) -> bool:
    return isinstance(goal, Compute) and goal.operator is AUTOINC


def bind_counters(clause: Clause, hosts: Hosts) -> Clause:
    """Make each `autoinc()` a function of a solution of the rest of the body, so that each gets one number."""
    if not any(map(is_counter, clause.body)):
        return clause
    rest = runnable([goal for goal in clause.body if not is_counter(goal)], bound := set[Variable](), hosts)
    mentions = (variable for goal in (*positive_atoms(rest), *rest) for variable in variables(goal))
    terms = tuple(variable for variable in dict.fromkeys(mentions) if variable in bound)
    return clause._replace(body=tuple(goal._replace(terms=terms) if is_counter(goal) else goal for goal in clause.body))


def check_grounded(clause: Clause, hosts: Hosts) -> None:
    _check_body(clause.body, set(), variables(clause.head), hosts)


def _check_body(body: Body, bound: set[Variable], results: list[Variable], hosts: Hosts) -> None:
    ran = set(map(id, runnable(body, bound, hosts)))
    stuck = [goal for goal in body if id(goal) not in ran]
    for atom in positive_atoms(stuck):
        raise _unbound_lookup(atom, hosts[atom.relation])
    # The cause is a variable that nothing defines, not one that waits for a stuck computation.
    defined = {goal.result for goal in stuck if not isinstance(goal, Atom | Test)}
    for goal in stuck:
        if is_equation(goal) and not defined.isdisjoint(goal.terms):
            defined.update(variables(goal))
    mentioned = [*results, *(variable for goal in stuck for variable in variables(goal))]
    unbound = [each for each in mentioned if each not in bound and each.name and not is_wildcard(each)]
    if unbound:
        variable = min(unbound, key=lambda variable: variable in defined)
        reason = "no positive atom or `=` gives it a value"
        if any(isinstance(goal, Fold) and variable in goal.terms for goal in stuck):
            reason += " outside the aggregate, and only `min` and `max` have witnesses"
        raise InputError(f"ungrounded variable `{variable.name}`: {reason}", variable.at)
    for goal in stuck:
        if isinstance(goal, Construct | Compute):
            raise InputError("nothing gives a value to the `_` in this expression", goal.at)
        if isinstance(goal, Atom):
            raise _unbound_lookup(goal, hosts[goal.relation])
    for goal in body:
        if isinstance(goal, Fold):
            _check_body(goal.body, set(goal.terms), [goal.target] if isinstance(goal.target, Variable) else [], hosts)


def _unbound_lookup(atom: Atom, host: HostRelation) -> InputError:
    names = list(host.columns)
    ways = " or ".join(" and ".join(f"`{names[number]}`" for number in sorted(key)) for key in lookup_keys(host))
    return InputError(f"`{atom.relation}` is computed on demand, so the rest of the rule must bind its {ways}", atom.at)
