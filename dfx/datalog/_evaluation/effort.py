"""A limit on the work of a recursion that may never end.

The limit on tuples is not enough: `n(x + y) :- n(x), n(y)` would take days to reach it. Work is counted, not timed, so
a faster machine gives the same answer. A recursion that only moves existing values about always ends, and has no limit.
"""

from __future__ import annotations

from collections.abc import Collection, Sized
from typing import TypeVar

from dfx.datalog._checking.clauses import Atom, Clause, Compute, Fold, Test, variables

# Rough costs, where a character of a symbol is 1.
ROW_OF_A_SET = 8  # moved along with the rest of its set
GOAL = 16  # one goal of a rule, for one turn of a loop
NEW_GROUP = 600  # mostly for the memory that it holds
PER_TUPLE = 1000  # what a recursion may spend for each tuple of the limit

_Items = TypeVar("_Items", bound=Sized)


class Exhausted(Exception):
    """The recursion has done all the work that it may."""


class Effort:
    def __init__(self, max_tuples: int) -> None:
        self._left = max_tuples * PER_TUPLE

    def spend(self, items: _Items, each: int) -> _Items:
        """Pay for going through `items`, and give them back."""
        try:
            self._left -= len(items) * each + GOAL
        except OverflowError:  # a range that is too long to have a length
            raise Exhausted from None
        if self._left < 0:
            raise Exhausted
        return items


def is_recursive(clause: Clause, stratum: Collection[str]) -> bool:
    return any(isinstance(goal, Atom) and goal.relation in stratum for goal in clause.body)


def invents_values(clause: Clause, stratum: Collection[str]) -> bool:
    """Whether `clause` is recursive and can put a value in its head that no relation held."""
    if not (is_recursive(clause, stratum) and any(isinstance(goal, Compute | Fold) for goal in clause.body)):
        return False
    atoms = [goal for goal in clause.body if isinstance(goal, Atom) and not goal.negated]
    held = {variable for atom in atoms for variable in variables(atom)}
    for goal in clause.body:
        if isinstance(goal, Test) and goal.operator == "=" and not held.isdisjoint(goal.terms):
            held.update(variables(goal))
    return not held.issuperset(variables(clause.head))
