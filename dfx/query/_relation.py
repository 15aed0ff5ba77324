"""Relations over facts, written in terms of values and ops, and the one that every element has."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from dfx._elements import BlockElement, OpElement, ProgramElement, ValueElement
from dfx._facts import Facts
from dfx.datalog._formulas import RESERVED
from dfx.datalog._parser import QUALIFIERS
from dfx.solver import ANYTHING, BitInteger, Boolean, DecreasingInteger, Explanation, IncreasingInteger, PotentialValues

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


def relation(
    *, needs: Iterable[str] = (), why: Callable[..., Explanation] | None = None, **columns: str | Sequence[str]
) -> Callable[[Callable[..., Rows]], Relation]:
    """Make a relation of `def name(facts)`, which gives its rows and runs only if a rule needs them.

    Each column has a type, or the list of the symbols that it can hold, so that a rule with another gets a warning.

    A relation too large to list says what it `needs`: `["a", "b c"]` is either `a`, or both `b` and `c`, and `""`
    allows listing as a last resort. It is then called as `name(facts, bound)`, with a dictionary of the bound columns,
    and may give more rows than match. `why(facts, *row)` continues a proof below a row.
    """

    def make(rows: Callable[..., Rows]) -> Relation:
        summary = " ".join((rows.__doc__ or "").split())
        words = {name: type for name, type in columns.items() if isinstance(type, list | tuple)}
        types = {name: "symbol" if name in words else str(type) for name, type in columns.items()}
        return Relation(_usable(rows.__name__), types, summary, rows, [need.split() for need in needs], why, words)

    return make


def relation_of(kind: type[ProgramElement[Any]]) -> Relation:
    """The positions where a boolean is true; or each position with its number, bits, members or text."""
    lattice = kind.lattice
    places = ((ValueElement, "Value"), (OpElement, "Op"), (BlockElement, "Block"))
    columns = next(({type.lower(): type} for base, type in places if issubclass(kind, base)), {"position": "symbol"})
    if isinstance(lattice, IncreasingInteger | DecreasingInteger):
        columns["amount"] = "number"
    elif not isinstance(lattice, Boolean):
        names = ((BitInteger, "bit"), (PotentialValues, "member"))
        columns[next((name for base, name in names if isinstance(lattice, base)), "state")] = "symbol"

    def rows(facts: Facts) -> Iterator[tuple[Any, ...]]:
        keys = list(kind.positions(facts))
        for key, state in zip(keys, facts.states(kind, keys), strict=True):
            yield from ((key, *cells) for cells in _cells(state))

    def why(facts: Facts, key: Any, *cells: Any) -> Explanation:
        if isinstance(key, str):  # a position that is no part of the program went into the row as text
            key = next(position for position in kind.positions(facts) if str(position) == key)
        parts = _cells(facts.state(kind, key))
        return facts.why(
            kind, key, next((parts[own] for own in parts if list(map(str, own)) == list(map(str, cells))), None)
        )

    summary = " ".join((kind.__doc__ or f"The answers of {kind.__name__}.").split("\n\n")[0].split())
    return Relation(_usable(kind.name), columns, summary, rows, why=why)


def _usable(name: str) -> str:
    """A name that rules can write: `range` becomes `range_`."""
    return re.sub(r"\W", "_", name) + "_" * (name in RESERVED or name in QUALIFIERS)


def _cells(state: ProgramElement[Any]) -> dict[tuple[Any, ...], Any]:
    """What follows the position in each row of `state`, with the part of its value that the row stands for."""
    lattice, value = state.lattice, state.assumed
    if isinstance(lattice, Boolean):
        return {(): None} if value else {}
    if isinstance(lattice, IncreasingInteger | DecreasingInteger):
        return {(int(max(-LARGEST - 1, min(value, LARGEST))),): None}
    if isinstance(lattice, BitInteger):
        bits = (1 << bit for bit in range(value.bit_length()) if value >> bit & 1)
        return {(lattice.show(bit),): None if lattice.best else bit for bit in bits}
    if isinstance(lattice, PotentialValues) and value is not ANYTHING:
        return {(member,): frozenset([member]) for member in value}
    return {(lattice.show(value),): None}
