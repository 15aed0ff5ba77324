"""The errors of editing a program."""

from __future__ import annotations

from dfx._errors import DfxError


class EditError(DfxError):
    """A rewrite cannot be done, or a plan would leave the program broken."""


class StaleError(DfxError):
    """An op, a value or a fact was used after the program it came from was edited."""
