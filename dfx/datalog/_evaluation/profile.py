"""What each rule of a run has cost."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from dfx._errors import Location
from dfx.datalog._checking.clauses import Atom, Constant, Fold, Goal, atoms
from dfx.datalog._types import spell


class RuleProfile(NamedTuple):
    """One rule, in one order of its atoms. A recursive rule has one for each atom that reads the new rows."""

    location: Location
    relation: str
    order: tuple[str, ...]
    """Its atoms and aggregates, as they ran."""
    seconds: float
    rounds: int
    """In how many rounds it ran."""
    rows: int
    """How many rows it derived, with those that were known already."""


class Profile:
    def __init__(self) -> None:
        self._plans: dict[tuple[Location, str, tuple[str, ...]], list[Any]] = {}

    def add(self, head: Atom, order: Sequence[Goal], new: Goal | None, plan: Any) -> None:
        """The atom `new` reads only the new rows. `plan` is the core's struct, which goes on counting."""
        shown = [
            f"new {_show(goal)}" if goal is new else _show(goal) for goal in order if isinstance(goal, Atom | Fold)
        ]
        self._plans.setdefault((head.at, _readable(head.relation), tuple(shown)), []).append(plan)

    def rules(self) -> list[RuleProfile]:
        """The slowest first."""
        found = (
            RuleProfile(
                *rule,
                seconds=sum(plan.nanoseconds for plan in plans) / 1e9,
                rounds=sum(plan.runs for plan in plans),
                rows=sum(plan.derived for plan in plans),
            )
            for rule, plans in self._plans.items()
        )
        return sorted(found, key=lambda rule: -rule.seconds)


def _show(goal: Atom | Fold) -> str:
    """An aggregate's atoms are in the order in which they are written."""
    if isinstance(goal, Fold):
        return f"{goal.operator.name} {{{', '.join(map(_show, atoms(goal.body)))}}}"
    terms = (spell(term.value) if isinstance(term, Constant) else term.name or "_" for term in goal.terms)
    text = f"{_readable(goal.relation)}({', '.join(terms)})"
    return f"!{text}" if goal.negated else text


def _readable(relation: str) -> str:
    """The name without the marks that tell the parts of a relation apart (magic_sets.py)."""
    return re.sub(r" (by \(.*\)|base) #\d+$", "", relation) if " " in relation else re.sub(r"#\d+", "keys", relation)
