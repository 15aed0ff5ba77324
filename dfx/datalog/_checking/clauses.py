"""Rules, flattened into clauses: conjunctions of goals whose arguments are variables and constants."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import NamedTuple

from dfx._errors import InputError, Location
from dfx.datalog._syntax import tree as syntax
from dfx.datalog._syntax.tree import Cell, unsupported

MAX_ALTERNATIVES = 4096
MAX_GOALS = 300
WILDCARD = "_"

_OPPOSITES = {"=": "!=", "<": ">=", ">": "<=", "match": "!match", "contains": "!contains"}
_OPPOSITES |= {opposite: operator for operator, opposite in _OPPOSITES.items()}


class Variable:
    """One variable of one clause, equal only to itself. That of an intermediate result has no name."""

    __slots__ = ("at", "base", "name")

    def __init__(self, name: str, at: Location) -> None:
        self.name = name
        self.at = at
        self.base = "number"  # until the type checker says otherwise


class Constant(NamedTuple):
    value: Cell
    at: Location
    unsigned: bool = False


Term = Variable | Constant


class Atom(NamedTuple):
    relation: str
    terms: tuple[Term, ...]
    negated: bool
    at: Location
    places: tuple[Location, ...]  # of the arguments


class Test(NamedTuple):
    operator: str
    terms: tuple[Term, ...]
    at: Location


class Compute(NamedTuple):
    """`result = operator(terms)`. For the operator `as`, `type` is the type cast to."""

    operator: str
    terms: tuple[Term, ...]
    result: Variable
    at: Location
    type: syntax.Name | None = None


class Fold(NamedTuple):
    """An aggregate of `value` over each distinct binding of `counted`, given the outer variables `terms`."""

    operator: str
    terms: tuple[Variable, ...]
    result: Variable
    at: Location
    value: Term | None
    body: tuple[Goal, ...]
    counted: tuple[Variable, ...]


Goal = Atom | Test | Compute | Fold


class Clause(NamedTuple):
    head: Atom
    body: tuple[Goal, ...]


def variables(goal: Goal) -> list[Variable]:
    """The variables of `goal`, with repeats, leaving out those local to an aggregate."""
    found = [term for term in goal.terms if isinstance(term, Variable)]
    return [*found, goal.result] if isinstance(goal, Compute | Fold) else found


def walk(body: tuple[Goal, ...]) -> Iterator[Goal]:
    """The goals of `body`, also those inside aggregates."""
    for goal in body:
        yield goal
        if isinstance(goal, Fold):
            yield from walk(goal.body)


def flatten(rule: syntax.Rule) -> Iterator[Clause]:
    """One clause for each alternative of the rule's body."""
    for argument in rule.head.arguments:
        if isinstance(argument, syntax.Name) and argument.text == WILDCARD:
            raise InputError("`_` cannot stand in the head of a rule", argument.at)
    for conditions in _alternatives(rule.body, False, rule.head.at):
        scope = _Scope({}, [rule.head, *(condition for condition, _ in conditions)])
        scope.add(conditions)
        head = scope.atom(rule.head, False)
        if len(scope.goals) > MAX_GOALS:
            raise InputError(f"the rule has more than {MAX_GOALS} conditions and operations; split it", head.at)
        yield Clause(head, tuple(scope.goals))


_Conditions = list[tuple[syntax.Predicate | syntax.Constraint, bool]]  # each with whether it is negated


def _alternatives(formula: syntax.Formula, negated: bool, at: Location) -> list[_Conditions]:
    """The disjunctive normal form."""
    if isinstance(formula, syntax.Not):
        return _alternatives(formula.formula, not negated, at)
    if isinstance(formula, syntax.Predicate | syntax.Constraint):
        return [[(formula, negated)]]
    parts = [_alternatives(part, negated, at) for part in formula.parts]
    is_choice = isinstance(formula, syntax.Either) != negated
    if (sum(map(len, parts)) if is_choice else prod(map(len, parts))) > MAX_ALTERNATIVES:
        raise InputError(f"the rule has more than {MAX_ALTERNATIVES} alternatives; give some a relation", at)
    if is_choice:
        return [conditions for part in parts for conditions in part]
    return [[condition for conditions in choice for condition in conditions] for choice in product(*parts)]


_Node = syntax.Expression | syntax.Predicate | syntax.Constraint


