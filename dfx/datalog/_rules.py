"""The way in: read rules, then run them."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import Any

from dfx._collector import no_garbage_collection
from dfx._files import STANDARD_STREAM, Path, display_name
from dfx.datalog._checking.functors import Implementations
from dfx.datalog._checking.handles import use_handles
from dfx.datalog._checking.inference import unknown_relation
from dfx.datalog._checking.program import Program
from dfx.datalog._checking.relations import Relation
from dfx.datalog._evaluation.database import Database
from dfx.datalog._evaluation.limits import MAX_WORK, new_limits
from dfx.datalog._evaluation.runtime import Runtime
from dfx.datalog._evaluation.stores import Store
from dfx.datalog._io import delimited, files
from dfx.datalog._relations import Column, HostRelation, Row
from dfx.datalog._results import Results
from dfx.datalog._syntax.components import expand_components
from dfx.datalog._syntax.lexer import read_text
from dfx.datalog._syntax.parser import parse_program
from dfx.datalog._syntax.preprocessor import tokenize
from dfx.datalog._syntax.tree import Pragma
from dfx.datalog._types import Handle


class Rules:
    """A checked program, from `parse` or `load`, that can be run any number of times."""

    def __init__(self, check: Callable[[Collection[str]], Program]) -> None:
        """`check` gives the program, for the names of the relations that get rows from Python."""
        self._check, self._program = check, check(())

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
        facts: Mapping[str, Iterable[Row] | Any] | None = None,
        *,
        fact_directory: Path = ".",
        max_tuples: int | None = None,
        max_memory: int | None = None,
        max_work: int = MAX_WORK,
        jobs: int = 1,
        profile: bool = False,
        progress: Callable[[str], object] | None = None,
    ) -> Results:
        """Compute the outputs, on up to `jobs` threads.

        `facts` gives rows, or columns of NumPy or Arrow, for declared relations. They take the place of the files that
        `.input` reads from `fact_directory`. `max_tuples` limits the derived rows of each relation, `max_memory` the
        bytes of the run (by default, half of the machine's), and `max_work` the steps of a recursion that may never
        end. `profile` fills `Results.profile`. `progress` often gets a line that says how far the run is.
        """
        program, facts = self._program, facts or {}
        for name in facts:
            if name not in program.schema:
                raise unknown_relation(name, program.schema, None)
            program.check_can_be_filled(name, None)
        if not program.inlined.isdisjoint(facts):
            program = self._check(facts.keys())
        if jobs < 1:
            raise ValueError(f"a run takes at least one job, not {jobs}")
        limits = new_limits(max_memory, max_work, max_tuples)
        directory = program.pragmas.get("fact-dir", ".") if fact_directory == "." else fact_directory
        with no_garbage_collection(), limits.blaming("the input"):
            runtime = Runtime(program, limits, jobs, profile, progress)
            given = {name: _store(program.relations[name], runtime, rows) for name, rows in facts.items()}
        database = Database(program, runtime, given, partial(_read, runtime, directory))
        for name in program.wanted:
            database.store(name)
        return Results(database)


def _store(relation: Relation, runtime: Runtime, given: Any) -> Store:
    store = Store(runtime, runtime.column_types(relation))
    has_named_arrays = isinstance(given, Mapping) and bool(given) and all(isinstance(key, str) for key in given)
    if has_named_arrays or hasattr(given, "column_names") or _is_numpy_table(given):
        from dfx.datalog._io.columnar import add_columns

        add_columns(given, relation.name, relation.columns, store)
    else:
        store.add(runtime.accept(relation, given))
    return store


def _is_numpy_table(given: Any) -> bool:
    numpy = sys.modules.get("numpy")
    return bool(numpy and isinstance(given, numpy.ndarray) and (given.ndim > 1 or given.dtype.names))


def _read(runtime: Runtime, directory: Path, relation: Relation) -> Store:
    """The rows of the relation's `.input` directives."""
    store = Store(runtime, runtime.column_types(relation))
    for form in relation.inputs:
        path = os.path.join(directory, form.filename) if form.filename else STANDARD_STREAM
        if form.table:
            from dfx.datalog._io import sqlite

            sqlite.read_rows(path, form.table, relation.columns, store)
        elif form.json:
            from dfx.datalog._io import json_rows

            json_rows.read_rows(files.read(path), display_name(path), form, relation.columns, store)
        else:
            delimited.read_rows(files.read(path), display_name(path), form, relation.columns, store)
    return store


class Environment:
    """What a program gets from outside its text. `parse` and `load` are as the functions of those names.

    `functors` are the Python functions that rules call as `@name(...)`. `lattices` are instances or subclasses of
    `dfx.solver.Lattice`, for columns such as `range: Name<>`. `macros` and `include_directories` are the
    preprocessor's, as `-M` and `-I` give them. `libraries` are the paths of shared libraries with functors in C.
    `pragmas` hold as if the text ended with them.
    """

    def __init__(
        self,
        *,
        functors: Mapping[str, Callable[..., Any]] | None = None,
        lattices: Mapping[str, Any] | None = None,
        macros: Mapping[str, object] | None = None,
        include_directories: Sequence[Path] = (),
        libraries: Sequence[Path] = (),
        pragmas: Mapping[str, str] | None = None,
    ) -> None:
        self._functors = Implementations(dict(functors or {}), [os.fspath(library) for library in libraries])
        self._lattices, self._macros = dict(lattices or {}), dict(macros or {})
        self._pragmas = [Pragma(key, value) for key, value in (pragmas or {}).items()]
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
            statements = [*expand_components(parse_program(tokens)), *self._pragmas]
            outside = list(host), dict(types or {}), self._functors, self._lattices
            return Rules(partial(Program, statements, *outside, infer, word_size))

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
