"""A Datalog program as it was written."""

from __future__ import annotations

from typing import NamedTuple

from dfx._errors import InputError, Location

Cell = int | str
Row = tuple[Cell, ...]


class Name(NamedTuple):
    """A variable, or a reference to a relation or a type."""

    text: str
    at: Location


class Literal(NamedTuple):
    value: Cell
    at: Location
    unsigned: bool = False


class Call(NamedTuple):
    """An operator or a built-in function, applied."""

    operator: str
    arguments: tuple[Expression, ...]
    at: Location


class Cast(NamedTuple):
    argument: Expression
    type: Name
    at: Location


class Aggregate(NamedTuple):
    operator: str
    value: Expression | None
    body: Formula
    at: Location


class Predicate(NamedTuple):
    relation: str
    arguments: tuple[Expression, ...]
    at: Location


class Constraint(NamedTuple):
    operator: str
    left: Expression
    right: Expression
    at: Location


class Not(NamedTuple):
    formula: Formula


class All(NamedTuple):
    parts: tuple[Formula, ...]


class Either(NamedTuple):
    parts: tuple[Formula, ...]


Expression = Name | Literal | Call | Cast | Aggregate
Formula = Predicate | Constraint | Not | All | Either
TRUE = All(())
FALSE = Either(())


class Rule(NamedTuple):
    head: Predicate
    body: Formula


class TypeDeclaration(NamedTuple):
    name: Name
    members: tuple[Name, ...]
    is_subtype: bool


class Declaration(NamedTuple):
    name: Name
    columns: tuple[tuple[Name, Name], ...]
    qualifiers: tuple[str, ...] = ()


class Directive(NamedTuple):
    """An `.input`, `.output` or `.printsize`, for one relation."""

    action: str
    relation: Name
    parameters: dict[str, str]


Statement = Rule | TypeDeclaration | Declaration | Directive


def unsupported(feature: str, at: Location, advice: str = "") -> InputError:
    """The refusal of a part of Soufflé's language that we lack. `feature` is a plural."""
    return InputError(f"{feature} are not supported" + (f"; {advice}" if advice else ""), at)
