"""The order in which a clause's goals run.

It is chosen greedily: next comes the atom that is expected to give the fewest rows, going by a sample of its table as
that is now. If the result looks costly, each other atom is tried as the first, and the cheapest order wins.

A `.plan` decides the order of the atoms that multiply rows. In a recursion, a join always starts from the new rows, so
it follows the `.plan` that starts with their atom, if there is one.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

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
    connected,
    flowing_from,
    is_equation,
    is_wildcard,
    matched_variables,
    positive_atoms,
    variables,
    walk,
)
from dfx.datalog._checking.grounding import can_run, known_columns
from dfx.datalog._evaluation.context import Context
from dfx.datalog._operators import INFIX, ROUND
from dfx.datalog._types import INTEGERS, NUMERIC

# What to run next, best first. An operation that can fail waits for every condition that might guard it.
_FILTER, _COMPUTE, _JOIN, _HOST_LOOKUP, _GENERATE_KEY, _RISK_KEY, _PRODUCT, _GENERATE, _RISK, _LAST_RESORT = range(10)
_FOR_KEY = {_GENERATE: _GENERATE_KEY, _RISK: _RISK_KEY}  # the better rank of a goal whose result narrows a join

COSTLY = 100_000  # rows through the steps of a plan; below this, looking for a better one costs more than it gains
FEW_MATCHES = 8  # a sorted index would not narrow these
_INDEX_COST = 3  # of a row, in probes
_RANGE_EXPONENT = 0.4  # of n rows, two bounds are expected to leave n to this power
_PASS_RATE = 0.5  # of a condition
_AGGREGATE_ROWS = 2  # an aggregate costs more than a probe, so it follows those that are likely to drop rows
_PLUS, _MINUS = INFIX["+"], INFIX["-"]


class Bound(NamedTuple):
    """A comparison of an atom's `column` with a `term` that is known before the atom runs."""

    column: int
    term: Term
    is_strict: bool


class Bounds(NamedTuple):
    """What a sorted index can use: a bound from below, from above, or both. They may be on different columns."""

    lower: Bound | None
    upper: Bound | None

    @property
    def columns(self) -> set[int]:
        return {bound.column for bound in self if bound}


class Choice(NamedTuple):
    """A goal in its place in an order."""

    goal: Goal
    rows: float = 1
    """How many it is expected to give for each solution of the goals before it."""
    bounds: Bounds | None = None


def plan(
    body: Sequence[Goal], given: Iterable[Variable], wanted: Iterable[Term], context: Context, first: Atom | None = None
) -> list[Choice]:
    """The goals that can run, in order. The `given` variables have values already, and the `wanted` are the result."""
    planner = _Planner(body, set(given), wanted, context)
    written = _written_order(body, first)
    order, cost = planner.order(first, written)
    if cost > COSTLY and first is None and not written:
        for atom in positive_atoms(body):
            if atom.relation not in context.lookups and atom is not order[0].goal:
                order, cost = min((order, cost), planner.order(atom), key=lambda each: each[1])
    return order


def _written_order(body: Sequence[Goal], first: Atom | None) -> list[int]:
    """The positions of the atoms in the order of the `.plan` that applies, or none."""
    if first and 0 not in first.ranks:
        return []
    number = first.ranks.index(0) if first else 0
    ranks = {
        position: goal.ranks[number] for position, goal in enumerate(body) if isinstance(goal, Atom) and goal.ranks
    }
    return sorted(ranks, key=ranks.__getitem__)


class _Option(NamedTuple):
    rank: int
    choice: Choice


