"""How a host's types and relations join a program. The program's own win, so a host can gain some and break nothing."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping

from dfx._errors import Location
from dfx.datalog._checking.clauses import Clause, atoms
from dfx.datalog._checking.inference import Schema
from dfx.datalog._checking.type_declarations import Types
from dfx.datalog._operators import RESERVED
from dfx.datalog._relations import HostRelation
from dfx.datalog._syntax.parser import parse_program
from dfx.datalog._syntax.preprocessor import tokenize
from dfx.datalog._syntax.tree import Attribute, Name, TypeDeclaration, TypeName

_HOST = Location("<host>")


def host_types(definitions: Mapping[str, str], own: Iterable[TypeDeclaration]) -> list[TypeDeclaration]:
    """A definition is the type above a subtype, or the text of a record or an algebraic type."""
    taken = {declaration.name.text for declaration in own}
    found = []
    for name, definition in definitions.items():
        if name in taken:
            continue
        if not re.search(r"[\[{]", definition):
            found.append(TypeDeclaration(TypeName(name, _HOST), (TypeName(definition, _HOST),), True))
        else:
            statements = parse_program(tokenize(f".type {name} = {definition}", _HOST.file, {}, ()))
            found += [statement for statement in statements if isinstance(statement, TypeDeclaration)]
    return found


class HostLinker:
    def __init__(self, schema: Schema, types: Types, definitions: Mapping[str, str]) -> None:
        self._schema, self._types, self._definitions = schema, types, definitions

    def link(
        self, hosts: Iterable[HostRelation], filled: Collection[str], clauses: list[Clause], infer: bool
    ) -> dict[str, HostRelation]:
        """Add to the schema the hosts that the program does not hide. It gives rows itself to the `filled` names."""
        linked = {}
        for host in hosts:
            if host.name in self._schema:
                # A `.decl` that nothing fills, with columns like the host's, means the host's relation.
                bases = (self._types.base(self._type(name)).name for name in host.columns.values())
                if host.name not in filled and list(bases) == [column.base for column in self._schema[host.name]]:
                    linked[host.name] = host
            elif not (infer and host.name in filled and _is_another(host, clauses)):
                _check(host)
                attributes = [Attribute(Name(name, _HOST), self._type(each)) for name, each in host.columns.items()]
                self._schema[host.name] = self._types.columns(host.name, attributes)
                linked[host.name] = host
        return linked

    def _type(self, name: str) -> TypeName:
        """`name`, or the nearest type above it that the program has not declared as something else."""
        types = self._types
        while (above := self._definitions.get(name)) in types.extents and types.base(name) is not types.base(above):
            name = above
        return TypeName(name, _HOST)


def _check(host: HostRelation) -> None:
    if host.name in RESERVED:
        raise ValueError(f"no rule could mention a relation called {host.name}, which is a reserved word")
    if not host.rows and not (host.lookup and host.columns):
        raise ValueError(f"the host relation {host.name} has neither rows nor a lookup")
    if not all(need and set(need) <= host.columns.keys() for need in host.needs):
        raise ValueError(f"each need of {host.name} must list some of its columns; with none bound, rows is used")


def _is_another(host: HostRelation, clauses: list[Clause]) -> bool:
    """Whether undeclared rules for the name of `host` cannot be an attempt to add to it."""
    read = (atom for clause in clauses for atom in atoms(clause.body))
    is_read = any(atom.relation == host.name and len(atom.terms) == len(host.columns) for atom in read)
    return not is_read and any(clause.head.relation == host.name for clause in clauses)
