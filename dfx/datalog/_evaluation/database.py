"""Semi-naive evaluation, one stratum at a time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from dfx._errors import DfxError, InputError
from dfx.datalog._checking.clauses import Atom, Clause, Goal, Variable, variables
from dfx.datalog._checking.program import Program
from dfx.datalog._checking.strata import strata
from dfx.datalog._evaluation.effort import NEW_GROUP, Effort, Exhausted, invents_values, is_recursive
from dfx.datalog._evaluation.functions import SymbolsTooLong, concatenation
from dfx.datalog._evaluation.joins import Join, compile_join, compile_search
from dfx.datalog._evaluation.planner import detached, plan
from dfx.datalog._evaluation.stores import Columns, Groups, OnDemand, Table, no_garbage_collection
from dfx.datalog._relations import lookup_keys
from dfx.datalog._syntax.tree import Row

MAX_TUPLES = 5_000_000
_CHARACTERS_PER_TUPLE = 64  # what long symbols may take, for each tuple of the limit
_FIRST_REPLAN = 1000  # below this many rows, any join order costs less than compiling another

Observer = Callable[[str, Groups], None]


class LimitError(DfxError):
    """The rules derive more than the limit allows, most likely because a recursion never ends."""


class Database:
    """The tables of one run. Each is computed when it is first needed."""

    def __init__(self, program: Program, inputs: Callable[[str], Iterable[Row]], max_tuples: int) -> None:
        self.program = program
        self.word_size = program.word_size
        self.max_tuples = max_tuples
        self.concatenate = concatenation(max_tuples * _CHARACTERS_PER_TUPLE)
        self.tables: dict[str, Table] = {}
        self.given: dict[str, list[Row]] = {}  # of each relation with rules, the rows that no rule derived
        self._inputs = inputs
        self.on_demand = {
            name: OnDemand(host, partial(program.checked, name)) for name, host in program.hosts.items() if host.lookup
        }

    def table(self, name: str) -> Table:
        if name in self.on_demand and name not in self.tables:
            self.tables[name] = Table(len(self.program.schema[name]), self._host_rows(name))
        if name not in self.tables:
            with no_garbage_collection():
                for stratum in strata(self.program.graph, [name]):
                    if stratum[0] not in self.tables and stratum[0] not in self.on_demand:
                        self.evaluate(stratum)
        return self.tables[name]

    def order(self, body: Sequence[Goal], bound: Sequence[Variable]) -> list[Goal]:
        return plan(body, set(bound), lambda name: self.table(name).size, self.program.hosts)

    def finder(self, relation: str, key: Columns, value: Columns) -> Callable[[Any], Any]:
        if self.can_look_up(relation, key):
            return self.on_demand[relation].finder(key, value)
        return self.table(relation).index(key, value).get

    def can_look_up(self, relation: str, key: Columns) -> bool:
        return relation in self.on_demand and any(map(set(key).issuperset, lookup_keys(self.program.hosts[relation])))

    def stored(self, relation: str) -> Groups | None:
        return None if relation in self.on_demand else self.table(relation).groups

    def evaluate(self, stratum: list[str], observe: Observer | None = None) -> None:
        """Compute the relations of `stratum` from the start, telling `observe` each round's new rows."""
        try:
            for name in stratum:
                rows = self.given[name] if name in self.given else self._given_rows(name)
                if name in self.program.clauses:
                    self.given[name] = rows
                self.tables[name] = Table(len(self.program.schema[name]), rows)
            _Fixpoint(self, stratum).run(observe)
        except BaseException as error:
            for name in stratum:  # half a relation must never pass for the whole
                self.tables.pop(name, None)
            if isinstance(error, SymbolsTooLong):
                characters = self.max_tuples * _CHARACTERS_PER_TUPLE
                raise self.overflow(stratum, f"builds more than {characters:,} characters of long symbols") from None
            if isinstance(error, Exhausted):
                tuples = max(self.max_tuples, MAX_TUPLES)
                raise self.overflow(
                    stratum, f"still grows after the work that a limit of {tuples:,} tuples allows"
                ) from None
            raise

    def overflow(self, names: list[str], excess: str) -> LimitError:
        """The error for going past a limit, at the rule for one of `names` that is most likely to blame."""
        clauses = [clause for name in names for clause in self.program.clauses[name]]
        stratum = next(stratum for stratum in strata(self.program.graph, names) if names[0] in stratum)
        head = max(clauses, key=lambda clause: (invents_values(clause, stratum), is_recursive(clause, stratum))).head
        return LimitError(
            f"`{head.relation}` {excess}; if its rules do end, raise the limit with --max-tuples", head.at
        )

    def _given_rows(self, name: str) -> list[Row]:
        if name in self.program.hosts:
            return self._host_rows(name)
        return [*self.program.facts.get(name, ()), *self._inputs(name)]

    def _host_rows(self, name: str) -> list[Row]:
        if (rows := self.program.hosts[name].rows) is None:
            raise InputError(f"`{name}` is computed on demand and cannot be listed; use it in a rule")
        return self.program.checked(name, rows())


