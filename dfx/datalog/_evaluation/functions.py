"""The operators that run in Python. Each function here takes the site of a call, and gives a function of cells."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from dfx._errors import InputError, Location, blamed
from dfx.datalog._evaluation.patterns import compile_pattern
from dfx.datalog._operators import Operator
from dfx.datalog._types import FLOAT, BaseType, Cell, LatticeValue, spell

_Function = Callable[..., Any]


class Site(NamedTuple):
    """One use of an operator."""

    operator: Operator
    arguments: Sequence[BaseType]
    result: BaseType
    at: Location
    starts_with_constant: bool = False


def functor(site: Site) -> _Function:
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


def to_float(site: Site) -> _Function:
    def parse(symbol: str) -> Cell:
        with suppress(ValueError):
            if number := re.match(rf"\s*({FLOAT})", symbol):
                return site.result.parse(number[1])
        raise not_a_number(site, symbol)

    return parse


def not_a_number(site: Site, symbol: str) -> InputError:
    return InputError(f"{spell(symbol[:60])} is not {site.result.description}", site.at)


def to_string(site: Site) -> _Function:
    (base,) = site.arguments
    if base.kind == "float":
        return lambda number: format(number, "f") if number == number else base.format(number)
    return base.format


def match(site: Site) -> _Function:
    return lambda pattern, symbol: _matches(site, pattern, symbol) is True


def mismatch(site: Site) -> _Function:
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


def join(site: Site) -> _Function:
    return partial(_lattice(site.result).call, "join")


def covers(site: Site) -> _Function:
    return lambda one, other: bool(_lattice(site.arguments[0]).call("covers", one, other))


def parts(site: Site) -> _Function:
    return partial(_lattice(site.result).call, "parts")


def worst(site: Site) -> _Function:
    return lambda: _lattice(site.result).lattice.worst


def singleton(site: Site) -> _Function:
    base = _lattice(site.result)
    return lambda cell: base.call("join", base.lattice.best, frozenset([site.arguments[0].export(cell)]))
