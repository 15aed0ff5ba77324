"""Lattice columns: how their values are joined, and what it means for an atom to match one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, NamedTuple

from dfx._errors import InputError, Location, suggest
from dfx.datalog._checking.conjunctions import Conjunction, absent, bound_names
from dfx.datalog._checking.functors import Functors
from dfx.datalog._checking.type_declarations import Types
from dfx.datalog._operators import JOINS, Operator
from dfx.datalog._syntax import tree
from dfx.datalog._syntax.tree import (
    WILDCARD,
    Constraint,
    Expression,
    Name,
    Predicate,
    TypeName,
    is_constant,
    python_value,
)
from dfx.datalog._types import BaseType, LatticeValue

if TYPE_CHECKING:
    from dfx.solver import Lattice

_OPERATIONS = ["Bottom", "Top", "Lub", "Glb"]


class ColumnLattice(NamedTuple):
    """It joins by a Python `lattice`, or by the operator `lub`, or else is flat: unequal values join to `top`."""

    name: str
    base: str
    at: Location
    lattice: Lattice[Any] | None = None
    lub: Operator | None = None
    glb: Operator | None = None
    bottom: Expression | None = None
    top: Expression | None = None


LatticeColumns = Mapping[str, Mapping[int, ColumnLattice]]
"""By relation and column number."""


class Lattices:
    def __init__(self, declarations: Iterable[tree.LatticeDeclaration], types: Types, functors: Functors) -> None:
        self._types, self._functors = types, functors
        self._declared: dict[str, ColumnLattice] = {}
        for declaration in declarations:
            if declaration.name.text in self._declared:
                raise InputError(f"the lattice `{declaration.name.text}` is already declared", declaration.name.at)
            self._declared[declaration.name.text] = self._declare(declaration)

    def of_column(self, type_name: TypeName, name: TypeName) -> ColumnLattice:
        """The lattice of a column `type_name<name>`."""
        base, (text, at) = self._types.base(type_name), name
        if text in JOINS:
            return ColumnLattice(text, base.name, at, lub=self._binary(text, base, at))
        found = self._declared.get(text)
        if found is None and (lattice := self._types.lattice(text)) is not None:
            is_own = not isinstance(base, LatticeValue) or base.lattice is lattice
            found = ColumnLattice(text, base.name if is_own else text, at, lattice)
        if found is None:
            hint = suggest(text, [*JOINS, *self._declared, *self._types.lattices])
            raise InputError(f"unknown lattice `{text}`{hint or '; declare it with .lattice, or in a plugin'}", at)
        if found.base != base.name:
            raise InputError(
                f"wrong type: the lattice `{text}` joins values of {found.base}, not of {type_name.text}", at
            )
        return found

    def _declare(self, declaration: tree.LatticeDeclaration) -> ColumnLattice:
        (text, at), base = declaration.name, self._types.base(declaration.name)
        given: dict[str, Any] = {}
        for name, expression in declaration.operations:
            if name.text not in _OPERATIONS:
                raise InputError(f"a lattice has no `{name.text}`; it has {', '.join(_OPERATIONS)}", name.at)
            if name.text in ("Lub", "Glb"):
                given[name.text.lower()] = self._operation(name, expression, base)
            else:
                given[name.text.lower()] = expression
                try:
                    base.accept(python_value(expression)) if is_constant(expression) else None
                except ValueError as error:
                    raise InputError(f"wrong type: {error}", expression.at) from None
        if "lub" not in given and not (
            "top" in given and all(is_constant(given[end]) for end in given.keys() - {"glb"})
        ):
            raise InputError(f"the lattice `{text}` needs a Lub, or to be flat, a Top that is a constant", at)
        return ColumnLattice(text, base.name, at, **given)

    def _operation(self, name: Name, expression: Expression, base: BaseType) -> Operator:
        if not (
            isinstance(expression, tree.Call)
            and (expression.operator in JOINS or expression.operator.startswith("@"))
            and list(map(tree.is_wildcard, expression.arguments)) == [True, True]
        ):
            raise InputError(f"{name.text} is a call such as `@functor(_, _)` or `min(_, _)`", expression.at)
        return self._binary(expression.operator, base, expression.at)

    def _binary(self, name: str, base: BaseType, at: Location) -> Operator:
        operator = JOINS.get(name) or self._functors.operator(name, at)
        if "" in operator.code:
            bases = [self._types.base(each) for each in (*operator.parameters, operator.result)]
            fits = bases == [base] * 3 and not operator.generates
        else:
            fits = base.kind in operator.code and name in (*JOINS, "@join")
        if not fits:
            raise InputError(f"wrong type: `{name}` must take two values of {base.name} and give one", at)
        return operator


def read_lattice_columns(conditions: Conjunction, given: Iterable[str], lattices: LatticeColumns) -> Conjunction:
    """Spell out how Soufflé matches a column whose lattice has a Glb and a Bottom.

    A value that the rest of the rule gives matches any row whose value is at least as great. A variable in several such
    columns is their Glb, which must not be Bottom. A negated atom holds if its Glb with the row's value is Bottom.
    """

    def meets(predicate: Predicate) -> dict[int, ColumnLattice]:
        columns = lattices.get(predicate.relation.text, {}).items()
        arguments = dict(enumerate(predicate.arguments))
        written = ((number, each) for number, each in columns if not tree.is_wildcard(arguments.get(number, _ANY)))
        return {number: lattice for number, lattice in written if lattice.glb and lattice.bottom}

    if not lattices or not any(isinstance(each, Predicate) and meets(each) for each, _ in conditions):
        return conditions
    result: Conjunction = []
    matched: list[tuple[ColumnLattice, Name, Expression]] = []  # each with the row's value, and what was written
    for condition, negated in conditions:
        if not (isinstance(condition, Predicate) and (columns := meets(condition))):
            result.append((condition, negated))
            continue
        arguments, found = list(condition.arguments), []
        for number, lattice in columns.items():
            # No rule can write this name, and its place keeps it apart from those in other scopes.
            stored = Name(f"{condition.relation.text} {number} {len(result)} {condition.at}", arguments[number].at)
            found.append((lattice, stored, arguments[number]))
            arguments[number] = stored
        row = condition._replace(arguments=tuple(arguments))
        result.append((_disjoint(row, found) if negated else row, False))
        matched += () if negated else found

    bound = bound_names(result, given)
    shared: dict[str, tuple[ColumnLattice, Name, list[Expression]]] = {}
    for lattice, stored, written in matched:
        if isinstance(written, Name) and written.text not in bound:
            shared.setdefault(written.text, (lattice, written, []))[2].append(stored)
        else:
            is_known = all(name.text in bound for name in tree.names(written))
            value = _meet(lattice, stored, written) if is_known else stored
            result.append((Constraint("=", (value, written), written.at), False))
    for lattice, variable, values in shared.values():
        meet = reduce(partial(_meet, lattice), values)
        result.append((Constraint("=", (variable, meet), variable.at), False))
        if len(values) > 1:
            result.append((_is_not_bottom(lattice, variable), False))
    return result


_ANY = Name(WILDCARD, Location(""))


def _meet(lattice: ColumnLattice, left: Expression, right: Expression) -> Expression:
    assert lattice.glb
    return tree.Call(lattice.glb.name, (left, right), left.at)


def _is_not_bottom(lattice: ColumnLattice, value: Expression) -> Constraint:
    assert lattice.bottom
    return Constraint("!=", (value, lattice.bottom), value.at)


def _disjoint(row: Predicate, matched: list[tuple[ColumnLattice, Name, Expression]]) -> Constraint:
    """There is no `row`, or one whose value has nothing in common with what the rule wrote."""
    overlaps = [_is_not_bottom(lattice, _meet(lattice, stored, written)) for lattice, stored, written in matched]
    if not any(map(tree.is_wildcard, row.arguments)):
        return absent(row, *overlaps)
    at = row.at
    overlapping, every = (tree.Aggregate("count", None, body, at) for body in (tree.All((row, *overlaps)), row))
    return Constraint("<", (overlapping, tree.Call("max", (every, tree.Literal(1, at)), at)), at)