class _Planner:
    def __init__(self, body: Sequence[Goal], given: set[Variable], wanted: Iterable[Term], context: Context) -> None:
        self._body, self._given, self._context = body, given, context
        self._uses = Counter([*wanted, *[variable for goal in body for variable in variables(goal)]])
        stored = [atom for atom in positive_atoms(body) if atom.relation not in context.lookups]
        self._stored = flowing_from(matched_variables(stored), body)
        self._orderings = [goal for goal in body if isinstance(goal, Test) and _is_ordering(goal)]

    def order(self, first: Atom | None, written: Sequence[int] = ()) -> tuple[list[Choice], float]:
        """An order, and how many rows it is expected to move."""
        bound, order, rows, cost = set(self._given), list[Choice](), 1.0, 0.0
        waiting = dict(enumerate(self._body))
        options: dict[int, _Option | None] = {}  # until more of a goal's variables are bound
        while waiting:
            for position in waiting.keys() - options.keys():
                options[position] = self._option(waiting[position], bound)
            if first and not order:
                position = next(position for position, goal in waiting.items() if goal is first)
            elif (best := self._best(options, waiting.values(), bound)) is not None:
                position = best
                if best in written and (option := options[best]) and option.rank != _FILTER:
                    position = next(each for each in written if options.get(each))
            else:
                break
            del waiting[position]
            option = options.pop(position)
            assert option
            order.append(choice := option.choice)
            cost += rows + self._index_cost(choice.goal, bound)
            rows *= choice.rows
            if new := set(variables(choice.goal)) - bound:
                bound |= new
                for position, goal in waiting.items():
                    if not new.isdisjoint(variables(goal)) or (self._orderings and isinstance(goal, Atom)):
                        del options[position]
        return order, cost + rows

    def _best(self, options: dict[int, _Option | None], waiting: Collection[Goal], bound: set[Variable]) -> int | None:
        """The position of the goal to run next, or None if none can run."""
        ranked = [(option.rank, option.choice.rows, position) for position, option in options.items() if option]
        if not ranked:
            return None
        if min(ranked)[0] >= _JOIN and any(rank in _FOR_KEY for rank, _, _ in ranked):
            keys = _join_keys(waiting, bound)
            for number, (rank, rows, position) in enumerate(ranked):
                goal = self._body[position]
                if rank in _FOR_KEY and isinstance(goal, Compute | Fold) and goal.result in keys:
                    ranked[number] = _FOR_KEY[rank], rows, position
        if min(ranked)[0] == _JOIN:  # a small product, or a narrow range, may beat a join with many matches
            ranked = [
                (_JOIN, rows if rank == _JOIN else 2 * rows, position)
                for rank, rows, position in ranked
                if rank in (_JOIN, _PRODUCT)
            ]
        return min(ranked)[2]

    def _option(self, goal: Goal, bound: set[Variable]) -> _Option | None:
        """The rank of `goal` and how it would run, or None if it cannot run yet."""
        if not can_run(goal, bound, self._context.hosts):
            return self._backwards(goal, bound)
        if isinstance(goal, Atom):
            return self._atom(goal, bound)
        if isinstance(goal, Test):
            is_filter = len(known_columns(goal, bound)) == len(goal.terms)
            return _Option(_FILTER, Choice(goal, _PASS_RATE if is_filter else 1))
        if isinstance(goal, Construct):
            return _Option(_FILTER if goal.result in bound else _COMPUTE, Choice(goal))
        if isinstance(goal, Fold):
            if self._is_harmless(goal):
                return _Option(_JOIN, Choice(goal, _AGGREGATE_ROWS))
            return _Option(_GENERATE, Choice(goal))
        if can_fail(goal):
            return _Option(_RISK, Choice(goal))
        return _Option(_GENERATE if goal.operator.generates and goal.result not in bound else _COMPUTE, Choice(goal))

    def _backwards(self, goal: Goal, bound: set[Variable]) -> _Option | None:
        """A way to run `goal` before all its arguments are known."""
        if isinstance(goal, Construct) and goal.result in self._stored and not bound.isdisjoint(goal.terms):
            # A record that an atom will match exists already, so it can be looked up by the fields that are known.
            fields = tuple(number + 1 for number in sorted(known_columns(goal, bound)))
            records = self._context.runtime.records[goal.result.base]
            return _Option(_PRODUCT, Choice(goal, records.estimate((0, *fields))))
        if isinstance(goal, Compute) and goal.result in bound and (inverse := _solved(goal, bound)):
            return _Option(_COMPUTE, Choice(inverse)) if inverse.result in self._stored else None
        return None

    def _atom(self, atom: Atom, bound: set[Variable]) -> _Option:
        free = [term for term in atom.terms if isinstance(term, Variable) and term not in bound]
        if lookup := self._context.lookups.get(atom.relation):
            rank = _HOST_LOOKUP if lookup.can_answer(known_columns(atom, bound)) else _LAST_RESORT
            return _Option(rank, Choice(atom, 1 + sum(not is_wildcard(term) for term in free)))
        if atom.negated or all(self._uses[term] == 1 for term in free):
            return _Option(_FILTER, Choice(atom, _PASS_RATE * 1.1))  # after the comparisons, which are cheaper
        rows, bounds = _expected_rows(atom, bound, self._context), None
        if self._orderings and rows > FEW_MATCHES and (bounds := self._bounds(atom, bound)):
            rows = rows**_RANGE_EXPONENT if bounds.lower and bounds.upper else rows / 3
        return _Option(_PRODUCT if bound.isdisjoint(atom.terms) else _JOIN, Choice(atom, rows, bounds))

    def _bounds(self, atom: Atom, bound: set[Variable]) -> Bounds | None:
        """The best pair of bounds that a sorted index can use. Constants alone are not worth sorting for."""
        lowers: list[Bound] = []
        uppers: list[Bound] = []
        for test in self._orderings:
            lesser, greater = test.terms if test.operator.name[0] == "<" else test.terms[::-1]
            for found, own, other in ((uppers, lesser, greater), (lowers, greater, lesser)):
                if own in atom.terms and own not in bound and (other in bound or isinstance(other, Constant)):
                    found.append(Bound(atom.terms.index(own), other, "=" not in test.operator.name))
        options = [Bounds(lower, upper) for lower in lowers for upper in uppers if lower.term.base == upper.term.base]
        options += [Bounds(lower, None) for lower in lowers]
        options += [Bounds(None, upper) for upper in uppers]

        def merit(bounds: Bounds) -> tuple[int, bool]:
            return sum(each.term in bound for each in bounds if each), len(bounds.columns) == 1

        best = max(options, key=merit, default=None)
        return best if best and merit(best)[0] else None

    def _index_cost(self, goal: Goal, bound: set[Variable]) -> float:
        """A plan with given variables runs for many values of them, and builds its indexes only once."""
        if self._given or not isinstance(goal, Atom) or goal.relation in self._context.lookups:
            return 0
        table, key = self._context.stores[goal.relation].table, tuple(sorted(known_columns(goal, bound)))
        return len(table) * _INDEX_COST if 0 < len(key) < table.arity and not table.has_index(key) else 0

    def _is_harmless(self, fold: Fold) -> bool:
        """Whether it may be computed for values that a later goal rejects."""
        return not fold.operator.can_fail and not any(
            can_fail(goal)
            or (isinstance(goal, Compute) and goal.operator.generates)
            or (isinstance(goal, Atom) and goal.relation in self._context.lookups)
            or (isinstance(goal, Fold) and goal.operator.can_fail)
            for goal in walk(fold.body)
        )


