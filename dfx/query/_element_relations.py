"""The relation that every element has: its position, and the columns that its lattice, or the element itself, gives."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Set
from itertools import product
from typing import Any

from dfx._elements import BlockElement, OpElement, ProgramElement, ValueElement
from dfx._errors import InputError
from dfx._facts import Facts
from dfx.dense._analysis import Dense
from dfx.explorer import Point
from dfx.ir import Block, Op, Value
from dfx.query._relation import LARGEST, Relation, usable_name
from dfx.solver import (
    ANYTHING,
    NOTHING,
    BitInteger,
    Boolean,
    DecreasingInteger,
    Dual,
    Explanation,
    Flat,
    IncreasingInteger,
    Lattice,
    Map,
    PotentialValues,
    Product,
    SetOf,
)

Kind = type[ProgramElement[Any]]
_Cells = dict[tuple[Any, ...], Any]
"""What follows the position in each row, with the part of the value that the row stands for."""
_TYPES = {Value: "Value", Op: "Op", Block: "Block", int: "number"}


def relations_of(kind: Kind) -> list[Relation]:
    """A dense analysis has two: `NAME` for the state before each op, and `NAME_after`."""
    if issubclass(kind, Dense):
        return [_relation(kind, kind.name, Point.before), _relation(kind, f"{kind.name}_after", Point.after)]
    return [_relation(kind, kind.name, lambda key: key)]


def _relation(kind: Kind, name: str, key_of: Any) -> Relation:
    places = ((ValueElement, "Value"), (OpElement, "Op"), (BlockElement, "Block"))
    columns = next(({type.lower(): type} for base, type in places if issubclass(kind, base)), {"position": "symbol"})
    declared = kind.columns if isinstance(kind.columns, Mapping) else None
    for column, type in declared.items() if declared else _columns(kind.lattice):
        columns[column if column not in columns else f"{column}{len(columns)}"] = type

    def cells_of(facts: Facts, state: ProgramElement[Any]) -> _Cells:
        return _declared_cells(state, len(declared)) if declared else _cells(facts, state.lattice, state.assumed)

    def rows(facts: Facts) -> Iterator[tuple[Any, ...]]:
        keys: list[Any] = list(kind.positions(facts))
        if issubclass(kind, Dense):
            keys = [op for op in keys if kind.is_reached(facts, key_of(op))]
        for key, state in zip(keys, facts.states(kind, map(key_of, keys)), strict=True):
            yield from ((key, *cells) for cells in cells_of(facts, state))

    def why(facts: Facts, key: Any, *cells: Any) -> Explanation:
        if isinstance(key, str):  # a position that is no part of the program went into the row as text
            key = next(position for position in kind.positions(facts) if str(position) == key)
        parts = cells_of(facts, facts.state(kind, key_of(key)))
        part = next((parts[own] for own in parts if list(map(str, own)) == list(map(str, cells))), None)
        return facts.why(kind, key_of(key), part)

    vars(rows)["precondition"] = kind.precondition
    summary = " ".join((kind.__doc__ or f"The answers of {kind.__name__}.").split("\n\n")[0].split())
    return Relation(usable_name(name), columns, summary, rows, why=why)


def _declared_cells(state: ProgramElement[Any], count: int) -> _Cells:
    """A set gives a row for each member, a map for each entry, and anything else one."""
    value = state.assumed
    if value is ANYTHING or value is NOTHING or value is None:
        return {}
    items = value.items() if isinstance(value, Mapping) else value if isinstance(value, Set) else [value]
    return {tuple(item) if count > 1 else (item,): None for item in items}


def _columns(lattice: Lattice[Any]) -> list[tuple[str, str]]:
    if isinstance(lattice, Boolean):
        return []
    if isinstance(lattice, IncreasingInteger | DecreasingInteger):
        return [("amount", "number")]
    if isinstance(lattice, SetOf | Flat):
        return [("member" if isinstance(lattice, SetOf) else "constant", _TYPES.get(lattice.type, "symbol"))]
    if isinstance(lattice, Map):
        return [("key", _TYPES.get(lattice.type, "symbol")), *_columns(lattice.values)]
    if isinstance(lattice, Product):
        return [column for factor in lattice.factors for column in _columns(factor) or [("holds", "number")]]
    if isinstance(lattice, Dual):
        return _columns(lattice.original)
    return [
        (
            "bit" if isinstance(lattice, BitInteger) else "member" if isinstance(lattice, PotentialValues) else "state",
            "symbol",
        )
    ]


def _cells(facts: Facts, lattice: Lattice[Any], value: Any) -> _Cells:
    if isinstance(lattice, Boolean):
        return {(): None} if value else {}
    if isinstance(lattice, IncreasingInteger | DecreasingInteger):
        return {(int(max(-LARGEST - 1, min(value, LARGEST))),): None}
    if isinstance(lattice, BitInteger):
        bits = (1 << bit for bit in range(value.bit_length()) if value >> bit & 1)
        return {(lattice.show(bit),): None if lattice.best else bit for bit in bits}
    if isinstance(lattice, PotentialValues) and value is not ANYTHING:
        return {(member,): frozenset([member]) for member in value}
    if isinstance(lattice, SetOf):
        members = value if value.is_finite else filter(value.__contains__, _all(facts, lattice.type))
        return {(member,): frozenset([member]) for member in members}
    if isinstance(lattice, Flat):
        return {} if value is ANYTHING or value is NOTHING else {(value,): None}
    if isinstance(lattice, Map):
        keys = (
            _all(facts, lattice.type)
            if value.default != lattice.values.best and _cells(facts, lattice.values, value.default)
            else value
        )
        return {(key, *cells): {key: value[key]} for key in keys for cells in _cells(facts, lattice.values, value[key])}
    if isinstance(lattice, Product):
        pairs = zip(lattice.factors, value, strict=True)
        choices = [
            [(int(each),)] if isinstance(factor, Boolean) else _cells(facts, factor, each) for factor, each in pairs
        ]
        return {tuple(cell for cells in choice for cell in cells): None for choice in product(*choices)}
    if isinstance(lattice, Dual):
        return dict.fromkeys(_cells(facts, lattice.original, value))
    return {(lattice.show(value),): None}


def _all(facts: Facts, type: type) -> Any:
    """Everything that a set or a map of `type` can hold."""
    listings = {Value: facts.program.values, Op: facts.explorer.ops, Block: facts.program.blocks}
    if type not in listings:
        raise InputError(f"an answer holds for every {type.__name__}, so its rows cannot be listed")
    return listings[type]()  # type: ignore[operator]
