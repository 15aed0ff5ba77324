"""What a run gives: rows, proofs and files."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

from dfx._errors import InputError, Location
from dfx._files import STANDARD_STREAM, Path
from dfx.datalog._checking.directives import FileFormat
from dfx.datalog._checking.inference import check_arity, unknown_relation
from dfx.datalog._evaluation.database import Database
from dfx.datalog._evaluation.profile import RuleProfile
from dfx.datalog._evaluation.stores import Store
from dfx.datalog._io import delimited
from dfx.datalog._io.files import path_in, write
from dfx.datalog._proof import Proof
from dfx.datalog._relations import Column, Row
from dfx.datalog._syntax.parser import parse_fact
from dfx.datalog._syntax.preprocessor import tokenize
from dfx.datalog._syntax.tree import WILDCARD, is_constant, is_wildcard, python_value
from dfx.datalog._types import BaseType, Cell, publish, spell

if TYPE_CHECKING:
    from dfx.datalog._evaluation.proofs import Prover

_RULE = "=" * 15 + "\n"


class Results:
    """The relations of one run, from `Rules.run`. One that the outputs did not need is computed when asked for.

    A record is a tuple, nil is None, and a value of an algebraic type is a Branch. A lattice exports its own values.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._program = database.program

    def __getitem__(self, relation: str) -> list[Row]:
        """The rows of `relation`, sorted."""
        with self._listing(relation) as store:
            rows = store.sorted_rows()
            if all(base.python for base in store.bases):
                return list(rows)
            return [publish(store.bases, row) for row in rows]

    def to_numpy(self, relation: str) -> dict[str, Any]:
        """The same rows, as a NumPy array for each column."""
        from dfx.datalog._io.columnar import to_numpy

        with self._listing(relation) as store:
            return to_numpy(self.columns(relation), store)

    def to_arrow(self, relation: str) -> Any:
        """The same rows, as a `pyarrow.Table`."""
        from dfx.datalog._io.columnar import to_arrow

        with self._listing(relation) as store:
            return to_arrow(self.columns(relation), store)

    @property
    def profile(self) -> list[RuleProfile]:
        """What each rule has cost so far, the slowest first. It is empty unless the run was asked for a profile."""
        profile = self._database.runtime.profile
        return profile.rules() if profile else []

    def columns(self, relation: str) -> tuple[Column, ...]:
        """The columns of `relation`."""
        if relation not in self._program.schema:
            raise unknown_relation(relation, self._program.schema, None)
        return self._program.schema[relation]

    def explain(self, fact: str, row: Sequence[Any] | None = None) -> Proof:
        """Why a row holds: `explain("path", (1, 3))`, or `explain("path(1, _)")` for the least row that matches."""
        relation, values, at = self._parse(fact) if row is None else (fact, list(row), None)
        columns, bases = self.columns(relation), self._types(relation)
        check_arity(relation, [column.name for column in columns], len(values), at)
        if row is not None:
            values = [
                ... if value is None and base.kind != "record" else value
                for base, value in zip(bases, values, strict=True)
            ]
        known, texts = {}, []
        for number, (column, base, value) in enumerate(zip(columns, bases, values, strict=True)):
            if value is ... or base.kind == "lattice":
                texts.append(WILDCARD if value is ... else spell(value))
                continue
            try:
                known[number] = base.accept(value)
            except ValueError:
                raise InputError(
                    f"wrong type: column `{column.name}` of `{relation}` is of type {column.type}", at
                ) from None
            texts.append(base.spell(known[number]))

        def fits(found: Row) -> bool:  # a lattice's value is known to users only as it is exported or shown
            others = (each for each in zip(bases, values, found, strict=True) if each[0].kind == "lattice")
            return all(value is ... or value in (base.publish(cell), base.format(cell)) for base, value, cell in others)

        with self._database.working_on(relation):
            part, rows = self._database.matching(relation, known)
            if (match := next(filter(fits, rows.sorted_rows()), None)) is None:
                raise InputError(f"{relation}({', '.join(texts)}) does not hold, so it has no proof")
            return self._prover.prove(part, match)

    def write(self, directory: Path = ".") -> None:
        """Carry out the `.output` and `.printsize` directives. The directory `-` is standard output."""
        directory = self._program.pragmas.get("output-dir", ".") if directory == "." else directory
        for name, form in self._program.outputs:
            if directory == STANDARD_STREAM:
                form = form._replace(filename=None, headers=True, compressed=False, table=None)
            path = path_in(directory, form.filename) if form.filename else STANDARD_STREAM
            with self._listing(name) as store:
                if form.table:
                    from dfx.datalog._io import sqlite

                    sqlite.write_rows(path, form.table, self.columns(name), store)
                else:
                    write(path, self._text(name, store, form), form.compressed)
        for name in self._program.printed_sizes:
            write(STANDARD_STREAM, [f"{name}\t{self._database.store(name).size}\n"])

    def export(self, directory: Path, relations: Iterable[str]) -> None:
        """Write each relation to `NAME.facts`, and `relations.dl` with the declarations that read them back."""
        from dfx.datalog._io.export import export

        with self._database.lock, self._database.runtime.limits.blaming("the export"):
            export(self._database, directory, relations)

    @contextmanager
    def _listing(self, relation: str) -> Iterator[Store]:
        """Gives the rows of `relation`, and blames it if reading them reaches a limit."""
        self.columns(relation)  # refuses an unknown name
        with self._database.working_on(relation):
            yield self._database.store(relation).listed()

    def _printed(self, relation: str) -> list[Row]:
        """The sorted rows, with text for whatever JSON has no number or string for."""
        bases = self._types(relation)
        if all(base.python for base in bases):
            return self[relation]
        with self._listing(relation) as store:
            return [tuple(map(_printed, bases, row)) for row in store.sorted_rows()]

    def _types(self, relation: str) -> list[BaseType]:
        self.columns(relation)  # refuses an unknown name
        return self._database.runtime.column_types(self._program.relations[relation])

    def _text(self, name: str, store: Store, form: FileFormat) -> Iterable[str | bytes]:
        columns = self.columns(name)
        if form.json:
            from dfx.datalog._io import json_rows

            return json_rows.format_rows(store, columns, form)
        header = form.delimiter.join(column.name for column in columns) + "\n" if form.headers else ""
        rows = delimited.format_rows(store, form)
        if form.filename:
            return chain([header], rows)
        return chain(["-" * 15 + f"\n{name}\n{header}{_RULE}"], rows, [_RULE])

    def _parse(self, fact: str) -> tuple[str, list[Any], Location]:
        """Read `relation(constant, ...)`, where `_` stands for any cell and gives an ellipsis."""
        (relation, at), arguments, _ = parse_fact(tokenize(fact, "<fact>", {}, ()))
        for argument in arguments:
            if not (is_constant(argument) or is_wildcard(argument)):
                raise InputError(
                    "expected a number, a symbol in double quotes, a record or branch of those, or `_`", argument.at
                )
        return relation, [... if is_wildcard(argument) else python_value(argument) for argument in arguments], at

    @cached_property
    def _prover(self) -> Prover:
        from dfx.datalog._evaluation.proofs import Prover

        return Prover(self._database)


def _printed(base: BaseType, cell: Cell) -> Any:
    return base.export(cell) if base.python or (base.kind == "float" and math.isfinite(cell)) else base.format(cell)
