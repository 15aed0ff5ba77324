"""Relations over facts, written in terms of values and ops."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from dfx.datalog._operators import RESERVED
from dfx.datalog._syntax.parser import QUALIFIERS
from dfx.ir import Program
from dfx.solver import Explanation

Rows = Iterable[Sequence[Any]]
LARGEST = (1 << 63) - 1


class Relation(NamedTuple):
    """Made by `@relation`."""

    name: str
    columns: Mapping[str, str]
    """The type of each column: Value, Op, Block, symbol or number."""
    summary: str
    rows: Callable[..., Rows]
    needs: Sequence[Sequence[str]] = ()
    why: Callable[..., Explanation] | None = None
    words: Mapping[str, Sequence[str]] = {}
    """For a column that holds only certain symbols, those."""

    @property
    def can_be_listed(self) -> bool:
        """Whether it has an answer with no column bound."""
        return not self.needs or not all(self.needs)

    def check(self, program: Program) -> None:
        """Raise InputError if its precondition does not hold."""
        if precondition := getattr(self.rows, "precondition", None):
            precondition(program)


def relation(
    *, needs: Iterable[str] = (), why: Callable[..., Explanation] | None = None, **columns: Any
) -> Callable[[Callable[..., Rows]], Relation]:
    """Make a relation of `def name(facts)`, which gives its rows and runs only if a rule needs them.

    Each column has a type, or the list of the symbols that it can hold, so that a rule with another gets a warning.

    A relation too large to list says what it `needs`: `["a", "b c"]` is either `a`, or both `b` and `c`, and `""`
    allows listing as a last resort. It is then called as `name(facts, bound)`, with a dictionary of the bound columns,
    and may give more rows than match. `why(facts, *row)` continues a proof below a row.

    `precondition=function` is no column. It gets the program, and raises InputError where no rows would mislead.
    """
    precondition = columns.pop("precondition") if callable(columns.get("precondition")) else None

    def make(rows: Callable[..., Rows]) -> Relation:
        if precondition:
            vars(rows)["precondition"] = precondition
        summary = " ".join((rows.__doc__ or "").split())
        words = {name: type for name, type in columns.items() if isinstance(type, list | tuple)}
        types = {name: "symbol" if name in words else str(type) for name, type in columns.items()}
        return Relation(usable_name(rows.__name__), types, summary, rows, [need.split() for need in needs], why, words)

    return make


def usable_name(name: str) -> str:
    """A name that rules can write: `range` becomes `range_`."""
    return f"{name}_" if name in RESERVED or name in QUALIFIERS else re.sub(r"\W", "_", name)
