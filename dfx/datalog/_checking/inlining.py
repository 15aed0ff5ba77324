"""Puts the rules of an `inline` relation in the place of its atoms, so that its rows are never listed.

A relation that only its callers ground must be inlined everywhere. Any other keeps its rules as well. It is computed,
which gives the same rows, where it is an output, where an aggregate counts its rows, and where inlining would make too
many rules.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from itertools import product
from math import prod
from typing import Any

from dfx._errors import InputError
from dfx.datalog._checking.clauses import (
    MAX_GOALS,
    Atom,
    Body,
    Clause,
    Compute,
    Fold,
    Goal,
    Test,
    Variable,
    atoms,
    check_alternatives,
    check_length,
    is_wildcard,
    no_solution,
    variables,
    without_plans,
)
from dfx.datalog._checking.grounding import Hosts, check_grounded, is_counter
from dfx.datalog._operators import EQUALS, ROUND
from dfx.datalog._syntax.tree import unsupported
from dfx.graphs import components

MAX_COPIES = 32  # of one rule, unless there is no other way to run it


class Inliner:
    def __init__(self, marked: Collection[str], stored: Collection[str], hosts: Hosts) -> None:
        """`marked` are the `inline` relations. Those in `stored` have other rows than their rules give."""
        self._marked, self._stored, self._hosts = marked, stored, hosts
        self.definitions: dict[str, list[Clause]] = {}
        """The rules of each relation that can be inlined, with their own atoms inlined already."""
        self.ungrounded: set[str] = set()
        """The relations that cannot be computed alone."""

    def expand(self, clauses: list[Clause]) -> list[Clause]:
        """The clauses of the whole program after inlining."""
        own: dict[str, list[Clause]] = {name: [] for name in self._marked}
        for clause in clauses:
            if clause.head.relation in own:
                own[clause.head.relation].append(clause)

        def callees(name: str) -> list[str]:
            return [atom.relation for clause in own[name] for atom in atoms(clause.body) if atom.relation in own]

        for (name, *_), is_cycle in reversed(components(own, callees)):
            if not is_cycle:
                self._define(name, self._expanded(own[name]))
        return self._expanded(clause for clause in clauses if clause.head.relation not in self.ungrounded)

    def _define(self, name: str, clauses: list[Clause]) -> None:
        if any(clause.is_subsumption or any(map(is_counter, clause.body)) for clause in clauses):
            return
        try:
            for clause in clauses:
                check_grounded(clause, self._hosts)
        except InputError:
            self.ungrounded.add(name)
        else:
            goals = (goal for clause in clauses for goal in clause.body)
            reads_round = any(isinstance(goal, Compute) and goal.operator is ROUND for goal in goals)
            if name in self._stored or reads_round or not 0 < len(clauses) <= MAX_COPIES:
                return
        self.definitions[name] = clauses

    def _expanded(self, clauses: Iterable[Clause]) -> list[Clause]:
        if not self.definitions:
            return list(clauses)
        return [
            clause._replace(body=body)
            for clause in clauses
            for body in self._bodies(clause.body, clause.head, counts=any(map(is_counter, clause.body)))
        ]

    def _bodies(self, body: Body, head: Atom, *, counts: bool) -> list[Body]:
        """The alternatives of `body`. If its solutions are counted, only what must be inlined is."""
        choices = [self._required(goal, head) for goal in body]
        check_alternatives(prod(map(len, choices)), head.at)
        check_length(_length(choices), head.at)
        for number, goal in enumerate(body):
            if not counts and isinstance(goal, Atom) and goal.relation in self.definitions:
                more = [*choices[:number], self._instances(goal), *choices[number + 1 :]]
                if prod(map(len, more)) <= MAX_COPIES and _length(more) <= MAX_GOALS:
                    choices = more
        return [tuple(goal for goals in choice for goal in goals) for choice in product(*choices)]

    def _required(self, goal: Goal, head: Atom) -> list[Body]:
        """The alternatives of `goal`, once the ungrounded relations are inlined."""
        if isinstance(goal, Fold):
            body, *others = self._bodies(goal.body, head, counts=True)
            if others:
                raise unsupported("`inline` relations with several rules inside an aggregate", goal.at)
            return [(goal._replace(body=body),)]
        if isinstance(goal, Atom) and goal.relation in self.ungrounded:
            return self._instances(goal)
        return [(goal,)]

    def _instances(self, atom: Atom) -> list[Body]:
        bodies = [_instance(clause, atom) for clause in self.definitions[atom.relation]]
        if not atom.negated:
            return bodies
        given = [variable for variable in variables(atom) if not is_wildcard(variable)]
        return [tuple(goal for body in bodies for goal in no_solution(body, given, atom.at))]


def _length(choices: list[list[Body]]) -> int:
    """The number of goals in the longest alternative."""
    return sum(max(map(len, each)) for each in choices)


def _instance(clause: Clause, call: Atom) -> Body:
    """The body of `clause` with the variables of `call` for those of its head, and new ones for the rest."""
    renamed: dict[Variable, Variable] = {}
    unmatched = []
    for argument, parameter in zip(call.terms, clause.head.terms, strict=True):
        is_named = isinstance(argument, Variable) and not is_wildcard(argument)
        if is_named and isinstance(parameter, Variable) and parameter not in renamed:
            assert isinstance(argument, Variable)
            renamed[parameter] = argument
        else:
            unmatched.append((argument, parameter))

    def copy(part: Any) -> Any:
        if isinstance(part, Variable):
            return renamed.setdefault(part, Variable(part.name, part.at, part.base))
        return tuple.__new__(type(part), map(copy, part)) if type(part) is tuple or isinstance(part, Goal) else part

    equations = [Test(EQUALS, (argument, copy(parameter)), call.at) for argument, parameter in unmatched]
    return *equations, *copy(without_plans(clause.body))
