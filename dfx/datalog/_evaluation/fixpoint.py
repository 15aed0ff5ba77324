"""Semi-naive evaluation of one stratum.

Round 0 takes the given rows and runs the clauses that are not recursive. In each later round, a clause runs once for
each of its recursive atoms, which reads only the rows that the round before has added. These are Soufflé's rounds. The
core runs them (rounds.c), and calls back here for plans.
"""

from __future__ import annotations

import ctypes
from array import array
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from dfx.datalog._checking.clauses import Atom, Clause, Compute, atoms, positive_atoms
from dfx.datalog._checking.grounding import is_counter, runnable
from dfx.datalog._checking.relations import Relation
from dfx.datalog._checking.strata import is_recursive
from dfx.datalog._core.engine import Function, Stopped, address, sizes
from dfx.datalog._core.library import UNLIMITED, C
from dfx.datalog._core.plans import Plan
from dfx.datalog._core.tables import Table
from dfx.datalog._evaluation.choices import ChoiceStore, with_choice_tests
from dfx.datalog._evaluation.context import Context
from dfx.datalog._evaluation.equivalences import EquivalenceStore, reading_classes
from dfx.datalog._evaluation.joins import Search, compile_join
from dfx.datalog._evaluation.lattices import LatticeStore, with_subsumption_as_lattice
from dfx.datalog._evaluation.limits import LimitError, invents_values
from dfx.datalog._evaluation.passengers import Groups, find_groups
from dfx.datalog._evaluation.planner import Choice, detached, plan
from dfx.datalog._evaluation.runtime import Runtime
from dfx.datalog._evaluation.stores import Given, Merger, Store

WORTH_PLANNING = 200_000  # less work than this takes less time than making a plan
REPLAN_GROWTH = 4
_WORK_PER_ALLOWED_ROW = 200


class Observer(Protocol):
    def derived(self, name: str, rows: Store, round: int) -> None:
        """Rules have derived `rows`, which a lattice or an equivalence is about to merge."""

    def added(self, name: str, store: Store, round: int) -> None:
        """The round has ended, and `store` has new rows."""


class _Version(NamedTuple):
    """A clause in which the atom `delta` reads only the new rows."""

    clause: Clause
    delta: Atom
    phase: int
    others: list[Atom]
    """Its other atoms on the stratum."""
    reads: array[int]
    replan_at: array[int]


def new_store(relation: Relation, runtime: Runtime) -> Store:
    if relation.is_equivalence:
        return EquivalenceStore(runtime, relation)
    if relation.lattices:
        return LatticeStore(runtime, relation)
    if relation.choice_domains:
        return ChoiceStore(runtime, relation)
    return Store(runtime, runtime.column_types(relation))


