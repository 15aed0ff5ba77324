"""The declared types: primitives, subtypes, aliases and unions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter

from dfx._errors import InputError, suggest
from dfx.datalog._syntax.tree import Name, TypeDeclaration, unsupported

PRIMITIVES = ("number", "unsigned", "symbol")

Extent = frozenset[str]
"""A type as a set: the primitives and subtypes that lie within it. Subtyping is then inclusion."""


class Types:
    def __init__(self, declarations: Iterable[TypeDeclaration]) -> None:
        self._declared: dict[str, TypeDeclaration] = {}
        for declaration in declarations:
            name = declaration.name
            if name.text in self._declared or name.text in (*PRIMITIVES, "float"):
                raise InputError(f"the type `{name.text}` is already declared", name.at)
            self._declared[name.text] = declaration
        self.bases = {name: name for name in PRIMITIVES}
        self._order = self._sorted()
        roots: dict[str, set[str]] = {name: {name} for name in PRIMITIVES}  # what an alias or a union stands for
        for text in self._order:
            name, members, is_subtype = self._declared[text]
            bases = {self.base(member) for member in members}
            if len(bases) > 1:
                raise InputError(f"the union `{text}` mixes {' and '.join(sorted(bases))} types", name.at)
            if is_subtype and len(roots[members[0].text]) > 1:
                raise InputError(f"`{text}` cannot be a subtype of the union `{members[0].text}`", name.at)
            self.bases[text] = bases.pop()
            roots[text] = {text} if is_subtype else {root for member in members for root in roots[member.text]}
        within = {name: {name} for name in roots}
        for text in reversed(self._order):
            if self._declared[text].is_subtype:
                (parent,) = roots[self._declared[text].members[0].text]
                within[parent] |= within[text]
        self.extents: Mapping[str, Extent] = {
            name: frozenset(part for root in roots[name] for part in within[root]) for name in roots
        }

    def _sorted(self) -> list[str]:
        graph = {text: [member.text for member in declared.members] for text, declared in self._declared.items()}
        try:
            return [text for text in TopologicalSorter(graph).static_order() if text in self._declared]
        except CycleError as error:
            cycle = error.args[1][::-1]
            at = self._declared[cycle[0]].name.at
            raise InputError(f"a type is defined by itself: {' -> '.join(cycle)}", at) from None

    def base(self, name: Name) -> str:
        if name.text == "float":
            raise unsupported("floats", name.at)
        if name.text not in self.bases:
            raise InputError(f"unknown type `{name.text}`{suggest(name.text, list(self.bases))}", name.at)
        return self.bases[name.text]

    def narrowest(self, extent: Extent) -> str:
        """The name of the smallest type that covers `extent`."""
        covering = (name for name, candidate in self.extents.items() if extent <= candidate)
        return min(covering, key=lambda name: len(self.extents[name]))

    def source(self, used: Iterable[str]) -> str:
        """The `.type` lines of `used` and of the types that they build on."""
        needed, lines = set(used), []
        for text in reversed(self._order):
            if text in needed:
                members = [member.text for member in self._declared[text].members]
                needed.update(members)
                lines.append(f".type {text} {'<:' if self._declared[text].is_subtype else '='} {' | '.join(members)}\n")
        return "".join(reversed(lines))
