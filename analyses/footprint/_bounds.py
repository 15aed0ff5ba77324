"""The worst case of a formula, from the bounds that the model declares and the one that the user gives."""

from __future__ import annotations

import re
from dataclasses import replace
from math import inf
from typing import Any

from analyses.footprint._amounts import SizeInOtherCall, amount, in_terms_of_arguments
from analyses.footprint._records import Amount
from analyses.footprint._runs import runs_of
from analyses.formulas import Formula
from analyses.ranges import range_of
from analyses.tensors import always_runs
from dfx import Facts
from dfx.dialects import Apply, Slot, stream
from dfx.ir import Op, Value

_NO_BOUND = (1 << 31) - 1
"""A range that reaches this far only says how wide a number is."""
_STATE_DIMENSION = re.compile(r"__d\d+$")
"""IREE keeps each dynamic dimension of a global in another global, with this suffix."""


class Bounds:
    """Of the variables of one call: the dimensions of its arguments, and numbers that depend on data.

    A bound that the model declares wins over `default`. State has the bounds of the calls that store it.
    """

    def __init__(self, facts: Facts, function: Op, default: int | None) -> None:
        self._facts, self._default = facts, default
        self._of_function = {function: self}
        self._in_global: dict[Slot, float] = {}
        self._declared: dict[Any, int] = {}
        for op, stack in runs_of(facts, function).ops:
            for result in op.results if all(map(always_runs, (op, *stack))) else ():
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
        if isinstance(variable, SizeInOtherCall):
            return 0, self._most_in(variable.function, variable.size)
        least, most = self._range(variable) if isinstance(variable, Value) else (0, inf)
        if variable in self._declared:
            return max(least, 0), min(most, self._declared[variable])
        if self._default is not None and (isinstance(variable, str) or _is_data(variable)):
            return max(least, 0), min(most, self._default)
        if slot := _size_global(self._facts, variable):
            return max(least, 0), min(most, self._most_stored(slot))
        return least, most

    def _most_in(self, function: Op, formula: Formula) -> float:
        """Under the bounds of a call of `function`."""
        if function not in self._of_function:
            other = self._of_function[function] = Bounds(self._facts, function, self._default)
            other._of_function, other._in_global = self._of_function, self._in_global
        return formula.interval(self._of_function[function]._interval)[1]

    def _most_stored(self, slot: Slot) -> float:
        """The most that any call stores. A dimension that this leaves open, as when state grows, has the default."""
        if slot not in self._in_global:
            self._in_global[slot] = inf  # for a store that depends on the global itself
            most = max((self._most_of(flow.source) for flow in self._facts.explorer.flows_to(slot)), default=0)
            if most == inf and self._default is not None and _STATE_DIMENSION.search(str(slot)):
                most = self._default
            self._in_global[slot] = most
        return self._in_global[slot]

    def _most_of(self, stored: object) -> float:
        if not isinstance(stored, Value) or (function := stored.function) is None:
            return inf
        formula = in_terms_of_arguments(self._facts, stored, ())
        if formula.number is not None:
            return formula.number
        return self._most_in(function, formula) if self._facts.explorer.is_open(function) else inf

    def _range(self, value: Value) -> tuple[float, float]:
        least, most = range_of(self._facts, value, value.home).signed or (0, 0)
        return least if least > -_NO_BOUND else -inf, most if most < _NO_BOUND else inf


def _is_data(variable: object) -> bool:
    """Whether it is a number that a caller passes, or that the host reads from the device."""
    if not isinstance(variable, Value):
        return False
    is_given = (
        variable.home is variable.function and variable.block.index == 0 and not variable.type.text.startswith("!")
    )
    return is_given or (any(map(stream.is_resource, variable.home.operands)) and variable.home.name.endswith(".load"))


def _size_global(facts: Facts, variable: object) -> Slot | None:
    """The global that `variable` is loaded from, if that holds a dimension or the byte size of a tensor."""
    sources = [flow.source for flow in facts.explorer.flows_to(variable)] if isinstance(variable, Value) else []
    if len(sources) != 1 or not isinstance(slot := sources[0], Slot):
        return None
    return slot if _STATE_DIMENSION.search(str(slot)) or str(slot).endswith("__storage_size") else None
