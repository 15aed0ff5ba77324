"""Checks subtypes, once the bases are known, and narrows the columns of relations that have no `.decl`.

Each variable gets the intersection of the types of the places that bind it, which must fit wherever the head puts it.
"""

from __future__ import annotations

from collections.abc import Iterator

from dfx._errors import InputError
from dfx.datalog._checking.clauses import (
    Atom,
    Body,
    Clause,
    Compute,
    Construct,
    Term,
    Test,
    Variable,
    is_equation,
    walk,
)
from dfx.datalog._checking.inference import Schema, describe
from dfx.datalog._checking.type_declarations import Extent, Types
from dfx.datalog._operators import CAST
from dfx.datalog._records import Compound

_Columns = dict[str, list[Extent]]


def narrow_columns(clauses: list[Clause], inferred: set[str], schema: Schema, types: Types) -> None:
    """Give each column of the `inferred` relations the smallest type that covers what the rules put in it."""
    columns = _column_extents(schema, types) | {name: [frozenset[str]()] * len(schema[name]) for name in inferred}
    clauses = [clause for clause in clauses if clause.head.relation in inferred]
    # A constant suits any subtype, so it decides the type only of a column that nothing else fills.
    for constants_count in (False, True):
        changed = True
        while changed:
            changed = False
            for head, body, _ in clauses:
                extents, current = _extents(body, columns, types), columns[head.relation]
                for number, term in enumerate(head.terms):
                    if isinstance(term, Variable) or (constants_count and not current[number]):
                        extent = extents.get(term, types.extents[term.base])
                        changed |= not extent <= current[number]
                        current[number] |= extent
    for name in inferred:
        schema[name] = tuple(
            column._replace(type=types.narrowest(extent)) if extent else column
            for column, extent in zip(schema[name], columns[name], strict=True)
        )


def check_subtypes(clauses: list[Clause], schema: Schema, types: Types, is_legacy: bool) -> None:
    """Soufflé's legacy mode lets a head take a value of a wider type."""
    columns = _column_extents(schema, types)
    for head, body, _ in clauses:
        extents = _extents(body, columns, types)
        for term, extent in extents.items():
            if not extent and isinstance(term, Variable):
                used = dict.fromkeys(name for each, name in _uses(body, schema, types) if each is term)
                conflict = " and ".join(used) if len(used) > 1 else "two types"
                raise InputError(f"wrong type: {describe(term)} is used as {conflict}, which share no values", term.at)
        for term, at, column in zip(head.terms, head.places, schema[head.relation], strict=True):
            wanted = types.extents[column.type]
            if term in extents and not (
                is_legacy or extents[term] <= wanted or _is_implied(term, wanted, body, extents)
            ):
                found = f"{describe(term)} is of type {types.narrowest(extents[term])}"
                message = f"column `{column.name}` of `{head.relation}` takes {column.type}, but {found}"
                raise InputError(f"wrong type: {message}; convert it with as(..., {column.type})", at)


def _is_implied(term: Term, wanted: Extent, body: Body, extents: dict[Term, Extent]) -> bool:
    """Soufflé gives the two sides of any comparison one type, so `x < y` narrows `x` to the type of `y`."""
    compared = (goal.terms for goal in walk(body) if isinstance(goal, Test) and term in goal.terms)
    narrowed = (extents[term] & extents[other] for terms in compared for other in terms if other in extents)
    return any(extent and extent <= wanted for extent in narrowed)


def _column_extents(schema: Schema, types: Types) -> _Columns:
    return {name: [types.extents[column.type] for column in columns] for name, columns in schema.items()}


def _uses(body: Body, schema: Schema | None, types: Types) -> Iterator[tuple[Term, str]]:
    """The terms that stand where a type is declared: in a field, at a functor or a cast, or in a column of `schema`."""
    for goal in walk(body):
        if isinstance(goal, Atom) and schema:
            yield from zip(goal.terms, (column.type for column in schema[goal.relation]), strict=True)
        elif isinstance(goal, Construct) and goal.result.base in types.declared:
            base = types.bases[goal.result.base]
            assert isinstance(base, Compound)
            yield from zip(goal.terms, (field.type for field in base.branches[goal.branch.text]), strict=True)
        elif isinstance(goal, Compute) and goal.operator.name == CAST.name:
            yield goal.result, goal.operator.result
        elif isinstance(goal, Compute) and goal.operator.name.startswith("@") and "" in goal.operator.code:
            yield from zip(goal.terms, goal.operator.parameters, strict=True)
            if goal.operator.result in types.declared:  # as with a constant, a plain number suits any subtype
                yield goal.result, goal.operator.result


def _extents(body: Body, columns: _Columns, types: Types) -> dict[Term, Extent]:
    """The types of the terms that something gives a type to."""
    extents: dict[Term, Extent] = {}
    equal: list[tuple[Term, ...]] = []
    for goal in walk(body):
        if isinstance(goal, Atom) and not goal.negated:
            for term, extent in zip(goal.terms, columns[goal.relation], strict=True):
                extents[term] = extents.get(term, extent) & extent
        elif is_equation(goal):
            equal += [goal.terms, goal.terms[::-1]]
    for term, name in _uses(body, None, types):
        extents[term] = extents.get(term, types.extents[name]) & types.extents[name]
    while narrower := {
        left: extents.get(left, extents[right]) & extents[right]
        for left, right in equal
        if right in extents and not (left in extents and extents[left] <= extents[right])
    }:
        extents |= narrower
    return extents
