"""Rules to clauses. Each nested expression becomes a goal, and each variable is given to its scope."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from dfx._errors import InputError
from dfx.datalog._checking.clauses import (
    Atom,
    Body,
    Clause,
    Compute,
    Constant,
    Construct,
    Fold,
    Goal,
    Term,
    Test,
    Variable,
    check_length,
    variables,
)
from dfx.datalog._checking.conjunctions import Conjunction, alternatives, bound_names
from dfx.datalog._checking.functors import Functors
from dfx.datalog._checking.lattices import LatticeColumns, read_lattice_columns
from dfx.datalog._operators import (
    AGGREGATES,
    ANY,
    AUTOINC,
    CAST,
    COMPARISONS,
    EQUALS,
    EXISTS,
    FUNCTIONS,
    INFIX,
    PREFIX,
    ROUND,
    SELECTORS,
    Operator,
)
from dfx.datalog._syntax import tree
from dfx.datalog._syntax.tree import WILDCARD, Expression, unsupported


class Flattener:
    def __init__(self, functors: Functors, lattices: LatticeColumns) -> None:
        self.functors, self.lattices = functors, lattices

    def clauses(self, rule: tree.Rule) -> Iterator[Clause]:
        """One clause for each alternative of the rule's body."""
        head, body, dominating, plans = rule
        for name in () if dominating else tree.names(head):
            if name.text == WILDCARD:
                raise InputError("`_` cannot stand in the head of a rule", name.at)
        for conditions in alternatives(body or tree.TRUE, head.at):
            if dominating:
                yield _subsumption(_Scope(self, None, {}, [(head, False), (dominating, False), *conditions], ()))
            else:
                scope = _Scope(self, None, {}, conditions, head.arguments)
                atom = scope.atom(head, False)
                check_length(len(scope.goals), head.at)
                yield Clause(atom, _ranked(scope, plans) if plans else tuple(scope.goals))


def _ranked(scope: _Scope, plans: Iterable[tuple[int, ...]]) -> Body:
    """The goals, with each atom's places in those `plans` that list every atom once."""
    numbers = range(1, len(scope.matched) + 1)
    orders = [order for order in plans if sorted(order) == list(numbers)]
    ranked = {
        id(atom): atom._replace(ranks=tuple(order.index(number) for order in orders))
        for number, atom in zip(numbers, scope.matched, strict=True)
    }
    return tuple(ranked.get(id(goal), goal) for goal in scope.goals)


def _subsumption(scope: _Scope) -> Clause:
    dominated, dominating = scope.matched[:2]
    if dominated.relation != dominating.relation:
        raise InputError("a subsumption rule compares two rows of the same relation", dominating.at)
    check_length(len(scope.goals), dominated.at)
    terms = (*dominated.terms, *dominating.terms)
    for term in terms:
        if isinstance(term, Variable) and term.name == WILDCARD:
            term.name = ""  # its value now matters
    differs = Operator("differs", {"": "rows_differ"}, (ANY,) * len(terms))
    rest = (goal for goal in scope.goals if goal is not dominated and goal is not dominating)
    return Clause(dominated._replace(), (dominated, dominating, Test(differs, terms, dominated.at), *rest), True)


