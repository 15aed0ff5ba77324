"""A program's relations as the Datalog engine takes them from its host."""

from __future__ import annotations

import operator
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from dfx import datalog
from dfx._errors import InputError, blamed, suggest
from dfx._facts import Facts
from dfx.datalog._types import Handle
from dfx.query._relation import LARGEST, Relation
from dfx.query._symbols import THINGS, TYPES, Symbols


class Host:
    def __init__(self, facts: Facts | None) -> None:
        """Without facts, it serves only to check rules."""
        self._facts = facts
        self._handle_columns: dict[str, Collection[str]] = {}

    def relation(self, relation: Relation) -> datalog.HostRelation:
        for type in relation.columns.values():
            if type not in (known := [*TYPES, "symbol", "number"]):
                hint = suggest(type, known) or f"; the types are {', '.join(known)}"
                raise InputError(f"the relation {relation.name} has a column of no known type: {type}{hint}")
        rows = partial(self._rows, relation)
        return datalog.HostRelation(
            relation.name,
            relation.columns,
            rows=partial(rows, {}) if relation.can_be_listed else None,
            lookup=rows if relation.needs else None,
            needs=[need for need in relation.needs if need],
            causes=partial(self._causes, relation) if relation.why else None,
        )

    def use_handles(self, rules: datalog.Rules) -> None:
        """Give `rules` values, ops and blocks in place of their names, which take a second parse of the program."""
        assert self._facts
        symbols = self._facts.shared(Symbols)
        self._handle_columns = rules._use_handles(Handle(TYPES, THINGS, symbols.symbol, symbols.thing))

    def _rows(self, relation: Relation, cells: Mapping[str, Any]) -> list[tuple[Any, ...]]:
        facts, types = self._facts, relation.columns
        assert facts
        facts._check_usable()
        symbols = facts.shared(Symbols)
        bound = {key: symbols.find(cell, types[key]) if types[key] in TYPES else cell for key, cell in cells.items()}
        if None in bound.values():
            return []
        handles = self._handle_columns.get(relation.name, ())
        with blamed(f"the relation {relation.name}"):
            rows = list(relation.rows(facts, bound) if relation.needs else relation.rows(facts))
            for row in rows:
                if not isinstance(row, (tuple, list)) or len(row) != len(types):
                    raise TypeError(f"a row must be a tuple of {len(types)}, but one is {row!r}")
            if not (rows and types):
                return [()] if rows else []
            columns = zip(types.items(), zip(*rows, strict=True), strict=True)
            converted = [_convert(column, type, name in handles, symbols) for (name, type), column in columns]
            return list(zip(*converted, strict=True))

    def _causes(self, relation: Relation, row: Sequence[Any]) -> list[str]:
        assert self._facts
        assert relation.why
        thing = self._facts.shared(Symbols).thing
        with blamed(f"the relation {relation.name}"):
            return relation.why(self._facts, *(thing(cell) if isinstance(cell, str) else cell for cell in row)).lines()


def _convert(column: Sequence[Any], column_type: str, takes_handles: bool, symbols: Symbols) -> Iterable[Any]:
    if column_type == "number":
        return map(_number, column)
    kept = THINGS if takes_handles else (str,)
    return [cell if type(cell) in kept else symbols.symbol(cell) for cell in column]


def _number(cell: Any) -> int:
    if not -LARGEST - 1 <= (number := int(operator.index(cell))) <= LARGEST:
        raise OverflowError(f"{number} does not fit in 64 bits")
    return number
