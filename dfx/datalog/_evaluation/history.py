"""When evaluation found each row of a stratum, and which rows a store made by combining others.

Evaluation records nothing. A history comes from running the stratum again, when a proof needs it.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from dfx.datalog._checking.relations import Relation
from dfx.datalog._evaluation.lattices import LatticeStore
from dfx.datalog._evaluation.runtime import Runtime
from dfx.datalog._evaluation.stores import Given, Store
from dfx.datalog._relations import Row
from dfx.graphs import shortest_path


class Combination(NamedTuple):
    """How a row came from others of its relation."""

    how: str
    rows: Sequence[Row]


class History:
    """Of a relation whose every row was given or derived by a rule."""

    def __init__(self, relation: Relation, runtime: Runtime, given: Given) -> None:
        self._held = Store(runtime, runtime.column_types(relation))  # in the order in which they came
        self._rounds: list[int] = []
        self._ends: list[int] = []  # how many rows had been held by the end of each of those rounds

    def derived(self, rows: Store, round: int) -> None:
        pass

    def added(self, store: Store, round: int) -> None:
        self._held.table.insert_all(store.table, store.table.struct.old)
        self._rounds.append(round)
        self._ends.append(self._held.size)

    def since(self, row: Row) -> float:
        """The round in which `row` was first in the relation."""
        number = self._held.number_of(row)
        return math.inf if number is None else self._rounds[bisect_right(self._ends, number)]

    def source(self, row: Row) -> Combination | float:
        """The rows that `row` was made from, or else the round in which it was given or derived."""
        return self.since(row)

    def ever_held(self, final: Store) -> Store:
        """With the rows that were later replaced, since others may have been derived from them."""
        return self._held


class _CombiningHistory(History):
    def __init__(self, relation: Relation, runtime: Runtime, given: Given) -> None:
        super().__init__(relation, runtime, given)
        # The round in which each row was first given or derived.
        self._offered = dict.fromkeys([row for rows in given for row in rows.rows()], 0)
        self._latest = list(self._offered)

    def derived(self, rows: Store, round: int) -> None:
        new = [row for row in rows.sorted_rows() if row not in self._offered]
        self._offered |= dict.fromkeys(new, round)
        self._latest += new

    def source(self, row: Row) -> Combination | float:
        offered = self._offered.get(row, math.inf)
        return offered if offered <= self.since(row) else self._combination(row)

    def _combination(self, row: Row) -> Combination:
        raise NotImplementedError


class LatticeHistory(_CombiningHistory):
    def __init__(self, relation: Relation, runtime: Runtime, given: Given) -> None:
        super().__init__(relation, runtime, given)
        self._store: LatticeStore
        # For each key, each row that it has had, with the rows that were offered in the round that made it.
        self._changes: dict[Row, list[tuple[Row, list[Row]]]] = defaultdict(list)

    def added(self, store: Store, round: int) -> None:
        assert isinstance(store, LatticeStore)
        self._store, known = store, self._held.size
        super().added(store, round)
        latest = defaultdict(list)
        for row in self._latest:
            latest[store.key_of(row)].append(row)
        self._latest = []
        for row in self._held.rows(known):
            self._changes[key := store.key_of(row)].append((row, latest[key]))

    def _combination(self, row: Row) -> Combination:
        parts: list[Row] = []  # what the key's value is the join of
        before: list[Row] = []
        for made, offered in self._changes[self._store.key_of(row)]:
            is_joined = bool(before or offered) and self._store.join([*before, *offered]) == made
            if made == row:
                if is_joined:
                    return Combination("joined", self._needed([*parts, *offered]))
                return Combination("widened", list(dict.fromkeys([*before, *self._needed([*before, *offered])])))
            parts, before = [*parts, *offered] if is_joined else [made], [made]
        raise AssertionError("the row was never held")

    def _needed(self, rows: list[Row]) -> list[Row]:
        """Some of `rows` that have the same join: those that add to the ones before, forwards and then backwards."""
        for _ in range(2):
            total, *rest = rows
            kept = [total]
            for row in rest:
                if (more := self._store.join([total, row])) != total:
                    total = more
                    kept.append(row)
            rows = kept[::-1]
        return rows


class EquivalenceHistory(_CombiningHistory):
    """It keeps the pairs that joined two classes, as a forest. A pair holds by the path between its members."""

    def __init__(self, relation: Relation, runtime: Runtime, given: Given) -> None:
        super().__init__(relation, runtime, given)
        self._first: dict[Any, Row] = {}  # the first pair that each member was in
        self._links: dict[Any, dict[Any, Row]] = defaultdict(dict)
        # Union by size, with no path compression, so that each step to a root keeps the round in which it was made.
        self._parents: dict[Any, tuple[Any, int]] = {}
        self._sizes: dict[Any, int] = defaultdict(lambda: 1)

    def added(self, store: Store, round: int) -> None:
        for pair in self._latest:
            for member in pair:
                self._first.setdefault(member, pair)
            small, large = sorted((list(self._ancestors(member))[-1] for member in pair), key=self._sizes.__getitem__)
            if small is not large and small != large:
                self._parents[small] = large, round
                self._sizes[large] += self._sizes[small]
                self._links[pair[0]][pair[1]] = self._links[pair[1]][pair[0]] = pair
        self._latest = []

    def since(self, row: Row) -> float:
        left, right = map(self._ancestors, row)
        common = (max(round, right[member]) for member, round in left.items() if member in right)
        return max(min(common, default=math.inf), self._offered[self._first[row[0]]])

    def ever_held(self, final: Store) -> Store:
        return final

    def _ancestors(self, member: Any) -> dict[Any, int]:
        """From the member to its root, each with the round since which the two are in one class."""
        found = {member: 0}
        while member in self._parents:
            member, found[member] = self._parents[member]
        return found

    def _combination(self, row: Row) -> Combination:
        path = shortest_path(row[0], self._links.__getitem__, {row[1]}.__contains__) or []
        return Combination(
            "equivalence", [self._links[one][other] for one, other in pairwise(path)] or [self._first[row[0]]]
        )


class Histories(dict[str, History]):
    """The observer of a stratum."""

    def derived(self, name: str, rows: Store, round: int) -> None:
        self[name].derived(rows, round)

    def added(self, name: str, store: Store, round: int) -> None:
        self[name].added(store, round)


def new_history(relation: Relation, runtime: Runtime, given: Given) -> History:
    kind = EquivalenceHistory if relation.is_equivalence else LatticeHistory if relation.lattices else History
    return kind(relation, runtime, given)