class _Scope:
    """The body of a clause or of an aggregate, as `goals`. A name that is not `inherited` is a variable of its own."""

    def __init__(
        self,
        flattener: Flattener,
        outer: _Scope | None,
        inherited: Mapping[str, Variable],
        conditions: Conjunction,
        results: Iterable[Expression],
    ) -> None:
        self._flattener, self._inherited = flattener, inherited
        self._root: _Scope = outer._root if outer else self
        self._conditions = read_lattice_columns(conditions, inherited, flattener.lattices)
        self.goals: list[Goal] = []
        self.matched: list[Atom] = []  # the positive atoms that were written in it
        self.own: set[Variable] = set()
        self.named = dict(inherited)
        for node in (*results, *(condition for condition, _ in self._conditions)):
            for name in tree.names(node):
                if name.text not in self.named and name.text != WILDCARD:
                    self.named[name.text] = self._variable(name)
        for condition, negated in self._conditions:
            if isinstance(condition, tree.Predicate):
                self.goals.append(atom := self.atom(condition, negated))
                if not negated:
                    self.matched.append(atom)
            else:
                term = self._pattern if condition.operator == "=" else self.term
                terms = tuple(map(term, condition.arguments))
                self.goals.append(Test(COMPARISONS[condition.operator], terms, condition.at))

    def atom(self, predicate: tree.Predicate, negated: bool) -> Atom:
        terms = tuple(map(self._pattern, predicate.arguments))
        places = tuple(argument.at for argument in predicate.arguments)
        return Atom(predicate.relation.text, terms, negated, predicate.at, places)

    def term(self, expression: Expression) -> Term:
        at = expression.at
        if isinstance(expression, tree.Literal):
            return Constant(*expression)
        if isinstance(expression, tree.Name):
            if expression.text == WILDCARD:
                raise InputError("`_` can stand only for a whole argument of a relation, or for a field", at)
            return self.named[expression.text]
        if isinstance(expression, tree.Call):
            return self._call(expression)
        result = self._variable(tree.Name("", at))
        if isinstance(expression, tree.Construct):
            terms = tuple(map(self._pattern, expression.arguments))
            self.goals.append(Construct(expression.branch, terms, result, at))
        elif isinstance(expression, tree.Cast):
            cast = CAST._replace(result=self._flattener.functors.known_type(expression.type))
            self.goals.append(Compute(cast, (self._pattern(expression.argument),), result, at))
        else:
            self._aggregate(expression, result)
        return result

    def _pattern(self, expression: Expression) -> Term:
        return (
            self._variable(tree.Name(WILDCARD, expression.at))
            if tree.is_wildcard(expression)
            else self.term(expression)
        )

    def _variable(self, name: tree.Name) -> Variable:
        self.own.add(variable := Variable(*name))
        return variable

    def _call(self, call: tree.Call) -> Variable:
        name, arguments, at = call
        built_in = (PREFIX if len(arguments) == 1 else INFIX).get(name) or FUNCTIONS.get(name)
        operator = built_in or self._flattener.functors.operator(name, at)
        if operator is AUTOINC and self is not self._root:
            raise unsupported("`autoinc` counters inside an aggregate", at)
        # An aggregate is computed once for each binding of the outer variables, so the round must be one of those.
        scope = self._root if operator is ROUND else self
        result = scope._variable(tree.Name("", at))
        terms = tuple(map(self.term, arguments))
        scope.goals.append(Compute(operator, terms, result, at))
        return result

    @cached_property
    def _bound(self) -> set[str]:
        return bound_names(self._conditions, self._inherited)

    def _aggregate(self, aggregate: tree.Aggregate, result: Variable) -> None:
        """A variable that the aggregate's body binds is local if it is in the target, or takes the aggregate's value
        outside. If nothing outside binds it, it is a witness. Every other variable of the outer scope keeps its value.
        """
        name, target, _, at, _ = aggregate
        conditions, targets = _conjunction(aggregate), [target] if target else []
        given = bound_names(self._conditions, self._inherited, without=aggregate)
        given -= {name.text for name in tree.names(target)} if target else set()
        binds = bound_names(conditions, given) - given
        witnesses = binds & self.named.keys() - self._bound if name in SELECTORS else set()
        local = binds & self._bound
        for inner in _selectors(conditions):  # as in Soufflé, a witness can reach out of an aggregate around its own
            if reaching := bound_names(_conjunction(inner), ()) & self.named.keys() - self._bound - binds:
                local |= reaching
                self.term(inner)

        def inner_scope(hidden: set[str]) -> _Scope:
            inherited = {text: variable for text, variable in self.named.items() if text not in hidden}
            return _Scope(self._flattener, self, inherited, conditions, targets)

        initial = None
        if aggregate.initial:
            initial = self._variable(tree.Name("", at))
            self.goals.append(Test(EQUALS, (initial, self.term(aggregate.initial)), at))
        operator = (
            EXISTS if name == EXISTS.name else AGGREGATES.get(name) or self._flattener.functors.operator(name, at)
        )
        if operator.generates:
            raise InputError(f"`{name}` must give one value, to serve as an aggregate", at)
        self.goals.append(inner_scope(local | witnesses)._fold(operator, aggregate, result, initial))
        if witnesses and target:  # they range over the solutions of the body that give the aggregate's value
            again = inner_scope(local)
            is_best = Test(EQUALS, (again.term(target), result), at)
            self.goals += *again.goals, is_best
            self.own |= again.own
            check_length(len(self.goals), at)

    def _fold(self, operator: Operator, aggregate: tree.Aggregate, result: Variable, initial: Variable | None) -> Fold:
        """The aggregate that has this scope as its body."""
        target = self.term(aggregate.target) if aggregate.target else None
        check_length(len(self.goals), aggregate.at)
        mentioned = [initial, target, *(variable for goal in self.goals for variable in variables(goal))]
        outer = dict.fromkeys(each for each in mentioned if isinstance(each, Variable) and each not in self.own)
        counted = [variable for variable in self.named.values() if variable in self.own]
        if self._counts_rows():
            counted[:0] = (variable for atom in self.matched for variable in variables(atom) if variable in self.own)
        distinct = () if operator is EXISTS else tuple(dict.fromkeys(counted))
        return Fold(operator, tuple(outer), result, aggregate.at, target, tuple(self.goals), distinct, initial)

    def _counts_rows(self) -> bool:
        """Whether rows that differ only under a `_` count apart. Otherwise only the named variables tell them apart.

        As in Soufflé, they do only in a lone atom with no repeated variable.
        """
        if any(isinstance(goal, Fold) and goal.operator is not EXISTS for goal in self.goals):
            return False
        generates = any(isinstance(goal, Compute) and goal.operator.generates for goal in self.goals)
        atoms = [each for each, negated in self._conditions if isinstance(each, tree.Predicate) and not negated]
        if generates or len(atoms) != 1:
            return False
        names = [name.text for name in tree.names(atoms[0]) if name.text != WILDCARD]
        return len(set(names)) == len(names)


def _conjunction(aggregate: tree.Aggregate) -> Conjunction:
    at = aggregate.at
    found = alternatives(aggregate.body, at)
    if len(found) > 1:
        raise unsupported("disjunctions inside an aggregate", at, "give the alternatives a relation")
    return found[0] if found else [(tree.Constraint("=", (tree.Literal(0, at), tree.Literal(1, at)), at), False)]


def _selectors(conditions: Conjunction) -> Iterator[tree.Aggregate]:
    """The `min` and `max` aggregates that stand directly in `conditions`."""
    waiting = [argument for condition, _ in conditions for argument in condition.arguments]
    while waiting:
        if isinstance(expression := waiting.pop(), tree.Call | tree.Construct):
            waiting += expression.arguments
        elif isinstance(expression, tree.Aggregate) and expression.operator in SELECTORS:
            yield expression
