"""User-defined functors: a Python function, with the types of its `.functor` declaration or of its annotations."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from dfx._errors import InputError, Location, suggest
from dfx.datalog._checking.type_declarations import Types
from dfx.datalog._operators import LATTICE_FUNCTORS, Operator
from dfx.datalog._syntax.tree import FunctorDeclaration, Name, TypeName

_PYTHON_TYPES = {"int": "number", "bool": "number", "float": "float", "str": "symbol"}


class Functors:
    def __init__(
        self, declarations: Iterable[FunctorDeclaration], functions: Mapping[str, Callable[..., Any]], types: Types
    ) -> None:
        self._functions, self._types = functions, types
        self._operators: dict[str, Operator] = {}
        for declaration in declarations:
            if declaration.name.text in self._operators:
                raise InputError(f"the functor `{declaration.name.text}` is already declared", declaration.name.at)
            self._declare(declaration)

    def operator(self, called: str, at: Location) -> Operator:
        """The functor that is `called` as `@name`."""
        name = called.removeprefix("@")
        if name not in self._operators and (declaration := self._annotated(name, at)):
            self._declare(declaration)
        if name in self._operators:
            return self._operators[name]
        if called in LATTICE_FUNCTORS:
            return LATTICE_FUNCTORS[called]
        if name in self._functions:
            raise InputError(f"`{called}` has no types; declare it with .functor, or annotate its function", at)
        hint = suggest(name, [*self._operators, *self._functions]) or "; --plugin gives the functions of a Python file"
        raise InputError(f"unknown functor `{called}`{hint}", at)

    def known_type(self, name: TypeName) -> str:
        self._types.base(name)
        return name.text

    def _declare(self, declaration: FunctorDeclaration) -> None:
        import inspect

        name, function = declaration.name.text, self._functions.get(declaration.name.text)
        self._operators[name] = Operator(
            f"@{name}",
            {"": "python:functor"},
            tuple(map(self.known_type, declaration.parameters)),
            self.known_type(declaration.result),
            can_fail=True,
            generates=inspect.isgeneratorfunction(function),
            function=function,
        )

    def _annotated(self, name: str, at: Location) -> FunctorDeclaration | None:
        import inspect

        if not inspect.isfunction(function := self._functions.get(name)):
            return None
        signature = inspect.signature(function)
        required = (each for each in signature.parameters.values() if each.default is each.empty)
        annotations = [*(parameter.annotation for parameter in required), signature.return_annotation]
        if any(annotation is signature.empty for annotation in annotations):
            return None
        *parameters, result = (TypeName(self._type_of(annotation), at) for annotation in annotations)
        return FunctorDeclaration(Name(name, at), tuple(parameters), result)

    def _type_of(self, annotation: object) -> str:
        """`int`, `float` and `str`, the name of a type or a lattice, or the class of a lattice's values."""
        text = annotation.__name__ if isinstance(annotation, type) else str(annotation)
        text = re.sub(r"^[\w.]*(?:Iterator|Iterable|Generator)\[(?:ForwardRef\()?|[,\])].*|['\"]", "", text)
        if text in _PYTHON_TYPES or text in self._types.extents:
            return _PYTHON_TYPES.get(text, text)
        own = text.rpartition(".")[2]
        lattices = self._types.lattices.items()
        return next((name for name, each in lattices if type(getattr(each, "best", None)).__name__ == own), text)