class _Fixpoint:
    """The evaluation of one stratum."""

    def __init__(self, database: Database, stratum: list[str]) -> None:
        self._database = database
        self._tables = {name: database.tables[name] for name in stratum}
        self._ceilings = {name: table.size + database.max_tuples for name, table in self._tables.items()}
        clauses = (clause for name in stratum for clause in database.program.clauses.get(name, ()))
        self._clauses = [simpler for clause in clauses if (simpler := self._simplified(clause))]
        self._compiled: dict[tuple[int, ...], Join] = {}
        may_not_end = any(invents_values(clause, self._tables) for clause in self._clauses)
        # A low limit on tuples says nothing of how much work an honest program needs.
        self._effort = Effort(max(database.max_tuples, MAX_TUPLES)) if may_not_end else None

    def run(self, observe: Observer | None) -> None:
        tables, ceilings, effort = self._tables, self._ceilings, self._effort
        derived: dict[str, Groups] = {}
        for clause in self._clauses:
            if not any(self._is_empty(goal) for goal in clause.body):
                self._join(clause, None)({}, derived.setdefault(clause.head.relation, defaultdict(set)))
        # After that, a clause runs once for each of its recursive atoms, which reads only the last round's rows.
        readers: dict[str, list[tuple[str, Join]]] = {}
        replan_at = dict.fromkeys(tables, _FIRST_REPLAN)
        while derived:
            deltas = []
            for name, groups in derived.items():
                table = tables[name]
                if delta := table.merge(groups):
                    deltas.append((name, delta))
                    if table.size > ceilings[name]:
                        raise self._overflow(name)
                    if table.size > replan_at[name]:
                        replan_at[name] = table.size * 4
                        readers.clear()
                    if effort:
                        effort.spend(delta, NEW_GROUP)
                    if observe:
                        observe(name, delta)
            derived = {}
            for name, delta in deltas:
                if name not in readers:
                    readers[name] = list(self._readers(name))
                for head, join in readers[name]:
                    if head not in derived:
                        derived[head] = defaultdict(set)
                    join(delta, derived[head])

    def _simplified(self, clause: Clause) -> Clause | None:
        """`clause` without the parts that can be decided once for all its rows, or None if one of those fails."""
        decided: set[int] = set()
        for goals in detached(clause):
            reads = {goal.relation for goal in goals if isinstance(goal, Atom)}
            if reads and reads.isdisjoint(self._tables):
                if next(compile_search(self._database, goals, [], [])(), None) is None:
                    return None
                decided.update(map(id, goals))
        return clause._replace(body=tuple(goal for goal in clause.body if id(goal) not in decided))

    def _is_empty(self, goal: Goal) -> bool:
        return isinstance(goal, Atom) and not goal.negated and self._database.stored(goal.relation) == {}

    def _readers(self, name: str) -> Iterator[tuple[str, Join]]:
        for clause in self._clauses:
            for goal in clause.body:
                if isinstance(goal, Atom) and goal.relation == name:
                    yield clause.head.relation, self._join(clause, goal)

    def _join(self, clause: Clause, delta: Atom | None) -> Join:
        rest = [goal for goal in clause.body if goal is not delta]
        order = self._database.order(rest, variables(delta) if delta else [])
        key = tuple(map(id, (clause, delta, *order)))
        if key not in self._compiled:
            name = clause.head.relation
            self._compiled[key] = compile_join(
                self._database, clause.head, delta, order, lambda out: self._audit(name, out), self._effort
            )
        return self._compiled[key]

    def _audit(self, name: str, out: Groups) -> int:
        """Stop a single round that goes past the limit; else say how much it may add before it asks again."""
        table = self._tables[name]
        new = sum(len(lasts.difference(table.groups.get(key, ()))) for key, lasts in out.items())
        if table.size + new > self._ceilings[name]:
            raise self._overflow(name)
        return max(self._ceilings[name] - table.size - new, self._database.max_tuples // 4)

    def _overflow(self, name: str) -> LimitError:
        return self._database.overflow([name], f"grew past the limit of {self._database.max_tuples:,} tuples")
