"""Expands components, as Soufflé does: `.init i = C<T>` copies the statements of C and of its bases, puts T for the
parameter, and gives what they declare the prefix `i.`. Any other name is left to the scope around the instance.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any, NamedTuple

from dfx._errors import InputError, Location, suggest
from dfx.datalog._records import NIL, RECORD
from dfx.datalog._syntax import tree
from dfx.datalog._syntax.tree import Component, ComponentType, Instance, RelationName, Statement, TypeName

MAX_DEPTH = 100
MAX_STATEMENTS = 500_000

_Binding = Mapping[str, str]


class _Scope(NamedTuple):
    """A component, and the one that it is written in. The program is a component with none around it."""

    component: Component
    around: _Scope | None


def expand_components(statements: Sequence[Statement]) -> list[Statement]:
    nameless = ComponentType(tree.Name("", Location("")), ())
    program = _Scope(Component(nameless, (), tuple(statements), ()), None)
    _check_names(program.component)
    return _Expander().contents(program, {}, frozenset(), 0)


class _Expander:
    def __init__(self) -> None:
        self._room = MAX_STATEMENTS

    def contents(self, scope: _Scope, binding: _Binding, overridden: frozenset[str], depth: int) -> list[Statement]:
        """The statements of a component and of its bases, without the rules for the `overridden` relations."""
        component, found = scope.component, []
        further = overridden | {name.text for name in component.overrides}
        for base in component.bases:
            found += self._use(base, scope.around, binding, further, depth)
        if not (binding or any(base.parameters for base in component.bases)):  # else Soufflé lets any be overridden
            _check_overrides(component, found)
        for statement in component.body:
            if isinstance(statement, Instance):
                inner = self._use(statement.type, scope, binding, frozenset(), depth)
                found += _prefixed(inner, statement.name.text)
            elif not isinstance(statement, Component) and not (
                isinstance(statement, tree.Rule) and statement.head.relation.text.partition(".")[0] in overridden
            ):
                found.append(_renamed(statement, {}, binding) if binding else statement)
        return found

    def _use(
        self, used: ComponentType, scope: _Scope | None, binding: _Binding, overridden: frozenset[str], depth: int
    ) -> list[Statement]:
        name, at = binding.get(used.name.text, used.name.text), used.name.at
        if depth == MAX_DEPTH:
            raise InputError(f"components nest more than {depth} deep; does `{name}` contain or inherit itself?", at)
        visible = list(_visible(scope, binding))
        target = next((each for each in visible if each.component.type.name.text == name), None)
        if target is None:
            known = [each.component.type.name.text for each in visible]
            raise InputError(f"unknown component `{name}`{suggest(name, known)}", at)
        formals = [parameter.text for parameter in target.component.type.parameters]
        if len(formals) != len(used.parameters):
            raise InputError(
                f"the component `{name}` takes {len(formals)} parameter(s), not {len(used.parameters)}", at
            )
        actuals = [binding.get(parameter.text, parameter.text) for parameter in used.parameters]
        found = self.contents(target, dict(zip(formals, actuals, strict=True)), overridden, depth + 1)
        self._room -= 1 + len(found)
        if self._room < 0:
            raise InputError(f"components expand to more than {MAX_STATEMENTS:,} statements", at)
        return found


def _visible(scope: _Scope | None, binding: _Binding) -> Iterator[_Scope]:
    """The components that can be named in `scope`, nearest first: its own, its bases', then those around it."""
    if scope is None:
        return
    around = list(_visible(scope.around, binding))
    waiting, seen = [scope], set()
    while waiting:
        if id((current := waiting.pop()).component) not in seen:
            seen.add(id(current.component))
            yield from (_Scope(each, current) for each in current.component.body if isinstance(each, Component))
            for base in reversed(current.component.bases):
                name = binding.get(base.name.text, base.name.text)
                waiting += [each for each in around if each.component.type.name.text == name][:1]
    yield from around


def _check_names(component: Component) -> None:
    taken: set[tuple[str, str]] = set()
    for statement in component.body:
        if isinstance(statement, Component):
            what, name = "component", statement.type.name
            _check_names(statement)
        elif isinstance(statement, Instance):
            what, name = "instance", statement.name
        else:
            continue
        if (what, name.text) in taken:
            raise InputError(f"the {what} `{name.text}` is already declared", name.at)
        taken.add((what, name.text))


def _check_overrides(component: Component, inherited: Iterable[Statement]) -> None:
    declared = {each.name.text: each for each in inherited if isinstance(each, tree.Declaration)}
    for name, at in component.overrides:
        if name not in declared:
            raise InputError(f"`{component.type.name.text}` inherits no relation `{name}` to override", at)
        if "overridable" not in declared[name].qualifiers:
            raise InputError(f"`{name}` cannot be overridden; declare it `overridable`", at)


def _prefixed(statements: list[Statement], instance: str) -> list[Statement]:
    relations, types = dict[str, str](), dict[str, str]()
    for statement in statements:
        if isinstance(statement, tree.Declaration):
            relations[statement.name.text] = f"{instance}.{statement.name.text}"
        elif isinstance(statement, tree.TypeDeclaration):
            declared = (statement.name, *(branch for branch, _ in statement.branches))
            types |= {text: f"{instance}.{text}" for text, _ in declared if text not in (NIL, RECORD)}
    return [_renamed(statement, relations, types) for statement in statements]


def _renamed(node: Any, relations: Mapping[str, str], types: Mapping[str, str]) -> Any:
    """A copy of any part of the tree, with other names for some relations and types."""
    if isinstance(node, RelationName | TypeName):
        return node._replace(text=(relations if isinstance(node, RelationName) else types).get(node.text, node.text))
    if not isinstance(node, tuple) or isinstance(node, tree.Name | tree.Literal | Location):
        return node
    return tuple.__new__(type(node), map(_renamed, node, repeat(relations), repeat(types)))
