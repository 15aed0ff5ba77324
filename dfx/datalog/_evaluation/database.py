"""The relations of one run. Each is computed when it is first needed."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from dfx._collector import no_garbage_collection
from dfx._errors import Location
from dfx.datalog._checking.clauses import Atom, Variable
from dfx.datalog._checking.program import Program
from dfx.datalog._checking.relations import Columns, Relation
from dfx.datalog._checking.strata import Stratum
from dfx.datalog._evaluation.context import Context
from dfx.datalog._evaluation.demand import Demand, Needs
from dfx.datalog._evaluation.fixpoint import Fixpoint, Observer
from dfx.datalog._evaluation.joins import Search
from dfx.datalog._evaluation.limits import LimitError
from dfx.datalog._evaluation.lookups import Lookup
from dfx.datalog._evaluation.runtime import Runtime
from dfx.datalog._evaluation.stores import Given, Store
from dfx.datalog._types import Cell
from dfx.graphs import reachable

if TYPE_CHECKING:
    from dfx.datalog._evaluation.history import Histories

_Result = TypeVar("_Result")


class Database:
    def __init__(
        self, program: Program, runtime: Runtime, rows: Mapping[str, Store], read: Callable[[Relation], Store]
    ) -> None:
        """A relation's inputs are its `rows` if it has any there, or else what `read` gives."""
        self.program, self.runtime, self._rows, self._read = program, runtime, rows, read
        self.relations = dict(program.relations)
        """Once a relation is computed, it is here with the clauses that really ran."""
        self.strata = dict(program.strata)
        lookups = {
            name: Lookup(relation, runtime) for name, relation in self.relations.items() if relation.is_on_demand
        }
        self.context = Context(runtime, program.hosts, lookups, {})
        self.demand = Demand(self.context, self.relations, self.strata, self._compute, self._count_given)
        self.demand.expect(program.wanted)
        self.lock = threading.RLock()
        """The core runs without Python's own lock, and takes one caller at a time."""
        self._given: dict[str, Given] = {}
        self._overflows: dict[Stratum, tuple[str, Location | None]] = {}
        self._searches: dict[tuple[str, Columns], Search] = {}

    def store(self, name: str) -> Store:
        """Every row of a relation."""
        self.program.check_can_be_listed(name, None)
        if name in self.context.lookups:
            with self.working_on(name):
                return self.context.lookups[name].whole
        if name not in self.context.stores:
            with self.lock:
                self.demand.expect([name])
                self._answer(name, lambda: self._compute(name))
        return self.context.stores[name]

    def matching(self, name: str, known: dict[int, Cell], *, for_proof: bool = False) -> tuple[str, Store]:
        """The rows that have the `known` cells, and the relation that they are from: `name`, or a part of it."""
        key, lookup = tuple(known), self.context.lookups.get(name)
        if not (lookup and lookup.can_answer(key)):
            self.program.check_can_be_listed(name, None)
        if not lookup:
            name = self._answer(name, lambda: self.demand.part_with(name, known, for_proof=for_proof))
        if (name, key) not in self._searches:
            at = Location("<fact>")
            terms = tuple(Variable("", at, column.base) for column in self.relations[name].columns)
            given = [terms[number] for number in key]
            self._searches[name, key] = Search(self.context, [Atom(name, terms, False, at)], given, terms)
        return name, self._searches[name, key].run(tuple(known.values()))

    def given(self, name: str) -> Given:
        name = self.relations[name].origin or name
        if name not in self._given:
            relation, runtime = self.relations[name], self.runtime
            bases = runtime.column_types(relation)
            with runtime.limits.blaming(f"the input of `{name}`", relation.at):
                facts = Store(runtime, bases, runtime.accept(relation, (row for row, _ in relation.facts)))
                if relation.host and relation.host.rows:
                    inputs = Store(runtime, bases, runtime.accept(relation, relation.host.rows()))
                else:
                    inputs = self._rows[name] if name in self._rows else self._read(relation)
            self._given[name] = Given(facts, inputs)
        return self._given[name]

    def replay(self, name: str) -> Histories:
        """Compute the stratum of `name` again, and record how."""
        from dfx.datalog._evaluation.history import Histories, new_history

        self._compute(name)
        relations = [self.relations[each] for each in self.strata[name]]
        histories = Histories({each.name: new_history(each, self.runtime, self.given(each.name)) for each in relations})
        with no_garbage_collection():
            self._evaluate(relations, histories)
        return histories

    @contextmanager
    def working_on(self, name: str) -> Iterator[None]:
        """Blame the relation `name` for a limit that the block reaches outside any rule."""
        with self.lock, no_garbage_collection(), self.runtime.limits.blaming(f"`{name}`", self.relations[name].at):
            yield

    def _count_given(self, name: str) -> int:
        return sum(rows.size for rows in self.given(name))

    def _answer(self, name: str, compute: Callable[[], _Result]) -> _Result:
        """Run `compute`, which needs `name` or a part of it."""
        with self.working_on(name):
            # A missing or faulty file is an error even if no rule gets as far as reading it.
            for each in reachable([name], self.demand.unknown_reads):
                if self.relations[each].inputs:
                    self.given(each)
            try:
                return compute()
            except LimitError:
                if not self.demand.lift_limits():
                    raise
            self._overflows.clear()
            return compute()

    def _compute(self, name: str) -> None:
        """There may be thousands of strata, one on another, so this keeps a stack of its own."""
        stack: list[Iterator[str]] = [iter([name])]
        while stack:
            if (needed := next(stack[-1], None)) is None:
                stack.pop()
            elif needed not in self.context.stores:
                stack.append(self._stratum(self.strata[needed]))

    def _stratum(self, stratum: Stratum) -> Needs:
        if stratum in self._overflows:
            raise LimitError(*self._overflows[stratum])
        relations = []
        for name in stratum:
            relations.append((yield from self.demand.prepare(self.relations[name])))
        first = relations[0]
        if first.rounds_of:
            yield first.rounds_of
            history = self.replay(first.rounds_of)[first.rounds_of]
            held = history.ever_held(self.context.stores[first.rounds_of]).listed()
            rows = [(*row, history.since(row)) for row in held.rows()]
            stores = {first.name: Store(self.runtime, self.runtime.column_types(first), rows)}
        elif len(relations) == 1 and first.is_plain and not (first.clauses or self.given(first.name).facts.size):
            stores = {first.name: self.given(first.name).inputs}
        else:
            stores = self._evaluate(relations, None)
        self.context.stores.update(stores)
        self.relations |= {relation.name: relation for relation in relations}

    def _evaluate(self, relations: list[Relation], observer: Observer | None) -> dict[str, Store]:
        name = relations[0].name
        try:
            allowance = None if observer else self.demand.allowance(name)
            return Fixpoint(self.context, relations, allowance, observer).run(self.given)
        except LimitError as error:
            self._overflows[self.strata[name]] = error.message, error.location
            raise
