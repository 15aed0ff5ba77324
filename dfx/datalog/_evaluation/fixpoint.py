"""Semi-naive evaluation of one stratum.

Round 0 takes the given rows and runs the clauses that are not recursive. In each later round, a clause runs once for
each of its recursive atoms, which reads only the rows that the round before has added. These are Soufflé's rounds.
"""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import NamedTuple, Protocol

from dfx.datalog._checking.clauses import Atom, Clause, Compute, atoms, positive_atoms, variables
from dfx.datalog._checking.grounding import is_counter, runnable
from dfx.datalog._checking.relations import Columns, Relation
from dfx.datalog._checking.strata import is_recursive
from dfx.datalog._evaluation.context import Context
from dfx.datalog._evaluation.effort import NEW_GROUP, NO_GROWTH, Effort, invents_values
from dfx.datalog._evaluation.groups import Groups, Layout, regroup
from dfx.datalog._evaluation.joins import Join, compile_join, compile_search
from dfx.datalog._evaluation.lattices import lattice_store
from dfx.datalog._evaluation.layouts import best_layout, passed_columns
from dfx.datalog._evaluation.planner import detached, plan
from dfx.datalog._evaluation.runtime import MAX_TUPLES, Excess, LimitError, Runtime
from dfx.datalog._evaluation.stores import ChoiceStore, EquivalenceStore, LatticeStore, Store
from dfx.datalog._relations import Row

_FIRST_REPLAN = 1000  # below this many rows, any join order costs less than compiling another

_Deltas = list[tuple[str, Groups]]
_Target = tuple[str, int]
"""Where derived rows wait for the end of the round: one place for a relation, or one for each rule that competes."""


class Given(NamedTuple):
    """The rows of a relation that no rule derives."""

    facts: Sequence[Row]
    inputs: Sequence[Row]


class Observer(Protocol):
    def derived(self, name: str, store: Store, rows: Groups, round: int) -> None:
        """Rules have derived `rows`, which are about to be merged."""

    def added(self, name: str, store: Store, rows: Groups, round: int) -> None:
        """The round has ended, and `rows` are new."""


def new_store(relation: Relation, runtime: Runtime) -> Store:
    if relation.is_equivalence:
        return EquivalenceStore()
    if relation.lattices:
        return lattice_store(relation, runtime)
    if relation.choice_domains:
        order = runtime.scan_order(runtime.column_types(relation))
        return ChoiceStore(len(relation.columns), relation.choice_domains, order, relation.has_subsumptions)
    return Store(Layout.by_last(len(relation.columns)), relation.has_subsumptions)


