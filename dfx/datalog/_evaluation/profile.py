"""What each rule of a run has cost."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from dfx._errors import Location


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

    def add(self, at: Location, relation: str, order: Sequence[str], plan: Any) -> None:
        """`plan` is the core's struct, which goes on counting."""
        self._plans.setdefault((at, relation, tuple(order)), []).append(plan)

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
