"""What `why` gives: an answer, and the steps that lead to it."""

from __future__ import annotations

from typing import Any, NamedTuple


class Step(NamedTuple):
    """One link of a chain: what happens, the thing (an op, for IR) where it does, and the position it is about."""

    text: str
    at: Any = None
    position: Any = None

    def __str__(self) -> str:
        return self.text if self.at is None else f"{self.text}: {self.at}"


class Explanation(NamedTuple):
    """An answer, and the steps from it to its first cause."""

    headline: str
    steps: tuple[Step, ...] = ()

    def lines(self, *, fold: bool = True) -> list[str]:
        """The text, with the middle of a long chain left out unless `fold` is False."""
        steps: list[object] = list(self.steps)
        if fold and len(steps) > 12:
            steps[5:-5] = [f"... {len(steps) - 10} more steps ..."]
        return [self.headline, *(f"  {step}" for step in steps)]

    def __str__(self) -> str:
        return "\n".join(self.lines())
