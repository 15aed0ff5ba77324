"""The state of one run that is not in a relation: its records, ordinals and counters, and its limits."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache
from itertools import count, islice
from operator import contains, itemgetter
from typing import Any

from dfx._errors import DfxError, InputError, Location, blamed
from dfx.datalog._checking.relations import Relation
from dfx.datalog._checking.type_declarations import Types
from dfx.datalog._evaluation.functions import encode
from dfx.datalog._evaluation.groups import key_of_rows
from dfx.datalog._operators import Operator
from dfx.datalog._relations import Row
from dfx.datalog._types import BaseType, Cell

MAX_TUPLES = 5_000_000
_CHARACTERS_PER_TUPLE = 64  # what long symbols may take, for each tuple of the limit
_LONG_SYMBOL = 256


class LimitError(DfxError):
    """The rules derive more than the limit allows, most likely because a recursion never ends."""


class Excess(Exception):
    """A limit is reached. The text says how; the stratum that catches this says where."""


class Runtime:
    def __init__(self, types: Types, max_tuples: int) -> None:
        self.word_size, self.max_tuples = types.word_size, max_tuples
        self.bases: dict[str, BaseType] = {}
        self.bases |= {name: base.for_run(self.bases) for name, base in types.bases.items()}
        self.round = 0
        """The round of the stratum that is being computed, from 0."""
        self._types = types
        self._ordinals: dict[Hashable, int] = defaultdict(count().__next__)
        # Cached, so that the order is the same when a proof runs a stratum again.
        self._appearance = cache(lambda symbol: (self._ordinals.get(("symbol", symbol), math.inf), symbol))
        self._counts: dict[Hashable, int] = defaultdict(count().__next__)
        self._long_symbols: dict[str, str] = {}
        self._characters = 0

    def column_types(self, relation: Relation) -> list[BaseType]:
        return [self.bases[column.base] for column in relation.columns]

    def acceptor(self, relation: Relation) -> Callable[[Iterable[Sequence[Any]]], list[Row]]:
        """A function from rows of Python values to rows of cells."""
        bases = self.column_types(relation)
        classes = [base.cell_classes for base in bases]

        def has_cells(row: Row) -> bool:
            return len(row) == len(classes) and all(map(contains, classes, map(type, row)))

        def accept(given: Iterable[Sequence[Any]]) -> list[Row]:
            rows = list(map(tuple, given))
            if len(rows) > 8 and set(map(len, rows)) == {len(bases)}:  # a column at a time is three times as fast
                found = (set(map(type, map(itemgetter(number), rows))) for number in range(len(bases)))
                if all(each <= wanted for each, wanted in zip(found, classes, strict=True)):
                    return rows
            return [row if has_cells(row) else _accept_row(relation, bases, row) for row in rows]

        return accept

    def functor(self, operator: Operator, at: Location) -> Callable[..., Any]:
        """A user's function, as one from cells to a cell, or to a list of them."""
        function, names = operator.function, (*operator.parameters, operator.result)
        *parameters, result = (self.bases[self._types.base(name).name] for name in names)
        takes_cells = all(base.python for base in parameters)

        def call(*cells: Cell) -> Any:
            if function is None:  # such a program can still be checked
                raise InputError(f"`{operator.name}` has no Python function; --plugin gives a file of them", at)
            try:
                values = (
                    cells if takes_cells else [base.export(cell) for base, cell in zip(parameters, cells, strict=True)]
                )
                value = function(*values)
                return self.collect(map(result.accept, value), at) if operator.generates else result.accept(value)
            except Exception:
                shown = ", ".join(base.spell(cell) for base, cell in zip(parameters, cells, strict=True))
                with blamed(f"{operator.name}({shown})", at):
                    raise

        return call

    def collect(self, values: Iterable[Cell], at: Location) -> list[Cell]:
        limit = max(self.max_tuples, MAX_TUPLES)
        if len(found := list(islice(values, limit + 1))) > limit:
            raise LimitError(
                f"this gives more than {limit:,} values; if they end, raise the limit with --max-tuples", at
            )
        return found

    def concatenate(self, *pieces: str) -> str:
        """`cat`, with a budget: a recursion that grows a symbol fills memory long before it has many tuples."""
        symbol = "".join(pieces)
        if not symbol.isascii():  # the pieces may be halves of a character
            symbol = encode(symbol).decode(errors="surrogateescape")
        if len(symbol) < _LONG_SYMBOL:
            return symbol
        if symbol not in self._long_symbols:
            self._characters += len(symbol)
            if self._characters > (limit := self.max_tuples * _CHARACTERS_PER_TUPLE):
                raise Excess(f"builds more than {limit:,} characters of long symbols")
        return self._long_symbols.setdefault(symbol, symbol)

    def ordinal(self, base: BaseType, cell: Cell) -> int:
        """`ord`: values are numbered in the order in which they are first passed here."""
        return self._ordinals[base.name, cell]

    def scan_order(self, bases: Sequence[BaseType]) -> Callable[[Row], Any] | None:
        """The order in which Soufflé would come upon rows, as near as we can tell: symbols as they first appeared."""
        return key_of_rows([self._appearance if base.kind == "symbol" else base.sort_key for base in bases])

    def count(self, site: Hashable, solutions: Iterable[Row]) -> None:
        """Give each solution of a rule's body the next number, for the `autoinc()` at `site`."""
        for solution in solutions:
            self._counts[site, solution]

    def counted(self, site: Hashable, *solution: Cell) -> Sequence[int]:
        """The number of a solution. What has none is no solution, and will fail a later goal."""
        return (self._counts[site, solution],) if (site, solution) in self._counts else ()


def _accept_row(relation: Relation, bases: Sequence[BaseType], row: Row) -> Row:
    problem = f"has {len(row)} cell(s)"
    try:
        if len(row) == len(bases):
            return tuple([base.accept(value) for base, value in zip(bases, row, strict=True)])
    except ValueError as error:
        problem = f"is not: {error}"
    wanted = ", ".join(base.python.__name__ if base.python else base.name for base in bases)
    raise InputError(f"a row of `{relation.name}` must be ({wanted}), but one {problem}")