def _names(node: _Node) -> Iterator[syntax.Name]:
    """The variables that `node` mentions outside aggregates."""
    if isinstance(node, syntax.Name):
        yield node
    elif isinstance(node, syntax.Cast):
        yield from _names(node.argument)
    elif isinstance(node, syntax.Constraint):
        yield from _names(node.left)
        yield from _names(node.right)
    elif isinstance(node, syntax.Call | syntax.Predicate):
        for argument in node.arguments:
            yield from _names(argument)


class _Scope:
    """The body of a clause or of an aggregate. A variable belongs to the outermost scope that mentions it."""

    def __init__(self, outer: dict[str, Variable], nodes: list[_Node]) -> None:
        self.goals: list[Goal] = []
        self.named = dict(outer)
        for node in nodes:
            for name in _names(node):
                if name.text not in self.named:
                    self.named[name.text] = Variable(name.text, name.at)

    def add(self, conditions: _Conditions) -> None:
        for condition, negated in conditions:
            if isinstance(condition, syntax.Predicate):
                self.goals.append(self.atom(condition, negated))
            else:
                operator = _OPPOSITES[condition.operator] if negated else condition.operator
                term = self._term_or_wildcard if operator == "=" else self.term
                self.goals.append(Test(operator, (term(condition.left), term(condition.right)), condition.at))

    def atom(self, predicate: syntax.Predicate, negated: bool) -> Atom:
        terms = tuple(map(self._term_or_wildcard, predicate.arguments))
        places = tuple(argument.at for argument in predicate.arguments)
        return Atom(predicate.relation, terms, negated, predicate.at, places)

    def term(self, expression: syntax.Expression) -> Term:
        if isinstance(expression, syntax.Literal):
            return Constant(*expression)
        if isinstance(expression, syntax.Name):
            if expression.text == WILDCARD:
                raise InputError("`_` can stand only for a whole argument of a relation", expression.at)
            return self.named[expression.text]
        result = Variable("", expression.at)
        if isinstance(expression, syntax.Call):
            terms = tuple(map(self.term, expression.arguments))
            self.goals.append(Compute(expression.operator, terms, result, expression.at))
        elif isinstance(expression, syntax.Cast):
            terms = (self.term(expression.argument),)
            self.goals.append(Compute("as", terms, result, expression.at, expression.type))
        else:
            self.goals.append(self._fold(expression, result))
        return result

    def _term_or_wildcard(self, expression: syntax.Expression) -> Term:
        if isinstance(expression, syntax.Name) and expression.text == WILDCARD:
            return Variable(WILDCARD, expression.at)
        return self.term(expression)

    def _fold(self, aggregate: syntax.Aggregate, result: Variable) -> Fold:
        at = aggregate.at
        alternatives = _alternatives(aggregate.body, False, at)
        if len(alternatives) > 1:
            raise unsupported("disjunctions inside an aggregate", at, "give the alternatives a relation")
        never = syntax.Constraint("=", syntax.Literal(0, at), syntax.Literal(1, at), at)
        conditions: _Conditions = alternatives[0] if alternatives else [(never, False)]
        nodes: list[_Node] = [condition for condition, _ in conditions]
        inner = _Scope(self.named, [*nodes, aggregate.value] if aggregate.value else nodes)
        inner.add(conditions)
        value = inner.term(aggregate.value) if aggregate.value else None
        if len(inner.goals) > MAX_GOALS:
            raise InputError(f"the aggregate has more than {MAX_GOALS} conditions and operations; split it", at)

        atoms = [goal for goal in inner.goals if isinstance(goal, Atom) and not goal.negated]
        mentioned = [variable for goal in inner.goals for variable in variables(goal)]
        mentioned = list(dict.fromkeys([*mentioned, value] if isinstance(value, Variable) else mentioned))
        outer = tuple(variable for variable in mentioned if self.named.get(variable.name) is variable)
        counted = [variable for variable in mentioned if variable.name not in ("", WILDCARD) and variable not in outer]
        if aggregate.operator == "count" or _reads_one_relation(atoms, inner.goals):
            counted += [variable for atom in atoms for variable in variables(atom) if variable.name == WILDCARD]
        return Fold(aggregate.operator, outer, result, at, value, tuple(inner.goals), tuple(counted))


def _reads_one_relation(atoms: list[Atom], goals: list[Goal]) -> bool:
    """Soufflé sums over the rows of a lone plain atom, but otherwise over the bindings of the named variables."""
    if len(atoms) != 1 or len(set(variables(atoms[0]))) < len(variables(atoms[0])):
        return False
    return not any(isinstance(goal, Fold) or (isinstance(goal, Compute) and goal.operator == "range") for goal in goals)
