"""A linear recursion that carries some columns along without reading them, as it does a calling context.

Rows that differ only in those columns, the passengers, have the same future. So the recursion runs on one
representative of each such group, and its rows are then copied for the rest of the group.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from dfx.datalog._checking.clauses import Clause, Term, positive_atoms, variables
from dfx.datalog._checking.relations import Columns
from dfx.datalog._core.plans import Plan, Step
from dfx.datalog._core.tables import Table
from dfx.datalog._evaluation.choices import choose
from dfx.datalog._evaluation.stores import Store

LEAST_GROUP = 4  # smaller groups save less than finding them costs


class Groups:
    """The rows that a recursion starts from, grouped by the columns that it reads."""

    def __init__(self, store: Store, passengers: Columns, constant: Columns) -> None:
        """The recursion changes none of the `constant` columns, which include the `passengers`."""
        self._store, self._passengers, self._constant = store, passengers, constant
        self._read = tuple(number for number in range(store.table.arity) if number not in passengers)
        self._seeds = Store(store.runtime, store.bases)
        self._seeds.table.insert_all(store.table)
        self._representatives = _one_for_each(self._read, store)

    def keep_representatives(self) -> None:
        self._store.table.clear()
        self._store.table.insert_all(self._representatives)

    def copy_for_the_rest(self) -> None:
        """Once the recursion has ended, give each seed the rows that came from its representative."""
        derived = self._store.table
        whole = self._store.table = Table(derived.engine, derived.arity)
        whole.struct.limit = derived.struct.limit
        columns = range(derived.arity)
        seed, representative, row = ([step * len(columns) + number for number in columns] for step in range(3))

        def probe(table: Table, key: Columns, known: list[int], found: list[int]) -> Step:
            return Step("probe", [known[number] for number in key], list(enumerate(found)), table, table.index(key))

        copy = [seed[number] if number in self._passengers else row[number] for number in columns]
        steps = [
            Step("scan", (), list(enumerate(seed)), self._seeds.table),
            probe(self._representatives, self._read, seed, representative),
            probe(derived, self._constant, representative, row),
            Step("append", copy, table=whole),
        ]
        Plan(whole.engine, steps, {}, may_drop_repeats=False).run()
        whole.publish()


def find_groups(store: Store, recursive: Sequence[Clause]) -> Groups | None:
    """The groups of the rows now in `store`, if they are large. `recursive` are the clauses that read it."""
    columns = range(store.table.arity)
    passengers, constant = set(columns), set(columns)
    for head, body, _ in recursive:
        atom, *others = (each for each in positive_atoms(body) if each.relation == head.relation)
        if others:
            return None
        uses = Counter[Term](variable for goal in (head, *body) for variable in variables(goal))
        constant &= {number for number in columns if head.terms[number] is atom.terms[number]}
        passengers &= {number for number in constant if uses[head.terms[number]] == 2}
    read = tuple(number for number in columns if number not in passengers)
    if not (passengers and read) or store.table.estimate(read) < LEAST_GROUP:
        return None
    # The constant columns must say which seed a row came from. Then no two copies are equal, either.
    key = tuple(sorted(constant))
    if len(_one_for_each(key, store)) < store.size:
        return None
    return Groups(store, tuple(passengers), key)


def _one_for_each(key: Columns, store: Store) -> Table:
    chosen = Table(store.table.engine, store.table.arity)
    choose(chosen, [key], store, in_order=False)
    chosen.publish()
    return chosen
