"""What the solver raises and warns of."""

from __future__ import annotations

from typing import Any

from dfx._errors import DfxError, describe


class ElementError(DfxError):
    """An element raised an exception or broke one of the solver's rules."""


class BudgetWarning(UserWarning):
    """The budget of updates ran out, so some answers are the pessimistic ones."""


class RuleBroken(Exception):
    """Raised inside an element; the solver turns it into an ElementError that names the element."""


def blame(element: Any, error: Exception) -> ElementError:
    """The error to raise for one that an element's own code raised."""
    problem = describe(error).removeprefix(f"{RuleBroken.__name__}: ")
    place = getattr(element.position, "location", None)
    return ElementError(f"in {element._author} at {element.position}: {problem}", place)
