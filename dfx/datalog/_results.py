"""What a run gives: rows, proofs and files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice

from dfx._errors import InputError, Location, OutputError
from dfx._files import STANDARD_STREAM, Path, replacing
from dfx.datalog._checking.inference import check_arity, unknown_relation
from dfx.datalog._evaluation.database import Database
from dfx.datalog._evaluation.functions import encode
from dfx.datalog._evaluation.proofs import Proof, Prover, show
from dfx.datalog._evaluation.stores import Table, no_garbage_collection
from dfx.datalog._io.delimited import Format, format_rows
from dfx.datalog._relations import Column
from dfx.datalog._syntax.formulas import RESERVED
from dfx.datalog._syntax.parser import QUALIFIERS, parse_fact
from dfx.datalog._syntax.tree import Cell, Row

_RULE = "=" * 15 + "\n"
# What a plain file would lose: the separators, and whatever a reader would take for a mark of the encoding.
_NEEDS_QUOTES = re.compile("[\t\n\r\0\ufeff]")


class Results:
    """The relations of one run, from `Rules.run`. One that the outputs did not need is computed when asked for."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._program = database.program

    def __getitem__(self, relation: str) -> list[Row]:
        """The rows of `relation`, sorted."""
        with no_garbage_collection():
            return list(self._table(relation).sorted_rows())

    def columns(self, relation: str) -> tuple[Column, ...]:
        """The columns of `relation`."""
        if relation not in self._program.schema:
            raise unknown_relation(relation, self._program.schema, None)
        return self._program.schema[relation]

    def explain(self, fact: str, row: Sequence[Cell] | None = None) -> Proof:
        """Why a row holds: `explain("path", (1, 3))`, or `explain("path(1, _)")` for the least row that matches."""
        at = None
        cells: Sequence[Cell | None]
        if row is None:
            predicate, cells = parse_fact(fact, "<fact>")
            relation, at = predicate.relation, predicate.at
        else:
            relation, cells = fact, row
        columns = self.columns(relation)
        check_arity(relation, [column.name for column in columns], len(cells), at)
        for column, cell in zip(columns, cells, strict=True):
            if cell is not None and isinstance(cell, str) != (column.base == "symbol"):
                raise InputError(f"wrong type: column `{column.name}` of `{relation}` is of type {column.type}", at)
        if (match := min(self._matching(relation, cells), default=None)) is None:
            raise InputError(f"{show(relation, cells)} does not hold, so it has no proof")
        return self._prover.prove(relation, match)

    def write(self, directory: Path = ".") -> None:
        """Carry out the `.output` and `.printsize` directives. The directory `-` is standard output."""
        for name, form in self._program.files["output"]:
            header = form.delimiter.join(column.name for column in self.columns(name)) + "\n"
            header *= form.headers or directory == STANDARD_STREAM
            rows = format_rows(self._table(name), form, quote='\\""')  # Soufflé's spelling, though not RFC 4180's
            if form.filename is None or directory == STANDARD_STREAM:
                _write(STANDARD_STREAM, chain(["-" * 15 + f"\n{name}\n{header}{_RULE}"], rows, [_RULE]))
            else:
                _write(os.path.join(_made(directory), form.filename), chain([header], rows))
        for name, _ in self._program.files["printsize"]:
            _write(STANDARD_STREAM, iter([f"{name}\t{self._table(name).size}\n"]))

    def export(self, directory: Path, relations: Iterable[str]) -> None:
        """Write each relation to `NAME.facts`, and `relations.dl` with the declarations that read them back."""
        tables = {name: self._table(name) for name in relations}
        source = self._program.types.source(column.type for name in tables for column in self.columns(name))
        for name, table in tables.items():
            quoted = any(
                isinstance(cell, str) and _NEEDS_QUOTES.search(cell) for row in table.sorted_rows() for cell in row
            )
            _write(os.path.join(_made(directory), f"{name}.facts"), format_rows(table, Format(None, quoted=quoted)))
            columns = ", ".join(f"{_column_name(column)}: {column.type}" for column in self.columns(name))
            parameters = '(rfc4180=true, delimiter="\\t")' * quoted
            source += f"\n.decl {name}({columns})\n.input {name}{parameters}\n"
        _write(os.path.join(_made(directory), "relations.dl"), iter([source]))

    @cached_property
    def _prover(self) -> Prover:
        return Prover(self._database)

    def _table(self, relation: str) -> Table:
        self.columns(relation)
        return self._database.table(relation)

    def _matching(self, relation: str, cells: Sequence[Cell | None]) -> Iterable[Row]:
        known = {number: cell for number, cell in enumerate(cells) if cell is not None}
        key, values = tuple(known), tuple(known.values())
        if self._database.can_look_up(relation, key):
            return self._database.on_demand[relation].matching(key, values[0] if len(key) == 1 else values)
        return (
            row for row in self._table(relation).sorted_rows() if all(row[number] == known[number] for number in key)
        )


def _column_name(column: Column) -> str:
    """A name that Soufflé can read: it reserves `min`, `input` and more, which a host or a rule may have used."""
    return column.name + "_" * (column.name in RESERVED or column.name in QUALIFIERS)


def _made(directory: Path) -> Path:
    try:
        os.makedirs(directory or ".", exist_ok=True)
    except OSError as error:
        raise OutputError(f"cannot create the directory: {error.strerror}", Location(os.fspath(directory))) from None
    return directory


def _write(path: str, pieces: Iterator[str]) -> None:
    with no_garbage_collection(), replacing(path) as file:
        while batch := list(islice(pieces, 1024)):
            file.write(encode("".join(batch)))
