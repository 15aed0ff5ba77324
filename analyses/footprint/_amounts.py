"""Sizes, devices and places as users know them: by the public function's arguments and the model's lines."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

from analyses._copy_causes import affinity_text
from analyses._pointers import is_parameter
from analyses.commands import typical_size
from analyses.footprint._records import Amount
from analyses.formulas import Formula, expanded
from analyses.storage import affinity_of
from dfx import Facts, Location
from dfx.dialects import Expression, may_be_replaced, stream
from dfx.ir import Op, Type, Value

Stack = tuple[Op, ...]
"""The calls by which control has come from the public function, outermost first."""
UNKNOWN = Formula(object())


@dataclass(frozen=True)
class SizeInOtherCall:
    """A variable for a size in terms of another public function's arguments. It has no name, but may be bounded."""

    function: Op
    size: Formula


def in_terms_of_arguments(facts: Facts, expression: Expression, stack: Stack) -> Formula:
    """Its formula, with the dimensions of the public function's arguments by name wherever they can be traced."""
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
            elif returned := _returned(facts, value, stack[:depth]):
                known[value] = in_terms_of_arguments(facts, returned, (*stack[:depth], value.home))
        formula = formula.substitute(known)
    return formula


def _returned(facts: Facts, value: Value, stack: Stack) -> Value | None:
    """What the callee returns for `value`, if that is the result of a call, and the callee has one way to return."""
    call, flows_to = value.defining_op, facts.explorer.flows_to
    if not (call and (callee := facts.explorer.callee(call)) and _is_reached_by(facts, value, stack)):
        return None
    sources = [inner.source for flow in flows_to(value) for inner in flows_to(flow.source)]  # by way of a slot
    if len(sources) != 1 or may_be_replaced(callee) or any(each.function is callee for each in (*stack, call)):
        return None
    return sources[0] if isinstance(sources[0], Value) and sources[0].function is callee else None


def _is_reached_by(facts: Facts, value: Value, stack: Stack) -> bool:
    """Whether `value` is in the function that `stack` leads to."""
    if stack:
        return facts.explorer.callee(stack[-1]) is value.function
    return value.function is not None and facts.explorer.is_open(value.function)


def _dimension(facts: Facts, value: Value, stack: Stack) -> str | None:
    """Such as `arg1[0]`, if `value` is a dimension of an argument."""
    if (dim := stream.Dim.match(value.defining_op)) is None:
        return None
    view = dim.view
    for call in reversed(stack):
        if not is_parameter(facts.explorer, view):
            return None
        view = call.operand(view.index)
    return f"arg{view.index}[{dim.axis}]" if is_parameter(facts.explorer, view) else None


def greatest(formulas: Iterable[Formula]) -> Formula:
    """Their maximum, without those that are plainly no greater than another."""
    kept: list[Formula] = []
    for formula in sorted(set(formulas), key=lambda each: (-typical_size(each), amount(each).formula or "")):
        if not any(other.is_at_least(formula) for other in kept):
            kept.append(formula)
    return reduce(lambda a, b: Formula.call("max", a, b), kept) if kept else Formula()


def amount(formula: Formula, *, is_upper_bound: bool = False) -> Amount:
    is_named = formula.number is None and all(isinstance(each, str) for each in formula.variables)
    return Amount(number=formula.number, formula=str(formula) if is_named else None, is_upper_bound=is_upper_bound)


def device_name(op: Op) -> str | None:
    """The device that an op works or allocates on: `@gpu0`, or `@a, @b` for memory that several can use."""
    return affinity_text(affinity_of(op, "affinity"))


def source_of(op: Op) -> Location | None:
    """The line of the model; or else the line of the IR, if that is text."""
    return op.source or (op.location if op.location.line else None)


def shape_of(type: Type | None) -> str | None:
    """The dimensions and the element type of a tensor type: `128x64xf32`."""
    return type.text.removeprefix("tensor<").removesuffix(">").partition(",")[0] if type else None