def _expected_rows(atom: Atom, bound: set[Variable], context: Context) -> float:
    table = context.stores[atom.relation].table
    constants = {number: term for number, term in enumerate(atom.terms) if isinstance(term, Constant)}
    key = (*constants, *[number for number, term in enumerate(atom.terms) if term in bound])
    return table.estimate(key, tuple(map(context.runtime.word, constants.values())))


def _is_ordering(test: Test) -> bool:
    return test.operator.name[0] in "<>" and test.terms[0].base in NUMERIC


def _solved(goal: Compute, bound: set[Variable]) -> Compute | None:
    """A sum or difference of integers, solved for its one unknown operand. Wrapping around makes that exact."""
    if goal.operator not in (_PLUS, _MINUS) or goal.result.base not in INTEGERS:
        return None
    (left, right), known = goal.terms, known_columns(goal, bound)
    if known == {1} and isinstance(left, Variable):
        return Compute(_MINUS if goal.operator is _PLUS else _PLUS, (goal.result, right), left, goal.at)
    if known == {0} and isinstance(right, Variable):
        return Compute(_MINUS, (goal.result, left) if goal.operator is _PLUS else (left, goal.result), right, goal.at)
    return None


def _join_keys(waiting: Collection[Goal], bound: set[Variable]) -> set[Variable]:
    """The unbound variables whose values would narrow the search of some atom, directly or through other goals."""
    keys = matched_variables(waiting) - bound
    links = [goal for goal in waiting if not isinstance(goal, Atom)]
    while more := {
        variable
        for goal in links
        if not keys.isdisjoint(_narrowed_by(goal))
        for variable in variables(goal)
        if variable not in keys and variable not in bound
    }:
        keys |= more
    return keys


def _narrowed_by(goal: Test | Compute | Construct | Fold) -> Sequence[Term]:
    """The terms that `goal` gives a value or a bound, once its others are known."""
    if isinstance(goal, Test):
        return goal.terms if is_equation(goal) or _is_ordering(goal) else ()
    return variables(goal) if isinstance(goal, Construct) else [goal.result]


def can_fail(goal: Goal) -> bool:
    if not isinstance(goal, Compute | Test) or not goal.operator.can_fail:
        return False
    if goal.operator.name in ("/", "%"):
        divisor = goal.terms[1]
        return divisor.base != "float" and not (isinstance(divisor, Constant) and divisor.value)
    return not (goal.operator.name.startswith("to_") and goal.terms[0].base in NUMERIC)


def safe_tests(body: Iterable[Goal]) -> list[Goal]:
    return [goal for goal in body if isinstance(goal, Test) and not can_fail(goal)]


def detached(clause: Clause) -> Iterator[list[Goal]]:
    """The groups of goals that share no variable with the head or the rest: all that matters is whether they hold."""
    for goals in connected((clause.head, *clause.body)):
        computed = [goal for goal in goals if isinstance(goal, Compute)]
        if not (
            any(goal is clause.head for goal in goals)
            or any(can_fail(goal) or goal.operator is ROUND for goal in computed)
        ):
            yield goals
