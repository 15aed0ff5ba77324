"""When evaluation found each row of a stratum, and which rows a store made by combining others.

Evaluation records nothing. A history comes from running the stratum again, when a proof needs it.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from dfx.datalog._checking.relations import Relation
from dfx.datalog._evaluation.groups import Groups, packer, sort_key, ungroup
from dfx.datalog._evaluation.runtime import Runtime
from dfx.datalog._evaluation.stores import LatticeStore, Store
from dfx.datalog._relations import Row
from dfx.graphs import shortest_path


class Combination(NamedTuple):
    """How a row came from others of its relation."""

    how: str
    rows: Sequence[Row]


class History:
    """Of a relation whose every row was given or derived by a rule."""

    def __init__(self, relation: Relation, runtime: Runtime, given: Sequence[Row]) -> None:
        self.held: dict[Row, int] = {}
        """The round in which each row was first in the relation."""
        self._bases = runtime.column_types(relation)

    def derived(self, store: Store, rows: Groups, round: int) -> None:
        pass

    def added(self, store: Store, rows: Groups, round: int) -> None:
        for row in ungroup(rows, store.layout):
            self.held.setdefault(row, round)

    def since(self, row: Row) -> float:
        return self.held.get(row, math.inf)

    def source(self, row: Row) -> Combination | float:
        """The rows that `row` was made from, or else the round in which it was given or derived."""
        return self.since(row)

    def ever_held(self, final: Store) -> Store:
        """With the rows that were later replaced, since others may have been derived from them."""
        return Store.of(list(self.held), len(self._bases)) if final.loses_rows else final


class _CombiningHistory(History):
    def __init__(self, relation: Relation, runtime: Runtime, given: Sequence[Row]) -> None:
        super().__init__(relation, runtime, given)
        self._offered = dict.fromkeys(given, 0)  # the round in which each row was first given or derived
        self._latest = list(self._offered)

    def derived(self, store: Store, rows: Groups, round: int) -> None:
        new = sorted(
            (row for row in ungroup(rows, store.layout) if row not in self._offered), key=sort_key(self._bases)
        )
        self._offered |= dict.fromkeys(new, round)
        self._latest += new

    def source(self, row: Row) -> Combination | float:
        offered = self._offered.get(row, math.inf)
        return offered if offered <= self.since(row) else self._combination(row)

    def _combination(self, row: Row) -> Combination:
        raise NotImplementedError


class LatticeHistory(_CombiningHistory):
    def __init__(self, relation: Relation, runtime: Runtime, given: Sequence[Row]) -> None:
        super().__init__(relation, runtime, given)
        self._store: LatticeStore
        self._parts: dict[Any, list[Row]] = defaultdict(list)  # for each key, what its value is the join of
        self._before: dict[Any, Row] = {}
        self._made: dict[Row, tuple[str, list[Row], int]] = {}  # from so many of these parts

    def added(self, store: Store, rows: Groups, round: int) -> None:
        assert isinstance(store, LatticeStore)
        self._store, (key_of, value_of) = store, map(packer, store.layout)
        latest = defaultdict(list)
        for row in self._latest:
            latest[key_of(row)].append(row)
        self._latest = []
        for row in ungroup(rows, store.layout):
            key, self.held[row] = key_of(row), round
            joined = [*filter(None, [self._before.get(key)]), *latest[key]]
            if store.join(map(value_of, joined)) in (value_of(row),):
                self._parts[key] += latest[key]
                self._made[row] = "joined", self._parts[key], len(self._parts[key])
            else:
                self._made[row], self._parts[key] = ("widened", joined, len(joined)), [row]
            self._before[key] = row

    def _combination(self, row: Row) -> Combination:
        how, parts, count = self._made[row]
        by_value = {packer(self._store.layout.value)(part): part for part in parts[:count]}
        needed = [by_value[value] for value in self._store.needed(by_value)]
        return Combination(how, list(dict.fromkeys([parts[0], *needed])) if how == "widened" else needed)


class EquivalenceHistory(_CombiningHistory):
    """It keeps the pairs that joined two classes, as a forest. A pair holds by the path between its members."""

    def __init__(self, relation: Relation, runtime: Runtime, given: Sequence[Row]) -> None:
        super().__init__(relation, runtime, given)
        self._first: dict[Any, Row] = {}  # the first pair that each member was in
        self._links: dict[Any, dict[Any, Row]] = defaultdict(dict)
        # Union by size, with no path compression, so that each step to a root keeps the round in which it was made.
        self._parents: dict[Any, tuple[Any, int]] = {}
        self._sizes: dict[Any, int] = defaultdict(lambda: 1)

    def added(self, store: Store, rows: Groups, round: int) -> None:
        for pair in self._latest:
            for member in pair:
                self._first.setdefault(member, pair)
            small, large = sorted((list(self._ancestors(member))[-1] for member in pair), key=self._sizes.__getitem__)
            if small not in (large,):
                self._parents[small] = large, round
                self._sizes[large] += self._sizes[small]
                self._links[pair[0]][pair[1]] = self._links[pair[1]][pair[0]] = pair
        self._latest = []

    def since(self, row: Row) -> float:
        left, right = map(self._ancestors, row)
        common = (max(round, right[member]) for member, round in left.items() if member in right)
        return max(min(common, default=math.inf), self._offered[self._first[row[0]]])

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

    def derived(self, name: str, store: Store, rows: Groups, round: int) -> None:
        self[name].derived(store, rows, round)

    def added(self, name: str, store: Store, rows: Groups, round: int) -> None:
        self[name].added(store, rows, round)


def new_history(relation: Relation, runtime: Runtime, given: Sequence[Row]) -> History:
    kind = EquivalenceHistory if relation.is_equivalence else LatticeHistory if relation.lattices else History
    return kind(relation, runtime, given)
