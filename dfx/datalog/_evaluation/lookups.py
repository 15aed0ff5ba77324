"""Relations that Python computes piece by piece, and each piece once: a host's lookups, and generators."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from itertools import islice
from typing import Any

from dfx._errors import Location
from dfx.datalog._checking.relations import Columns, Relation
from dfx.datalog._core.engine import Function
from dfx.datalog._evaluation.limits import LimitError
from dfx.datalog._evaluation.runtime import Runtime
from dfx.datalog._evaluation.stores import Store
from dfx.datalog._relations import Row, lookup_keys
from dfx.datalog._types import BaseType, Cell

_CHUNK = 4096
_WORK_PER_VALUE = 500


class Answers:
    """The core puts each new key in `questions`, and then calls `function`, which adds its rows to `rows`."""

    def __init__(
        self, runtime: Runtime, bases: Sequence[BaseType], key: Columns, answer: Callable[[Row], Iterable[Row]]
    ) -> None:
        self.questions, self.rows = Store(runtime, [bases[number] for number in key]), Store(runtime, bases)
        self.function = Function(runtime.engine, partial(_answer_all, self.questions, self.rows, answer))


def _answer_all(questions: Store, rows: Store, answer: Callable[[Row], Iterable[Row]], request: Any) -> None:
    found = (row for key in questions.rows(questions.table.struct.old) for row in answer(key))
    while chunk := list(islice(found, _CHUNK)):
        rows.add(chunk)
        rows.runtime.watch()


def generated(
    runtime: Runtime, generate: Callable[..., Iterable[Cell]], bases: Sequence[BaseType], at: Location
) -> Answers:
    """Rows of a generator's arguments and one of its results. `bases` are the types of those."""
    most = runtime.limits.work // _WORK_PER_VALUE

    def answer(arguments: Row) -> Iterable[Row]:
        for number, value in enumerate(generate(*arguments)):
            if number == most:
                raise LimitError(f"this gives more than {most:,} values; if they end, raise --max-work", at)
            yield *arguments, value

    return Answers(runtime, bases, tuple(range(len(bases) - 1)), answer)


class Lookup:
    """A host's relation that has a `lookup`."""

    def __init__(self, relation: Relation, runtime: Runtime) -> None:
        assert relation.host
        self._relation, self._host, self._runtime = relation, relation.host, runtime
        self._bases, self._keys = runtime.column_types(relation), lookup_keys(relation.host)
        self._answers: dict[Columns, Answers] = {}

    def can_answer(self, known: Iterable[int]) -> bool:
        return any(map(set(known).issuperset, self._keys))

    @cached_property
    def whole(self) -> Store:
        """Every row: the last resort."""
        assert self._host.rows
        return Store(self._runtime, self._bases, self._runtime.accept(self._relation, self._host.rows()))

    def answers(self, key: Columns) -> Answers:
        relation, lookup, runtime = self._relation, self._host.lookup, self._runtime
        columns = [(relation.columns[number].name, self._bases[number].export) for number in key]
        assert lookup

        def answer(cells: Row) -> list[Row]:
            bound = {name: export(cell) for (name, export), cell in zip(columns, cells, strict=True)}
            rows = runtime.accept(relation, lookup(bound))
            return [row for row in rows if tuple([row[number] for number in key]) == cells]

        if key not in self._answers:
            self._answers[key] = Answers(runtime, self._bases, key, answer)
        return self._answers[key]
