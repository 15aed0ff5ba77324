"""Type checking, and inference for relations that have no `.decl`.

It takes two passes. Unification finds the base of each term: number, unsigned or symbol. Then each variable gets the
intersection of the types of the columns that bind it, which must fit wherever the head puts it.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from dfx._errors import InputError, Location, suggest
from dfx.datalog._checking.clauses import (
    Atom,
    Clause,
    Compute,
    Constant,
    Fold,
    Goal,
    Term,
    Test,
    Variable,
    variables,
    walk,
)
from dfx.datalog._checking.type_declarations import PRIMITIVES, Extent, Types
from dfx.datalog._relations import Column
from dfx.datalog._syntax.lexer import spell

Schema = dict[str, tuple[Column, ...]]

_ANY = frozenset(PRIMITIVES)
_NUMERIC = frozenset({"number", "unsigned"})
_SYMBOL, _NUMBER, _UNSIGNED = frozenset({"symbol"}), frozenset({"number"}), frozenset({"unsigned"})
# The arguments, then the result. Any other operator takes and gives values of one base.
_SIGNATURES = {
    "strlen": (_SYMBOL, _NUMBER),
    "substr": (_SYMBOL, _NUMBER, _NUMBER, _SYMBOL),
    "to_number": (_ANY, _NUMBER),
    "to_unsigned": (_ANY, _UNSIGNED),
    "to_string": (_ANY, _SYMBOL),
}
_UNIFORM = {"+": _ANY, "min": _ANY, "max": _ANY, "cat": _SYMBOL}


def check(clauses: list[Clause], schema: Schema, types: Types, word_size: int, infer: bool) -> None:
    """Check `clauses` and set the base of each variable. With `infer`, add undeclared heads to `schema`."""
    inferred: dict[str, list[str]] = {}
    for clause in sorted(clauses, key=lambda clause: not clause.body) if infer else ():  # rules name columns best
        if clause.head.relation not in schema and clause.head.relation not in inferred:
            inferred[clause.head.relation] = _column_names(clause.head)
    bases = _Bases(schema, inferred, types, word_size)
    for clause in clauses:
        for goal in (*walk(clause.body), clause.head):
            bases.constrain(goal)
    rules = [clause for clause in clauses if clause.body]
    for clause in rules:
        for goal in walk(clause.body):
            for variable in variables(goal):
                variable.base = bases.decide(variable)
    for name, names in inferred.items():
        decided = [bases.decide((name, number)) for number in range(len(names))]
        schema[name] = tuple(map(Column, names, decided, decided))
    _narrow([clause for clause in clauses if clause.head.relation in inferred], schema, types)
    columns = _column_extents(schema, types)
    for clause in rules:
        _check_subtypes(clause, columns, schema, types)


def unknown_relation(name: str, known: Iterable[str], at: Location | None) -> InputError:
    return InputError(f"unknown relation `{name}`{suggest(name, list(known))}", at)


def check_arity(name: str, columns: list[str], given: int, at: Location | None) -> None:
    if given != len(columns):
        takes = f"{len(columns)} argument{'s' * (len(columns) != 1)}"
        raise InputError(f"`{name}({', '.join(columns)})` takes {takes}, not {given}", at)


def _column_names(head: Atom) -> list[str]:
    names: list[str] = []
    for number, term in enumerate(head.terms, 1):
        name = term.name if isinstance(term, Variable) and term.name else f"column{number}"
        while name in names:
            name += "_"
        names.append(name)
    return names


def _describe(term: Term) -> str:
    if isinstance(term, Constant):
        return spell(term.value)
    return f"`{term.name}`" if term.name else "this expression"


def _article(bases: frozenset[str]) -> str:
    return "a number" if "number" in bases else "an unsigned" if "unsigned" in bases else "a symbol"


class _Bases:
    """Union-find over terms and inferred columns; each class keeps the bases that it can still have."""

    def __init__(self, schema: Schema, inferred: dict[str, list[str]], types: Types, word_size: int) -> None:
        self._schema, self._inferred, self._types, self._word_size = schema, inferred, types, word_size
        self._parents: dict[Hashable, Hashable] = {}
        self._possible: dict[Hashable, frozenset[str]] = {}

    def decide(self, slot: Hashable) -> str:
        return min(self._options(slot), key=PRIMITIVES.index)

    def constrain(self, goal: Goal) -> None:
        if isinstance(goal, Atom):
            self._atom(goal)
        elif isinstance(goal, Test):
            left, right = goal.terms
            if goal.operator.lstrip("!") in ("match", "contains"):
                self._require(left, _SYMBOL, f"`{goal.operator}`", goal.at)
            self._unify(right, left, _describe(left), goal.at)
        elif isinstance(goal, Fold):
            self._require(goal.result, _NUMERIC if goal.value else _NUMBER, f"`{goal.operator}`", goal.at)
            if goal.value:
                self._require(goal.value, _NUMERIC, f"`{goal.operator}`", goal.at)
                self._unify(goal.value, goal.result, "the result", goal.at)
        else:
            self._compute(goal)

    def _atom(self, atom: Atom) -> None:
        name = atom.relation
        if name not in self._schema and name not in self._inferred:
            raise unknown_relation(name, [*self._schema, *self._inferred], atom.at)
        names = self._inferred[name] if name in self._inferred else [column.name for column in self._schema[name]]
        check_arity(name, names, len(atom.terms), atom.at)
        for number, (term, at) in enumerate(zip(atom.terms, atom.places, strict=True)):
            column = f"column `{names[number]}` of `{name}`"
            if name in self._inferred:
                self._unify(term, (name, number), column, at)
            else:
                self._require(term, frozenset({self._schema[name][number].base}), column, at)

    def _compute(self, goal: Compute) -> None:
        user, count = f"`{'-' if goal.operator == 'negate' else goal.operator}`", len(goal.terms)
        if goal.type:
            base = self._types.base(goal.type)
            signature: tuple[frozenset[str], ...] = (_SYMBOL if base == "symbol" else _NUMERIC, frozenset({base}))
        else:
            signature = _SIGNATURES.get(goal.operator, ())
        if signature and count != len(signature) - 1:
            raise InputError(f"{user} takes {len(signature) - 1} argument(s), not {count}", goal.at)
        if (goal.operator == "range" and count not in (2, 3)) or not count:
            raise InputError(f"{user} takes {'2 or 3' if goal.operator == 'range' else 'some'} arguments", goal.at)
        for number, term in enumerate((*goal.terms, goal.result)):
            self._require(
                term, signature[number] if signature else _UNIFORM.get(goal.operator, _NUMERIC), user, goal.at
            )
            if not signature:
                self._unify(term, goal.terms[0], _describe(goal.terms[0]), goal.at)

    def _require(self, term: Term, allowed: frozenset[str], user: str, at: Location) -> None:
        options = self._options(term)
        if not options & allowed:
            message = f"{user} takes {_article(allowed)}, but {_describe(term)} is {self._found(term)}"
            raise InputError(f"wrong type: {message}", at)
        if options - allowed:
            self._possible[self._find(term)] = options & allowed

    def _unify(self, term: Term, other: Hashable, described: str, at: Location) -> None:
        options = self._options(term) & self._options(other)
        if not options:
            message = f"{described} is {_article(self._options(other))}, but {_describe(term)} is {self._found(term)}"
            raise InputError(f"wrong type: {message}", at)
        root = self._parents[self._find(term)] = self._find(other)
        self._possible[root] = options

    def _found(self, term: Term) -> str:
        if isinstance(term, Constant) and self._options(term) == _UNSIGNED and not term.unsigned:
            return f"too large for a signed {self._word_size}-bit number"
        return _article(self._options(term))

    def _find(self, slot: Hashable) -> Hashable:
        while (parent := self._parents.get(slot, slot)) != slot:
            self._parents[slot] = self._parents.get(parent, parent)
            slot = parent
        return slot

    def _options(self, slot: Hashable) -> frozenset[str]:
        root = self._find(slot)
        if root in self._possible or not isinstance(root, Constant):
            return self._possible.get(root, _ANY)
        if isinstance(root.value, str):
            return _SYMBOL
        half = 1 << self._word_size - 1
        fits = {"number": -half <= root.value < half and not root.unsigned, "unsigned": 0 <= root.value < 2 * half}
        if not any(fits.values()):
            raise InputError(f"{root.value} does not fit in {self._word_size} bits", root.at)
        return frozenset(base for base in fits if fits[base])


def _column_extents(schema: Schema, types: Types) -> dict[str, list[Extent]]:
    return {name: [types.extents[column.type] for column in columns] for name, columns in schema.items()}


def _extents(body: tuple[Goal, ...], columns: dict[str, list[Extent]], types: Types) -> dict[Term, Extent]:
    """The types of those variables that take their values from a column or a cast."""
    extents: dict[Term, Extent] = {}
    equal: list[tuple[Term, ...]] = []
    for goal in walk(body):
        if isinstance(goal, Atom) and not goal.negated:
            for term, extent in zip(goal.terms, columns[goal.relation], strict=True):
                extents[term] = extents.get(term, extent) & extent
        elif isinstance(goal, Compute) and goal.type:
            extents[goal.result] = extents.get(goal.result, types.extents[goal.type.text])
        elif isinstance(goal, Test) and goal.operator == "=":
            equal += [goal.terms, goal.terms[::-1]]
    while narrower := {
        left: extents.get(left, extents[right]) & extents[right]
        for left, right in equal
        if right in extents and not (left in extents and extents[left] <= extents[right])
    }:
        extents |= narrower
    return extents


def _narrow(clauses: list[Clause], schema: Schema, types: Types) -> None:
    """Give each inferred column the smallest type that covers what the rules put in it."""
    columns = _column_extents(schema, types)
    inferred = {clause.head.relation for clause in clauses}
    columns |= {name: [frozenset()] * len(schema[name]) for name in inferred}
    # A constant suits any subtype, so it decides the type only of a column that nothing else fills.
    for constants_count in (False, True):
        changed = True
        while changed:
            changed = False
            for head, body in clauses:
                extents, current = _extents(body, columns, types), columns[head.relation]
                for number, term in enumerate(head.terms):
                    if isinstance(term, Variable) or (constants_count and not current[number]):
                        extent = extents.get(term, types.extents[schema[head.relation][number].base])
                        changed |= not extent <= current[number]
                        current[number] |= extent
    for name in inferred:
        schema[name] = tuple(
            column._replace(type=types.narrowest(extent)) if extent else column
            for column, extent in zip(schema[name], columns[name], strict=True)
        )


def _check_subtypes(clause: Clause, columns: dict[str, list[Extent]], schema: Schema, types: Types) -> None:
    extents = _extents(clause.body, columns, types)
    for term, extent in extents.items():
        if not extent and isinstance(term, Variable):
            used = dict.fromkeys(
                column.type
                for goal in walk(clause.body)
                if isinstance(goal, Atom)
                for argument, column in zip(goal.terms, schema[goal.relation], strict=True)
                if argument is term
            )
            conflict = " and ".join(used) if len(used) > 1 else "two types"
            raise InputError(f"wrong type: {_describe(term)} is used as {conflict}, which share no values", term.at)
    head = clause.head
    for term, at, column in zip(head.terms, head.places, schema[head.relation], strict=True):
        if term in extents and not extents[term] <= types.extents[column.type]:
            found = f"{_describe(term)} is of type {types.narrowest(extents[term])}"
            message = f"column `{column.name}` of `{head.relation}` takes {column.type}, but {found}"
            raise InputError(f"wrong type: {message}; convert it with as(..., {column.type})", at)
