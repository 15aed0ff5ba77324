"""Rows as a table for a terminal."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

_WIDEST = 48


def printable(text: str) -> str:
    """Escape control characters, so that a user's text can neither break a row nor drive a terminal."""
    return text if text.isprintable() else "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def format_table(rows: Sequence[Mapping[str, Any]], widest: int = _WIDEST) -> str:
    columns = [[name, *_cells([row.get(name) for row in rows])] for name in dict.fromkeys(chain.from_iterable(rows))]
    # One very long cell should not push its whole column off the screen.
    line = "  ".join(f"%-{min(max(map(len, cells)), widest)}s" for cells in columns)
    return "\n".join([(line % cells).rstrip() for cells in zip(*columns, strict=True)])


def _cells(values: list[Any]) -> list[str]:
    """A table may have 100,000 rows, so plain text and numbers take no call."""
    cells = [each if type(each) is str else str(each) if type(each) is int else _cell(each) for each in values]
    return cells if "".join(cells).isprintable() else list(map(printable, cells))


def _cell(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list | tuple):  # a list may have its own `separator`
        return getattr(value, "separator", ", ").join(map(_cell, value)) or "-"
    return str(value)
