"""Finds the base type of every term by unification, and the columns of the relations that have no `.decl`."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from dfx._errors import InputError, Location, suggest
from dfx.datalog._checking.clauses import (
    Atom,
    Clause,
    Compute,
    Constant,
    Construct,
    Fold,
    Goal,
    Term,
    Test,
    Variable,
    walk,
)
from dfx.datalog._checking.type_declarations import Types
from dfx.datalog._operators import ANY, CAST, Operator, T
from dfx.datalog._records import NIL, RECORD, Compound
from dfx.datalog._relations import Column
from dfx.datalog._types import INTEGERS, KINDS, NUMERIC, PRIMITIVES, BaseType, spell

Schema = dict[str, tuple[Column, ...]]


class _Options(NamedTuple):
    """What a term can still be: of any of `kinds`, and if there is a `name`, of that base type."""

    kinds: frozenset[str]
    name: str = ""
    has_floats: bool = False
    """Whether something says float. An integer does not become one just because it is too large for a word."""

    def meet(self, other: _Options) -> _Options | None:
        kinds = self.kinds & other.kinds
        clash = self.name and other.name and self.name != other.name
        return (
            _Options(kinds, self.name or other.name, self.has_floats or other.has_floats)
            if kinds and not clash
            else None
        )

    @property
    def first(self) -> str:
        return next(kind for kind in KINDS if kind in self.kinds)

    def __str__(self) -> str:
        return f"a value of {self.name}" if self.name else KINDS[self.first]


_ANYTHING = _Options(frozenset(KINDS))
_RECORD = _Options(frozenset(["record"]))


def _exactly(base: BaseType) -> _Options:
    return _Options(frozenset([base.kind]), "" if base.name in PRIMITIVES else base.name, base.kind == "float")


def infer_bases(clauses: list[Clause], schema: Schema, types: Types, infer: bool) -> set[str]:
    """Set the base of each term. With `infer`, add the undeclared heads to `schema`; the result is their names."""
    inferred: dict[str, list[str]] = {}
    for clause in sorted(clauses, key=lambda clause: not clause.body) if infer else ():  # rules name columns best
        if clause.head.relation not in schema and clause.head.relation not in inferred:
            inferred[clause.head.relation] = _column_names(clause.head)
    unifier = _Unifier(schema, inferred, types)
    goals = [goal for clause in clauses for goal in (*walk(clause.body), clause.head)]
    for goal in goals:
        unifier.constrain(goal)
    unifier.settle()
    for goal in goals:
        for term in _terms(goal):
            term.base = unifier.decide(term, term.at)
            if isinstance(term, Constant) and term.base == "float":
                term.value = types.bases["float"].accept(term.value)
    heads = {clause.head.relation: clause.head for clause in clauses}
    for name, names in inferred.items():
        bases = [term.base for term in heads[name].terms]
        schema[name] = tuple(map(Column, names, bases, bases))
    return set(inferred)


def unknown_relation(name: str, known: Iterable[str], at: Location | None) -> InputError:
    return InputError(f"unknown relation `{name}`{suggest(name, list(known))}", at)


def check_arity(name: str, columns: list[str], given: int, at: Location | None) -> None:
    if given != len(columns):
        takes = "1 argument" if len(columns) == 1 else f"{len(columns)} arguments"
        raise InputError(f"`{name}({', '.join(columns)})` takes {takes}, not {given}", at)


def describe(term: Term) -> str:
    if isinstance(term, Constant):
        return spell(term.value)
    return f"`{term.name}`" if term.name and " " not in term.name else "this expression"


def arguments(goal: Test | Compute | Fold) -> Sequence[Term]:
    """The terms that the parameters of the goal's operator stand for."""
    return [term for term in (goal.initial, goal.target) if term] if isinstance(goal, Fold) else goal.terms


def _terms(goal: Goal) -> Sequence[Term]:
    if isinstance(goal, Atom | Test):
        return goal.terms
    return *(arguments(goal) if isinstance(goal, Fold) else goal.terms), goal.result


def _column_names(head: Atom) -> list[str]:
    names: list[str] = []
    for number, term in enumerate(head.terms, 1):
        name = term.name if isinstance(term, Variable) and term.name else f"column{number}"
        while name in names:
            name += "_"
        names.append(name)
    return names


