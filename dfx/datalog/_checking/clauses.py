"""Clauses: conjunctions of goals whose arguments are variables and constants."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dfx._errors import InputError, Location
from dfx.datalog._operators import EQUALS, EXISTS, Operator
from dfx.datalog._syntax.tree import WILDCARD, TypeName

MAX_ALTERNATIVES = 4096
MAX_GOALS = 300


class Variable:
    """One variable of one clause, equal only to itself. That of an intermediate result has no name."""

    __slots__ = ("at", "base", "name")

    def __init__(self, name: str, at: Location, base: str = "number") -> None:
        self.name, self.at = name, at
        self.base = base  # the type checker sets it


class Constant:
    """One occurrence of a number or a symbol. The type checker sets its base, and makes the value suit that."""

    __slots__ = ("at", "base", "unsigned", "value")

    def __init__(self, value: int | float | str, at: Location, unsigned: bool = False) -> None:
        self.value, self.at, self.unsigned = value, at, unsigned
        self.base = "number"


Term = Variable | Constant


class Atom(NamedTuple):
    relation: str
    terms: tuple[Term, ...]
    negated: bool
    at: Location
    places: tuple[Location, ...] = ()  # of the arguments
    ranks: tuple[int, ...] = ()  # its place in each `.plan` of its rule, counted from 0


class Test(NamedTuple):
    """A comparison. An equation also gives a value to a side that has none."""

    operator: Operator
    terms: tuple[Term, ...]
    at: Location


class Compute(NamedTuple):
    """`result = operator(terms)`."""

    operator: Operator
    terms: tuple[Term, ...]
    result: Variable
    at: Location


class Construct(NamedTuple):
    """`result = $branch(terms)`, or a record. It builds the value from the terms, or takes it apart into them."""

    branch: TypeName
    terms: tuple[Term, ...]
    result: Variable
    at: Location


class Fold(NamedTuple):
    """An aggregate of `target` over each distinct binding of `counted`, given the outer variables `terms`."""

    operator: Operator
    terms: tuple[Variable, ...]
    result: Variable
    at: Location
    target: Term | None
    body: Body
    counted: tuple[Variable, ...]
    initial: Variable | None = None  # of a user-defined aggregate; one of the terms


Goal = Atom | Test | Compute | Construct | Fold
Body = tuple[Goal, ...]


class Clause(NamedTuple):
    """A subsumption removes its head, which is also its first goal. Its second goal is the row that dominates."""

    head: Atom
    body: Body
    is_subsumption: bool = False


def is_wildcard(term: Term) -> bool:
    return isinstance(term, Variable) and term.name == WILDCARD


def is_equation(goal: Goal) -> bool:
    return isinstance(goal, Test) and goal.operator is EQUALS


def variables(goal: Goal) -> list[Variable]:
    """The variables of `goal`, with repeats, leaving out those local to an aggregate."""
    found = [term for term in goal.terms if isinstance(term, Variable)]
    return found if isinstance(goal, Atom | Test) else [*found, goal.result]


def walk(body: Iterable[Goal]) -> Iterator[Goal]:
    """The goals of `body`, also those inside aggregates."""
    for goal in body:
        yield goal
        if isinstance(goal, Fold):
            yield from walk(goal.body)


def atoms(body: Iterable[Goal]) -> Iterator[Atom]:
    """The atoms of `body`, also those that are negated or inside aggregates."""
    return (goal for goal in walk(body) if isinstance(goal, Atom))


def positive_atoms(body: Iterable[Goal]) -> list[Atom]:
    """The atoms that a solution of `body` takes rows from."""
    return [goal for goal in body if isinstance(goal, Atom) and not goal.negated]


def matched_variables(body: Iterable[Goal]) -> set[Variable]:
    """The variables that take their values from rows."""
    return {variable for atom in positive_atoms(body) for variable in variables(atom)}


def without_plans(body: Body) -> Body:
    """For a rule that is rewritten, so that the orders written for it no longer fit."""
    return tuple(goal._replace(ranks=()) if isinstance(goal, Atom) and goal.ranks else goal for goal in body)


def no_solution(body: Body, given: Iterable[Variable], at: Location) -> Body:
    """Goals that hold if `body` has no solution for the values of `given`."""
    found = Variable("", at)
    return Fold(EXISTS, tuple(dict.fromkeys(given)), found, at, None, body, ()), Test(
        EQUALS, (found, Constant(0, at)), at
    )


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


def connected(goals: Iterable[Goal]) -> list[list[Goal]]:
    """The goals in groups that share no variable."""
    groups: list[tuple[set[Variable], list[Goal]]] = []
    for goal in goals:
        shared, members = set(variables(goal)), [goal]
        for group in [group for group in groups if not shared.isdisjoint(group[0])]:
            groups.remove(group)
            shared, members = group[0] | shared, group[1] + members
        groups.append((shared, members))
    return [members for _, members in groups]


def check_alternatives(count: int, at: Location) -> None:
    if count > MAX_ALTERNATIVES:
        raise InputError(f"the rule has more than {MAX_ALTERNATIVES} alternatives; give some a relation", at)


def check_length(count: int, at: Location) -> None:
    if count > MAX_GOALS:
        raise InputError(f"the rule has more than {MAX_GOALS} conditions and operations; split it", at)
