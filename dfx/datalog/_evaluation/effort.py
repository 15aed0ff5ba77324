"""A limit on the work of a recursion that may never end.

The limit on tuples is not enough: `n(x + y) :- n(x), n(y)` would take days to reach it. Work is counted, not timed, so
a faster machine gives the same answer. A recursion that only moves existing values about always ends, and has no limit.
"""

from __future__ import annotations

import sys
from collections.abc import Collection, Sized
from functools import partial

from dfx.datalog._checking.clauses import Atom, Clause, Construct, Test, positive_atoms, variables
from dfx.datalog._checking.strata import is_recursive
from dfx.datalog._evaluation.planner import flowing_from, matched_variables
from dfx.datalog._evaluation.runtime import Excess

# Rough costs, where a character of a symbol is 1.
ROW_OF_A_SET = 8  # moved along with the rest of its set
GOAL = 16  # one goal of a rule, for one turn of a loop
NEW_GROUP = 600  # mostly for the memory that it holds
NO_GROWTH = 10_000  # a round that only replaces rows, and so brings the limit on tuples no nearer
PER_TUPLE = 1000  # what a recursion may spend for each tuple of the limit


class Effort:
    """Compiled loops pay by taking from `left` themselves, which is faster than a call."""

    __slots__ = ("excess", "left")

    def __init__(self, max_tuples: int) -> None:
        self.left = max_tuples * PER_TUPLE
        self.excess = partial(Excess, f"still grows after the work that a limit of {max_tuples:,} tuples allows")


def length(values: Sized) -> int:
    """`len`, which a range can be too long for."""
    try:
        return len(values)
    except OverflowError:
        return sys.maxsize


def invents_values(clause: Clause, stratum: Collection[str]) -> bool:
    """Whether `clause` is recursive and can put a value in its head that no relation held."""
    if not is_recursive(clause, stratum) or all(isinstance(goal, Atom | Test) for goal in clause.body):
        return False
    constants = {goal.result for goal in clause.body if isinstance(goal, Construct) and not goal.terms}
    held = flowing_from(matched_variables(positive_atoms(clause.body)) | constants, clause.body)
    return not held.issuperset(variables(clause.head))
