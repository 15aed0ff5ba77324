"""A host's relation that is computed piece by piece, and each piece once."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

from dfx.datalog._checking.relations import Columns, Relation
from dfx.datalog._evaluation.groups import Layout, packer
from dfx.datalog._evaluation.runtime import Runtime
from dfx.datalog._evaluation.stores import Store
from dfx.datalog._relations import Row, lookup_keys


class Lookup:
    def __init__(self, relation: Relation, runtime: Runtime) -> None:
        assert relation.host
        self._relation, self._host, self._runtime = relation, relation.host, runtime
        self._keys = lookup_keys(relation.host)
        self._answers: dict[Columns, Callable[[Any], list[Row]]] = {}

    def can_answer(self, known: Columns | set[int]) -> bool:
        return any(map(set(known).issuperset, self._keys))

    @cached_property
    def whole(self) -> Store:
        """Every row: the last resort."""
        assert self._host.rows
        return Store.of(self._runtime.acceptor(self._relation)(self._host.rows()), len(self._relation.columns))

    def answers(self, key: Columns) -> Callable[[Any], list[Row]]:
        """A function from the packed cells of the `key` columns to the rows that have them."""
        relation, lookup, runtime, key_of = self._relation, self._host.lookup, self._runtime, packer(key)
        columns = [
            (relation.columns[number].name, runtime.bases[relation.columns[number].base].export) for number in key
        ]
        accept = runtime.acceptor(relation)
        assert lookup

        @cache
        def answer(packed: Any) -> list[Row]:
            cells = zip(columns, [packed] if len(key) == 1 else packed, strict=True)
            rows = accept(lookup({name: export(cell) for (name, export), cell in cells}))
            return [row for row in rows if key_of(row) in (packed,)]

        return self._answers.setdefault(key, answer)

    def finder(self, layout: Layout) -> Callable[[Any], set[Any] | None]:
        """What `Store.index(layout).get` is for a stored relation."""
        if not self.can_answer(layout.key):
            return self.whole.index(layout).get
        answer, value_of = self.answers(layout.key), packer(layout.value)
        return cache(lambda packed: set(map(value_of, answer(packed))))