class Fixpoint:
    """Everything below the stratum must be in `context`. An `allowance` of rows also limits the work."""

    def __init__(
        self, context: Context, relations: Sequence[Relation], allowance: int | None, observer: Observer | None
    ) -> None:
        self._runtime, self._observer, self._allowance = context.runtime, observer, allowance
        relations = [with_subsumption_as_lattice(relation) for relation in relations]
        self._relations = {relation.name: relation for relation in relations}
        self._stores = {relation.name: new_store(relation, context.runtime) for relation in relations}
        self._context = context.with_stores(self._stores)
        self._limits = self._runtime.limits
        if allowance:
            tuples = min(allowance, self._limits.tuples or allowance)
            self._limits = self._limits._replace(tuples=tuples, work=allowance * _WORK_PER_ALLOWED_ROW)
        self._choices = [store for store in self._stores.values() if isinstance(store, ChoiceStore)]
        self._dominated = {
            name: Table(self._runtime.engine, len(relation.columns))
            for name, relation in self._relations.items()
            if relation.has_subsumptions
        }
        self._offered = {  # an observer sees what is derived for these before they merge it
            name: Store(self._runtime, store.bases) for name, store in self._stores.items() if observer and store.merger
        }
        self._clauses: list[Clause] = []
        self._running: Clause | None = None  # in round 0
        self._plans: dict[int, tuple[list[Any], Plan]] = {}  # for each version, with what decides its steps

    def run(self, given: Callable[[str], Given]) -> dict[str, Store]:
        engine = self._runtime.engine.struct
        self._runtime.watch.describe = self._describe
        try:
            self._prepare(given)
            if self._allowance:
                engine.max_work = engine.work + self._limits.work
            self._first_round()
            if not self._allowance and self._may_never_end():
                engine.max_work = engine.work + self._limits.work
            if groups := self._groups():
                groups.keep_representatives()
            self._later_rounds()
            if groups:
                groups.copy_for_the_rest()
        except Stopped as stop:
            raise self._overflow(stop) from None
        finally:
            engine.round, engine.max_work, self._runtime.watch.describe = 0, UNLIMITED, None
        for store in self._stores.values():
            store.finish()
        return self._stores

    def _prepare(self, given: Callable[[str], Given]) -> None:
        for name, store in self._stores.items():
            relation = self._relations[name]
            store.load(given(name))
            if self._limits.tuples is not None:
                counted = _counted_table(store)
                counted.struct.limit = len(counted) + self._limits.tuples + 1
            for written in relation.clauses:
                self._running = written
                if clause := self._simplified(written):
                    self._count(clause)
                    clause = clause._replace(body=reading_classes(clause.body, self._context.stores))
                    self._clauses.append(clause := with_choice_tests(clause, relation.choice_domains))
                    self._target(clause)

    def _first_round(self) -> None:
        for clause in self._clauses:
            if not is_recursive(clause, self._stores):
                self._running = clause
                order = plan(clause.body, (), clause.head.terms, self._context)
                self._compile(clause, order, {}).run()
        self._running = None

    def _groups(self) -> Groups | None:
        """The groups of rows that go through the recursion alike. An observer must see every row's own rounds."""
        (name, relation), *others = self._relations.items()
        recursive = [clause for clause in self._clauses if is_recursive(clause, self._stores)]
        if others or self._observer or not recursive or not relation.is_plain or relation.size_limit is not None:
            return None
        self._stores[name].table.publish()
        return find_groups(self._stores[name], recursive)

    def _later_rounds(self) -> None:
        engine, versions = self._runtime.engine, self._versions()
        members = (C.Member * len(self._stores))(*map(self._member, self._stores))
        structs = (C.Version * len(versions))(*map(self._version_struct, versions))
        planner = Function(engine, lambda request: self._replan(request.count, versions, structs))
        before_merge, after_merge = Function(engine, self._before_merge), Function(engine, self._after_merge)
        stratum = C.Stratum(
            engine=engine.address,
            members=ctypes.addressof(members),
            member_count=len(members),
            versions=ctypes.addressof(structs),
            version_count=len(structs),
            planner=planner.number,
            worth_planning=WORTH_PLANNING,
            before_merge=before_merge.number if self._choices or self._offered else 0,
            after_merge=after_merge.number if self._observer else 0,
        )
        engine.call("dfx_run_stratum", ctypes.addressof(stratum))

    def _member(self, name: str) -> Any:
        store, size_limit = self._stores[name], self._relations[name].size_limit
        return C.Member(
            table=store.table.address,
            merger=store.merger.address if store.merger else 0,
            dominated=self._dominated[name].address if name in self._dominated else 0,
            size_limit=UNLIMITED if size_limit is None else size_limit,
        )

    def _versions(self) -> list[_Version]:
        versions = []
        for clause in self._clauses:
            recursive = [atom for atom in positive_atoms(clause.body) if atom.relation in self._stores]
            for delta in recursive:
                phase = C.DERIVE
                if clause.is_subsumption:
                    phase = C.DROP_NEW_ROWS if delta is recursive[0] else C.DROP_OLD_ROWS
                others = [atom for atom in recursive if atom is not delta]
                reads = sizes([self._stores[atom.relation].table.address for atom in others])
                versions.append(_Version(clause, delta, phase, others, reads, sizes([0] * len(others))))
        return versions

    def _version_struct(self, version: _Version) -> Any:
        return C.Version(
            phase=version.phase,
            delta=self._stores[version.delta.relation].table.address,
            reads=address(version.reads),
            replan_at=address(version.replan_at),
            read_count=len(version.reads),
        )

    def _replan(self, number: int, versions: Sequence[_Version], structs: Any) -> None:
        clause, delta, phase, others, _, replan_at = versions[number]
        for position, atom in enumerate(others):
            replan_at[position] = len(self._stores[atom.relation].table) * REPLAN_GROWTH
        order = plan(clause.body, (), clause.head.terms, self._context, delta)
        shape = [(choice.goal, choice.bounds, int(choice.rows).bit_length() // 2) for choice in order[1:]]
        if number in self._plans and self._plans[number][0] == shape:
            return
        rows = {id(delta): C.NEW_ROWS}
        if phase == C.DERIVE:  # a solution with several new rows is found by the version of the first
            earlier = clause.body[: next(place for place, goal in enumerate(clause.body) if goal is delta)]
            rows |= {id(atom): C.OLD_ROWS for atom in positive_atoms(earlier) if atom.relation in self._stores}
        self._plans[number] = shape, self._compile(clause, order, rows)
        structs[number].plan = self._plans[number][1].address

    def _compile(self, clause: Clause, order: Sequence[Choice], rows: dict[int, int]) -> Plan:
        compiled = compile_join(self._context, clause.head, order, rows, self._target(clause))
        if self._runtime.profile and not self._observer:
            new = next((choice.goal for choice in order if rows.get(id(choice.goal)) == C.NEW_ROWS), None)
            self._runtime.profile.add(clause.head, [choice.goal for choice in order], new, compiled.struct)
        return compiled

    def _target(self, clause: Clause) -> Table | Merger:
        name = clause.head.relation
        if clause.is_subsumption:
            return self._dominated[name]
        return self._offered[name].table if name in self._offered else self._stores[name].target(clause)

    def _before_merge(self, request: Any) -> None:
        for choice in self._choices:
            choice.choose()
        for name, offered in self._offered.items():
            store = self._stores[name]
            if self._observer and store.merger and offered.size:
                self._observer.derived(name, offered, self._runtime.engine.struct.round)
                store.merger.absorb(offered.table)
                offered.table.clear()

    def _after_merge(self, request: Any) -> None:
        for name, store in self._stores.items():
            if self._observer and store.table.struct.old < store.table.struct.visible:
                self._observer.added(name, store, self._runtime.engine.struct.round)

    def _simplified(self, clause: Clause) -> Clause | None:
        """`clause` without the parts that can be decided once for all its rows, or None if one of those fails."""
        decided: set[int] = set()
        for goals in () if any(map(is_counter, clause.body)) else detached(clause):
            reads = {atom.relation for atom in atoms(goals)}
            if reads and reads.isdisjoint(self._stores):
                if not Search(self._context, goals, [], []).run(enough=1).size:
                    return None
                decided.update(map(id, goals))
        return clause._replace(body=tuple(goal for goal in clause.body if id(goal) not in decided))

    def _count(self, clause: Clause) -> None:
        """Number the solutions in sorted order, so that `autoinc()` gives the same rows in every run."""
        runtime = self._runtime
        for counter in filter(is_counter, clause.body):
            assert isinstance(counter, Compute)
            if counter.result not in runtime.counters:
                rest = runnable([goal for goal in clause.body if not is_counter(goal)], set(), self._context.hosts)
                solutions = Search(self._context, rest, [], counter.terms).run()
                runtime.counters[counter.result] = solutions.numbered(runtime.next_numbers(solutions.size))

    def _may_never_end(self) -> bool:
        """Where a row can replace another, the number of rows says nothing of how long a recursion goes on."""
        replaces = self._dominated or any(relation.lattices for relation in self._relations.values())
        may_go_on = is_recursive if replaces else invents_values
        return any(may_go_on(clause, self._stores) for clause in self._clauses if not clause.is_subsumption)

    def _describe(self) -> str:
        name, store = max(self._stores.items(), key=lambda each: len(each[1].table))
        return f"{self._public_name(name)}, round {self._runtime.engine.struct.round:,}, {len(store.table):,} rows"

    def _public_name(self, name: str) -> str:
        return self._relations[name].origin or name

    def _overflow(self, stop: Stopped) -> LimitError:
        """The error for going past a limit, at the rule that is most likely to blame."""

        def suspicion(clause: Clause) -> tuple[bool, ...]:
            store = self._stores[clause.head.relation]
            is_culprit = _counted_table(store).address == stop.culprit
            is_rule = not clause.is_subsumption
            return is_culprit, is_rule, invents_values(clause, self._stores), is_recursive(clause, self._stores)

        if worst := self._running or max(self._clauses, key=suspicion, default=None):
            return self._limits.error(stop, f"`{self._public_name(worst.head.relation)}`", worst.head.at)
        relation = next(iter(self._relations.values()))
        return self._limits.error(stop, f"`{relation.name}`", relation.at)


def _counted_table(store: Store) -> Table:
    """The table whose rows the limit on tuples counts."""
    return store.merger.keys if store.merger else store.table
