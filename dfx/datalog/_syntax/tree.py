"""A Datalog program as it was written."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from dfx._errors import InputError, Location
from dfx.datalog._records import NIL, RECORD
from dfx.datalog._relations import Branch

WILDCARD = "_"


class Name(NamedTuple):
    """A variable, or the name of a column, a functor or a component."""

    text: str
    at: Location


class TypeName(NamedTuple):
    """The name of a type, a branch or a lattice. Like a RelationName, it gets a prefix inside a component."""

    text: str
    at: Location


class RelationName(NamedTuple):
    text: str
    at: Location


class Literal(NamedTuple):
    value: int | float | str
    at: Location
    unsigned: bool = False


class Call(NamedTuple):
    """An operator or a function, applied. The name of a user-defined functor starts with `@`."""

    operator: str
    arguments: tuple[Expression, ...]
    at: Location


class Cast(NamedTuple):
    argument: Expression
    type: TypeName
    at: Location


class Construct(NamedTuple):
    """`$Branch(...)`, or with the branches RECORD and NIL, `[...]` and `nil`."""

    branch: TypeName
    arguments: tuple[Expression, ...]
    at: Location


class Aggregate(NamedTuple):
    """A user-defined aggregate names a functor, and has the value to start from."""

    operator: str
    target: Expression | None
    body: Formula
    at: Location
    initial: Expression | None = None


class Predicate(NamedTuple):
    relation: RelationName
    arguments: tuple[Expression, ...]
    at: Location


class Constraint(NamedTuple):
    operator: str
    arguments: tuple[Expression, ...]
    at: Location


class Not(NamedTuple):
    formula: Formula


class All(NamedTuple):
    parts: tuple[Formula, ...]


class Either(NamedTuple):
    parts: tuple[Formula, ...]


Expression = Name | Literal | Call | Cast | Construct | Aggregate
Formula = Predicate | Constraint | Not | All | Either
TRUE = All(())
FALSE = Either(())


class Rule(NamedTuple):
    """A fact has no body. In the subsumption rule `a <= b :- body`, `a` is the head and `b` is `dominating`."""

    head: Predicate
    body: Formula | None = None
    dominating: Predicate | None = None
    plans: tuple[tuple[int, ...], ...] = ()  # from `.plan`: orders of the positive atoms, which count from 1


class Attribute(NamedTuple):
    """A column or a field. `name: T<L>` has the lattice L, and `name: T<>` the lattice T."""

    name: Name
    type: TypeName
    lattice: TypeName | None = None


class TypeDeclaration(NamedTuple):
    """A subtype, an alias or a union has members. A record or an algebraic type has branches."""

    name: TypeName
    members: tuple[TypeName, ...] = ()
    is_subtype: bool = False
    branches: tuple[tuple[TypeName, tuple[Attribute, ...]], ...] = ()


class Declaration(NamedTuple):
    name: RelationName
    columns: tuple[Attribute, ...]
    qualifiers: tuple[str, ...] = ()
    choice_domains: tuple[tuple[Name, ...], ...] = ()
    rounds_of: RelationName | None = None  # the argument of `debug_delta`


class LatticeDeclaration(NamedTuple):
    name: TypeName
    operations: tuple[tuple[Name, Expression], ...]


class FunctorDeclaration(NamedTuple):
    name: Name
    parameters: tuple[TypeName, ...]
    result: TypeName
    is_stateful: bool = False  # in C++, it then takes Soufflé's own tables of symbols and records


class Directive(NamedTuple):
    """An `.input`, `.output`, `.printsize` or `.limitsize`, for one relation."""

    action: str
    relation: RelationName
    parameters: dict[str, str]


class Pragma(NamedTuple):
    key: str
    value: str


class ComponentType(NamedTuple):
    name: Name
    parameters: tuple[Name, ...]


class Component(NamedTuple):
    type: ComponentType
    bases: tuple[ComponentType, ...]
    body: tuple[Statement, ...]
    overrides: tuple[Name, ...]


class Instance(NamedTuple):
    name: Name
    type: ComponentType


Statement = (
    Rule
    | TypeDeclaration
    | Declaration
    | LatticeDeclaration
    | FunctorDeclaration
    | Directive
    | Pragma
    | Component
    | Instance
)


def is_wildcard(expression: Expression) -> bool:
    return isinstance(expression, Name) and expression.text == WILDCARD


def names(node: Expression | Predicate | Constraint) -> Iterator[Name]:
    """The variables and wildcards that `node` mentions outside aggregates."""
    if isinstance(node, Name):
        yield node
    elif isinstance(node, Cast):
        yield from names(node.argument)
    elif isinstance(node, Aggregate):
        yield from names(node.initial) if node.initial else ()
    elif not isinstance(node, Literal):
        for argument in node.arguments:
            yield from names(argument)


def is_constant(expression: Expression) -> bool:
    """Whether it is a plain value, such as `[1, $Leaf()]`, which needs no rule to compute it."""
    return isinstance(expression, Literal) or (
        isinstance(expression, Construct) and all(map(is_constant, expression.arguments))
    )


def python_value(constant: Expression) -> Any:
    if isinstance(constant, Literal):
        return constant.value
    assert isinstance(constant, Construct)
    branch, fields = constant.branch.text, tuple(map(python_value, constant.arguments))
    return None if branch == NIL else fields if branch == RECORD else Branch(branch, fields)


def shape(constant: Expression, word_size: int) -> Hashable:
    """All that decides which columns take a constant. For a number, that is its suffix and which words it fits."""
    if isinstance(constant, Construct):
        return constant.branch.text, *(shape(argument, word_size) for argument in constant.arguments)
    assert isinstance(constant, Literal)
    if isinstance(constant.value, int):
        return constant.unsigned, constant.value >> word_size - 1
    return None if isinstance(constant.value, str) else max(abs(constant.value), 1e38)


def unsupported(feature: str, at: Location | None, advice: str = "") -> InputError:
    """The refusal of a part of Soufflé's language that we lack. `feature` is a plural."""
    return InputError(f"{feature} are not supported" + (f"; {advice}" if advice else ""), at)
