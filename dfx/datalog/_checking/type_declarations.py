"""The types that a program can name: primitives, subtypes, aliases, unions, records, algebraic types and lattices."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from graphlib import CycleError, TopologicalSorter
from itertools import count
from typing import TYPE_CHECKING, Any

from dfx._errors import InputError, Location, blamed, suggest
from dfx.datalog._records import NIL, RECORD, Compound
from dfx.datalog._relations import Column
from dfx.datalog._syntax.tree import Attribute, TypeDeclaration, TypeName
from dfx.datalog._types import PRIMITIVES, BaseType, LatticeValue, primitives

if TYPE_CHECKING:
    from dfx.solver import Lattice

Extent = frozenset[str]
"""A type as a set: the base types and subtypes that lie within it. Subtyping is then inclusion."""


class Types:
    def __init__(self, declarations: Iterable[TypeDeclaration], word_size: int, lattices: Mapping[str, Any]) -> None:
        self.word_size = word_size
        self.declared: dict[str, TypeDeclaration] = {}
        self.bases: dict[str, BaseType] = {}
        self.extents: dict[str, Extent] = {}
        self.branches: dict[str, Compound] = {}
        """The algebraic type that each branch belongs to."""
        self.lattices = lattices
        self.lattice = cache(self._find_lattice)
        self._base_names: dict[str, str] = {}
        for base in primitives(word_size).values():
            self._add_base(base)
        for declaration in declarations:
            name = declaration.name
            if name.text in self.declared or name.text in PRIMITIVES:
                raise InputError(f"the type `{name.text}` is already declared", name.at)
            self.declared[name.text] = declaration
        compounds = [each for each in self.declared.values() if each.branches]
        branches = [self._add_compound(each.name.text, [name for name, _ in each.branches]) for each in compounds]
        self._derive()
        for declaration, fields in zip(compounds, branches, strict=True):
            fields |= {name.text: self.columns(declaration.name.text, each) for name, each in declaration.branches}

    def base(self, name: TypeName | str) -> BaseType:
        """The base of a type. A lattice becomes a type when it is first named; a plain string must name a known one."""
        if isinstance(name, TypeName):
            if name.text not in self._base_names:
                if (lattice := self.lattice(name.text)) is None:
                    hint = suggest(name.text, [*self._base_names, *self.declared, *self.lattices])
                    raise InputError(f"unknown type `{name.text}`{hint}", name.at)
                self._add_base(LatticeValue(name.text, lattice))
            name = name.text
        return self.bases[self._base_names[name]]

    def columns(self, owner: str, attributes: Sequence[Attribute]) -> tuple[Column, ...]:
        columns: dict[str, Column] = {}
        for name, type_name, _ in attributes:
            if name.text in columns:
                raise InputError(f"`{owner}` already has a column `{name.text}`", name.at)
            columns[name.text] = Column(name.text, type_name.text, self.base(type_name).name)
        return tuple(columns.values())

    def narrowest(self, extent: Extent) -> str:
        """The name of the smallest type that covers `extent`."""
        covering = (name for name, candidate in self.extents.items() if extent <= candidate)
        return min(covering, key=lambda name: len(self.extents[name]))

    def add_record(self, at: Location) -> tuple[str, dict[str, Sequence[Column]]]:
        """A type for records that have no declared one: its name, and its branches, to be given their fields."""
        name = next(name for number in count(1) if (name := f"Record{number}") not in self.extents)
        return name, self._add_compound(name, [TypeName(NIL, at), TypeName(RECORD, at)])

    def _add_base(self, base: BaseType) -> None:
        self.bases[base.name], self._base_names[base.name] = base, base.name
        self.extents[base.name] = frozenset([base.name])

    def _add_compound(self, name: str, names: list[TypeName]) -> dict[str, Sequence[Column]]:
        branches: dict[str, Sequence[Column]] = {branch.text: () for branch in names}
        self._add_base(compound := Compound(name, branches, self.bases))
        for text, at in names if compound.kind == "algebraic" else ():
            if text in self.branches:
                raise InputError(f"the branch `{text}` is already declared", at)
            self.branches[text] = compound
        return branches

    def _derive(self) -> None:
        """Give each subtype, alias and union its base and its extent."""
        derived = self._in_order()
        roots: dict[str, set[str]] = {}  # the base types and subtypes that a type stands for

        def roots_of(name: TypeName) -> set[str]:
            return roots.get(name.text, {name.text})

        for name, members, is_subtype, _ in derived:
            bases = sorted({self.base(member).name for member in members})
            if len(bases) > 1:
                raise InputError(f"the union `{name.text}` mixes {' and '.join(bases)} types", name.at)
            if is_subtype and (len(roots_of(members[0])) > 1 or self.bases[bases[0]].kind == "record"):
                what = "union" if len(roots_of(members[0])) > 1 else "record"
                raise InputError(f"`{name.text}` cannot be a subtype of the {what} `{members[0].text}`", name.at)
            self._base_names[name.text] = bases[0]
            roots[name.text] = {name.text} if is_subtype else set().union(*map(roots_of, members))
        within = {name: {name} for name in self._base_names}
        for name, members, is_subtype, _ in reversed(derived):
            if is_subtype:
                (parent,) = roots_of(members[0])
                within[parent] |= within[name.text]
        for text in self._base_names:
            self.extents[text] = frozenset().union(*(within[root] for root in roots.get(text, [text])))

    def _in_order(self) -> list[TypeDeclaration]:
        """The declarations that have members, each after those of its members."""
        graph = {text: [member.text for member in each.members] for text, each in self.declared.items() if each.members}
        try:
            return [self.declared[text] for text in TopologicalSorter(graph).static_order() if text in graph]
        except CycleError as error:
            cycle = error.args[1][::-1]
            raise InputError(
                f"a type is defined by itself: {' -> '.join(cycle)}", self.declared[cycle[0]].name.at
            ) from None

    def _find_lattice(self, name: str) -> Lattice[Any] | None:
        """The user's lattice of this name, or else the solver's. A class stands for its default instance."""
        from dfx import solver

        found = self.lattices.get(name, getattr(solver, name, None) if name != "Lattice" else None)
        if isinstance(found, type) and issubclass(found, solver.Lattice):
            with blamed(f"the lattice {name}"):
                return solver.BitInteger(self.word_size) if found is solver.BitInteger else found()
        return found if isinstance(found, solver.Lattice) else None
