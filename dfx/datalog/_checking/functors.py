"""User-defined functors: functions in Python or C, with the types of a `.functor` declaration or of annotations."""

from __future__ import annotations

import ctypes
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from dfx._errors import InputError, Location, suggest
from dfx.datalog._checking.type_declarations import Types
from dfx.datalog._operators import LATTICE_FUNCTORS, Operator
from dfx.datalog._syntax.tree import FunctorDeclaration, Name, TypeName
from dfx.datalog._types import PRIMITIVES

_PYTHON_TYPES = {"int": "number", "bool": "number", "float": "float", "str": "symbol"}
_C_TYPES: dict[int, dict[str, Any]] = {
    32: {"number": ctypes.c_int32, "unsigned": ctypes.c_uint32, "float": ctypes.c_float, "symbol": ctypes.c_char_p},
    64: {"number": ctypes.c_int64, "unsigned": ctypes.c_uint64, "float": ctypes.c_double, "symbol": ctypes.c_char_p},
}


class Implementations(NamedTuple):
    """Where the code of functors is. A Python function hides a C function of the same name."""

    functions: Mapping[str, Callable[..., Any]]
    libraries: Sequence[str]


class Functors:
    def __init__(
        self, declarations: Iterable[FunctorDeclaration], implementations: Implementations, types: Types
    ) -> None:
        (self._functions, self._libraries), self._types = implementations, types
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

        name = declaration.name.text
        function = self._functions[name] if name in self._functions else self._c_function(declaration)
        self._operators[name] = Operator(
            f"@{name}",
            {"": "python:functor"},
            tuple(map(self.known_type, declaration.parameters)),
            self.known_type(declaration.result),
            can_fail=True,
            generates=inspect.isgeneratorfunction(function),
            function=function,
        )

    def _c_function(self, declaration: FunctorDeclaration) -> Callable[..., Any] | None:
        """The functor from the first library that has it, as a function of Python values."""
        name, at = declaration.name
        for path in self._libraries:
            try:
                library = ctypes.CDLL(path, os.RTLD_LAZY)
            except OSError as error:
                raise InputError(f"cannot load the library: {error}") from None
            with suppress(AttributeError):
                function = library[name]
                break
        else:
            return None
        kinds = [self._types.base(each).kind for each in (*declaration.parameters, declaration.result)]
        if declaration.is_stateful or not set(kinds) <= set(PRIMITIVES):
            return partial(_refuse_stateful, name, at)
        *function.argtypes, function.restype = (_C_TYPES[self._types.word_size][kind] for kind in kinds)
        return partial(_call_with_text, function) if "symbol" in kinds else function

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


def _call_with_text(function: Callable[..., Any], *values: Any) -> Any:
    arguments = [value.encode(errors="surrogateescape") if isinstance(value, str) else value for value in values]
    result = function(*arguments)
    return result.decode(errors="surrogateescape") if isinstance(result, bytes) else result


def _refuse_stateful(name: str, at: Location, *values: Any) -> None:
    problem = f"`@{name}` is `stateful` or takes records, so its C++ needs Soufflé's own tables"
    raise InputError(f"{problem}; write it in Python and give it with --plugin", at)
