"""The way in: read rules, then run them."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from dfx._files import STANDARD_STREAM, Path, display_name
from dfx.datalog._checking.handles import use_handles
from dfx.datalog._checking.inference import unknown_relation
from dfx.datalog._checking.program import Program
from dfx.datalog._checking.relations import Relation
from dfx.datalog._evaluation.database import Database, no_garbage_collection
from dfx.datalog._evaluation.runtime import MAX_TUPLES, Runtime
from dfx.datalog._io import delimited, files
from dfx.datalog._relations import Column, HostRelation, Row
from dfx.datalog._results import Results
from dfx.datalog._syntax.components import expand_components
from dfx.datalog._syntax.lexer import read_text
from dfx.datalog._syntax.parser import parse_program
from dfx.datalog._syntax.preprocessor import tokenize
from dfx.datalog._types import Handle


class Rules:
    """A checked program, from `parse` or `load`, that can be run any number of times."""

    def __init__(self, program: Program) -> None:
        self._program = program

    @property
    def relations(self) -> Mapping[str, tuple[Column, ...]]:
        """The columns of every relation that has rows: declared, inferred or the host's."""
        schema, relations = self._program.schema, self._program.relations
        return MappingProxyType({name: columns for name, columns in schema.items() if not relations[name].is_inlined})

    @property
    def outputs(self) -> list[str]:
        """The relations marked `.output`, in that order."""
        return list(dict.fromkeys(name for name, _ in self._program.outputs))

    @property
    def unused(self) -> list[str]:
        """The relations that have rules or facts, and that no other relation reads."""
        relations = self._program.relations
        read = self._program.read | {relation.rounds_of for relation in relations.values()}
        defined = (
            each for each in relations.values() if each.clauses or each.facts or each.is_equivalence or each.rounds_of
        )
        return [relation.name for relation in defined if relation.name not in read]

    @property
    def _counted(self) -> list[str]:
        """The relations marked `.printsize`, in that order."""
        return list(self._program.printed_sizes)

    @property
    def _hosted(self) -> list[str]:
        """The host's relations that a rule or a directive mentions."""
        mentioned = set(self._program.wanted).union(*(relation.reads for relation in self._program.relations.values()))
        return [name for name in self._program.hosts if name in mentioned]

    def _use_handles(self, handle: Handle) -> dict[str, Collection[str]]:
        """Let the host's objects stand in for their names where the rules cannot tell.

        The result has, for each relation of the host, the columns in which it now gives and gets objects.
        """
        use_handles(program := self._program, handle)
        return {
            name: {
                key
                for key, column in zip(host.columns, program.relations[name].columns, strict=True)
                if column.base == handle.name
            }
            for name, host in program.hosts.items()
        }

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
        program, runtime = self._program, Runtime(self._program.types, max_tuples)
        directory = program.pragmas.get("fact-dir", ".") if fact_directory == "." else fact_directory
        given = {}
        for name, rows in (facts or {}).items():
            if name not in program.schema:
                raise unknown_relation(name, program.schema, None)
            program.check_can_be_filled(name, None)
            given[name] = runtime.acceptor(program.relations[name])(rows)
        database = Database(program, runtime, given, lambda relation: _read(relation, runtime, directory))
        for name in program.wanted:
            database.store(name)
        return Results(database)


def _read(relation: Relation, runtime: Runtime, directory: Path) -> list[Row]:
    rows = []
    for form in relation.inputs:
        path = os.path.join(directory, form.filename) if form.filename else STANDARD_STREAM
        if form.json:
            from dfx.datalog._io import json_rows
        parse_rows = json_rows.parse_rows if form.json else delimited.parse_rows
        rows += parse_rows(files.read(path), display_name(path), form, relation.columns, runtime.column_types(relation))
    return rows


class Environment:
    """What a program gets from outside its text. `parse` and `load` are as the functions of those names.

    `functors` are the Python functions that rules call as `@name(...)`. `lattices` are instances or subclasses of
    `dfx.solver.Lattice`, for columns such as `range: Name<>`. `macros` and `include_directories` are the
    preprocessor's, as `-M` and `-I` give them.
    """

    def __init__(
        self,
        *,
        functors: Mapping[str, Callable[..., Any]] | None = None,
        lattices: Mapping[str, Any] | None = None,
        macros: Mapping[str, object] | None = None,
        include_directories: Sequence[Path] = (),
    ) -> None:
        self._functors, self._lattices, self._macros = dict(functors or {}), dict(lattices or {}), dict(macros or {})
        self._include_directories = [os.fspath(directory) for directory in include_directories]

    def parse(
        self,
        text: str,
        name: str = "<rules>",
        *,
        host: Iterable[HostRelation] = (),
        types: Mapping[str, str] | None = None,
        infer: bool = False,
        word_size: int = 32,
    ) -> Rules:
        if word_size not in (32, 64):
            raise ValueError(f"the word size is 32 or 64, not {word_size}")
        with no_garbage_collection():
            tokens = tokenize(text, name, {"RAM_DOMAIN_SIZE": word_size, **self._macros}, self._include_directories)
            statements = expand_components(parse_program(tokens))
            return Rules(Program(statements, host, types or {}, self._functors, self._lattices, infer, word_size))

    def load(
        self,
        path: Path,
        *,
        host: Iterable[HostRelation] = (),
        types: Mapping[str, str] | None = None,
        infer: bool = False,
        word_size: int = 32,
    ) -> Rules:
        return self.parse(read_text(path), display_name(path), host=host, types=types, infer=infer, word_size=word_size)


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

    `host` and `types` are relations and types that the rules may use undeclared. A type is a subtype, as in
    `{"Value": "symbol"}`, or a record or an algebraic type, as in `{"Span": "[low: number, high: number]"}`.
    With `infer`, a relation with rules needs no `.decl`. Numbers and floats have `word_size` bits: 32 or 64.
    """
    return Environment().parse(text, name, host=host, types=types, infer=infer, word_size=word_size)


def load(
    path: Path,
    *,
    host: Iterable[HostRelation] = (),
    types: Mapping[str, str] | None = None,
    infer: bool = False,
    word_size: int = 32,
) -> Rules:
    """`parse` a file, or standard input for `-`."""
    return Environment().load(path, host=host, types=types, infer=infer, word_size=word_size)
