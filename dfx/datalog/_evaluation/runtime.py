"""The state of one run that is not in a relation: its core, its symbols and records, and its limits."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from operator import itemgetter
from typing import Any

from dfx._errors import InputError
from dfx.datalog._checking.clauses import Constant
from dfx.datalog._checking.program import Program
from dfx.datalog._checking.relations import Relation
from dfx.datalog._core.engine import Engine, Stopped, Symbols
from dfx.datalog._core.library import C
from dfx.datalog._core.tables import Table
from dfx.datalog._evaluation.limits import Limits, peak_memory
from dfx.datalog._evaluation.profile import Profile
from dfx.datalog._evaluation.words import RecordTable, new_codec
from dfx.datalog._records import Compound
from dfx.datalog._relations import Row
from dfx.datalog._types import BaseType, Integer

ROWS_FOR_THREADS = 1024  # a join that starts from fewer rows is done sooner than threads start
_PYTHON_MEMORY = 256 << 20  # what the process may take beyond the limit, which the core alone never passes


class Watch:
    """Called while the core works. It tells the caller how far the run is, and stops one whose Python takes memory."""

    def __init__(self, max_memory: int, report: Callable[[str], object] | None) -> None:
        self.describe: Callable[[], str] | None = None
        self._report, self._most_memory = report, peak_memory() + max_memory + _PYTHON_MEMORY

    def __call__(self) -> None:
        if (peak := peak_memory()) > self._most_memory:
            self._most_memory = peak + _PYTHON_MEMORY  # a peak never falls, and the caller may try something else
            raise Stopped(C.OUT_OF_MEMORY)
        if self._report and self.describe:
            self._report(self.describe())


class Runtime:
    def __init__(
        self, program: Program, limits: Limits, jobs: int, profiles: bool, report: Callable[[str], object] | None
    ) -> None:
        self.types, self.limits, self.watch = program.types, limits, Watch(limits.memory, report)
        self.profile = Profile() if profiles else None
        self.engine = engine = Engine(self.types.word_size, limits.memory, self.watch)
        self.symbols = Symbols(engine)
        engine.struct.symbols, engine.struct.is_profiling = self.symbols.address, profiles
        engine.struct.threads, engine.struct.rows_for_threads = jobs, ROWS_FOR_THREADS
        self.bases: dict[str, BaseType] = {}
        self.bases |= {name: base.for_run(self.bases) for name, base in self.types.bases.items()}
        self.codecs = {name: new_codec(base, engine, self.symbols) for name, base in self.bases.items()}
        self.records: dict[str, Table] = {}
        """The values of each record or algebraic type."""
        for name, base in self.bases.items():
            if isinstance(base, Compound):
                fields = [[self.codecs[field.name] for field in types] for types in base.field_types]
                base.store = store = RecordTable(engine, base, fields)
                self.records[name] = store.table
        self.counters: dict[Hashable, Table] = {}
        """For the result of each `autoinc()`, the solutions of its rule, each with its number."""
        self.is_ordered = program.ordered_symbols is not None
        """Whether the rows depend on the numbers of symbols and records, which threads must then not give out."""
        self.codecs["symbol"].pack(program.ordered_symbols or ())
        self._counted = 0
        self._words: dict[Constant, int] = {}

    def column_types(self, relation: Relation) -> list[BaseType]:
        return [self.bases[column.base] for column in relation.columns]

    def word(self, constant: Constant) -> int:
        if (word := self._words.get(constant)) is None:
            word = self._words[constant] = self.codecs[constant.base].word(constant.value)
        return word

    def next_numbers(self, count: int) -> range:
        """For `autoinc()`."""
        self._counted += count
        return range(self._counted - count, self._counted)

    def accept(self, relation: Relation, given: Iterable[Sequence[Any]]) -> list[Row]:
        """Rows of cells for rows of Python values."""
        rows, bases = list(map(tuple, given)), self.column_types(relation)
        if len(rows) > 8 and set(map(len, rows)) == {len(bases)}:  # a column at a time is much faster
            columns = (list(map(itemgetter(number), rows)) for number in range(len(bases)))
            if all(map(_are_cells, bases, columns)):
                return rows
        return [_accept_row(relation, bases, row) for row in rows]


def _are_cells(base: BaseType, values: list[Any]) -> bool:
    if not set(map(type, values)) <= base.cell_classes:
        return False
    if isinstance(base, Integer):
        return bool(base.least <= min(values) and max(values) <= base.greatest)
    return base.python is not str or all(value.isascii() or _is_cell(base, value) for value in values)


def _is_cell(base: BaseType, value: Any) -> bool:
    try:
        return bool(base.accept(value) == value)
    except ValueError:
        return False


def _accept_row(relation: Relation, bases: Sequence[BaseType], row: Row) -> Row:
    problem = f"has {len(row)} cell(s)"
    try:
        if len(row) == len(bases):
            return tuple([base.accept(value) for base, value in zip(bases, row, strict=True)])
    except ValueError as error:
        problem = f"is not: {error}"
    wanted = ", ".join(base.python.__name__ if base.python else base.name for base in bases)
    raise InputError(f"a row of `{relation.name}` must be ({wanted}), but one {problem}")
