"""Operators as the core runs them: its own, or Python functions that it calls once for each batch."""

from __future__ import annotations

import ctypes
from array import array
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

from dfx._errors import InputError
from dfx.datalog._core.engine import Function, address
from dfx.datalog._core.library import C
from dfx.datalog._evaluation import functions
from dfx.datalog._evaluation.functions import Site
from dfx.datalog._evaluation.runtime import Runtime
from dfx.datalog._operators import T
from dfx.datalog._types import BaseType, Cell

PYTHON = "python:"
_REMEMBERED_CALLS = 1 << 14


class Operation:
    def __init__(self, runtime: Runtime, code: str, arity: int, serve: Callable[[Any], object] | None = None) -> None:
        """`code` names an operator of the core. `serve` computes `python`, or explains the failure of any other."""
        self._engine = engine = runtime.engine
        self._function = Function(engine, serve) if serve else None
        self._struct = C.Operation(
            apply=engine.library.address(f"operator_{code}") if code else 0,
            engine=engine.address,
            arity=arity,
            function=self._function.number if self._function else 0,
        )
        self.address = ctypes.addressof(self._struct)

    def apply(self, left: int, right: int) -> int:
        """On two words."""
        result = array(self._engine.typecode, [0])
        self._engine.call("dfx_apply", self.address, left, right, address(result))
        return result[0]


def code_for(site: Site) -> str:
    operator = site.operator
    if "" in operator.code:
        return operator.code[""]
    typed = (base for base, parameter in zip(site.arguments, operator.parameters, strict=False) if parameter == T)
    return operator.code[next(typed, site.result).kind]


def python_function(site: Site) -> Callable[..., Any]:
    function: Callable[..., Any] = getattr(functions, code_for(site).removeprefix(PYTHON))(site)
    return function


def operation_for(runtime: Runtime, site: Site) -> Operation:
    if (code := code_for(site)).startswith(PYTHON):
        return in_python(runtime, python_function(site), site.arguments, site.result)
    can_fail = site.operator.can_fail or site.operator.generates
    return Operation(runtime, code, len(site.arguments), partial(_failure, runtime, site) if can_fail else None)


def in_python(
    runtime: Runtime, function: Callable[..., Cell], arguments: Sequence[BaseType], result: BaseType
) -> Operation:
    """`function` takes and gives cells, and always gives the same for the same."""
    engine, remembered = runtime.engine, lru_cache(_REMEMBERED_CALLS)(function)
    *codecs, result_codec = (runtime.codecs[base.name] for base in (*arguments, result))

    def serve(request: Any) -> None:
        columns = [codec.unpack(engine.input_bytes(request, number)) for number, codec in enumerate(codecs)]
        results = map(remembered, *columns) if columns else [remembered()] * request.count
        engine.respond(request, result_codec.pack(results))

    return Operation(runtime, "python", len(arguments), serve)


def _failure(runtime: Runtime, site: Site, word: int) -> InputError:
    base = site.arguments[0]
    operand = runtime.codecs[base.name].cell(word)
    if site.operator.generates:
        return InputError(
            f"this range never ends, since its step is too small to change {base.spell(operand)}", site.at
        )
    if base.kind == "symbol":
        return functions.not_a_number(site, operand)
    return InputError(f"division of {operand} by zero", site.at)