class Fixpoint:
    """Everything below the stratum must be in `context`. An `allowance` of rows also limits the work."""

    def __init__(
        self, context: Context, relations: Sequence[Relation], allowance: int | None, observer: Observer | None
    ) -> None:
        self._relations = {relation.name: relation for relation in relations}
        self._stores = {relation.name: new_store(relation, context.runtime) for relation in relations}
        self._context = context.with_stores(self._stores)
        self._limit, self._observer = min(allowance or sys.maxsize, context.runtime.max_tuples), observer
        self._ceilings: dict[str, int] = {}
        self._largest = dict.fromkeys(self._stores, 0)  # the size that each store has had at most
        self._replan_at = dict.fromkeys(self._stores, _FIRST_REPLAN)
        self._clauses: list[Clause] = []
        self._subsumptions: list[Clause] = []
        self._readers: dict[str, list[tuple[_Target, Join]]] = {}
        self._chosen: dict[tuple[int, int], Join] = {}  # by the clause and its delta, until the next replanning
        self._compiled: dict[tuple[int, ...], Join] = {}  # by the order too
        self._effort = Effort(allowance) if allowance else None

    def run(self, given: Callable[[str], Given]) -> dict[str, Store]:
        try:
            self._prepare(given)
            self._iterate(self._first_round())
        except Excess as excess:
            raise self._overflow(list(self._stores), str(excess)) from None
        finally:
            self._context.runtime.round = 0
        return self._stores

    def _prepare(self, given: Callable[[str], Given]) -> None:
        for name, store in self._stores.items():
            store.load(*given(name))
            self._ceilings[name] = store.weight + self._limit
            for clause in filter(None, map(self._simplified, self._relations[name].clauses)):
                (self._subsumptions if clause.is_subsumption else self._clauses).append(clause)
        # Where a row can replace another, the number of rows says nothing of how long it goes on.
        replaces = any(store.loses_rows for store in self._stores.values())
        may_go_on = is_recursive if replaces else invents_values
        if any(may_go_on(clause, self._stores) for clause in self._clauses):
            # A low limit on tuples says nothing of how much work an honest program needs.
            self._effort = self._effort or Effort(max(self._limit, MAX_TUPLES))

    def _first_round(self) -> _Deltas:
        derived: dict[_Target, Groups] = {}
        for clause in self._clauses:
            if not is_recursive(clause, self._stores):
                self._count(clause)
                self._join(clause, None)({}, derived.setdefault(self._target(clause), defaultdict(set)))
        self._merge(derived, 0)
        for store in self._stores.values():
            if isinstance(store, LatticeStore):
                store.is_in_recursion = True
        return [(name, store.groups) for name, store in self._stores.items() if store.size]

    def _iterate(self, deltas: _Deltas) -> None:
        stores, readers, runtime = self._stores, self._readers, self._context.runtime
        limited = [
            (stores[name], each.size_limit) for name, each in self._relations.items() if each.size_limit is not None
        ]
        while deltas:
            if self._subsumptions:
                deltas = self._subsume(deltas)
            for name, delta in deltas:
                if self._observer:
                    self._observer.added(name, stores[name], delta, runtime.round)
                if stores[name].size > self._replan_at[name]:
                    self._replan(name, deltas)
            if limited and any(store.size >= limit for store, limit in limited):
                return
            runtime.round += 1
            derived: dict[_Target, Groups] = {}
            for name, delta in deltas:
                if name not in readers:
                    readers[name] = [
                        (self._target(clause), self._join(clause, atom))
                        for clause in self._clauses
                        for atom in positive_atoms(clause.body)
                        if atom.relation == name
                    ]
                for target, join in readers[name]:
                    if target not in derived:
                        derived[target] = defaultdict(set)
                    join(delta, derived[target])
            deltas = self._merge(derived, runtime.round)

    def _merge(self, derived: Mapping[_Target, Groups], round: int) -> _Deltas:
        deltas = []
        for (name, _), rows in sorted(derived.items()) if len(derived) > 1 else derived.items():
            store = self._stores[name]
            if self._observer:
                self._observer.derived(name, store, rows, round)
            if delta := store.merge(rows):
                deltas.append((name, delta))
                if store.size > self._ceilings[name] and store.weight > self._ceilings[name]:
                    raise self._too_large(name)
                if self._effort:
                    self._effort.left -= len(delta) * NEW_GROUP + (store.size <= self._largest[name]) * NO_GROWTH
                    self._largest[name] = max(self._largest[name], store.size)
        return deltas

    def _subsume(self, deltas: _Deltas) -> _Deltas:
        """Drop the new rows that any row dominates, and then the old rows that a remaining new one dominates."""
        for atoms_read in (slice(1), slice(1, None)):
            dominated: dict[str, Groups] = defaultdict(lambda: defaultdict(set))
            for clause in self._subsumptions:
                for atom in positive_atoms(clause.body)[atoms_read]:
                    for name, delta in deltas:
                        if name == atom.relation:
                            self._join(clause, atom)(delta, dominated[clause.head.relation])
            deltas = [
                (name, _without(delta, dominated[name]) if dominated.get(name) else delta) for name, delta in deltas
            ]
            for name, rows in dominated.items():
                self._stores[name].remove(rows)
            if not self._context.runtime.round:  # every row was new
                break
        return [(name, delta) for name, delta in deltas if delta]

    def _replan(self, name: str, deltas: _Deltas) -> None:
        """The relation has grown fourfold, so another join order or layout may now be better."""
        store = self._stores[name]
        self._replan_at[name] = store.size * 4
        self._readers.clear()
        self._chosen.clear()
        if self._relations[name].is_plain:
            position = next(number for number, (each, _) in enumerate(deltas) if each == name)
            delta = deltas[position][1]
            if (layout := best_layout(store.layout, delta, self._passed[name])) != store.layout:
                deltas[position] = name, regroup(delta, store.layout, layout)
                store.change_layout(layout)
                self._compiled.clear()

    @cached_property
    def _passed(self) -> dict[str, list[Columns]]:
        return passed_columns(self._clauses, self._stores)

    def _target(self, clause: Clause) -> _Target:
        """As in Soufflé, an earlier rule gets the first choice."""
        name = clause.head.relation
        return name, self._clauses.index(clause) if self._relations[name].choice_domains else 0

    def _simplified(self, clause: Clause) -> Clause | None:
        """`clause` without the parts that can be decided once for all its rows, or None if one of those fails."""
        decided: set[int] = set()
        for goals in () if any(map(is_counter, clause.body)) else detached(clause):
            reads = {atom.relation for atom in atoms(goals)}
            if reads and reads.isdisjoint(self._stores):
                if next(compile_search(self._context, goals, [], [])(), None) is None:
                    return None
                decided.update(map(id, goals))
        return clause._replace(body=tuple(goal for goal in clause.body if id(goal) not in decided))

    def _count(self, clause: Clause) -> None:
        """Number the solutions in sorted order, so that `autoinc()` gives the same rows in every run."""
        runtime = self._context.runtime
        for counter in filter(is_counter, clause.body):
            assert isinstance(counter, Compute)
            rest = runnable([goal for goal in clause.body if not is_counter(goal)], set(), self._context.hosts)
            solutions = runtime.collect(compile_search(self._context, rest, [], counter.terms)(), counter.at)
            order = runtime.scan_order([runtime.bases[term.base] for term in counter.terms])
            runtime.count(counter.result, sorted(solutions, key=order))

    def _join(self, clause: Clause, delta: Atom | None) -> Join:
        if (version := (id(clause), id(delta))) not in self._chosen:
            rest = [goal for goal in clause.body if goal is not delta]
            order = plan(rest, variables(delta) if delta else [], self._context)
            if (key := (*version, *map(id, order))) not in self._compiled:
                name = clause.head.relation
                audit = (lambda out: sys.maxsize) if clause.is_subsumption else partial(self._audit, name)
                self._compiled[key] = compile_join(
                    self._context, clause.head, delta, order, self._limit, audit, self._effort
                )
            self._chosen[version] = self._compiled[key]
        return self._chosen[version]

    def _audit(self, name: str, out: Groups) -> int:
        """Stop a single round that goes past the limit; else say how much it may add before it asks again."""
        store = self._stores[name]
        if (room := self._ceilings[name] - store.weight - store.prune(out)) < 0:
            raise self._too_large(name)
        return max(room, self._limit // 4)

    def _too_large(self, name: str) -> LimitError:
        return self._overflow([name], f"grew past the limit of {self._limit:,} tuples")

    def _overflow(self, names: list[str], excess: str) -> LimitError:
        """The error for going past a limit, at the rule for one of `names` that is most likely to blame."""
        clauses = [clause for name in names for clause in self._relations[name].clauses]
        worst = max(clauses, key=lambda each: (invents_values(each, self._stores), is_recursive(each, self._stores)))
        message = f"`{worst.head.relation}` {excess}; if its rules do end, raise the limit with --max-tuples"
        return LimitError(message, worst.head.at)


def _without(rows: Groups, removed: Groups) -> Groups:
    return {key: left for key, values in rows.items() if (left := values - removed[key] if key in removed else values)}
