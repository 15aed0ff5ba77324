"""Sizes, devices and places as users know them: by the public function's arguments and the model's lines."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import reduce

from analyses._pointers import is_parameter
from analyses.footprint._records import Amount
from analyses.formulas import TYPICAL_DIMENSION, Formula, expanded
from dfx import Facts, Location
from dfx.dialects import Expression
from dfx.ir import Op, Value

Stack = tuple[Op, ...]
"""The calls by which control has come from the public function, outermost first."""
UNKNOWN = Formula(object())


def in_terms_of_arguments(facts: Facts, expression: Expression, stack: Stack) -> Formula:
    formula = expanded(facts, expression)
    for depth in reversed(range(len(stack) + 1)):
        known = {}
        for value in (each for each in formula.variables if isinstance(each, Value)):
            if name := _dimension(facts, value, stack[:depth]):
                known[value] = Formula(name)
            elif (
                depth and is_parameter(facts.explorer, value) and value.home is facts.explorer.callee(stack[depth - 1])
            ):
                known[value] = expanded(facts, stack[depth - 1].operand(value.index))
        formula = formula.substitute(known)
    return formula


def _dimension(facts: Facts, value: Value, stack: Stack) -> str | None:
    if value.home.name != "hal.buffer_view.dim":
        return None
    view = value.home.operand(0)
    for call in reversed(stack):
        if not is_parameter(facts.explorer, view):
            return None
        view = call.operand(view.index)
    return f"arg{view.index}[{value.home.attribute('index')}]" if is_parameter(facts.explorer, view) else None


def guess(formula: Formula) -> int:
    """Its value; or else one at typical dimensions, to compare sizes by."""
    if (number := formula.number) is not None:
        return number
    return formula.substitute(dict.fromkeys(formula.variables, Formula(TYPICAL_DIMENSION))).constant


def greatest(formulas: Iterable[Formula]) -> Formula:
    kept: list[Formula] = []
    for formula in sorted(set(formulas), key=lambda each: (-guess(each), amount(each).formula or "")):
        if not any(other.is_at_least(formula) for other in kept):
            kept.append(formula)
    return reduce(lambda a, b: Formula.call("max", a, b), kept) if kept else Formula()


def amount(formula: Formula, *, is_upper_bound: bool = False) -> Amount:
    is_named = formula.number is None and all(isinstance(each, str) for each in formula.variables)
    return Amount(number=formula.number, formula=str(formula) if is_named else None, is_upper_bound=is_upper_bound)


def device_name(op: Op) -> str | None:
    """The device that an op works or allocates on: `@gpu0`, or `@a, @b` for memory that several can use."""
    stated = (each.attribute(name) for each in (op, *op.ancestors) for name in ("affinity", "stream.affinity.default"))
    return ", ".join(re.findall(r"@[\w$.-]+", str(next(filter(None, stated), "")))) or None


def source_of(op: Op) -> Location | None:
    """The line of the model; or else the line of the IR, if that is text."""
    return op.source or (op.location if op.location.line else None)


def shape_in(text: str) -> str | None:
    """Of the first tensor type in `text`: `128x64xf32`."""
    found = re.search(r"tensor<([^,]*?)(?:,|>$)", text)
    return found[1] if found else None


def size_of_shape(shape: str | None, dynamic: Iterable[Formula]) -> Formula:
    """`dynamic` gives a value to each `?`."""
    found = re.fullmatch(r"((?:[\d?]+x)*)(complex<)?[a-z]+(\d+)\w*>?", shape or "")
    if not found or (bits := int(found[3])) in (2, 4):  # those may be packed
        return UNKNOWN
    size, given = Formula(-(-bits // 8) * (2 if found[2] else 1)), iter(dynamic)
    for dimension in found[1].split("x")[:-1]:
        size *= next(given, UNKNOWN) if dimension == "?" else Formula(int(dimension))
    return size
