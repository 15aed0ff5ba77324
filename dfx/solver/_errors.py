"""What the solver raises and warns of."""

from __future__ import annotations

from dfx._errors import DfxError


class ElementError(DfxError):
    """An element raised an exception or broke one of the solver's rules."""


class BudgetWarning(UserWarning):
    """The budget of updates ran out, so some answers are the pessimistic ones."""


class RuleBroken(Exception):
    """Raised inside an element; the solver turns it into an ElementError that names the element."""