class _Unifier:
    """Union-find over terms and inferred columns; each class keeps the options that are left to it."""

    def __init__(self, schema: Schema, inferred: dict[str, list[str]], types: Types) -> None:
        self._schema, self._inferred, self._types = schema, inferred, types
        self._parents: dict[Hashable, Hashable] = {}
        self._options: dict[Hashable, _Options] = {}
        self._records: list[Construct] = []  # those whose type is not known yet
        self._casts: list[Compute] = []

    def constrain(self, goal: Goal) -> None:
        if isinstance(goal, Atom):
            self._atom(goal)
        elif isinstance(goal, Construct):
            self._construct(goal)
        elif isinstance(goal, Compute) and goal.operator.name == CAST.name:
            self._cast(goal)
        else:
            self._apply(goal.operator, arguments(goal), None if isinstance(goal, Test) else goal.result, goal.at)
        if isinstance(goal, Fold) and goal.initial:
            self._unify(goal.initial, goal.result, "the result of the aggregate", goal.at)

    def settle(self) -> None:
        """Type the records, whose types come from where they are used, and then the constants that are cast."""
        while self._records:
            waiting, self._records, before = self._records, [], (len(self._records), len(self._parents))
            first: dict[Hashable, Construct] = {}
            for record in waiting:
                if name := self._possible(record.result).name:
                    self._fields(record, self._types.bases[name])
                    continue
                self._records.append(record)
                if record.branch.text == RECORD:
                    self._unify_fields(record, first.setdefault(self._find(record.result), record))
            if before == (len(self._records), len(self._parents)):
                self._name_records(first)
                break
        for cast in self._casts:
            if both := self._possible(cast.terms[0]).meet(self._possible(cast.result)):
                self._options[self._find(cast.terms[0])] = both

    def decide(self, term: Term, at: Location) -> str:
        options = self._possible(term)
        if not options.name and options.first not in PRIMITIVES:
            raise InputError(f"nothing says what type {describe(term)} has; write as(..., TYPE)", at)
        if (
            options.first == "float"
            and not options.has_floats
            and isinstance(term, Constant)
            and "number" not in self._fitting(term).kinds
        ):
            raise InputError(f"{term.value} is {self._found(term, _exactly(self._types.bases['number']))}", at)
        return options.name or options.first

    def _name_records(self, examples: dict[Hashable, Construct]) -> None:
        """Give a type of their own to the records that meet no declared one, as in `[x, y] != [1, 2]`."""
        branches = {}
        for record in self._records:
            if (root := self._find(record.result)) not in branches:
                name, branches[root] = self._types.add_record(record.at)
                self._options[root] = _RECORD._replace(name=name)
        for root, record in examples.items():
            bases = [self.decide(term, term.at) for term in record.terms]
            branches[root][RECORD] = [Column(f"field{number}", base, base) for number, base in enumerate(bases, 1)]

    def _unify_fields(self, record: Construct, other: Construct) -> None:
        if len(record.terms) != len(other.terms):
            raise InputError(
                f"this record has {len(record.terms)} field(s), but meets one of {len(other.terms)}", record.at
            )
        for term, twin in zip(record.terms, other.terms, strict=True):
            self._unify(term, twin, "the same field elsewhere", term.at)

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
                self._require(term, _exactly(self._types.bases[self._schema[name][number].base]), column, at)

    def _construct(self, goal: Construct) -> None:
        branch, at = goal.branch
        if branch in (NIL, RECORD):
            self._require(goal.result, _RECORD, "a record", at)
            self._records.append(goal)
        elif branch not in self._types.branches:
            raise InputError(f"unknown branch `${branch}`{suggest(branch, list(self._types.branches))}", at)
        else:
            self._require(goal.result, _exactly(self._types.branches[branch]), f"`${branch}`", at)
            self._fields(goal, self._types.branches[branch])

    def _fields(self, goal: Construct, base: BaseType) -> None:
        assert isinstance(base, Compound)
        owner, fields = f"${goal.branch.text}" if goal.branch.text else base.name, base.branches[goal.branch.text]
        check_arity(owner, [field.name for field in fields], len(goal.terms), goal.at)
        for term, field in zip(goal.terms, fields, strict=True):
            at = term.at if isinstance(term, Constant) else goal.at
            self._require(term, _exactly(self._types.bases[field.base]), f"field `{field.name}` of `{owner}`", at)

    def _cast(self, goal: Compute) -> None:
        base = self._types.base(goal.operator.result)
        self._require(goal.result, _exactly(base), "`as`", goal.at)
        self._require(
            goal.terms[0], _Options(frozenset(CAST.code)) if base.kind in CAST.code else _exactly(base), "`as`", goal.at
        )
        if isinstance(goal.terms[0], Constant) or base.kind == "float":
            self._casts.append(goal)

    def _apply(self, operator: Operator, terms: Sequence[Term], result: Variable | None, at: Location) -> None:
        user, parameters = f"`{operator.name}`", operator.parameters
        arities = operator.arities or range(len(parameters), len(parameters) + 1)
        if len(terms) not in arities:
            takes = " or ".join(map(str, arities)) if len(arities) < 3 else f"at least {arities[0]}"
            noun = "argument" if arities[-1] == 1 else "arguments"
            raise InputError(f"{user} takes {takes} {noun}, not {len(terms)}", at)
        typed = [(term, parameters[min(number, len(parameters) - 1)]) for number, term in enumerate(terms)]
        first = None
        for term, parameter in [*typed, (result, operator.result)] if result else typed:
            if parameter == T:
                first = first or term
                self._unify(term, first, describe(first), at)
                self._require(term, _Options(frozenset(operator.code)), user, at)
            elif parameter != ANY:
                self._require(term, _exactly(self._types.base(parameter)), user, at)

    def _require(self, term: Term, allowed: _Options, user: str, at: Location) -> None:
        if not (options := self._possible(term).meet(allowed)):
            raise InputError(
                f"wrong type: {user} takes {allowed}, but {describe(term)} is {self._found(term, allowed)}", at
            )
        self._options[self._find(term)] = options

    def _unify(self, term: Term, other: Hashable, described: str, at: Location) -> None:
        wanted = self._possible(other)
        if not (options := self._possible(term).meet(wanted)):
            raise InputError(
                f"wrong type: {described} is {wanted}, but {describe(term)} is {self._found(term, wanted)}", at
            )
        if (own := self._find(term)) != (root := self._find(other)):
            self._parents[own] = root
        self._options[root] = options

    def _found(self, term: Term, wanted: _Options) -> str:
        bits = self._types.word_size
        if not (isinstance(term, Constant) and isinstance(term.value, int) and not term.unsigned):
            return str(self._possible(term))
        if wanted.first not in INTEGERS or wanted.first in self._fitting(term).kinds:
            return str(self._possible(term))
        advice = "; --word-size 64 gives more" if bits == 32 and abs(term.value) >= 1 << 31 else ""
        if self._fitting(term).kinds.isdisjoint(INTEGERS):
            return f"too long, and does not fit in {bits} bits{advice}"
        return "negative" if term.value < 0 else f"too large for a signed {bits}-bit number{advice}"

    def _find(self, slot: Hashable) -> Hashable:
        while (parent := self._parents.get(slot, slot)) != slot:
            self._parents[slot] = self._parents.get(parent, parent)
            slot = parent
        return slot

    def _possible(self, slot: Hashable) -> _Options:
        root = self._find(slot)
        if root not in self._options and isinstance(root, Constant):
            self._options[root] = self._fitting(root)
        return self._options.get(root, _ANYTHING)

    def _fitting(self, constant: Constant) -> _Options:
        if isinstance(constant.value, str):
            return _exactly(self._types.bases["symbol"])
        kinds = set()
        for kind in ("unsigned",) if constant.unsigned else NUMERIC:
            try:
                self._types.bases[kind].accept(constant.value)
            except ValueError:
                continue
            kinds.add(kind)
        if not kinds or constant.value in (math.inf, -math.inf):
            raise InputError(f"{constant.value} does not fit in {self._types.word_size} bits", constant.at)
        return _Options(frozenset(kinds), has_floats=isinstance(constant.value, float))
