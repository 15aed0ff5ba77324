"""How much a validation has tried, and what it could not."""

from __future__ import annotations

from collections import Counter

from dfx._errors import DfxError, Location

_MOST_SHOWN = 5


class ValidationError(DfxError):
    """A run shows a fault, or there was something to check and none of it could run."""


class Coverage:
    def __init__(self) -> None:
        self.runs = Counter[str]()
        """For each function, the runs that were checked."""
        self.obstacles: dict[str, str] = {}
        """For each function, the first reason for which a run was not."""
        self.too_long = 0
        """The runs that were given up."""

    def could_not(self, function: str, reason: str) -> None:
        self.obstacles.setdefault(function, reason)

    def require_some(self, subject: str, location: Location) -> None:
        if not self.runs:
            reasons = self._listed() or "no public function is affected, and a private one has no inputs to try"
            raise ValidationError(f"{subject} cannot be validated: {reasons}", location)

    def __str__(self) -> str:
        tried = f"{counted(self.runs.total(), 'run')} of {counted(len(self.runs), 'function')}"
        if self.too_long:
            tried += f", and {self.too_long:,} that took too long"
        return f"{tried}; {self._listed()}" if self.obstacles else tried

    def _listed(self) -> str:
        reasons = [
            f"{name} was {'run only in part' if name in self.runs else 'not run'}, as {reason}"
            for name, reason in self.obstacles.items()
        ]
        more = [f"and {len(reasons) - _MOST_SHOWN:,} more"] if len(reasons) > _MOST_SHOWN else []
        return "; ".join([*reasons[:_MOST_SHOWN], *more])


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")
