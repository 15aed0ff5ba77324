"""Operators as the core runs them: its own, or Python functions that it calls once for each batch."""

from __future__ import annotations

import ctypes
import re
import warnings
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple

from dfx._errors import InputError, Location, blamed
from dfx.datalog._core.engine import Function, address
from dfx.datalog._core.library import C
from dfx.datalog._evaluation.patterns import compile_pattern
from dfx.datalog._evaluation.runtime import Runtime
from dfx.datalog._operators import Operator, T
from dfx.datalog._types import FLOAT, BaseType, Cell, LatticeValue, spell

PYTHON = "python:"
_REMEMBERED_CALLS = 1 << 14


_Function = Callable[..., Any]


class Site(NamedTuple):
    """One use of an operator."""

    operator: Operator
    arguments: Sequence[BaseType]
    result: BaseType
    at: Location
    starts_with_constant: bool = False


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
    return _IN_PYTHON[code_for(site).removeprefix(PYTHON)](site)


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
        return _not_a_number(site, operand)
    return InputError(f"division of {operand} by zero", site.at)


# ---- The operators that run in Python. Each takes the site of a call, and gives a function of cells.


def _functor(site: Site) -> _Function:
    """A user's function."""
    operator, parameters, result, at, _ = site
    function, takes_cells = operator.function, all(base.python for base in parameters)

    def values(cells: Sequence[Cell]) -> Any:
        assert function
        return function(*(cells if takes_cells else map(_export, parameters, cells)))

    def blame(cells: Sequence[Cell]) -> Any:
        shown = ", ".join(base.spell(cell) for base, cell in zip(parameters, cells, strict=True))
        return blamed(f"{operator.name}({shown})", at)

    def call(*cells: Cell) -> Cell:
        try:
            return result.accept(values(cells))
        except Exception:
            with blame(cells):
                raise

    def generate(*cells: Cell) -> Iterator[Cell]:
        try:
            yield from map(result.accept, values(cells))
        except Exception:
            with blame(cells):
                raise

    def refuse(*cells: Cell) -> None:  # such a program can still be checked
        raise InputError(f"`{operator.name}` has no function; --plugin gives a Python file, and -l a C library", at)

    return refuse if function is None else generate if operator.generates else call


def _export(base: BaseType, cell: Cell) -> Any:
    return base.export(cell)


def _to_float(site: Site) -> _Function:
    def parse(symbol: str) -> Cell:
        with suppress(ValueError):
            if number := re.match(rf"\s*({FLOAT})", symbol):
                return site.result.parse(number[1])
        raise _not_a_number(site, symbol)

    return parse


def _not_a_number(site: Site, symbol: str) -> InputError:
    return InputError(f"{spell(symbol[:60])} is not {site.result.description}", site.at)


def _to_string(site: Site) -> _Function:
    (base,) = site.arguments
    if base.kind == "float":
        return lambda number: format(number, "f") if number == number else base.format(number)
    return base.format


def _match(site: Site) -> _Function:
    return lambda pattern, symbol: _matches(site, pattern, symbol) is True


def _mismatch(site: Site) -> _Function:
    return lambda pattern, symbol: _matches(site, pattern, symbol) is False


def _matches(site: Site, pattern: str, symbol: str) -> bool | None:
    """An invalid pattern in a rule is an error. As in Soufflé, one that is data neither matches nor fails to."""
    if isinstance(compiled := compile_pattern(pattern), re.Pattern):
        return compiled.fullmatch(symbol.encode(errors="surrogateescape")) is not None
    problem = f"{spell(pattern[:60])} is not a regular expression: {compiled}"
    if site.starts_with_constant:
        raise InputError(problem, site.at)
    warnings.warn(f"{site.at}: {problem}", stacklevel=1)
    return None


def _lattice(base: BaseType) -> LatticeValue:
    assert isinstance(base, LatticeValue)
    return base


def _join(site: Site) -> _Function:
    return partial(_lattice(site.result).call, "join")


def _covers(site: Site) -> _Function:
    return lambda one, other: bool(_lattice(site.arguments[0]).call("covers", one, other))


def _parts(site: Site) -> _Function:
    return partial(_lattice(site.result).call, "parts")


def _worst(site: Site) -> _Function:
    return lambda: _lattice(site.result).lattice.worst


def _singleton(site: Site) -> _Function:
    base = _lattice(site.result)
    return lambda cell: base.call("join", base.lattice.best, frozenset([site.arguments[0].export(cell)]))


_IN_PYTHON = {
    "functor": _functor,
    "to_float": _to_float,
    "to_string": _to_string,
    "match": _match,
    "mismatch": _mismatch,
    "join": _join,
    "covers": _covers,
    "parts": _parts,
    "worst": _worst,
    "singleton": _singleton,
}
