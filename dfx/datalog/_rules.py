"""The way in: read rules, then run them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from types import MappingProxyType

from dfx._errors import InputError
from dfx._files import STANDARD_STREAM, Path, display_name
from dfx.datalog._checking.inference import unknown_relation
from dfx.datalog._checking.program import Program
from dfx.datalog._evaluation.database import MAX_TUPLES, Database
from dfx.datalog._evaluation.stores import no_garbage_collection
from dfx.datalog._io.delimited import read_rows
from dfx.datalog._relations import Column, HostRelation
from dfx.datalog._results import Results
from dfx.datalog._syntax.lexer import read_text
from dfx.datalog._syntax.parser import parse_program
from dfx.datalog._syntax.tree import Row


class Rules:
    """A checked program, from `parse` or `load`, that can be run any number of times."""

    def __init__(self, program: Program) -> None:
        self._program = program

    @property
    def relations(self) -> Mapping[str, tuple[Column, ...]]:
        """The columns of every relation: declared, inferred or the host's."""
        return MappingProxyType(self._program.schema)

    @property
    def outputs(self) -> list[str]:
        """The relations marked `.output`, in that order."""
        return list(dict.fromkeys(name for name, _ in self._program.files["output"]))

    @property
    def unused(self) -> list[str]:
        """The relations that have rules or facts, and that no other relation reads."""
        program = self._program
        read = {other for name, others in program.graph.items() for other in others if other != name}
        defined = program.clauses.keys() | program.facts.keys()
        return [name for name in program.schema if name in defined and name not in read]

    @property
    def _counted(self) -> list[str]:
        """The relations marked `.printsize`, in that order."""
        return list(dict.fromkeys(name for name, _ in self._program.files["printsize"]))

    @property
    def _hosted(self) -> list[str]:
        """The host's relations that a rule or a directive mentions."""
        mentioned = {*self.outputs, *self._counted}.union(*self._program.graph.values())
        return [name for name in self._program.hosts if name in mentioned]

    def run(
        self,
        facts: Mapping[str, Iterable[Row]] | None = None,
        *,
        fact_directory: Path = ".",
        max_tuples: int = MAX_TUPLES,
    ) -> Results:
        """Compute the outputs, deriving at most `max_tuples` rows for any one relation.

        `facts` gives rows for declared relations, in place of the files that `.input` reads from `fact_directory`.
        """
        program = self._program
        given = {}
        for name, rows in (facts or {}).items():
            if name not in program.schema:
                raise unknown_relation(name, program.schema, None)
            if name in program.hosts:
                raise InputError(f"`{name}` is built in, so nothing can be added to it")
            given[name] = program.checked(name, rows)

        def read(name: str) -> Iterator[Row]:
            for relation, form in program.files["input"]:
                if relation == name:
                    path = os.path.join(fact_directory, form.filename) if form.filename else STANDARD_STREAM
                    yield from read_rows(path, form, program.schema[name], program.word_size)

        database = Database(program, lambda name: given[name] if name in given else read(name), max_tuples)
        for name, _ in program.files["output"] + program.files["printsize"]:
            database.table(name)
        return Results(database)


def parse(
    text: str,
    name: str = "<rules>",
    *,
    host: Iterable[HostRelation] = (),
    types: Mapping[str, str] | None = None,
    infer: bool = False,
    word_size: int = 32,
) -> Rules:
    """Read and check a program. `name` is the file that errors cite and that includes are relative to.

    `host` and `types` (`{"Value": "symbol"}`) are relations and subtypes that the rules may use undeclared.
    With `infer`, a relation with rules needs no `.decl`. Numbers have `word_size` bits: 32 or 64.
    """
    with no_garbage_collection():
        return Rules(Program(parse_program(text, name, word_size), host, types or {}, infer, word_size))


def load(
    path: Path,
    *,
    host: Iterable[HostRelation] = (),
    types: Mapping[str, str] | None = None,
    infer: bool = False,
    word_size: int = 32,
) -> Rules:
    """`parse` a file, or standard input for `-`."""
    return parse(read_text(path), display_name(path), host=host, types=types, infer=infer, word_size=word_size)
