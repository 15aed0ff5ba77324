"""A folder of fact files, with the declarations that read them back."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from dfx._files import Path
from dfx.datalog._checking.directives import FileFormat
from dfx.datalog._checking.type_declarations import Types
from dfx.datalog._evaluation.database import Database
from dfx.datalog._io.delimited import format_rows
from dfx.datalog._io.files import path_in, write
from dfx.datalog._operators import RESERVED
from dfx.datalog._records import RECORD, Compound
from dfx.datalog._relations import Column
from dfx.datalog._syntax.parser import QUALIFIERS
from dfx.datalog._types import LatticeValue
from dfx.graphs import components

# What a plain file would lose: the separators, and whatever a reader would take for the mark of an encoding or of gzip.
_NEEDS_QUOTES = re.compile("[\t\n\r\0\ufeff\x1f]")

_Statement = tuple[str, str, str]  # a directive, the qualified name that it is about, and the rest


def export(database: Database, directory: Path, names: Iterable[str]) -> None:
    stores, types = {name: database.store(name).listed() for name in names}, database.program.types
    used = [column.type for name in stores for column in database.relations[name].columns]
    statements = list(_type_declarations(types, used))
    for name, store in stores.items():
        relation = database.relations[name]
        bases = database.runtime.column_types(relation)
        texts = [(number, base.format) for number, base in enumerate(bases) if base.kind in ("symbol", "lattice")]
        quoted = any(isinstance(base, Compound) for base in bases) or any(
            _NEEDS_QUOTES.search(show(cell)) for number, show in texts for cell in store.distinct_cells(number)
        )
        write(path_in(directory, f"{name}.facts"), format_rows(store, FileFormat(None, quoted=quoted)))
        statements.append((".decl", name, f"({_columns(relation.columns)})"))
        statements.append((".input", name, '(rfc4180=true, delimiter="\\t")' if quoted else ""))
    write(path_in(directory, "relations.dl"), _source(statements))


def _type_declarations(types: Types, used: Iterable[str]) -> Iterator[_Statement]:
    """Those of `used` and of the types that they build on. The values of a lattice are written as symbols."""

    def members(name: str) -> list[str]:
        return [member.text for member in types.declared[name].members] if name in types.declared else []

    def parts(name: str) -> list[str]:
        base = types.bases.get(name)
        return (
            [field.type for fields in base.branches.values() for field in fields]
            if isinstance(base, Compound)
            else members(name)
        )

    for name in (name for names, _ in reversed(components(used, parts)) for name in names):
        base = types.bases.get(name)
        if isinstance(base, Compound) and base.kind == "record":
            yield ".type", name, f" = [{_columns(base.branches[RECORD])}]"
        elif isinstance(base, Compound):
            branches = (
                f"{branch.rpartition('.')[2]} {{{_columns(fields)}}}" for branch, fields in base.branches.items()
            )
            yield ".type", name, f" = {' | '.join(branches)}"
        elif isinstance(base, LatticeValue):
            yield ".type", name, " <: symbol"
        elif members(name):
            yield ".type", name, f" {'<:' if types.declared[name].is_subtype else '='} {' | '.join(members(name))}"


def _columns(columns: Iterable[Column]) -> str:
    """With names that Soufflé can read: it reserves `min`, `input` and more, which a host or a rule may have used."""
    reserved = {*RESERVED, *QUALIFIERS}
    return ", ".join(f"{name}_: {type}" if name in reserved else f"{name}: {type}" for name, type, _ in columns)


def _source(statements: Iterable[_Statement]) -> Iterator[str]:
    """Only a component can declare a qualified name."""
    instances = defaultdict(list)
    for directive, name, rest in statements:
        instance, dot, inner = name.partition(".")
        if dot:
            instances[instance].append((directive, inner, rest))
        else:
            if directive == ".decl":
                yield "\n"
            yield f"{directive} {name}{rest}\n"
    for instance, contents in instances.items():
        yield from (f"\n.comp {instance}_ {{\n", *_source(contents), f"}}\n.init {instance} = {instance}_\n")
