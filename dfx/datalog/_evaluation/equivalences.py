"""Equivalence relations, which are stored as their classes: n members take n rows, and not n².

The table has a row `(member, class)` for each member. An atom `same(a, b)` reads it twice: `same(a, c), same(b, c)`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from dfx.datalog._checking.clauses import Atom, Body, Fold, Goal, Variable, is_wildcard, no_solution, variables
from dfx.datalog._checking.relations import Relation
from dfx.datalog._core.plans import Plan, Step
from dfx.datalog._evaluation.runtime import Runtime
from dfx.datalog._evaluation.stores import Merger, Store


class EquivalenceStore(Store):
    def __init__(self, runtime: Runtime, relation: Relation) -> None:
        super().__init__(runtime, runtime.column_types(relation))
        self.merger = Merger(self.table, [1])
        self._counts = self.merger.struct

    @property
    def size(self) -> int:
        return int(self._counts.pairs)

    def listed(self) -> Store:
        pairs, (one, name, other) = Store(self.runtime, self.bases), range(3)
        steps = [
            Step("scan", (), [(0, one), (1, name)], self.table),
            Step("probe", [name], [(0, other)], self.table, self.table.index((1,))),
            Step("insert", [one, other], table=pairs.table),
        ]
        Plan(self.runtime.engine, steps, {}).run()
        pairs.table.publish()
        return pairs


def reading_classes(body: Iterable[Goal], stores: Mapping[str, Store]) -> Body:
    """`body` with each atom on an equivalence replaced by atoms on the table of its classes."""
    return tuple(each for goal in body for each in _replacement(goal, stores))


def _replacement(goal: Goal, stores: Mapping[str, Store]) -> Iterator[Goal]:
    if isinstance(goal, Fold):
        yield goal._replace(body=reading_classes(goal.body, stores))
    elif isinstance(goal, Atom) and isinstance(stores.get(goal.relation), EquivalenceStore):
        name = Variable("", goal.at, "unsigned")
        halves = tuple(Atom(goal.relation, (term, name), False, goal.at) for term in goal.terms)
        given = (variable for variable in variables(goal) if not is_wildcard(variable))
        yield from no_solution(halves, given, goal.at) if goal.negated else halves
    else:
        yield goal
