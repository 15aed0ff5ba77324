"""Puts the rules of an `inline` relation in the place of its atoms, where computing its rows is no alternative.

That is so if only its callers ground its variables, or if it is the product of unrelated atoms. Any other `inline`
relation is computed like the rest, which gives the same rows.
"""

from __future__ import annotations

from collections.abc import Collection
from itertools import product
from math import prod
from typing import Any

from dfx._errors import InputError
from dfx.datalog._checking.clauses import (
    Atom,
    Body,
    Clause,
    Constant,
    Fold,
    Goal,
    Test,
    Variable,
    atoms,
    check_alternatives,
    check_length,
    connected,
    is_wildcard,
    positive_atoms,
    variables,
)
from dfx.datalog._checking.grounding import Hosts, check_grounded, is_counter
from dfx.datalog._operators import EQUALS, EXISTS
from dfx.datalog._syntax.tree import unsupported
from dfx.graphs import components

_Definitions = dict[str, list[Clause]]


class Inliner:
    def __init__(self, clauses: list[Clause], marked: Collection[str], hosts: Hosts) -> None:
        self.ungrounded: _Definitions = {}
        """These cannot be computed alone, so every atom on them is replaced."""
        self.products: _Definitions = {}
        """These keep their clauses, for negations and aggregates."""
        own: _Definitions = {name: [] for name in marked}
        for clause in clauses:
            if clause.head.relation in own:
                own[clause.head.relation].append(clause)

        def callees(name: str) -> list[str]:
            return [atom.relation for clause in own[name] for atom in atoms(clause.body) if atom.relation in own]

        for (name, *_), is_cycle in reversed(components(own, callees)):
            expanded = self.expand(own[name])
            if is_cycle or any(map(_cannot_be_copied, expanded)):
                continue
            try:
                for clause in expanded:
                    check_grounded(clause, hosts)
            except InputError:
                self.ungrounded[name] = expanded
            else:
                if len(expanded) == 1 and _is_product(expanded[0]):
                    self.products[name] = expanded

    def expand(self, clauses: list[Clause]) -> list[Clause]:
        if not (self.ungrounded or self.products):
            return clauses
        kept = (clause for clause in clauses if clause.head.relation not in self.ungrounded)
        return [each._replace(body=body) for each in kept for body in self._bodies(each.body, each.head, self.products)]

    def _bodies(self, body: Body, head: Atom, products: _Definitions) -> list[Body]:
        choices = [self._alternatives(goal, head, products) for goal in body]
        check_alternatives(prod(map(len, choices)), head.at)
        check_length(sum(max(map(len, each)) for each in choices), head.at)
        return [tuple(goal for goals in choice for goal in goals) for choice in product(*choices)]

    def _alternatives(self, goal: Goal, head: Atom, products: _Definitions) -> list[Body]:
        if isinstance(goal, Fold):
            body, *others = self._bodies(goal.body, head, {})
            if others:
                raise unsupported("`inline` relations with several rules inside an aggregate", goal.at)
            return [(goal._replace(body=body),)]
        if isinstance(goal, Atom) and goal.relation in products and not goal.negated:
            return [_instance(products[goal.relation][0], goal), (goal._replace(relation=given_part(goal.relation)),)]
        if not (isinstance(goal, Atom) and goal.relation in self.ungrounded):
            return [(goal,)]
        bodies = [_instance(clause, goal) for clause in self.ungrounded[goal.relation]]
        if not goal.negated:
            return bodies
        given = tuple(dict.fromkeys(variable for variable in variables(goal) if not is_wildcard(variable)))
        goals: list[Goal] = []
        for body in bodies:
            found = Variable("", goal.at)
            goals += (
                Fold(EXISTS, given, found, goal.at, None, body, ()),
                Test(EQUALS, (found, Constant(0, goal.at)), goal.at),
            )
        return [tuple(goals)]


def given_part(name: str) -> str:
    """The name of a relation with the rows of `name` that come from outside, and not from its rules."""
    return f"{name} as given"


def _cannot_be_copied(clause: Clause) -> bool:
    return clause.is_subsumption or any(map(is_counter, clause.body))


def _is_product(clause: Clause) -> bool:
    results = set(variables(clause.head))
    factors = (group for group in connected(clause.body) if positive_atoms(group))
    return sum(any(not results.isdisjoint(variables(goal)) for goal in group) for group in factors) > 1


def _instance(clause: Clause, call: Atom) -> Body:
    """The body of `clause` with new variables, and the equations between its head and `call`."""
    renamed: dict[Variable, Variable] = {}

    def copy(part: Any) -> Any:
        if isinstance(part, Variable):
            return renamed.setdefault(part, Variable(part.name, part.at, part.base))
        return tuple.__new__(type(part), map(copy, part)) if type(part) is tuple or isinstance(part, Goal) else part

    pairs = zip(call.terms, copy(clause.head.terms), strict=True)
    return *(Test(EQUALS, pair, call.at) for pair in pairs), *copy(clause.body)
