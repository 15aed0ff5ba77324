"""The worst case of a formula, from the bounds that the model declares and the one that the user gives."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from math import inf
from typing import Any

from analyses.footprint._amounts import amount, in_terms_of_arguments
from analyses.footprint._records import Amount
from analyses.footprint._runs import Run
from analyses.formulas import Formula
from analyses.ranges import range_of
from dfx import Facts
from dfx.dialects import Apply, stream
from dfx.ir import Op, Value

_NO_BOUND = (1 << 31) - 1
"""A range that reaches this far only says how wide a number is."""


class Bounds:
    """Of the variables of one call: the dimensions of its arguments, and numbers that depend on data."""

    def __init__(self, facts: Facts, runs: Iterable[Run], default: int | None) -> None:
        self._facts, self._default = facts, default
        self._declared: dict[Any, int] = {}
        for op, stack in runs:
            for result in op.results if all(map(_always_runs, (op, *stack))) else ():
                expression = facts.explorer.expression(result)
                if isinstance(expression, Apply) and expression.function == "assume":
                    self._declare(in_terms_of_arguments(facts, result, stack), self._range(result)[1])

    def amount(self, formula: Formula, *, is_upper_bound: bool = False) -> Amount:
        most = formula.interval(self._interval)[1] if formula.number is None else inf
        found = amount(formula, is_upper_bound=is_upper_bound)
        return found if most == inf else replace(found, most=int(most))

    def _declare(self, formula: Formula, most: float) -> None:
        for variable in formula.variables:
            if formula == Formula(variable) and most < self._declared.get(variable, inf):
                self._declared[variable] = int(most)

    def _interval(self, variable: Any) -> tuple[float, float]:
        least, most = self._range(variable) if isinstance(variable, Value) else (0, inf)
        if self._default is not None and (isinstance(variable, str) or _is_data(variable)):
            least, most = max(least, 0), min(most, self._default)
        return (max(least, 0), min(most, self._declared[variable])) if variable in self._declared else (least, most)

    def _range(self, value: Value) -> tuple[float, float]:
        least, most = range_of(self._facts, value, value.home).signed or (0, 0)
        return least if least > -_NO_BOUND else -inf, most if most < _NO_BOUND else inf


def _always_runs(op: Op) -> bool:
    return op.block is not None and op.block.index == 0 and op.parent is op.function


def _is_data(variable: object) -> bool:
    """Whether it is a number that a caller passes, or that the host reads from the device."""
    if not isinstance(variable, Value):
        return False
    is_given = (
        variable.home is variable.function and variable.block.index == 0 and not variable.type.text.startswith("!")
    )
    return is_given or (any(map(stream.is_resource, variable.home.operands)) and variable.home.name.endswith(".load"))
