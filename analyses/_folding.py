"""Folds the ops that integer expressions do not cover: floating-point arithmetic, conversions, and ops on splats.

A scalar is a Python number, and a splat a `dense<...>` attribute. Floats are folded in f32 and f64, which Python can
round exactly. A NaN is no constant, since the target chooses its bits, and neither is poison.
"""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from analyses._cache import per_facts
from analyses.ranges import Range, width_of
from analyses.ranges._arithmetic import applied
from dfx import Facts
from dfx.dialects import Apply
from dfx.ir import Attribute, DenseElements, Op, Type, Value
from dfx.solver import ANYTHING

_FORMATS = {"f32": "f", "f64": "d"}


def _extreme(choose: Callable[[float, float], float], a: float, b: float) -> float:
    """The kinds of minimum and maximum differ only for a NaN and for zeros of both signs, which are left unfolded."""
    are_ordered = a < b or b < a or (a == b and math.copysign(1, a) == math.copysign(1, b))
    return choose(a, b) if are_ordered else math.nan


# Rounding one of these in double precision and then in single gives what rounding once would.
_ON_FLOATS: dict[str, Callable[..., float]] = {
    **dict.fromkeys(("arith.addf", "llvm.fadd", "stablehlo.add"), operator.add),
    **dict.fromkeys(("arith.subf", "llvm.fsub", "stablehlo.subtract"), operator.sub),
    **dict.fromkeys(("arith.mulf", "llvm.fmul", "stablehlo.multiply"), operator.mul),
    **dict.fromkeys(("arith.divf", "llvm.fdiv", "stablehlo.divide"), operator.truediv),
    **dict.fromkeys(("arith.negf", "llvm.fneg", "stablehlo.negate"), operator.neg),
    **dict.fromkeys(("arith.extf", "arith.truncf", "llvm.fpext", "llvm.fptrunc", "stablehlo.convert"), float),
    **dict.fromkeys(("arith.minimumf", "arith.minimumnumf", "arith.minnumf"), partial(_extreme, min)),
    **dict.fromkeys(("llvm.intr.minimum", "llvm.intr.minnum", "stablehlo.minimum"), partial(_extreme, min)),
    **dict.fromkeys(("arith.maximumf", "arith.maximumnumf", "arith.maxnumf"), partial(_extreme, max)),
    **dict.fromkeys(("llvm.intr.maximum", "llvm.intr.maxnum", "stablehlo.maximum"), partial(_extreme, max)),
}
_COMPARISONS = ("arith.cmpf", "llvm.fcmp")
_ORDERINGS = (operator.eq, operator.gt, operator.ge, operator.lt, operator.le, operator.ne)
"""The predicates 1 to 6, which are false for a NaN. Those from 8 to 13 are the same, and true for one."""
_IS_SIGNED = {
    **dict.fromkeys(("arith.sitofp", "arith.fptosi", "llvm.sitofp", "llvm.fptosi", "stablehlo.convert"), True),
    **dict.fromkeys(("arith.uitofp", "arith.fptoui", "llvm.uitofp", "llvm.fptoui"), False),
}
"""The conversions between integers and floats."""
_ON_INTEGERS = {
    "stablehlo.add": "addi",
    "stablehlo.subtract": "subi",
    "stablehlo.multiply": "muli",
    "stablehlo.and": "andi",
    "stablehlo.or": "ori",
    "stablehlo.xor": "xori",
    "stablehlo.minimum": "minsi",
    "stablehlo.maximum": "maxsi",
    "stablehlo.convert": "extsi",
}
"""For signless elements of more than one bit, the function of an expression that each is."""
_NOT_ON_INTEGERS = ("arith.bitcast", "arith.select")
"""Their rows have an expression, but they may also take floats."""
_SPREADING = (
    *("flow.tensor.splat", "stablehlo.broadcast_in_dim", "stablehlo.reshape", "stablehlo.slice", "stablehlo.transpose"),
    *("tensor.collapse_shape", "tensor.expand_shape", "tensor.extract", "tensor.extract_slice", "tensor.splat"),
    *("vector.broadcast", "vector.extract", "vector.shape_cast", "vector.transpose"),
)
"""Each element of their result is an element of their first operand."""


def folded_operands(facts: Facts, value: Value) -> Sequence[Value]:
    """The operands whose constants `folded` needs. There are none if it cannot fold `value`."""
    op = value.defining_op
    if op is None:
        return ()
    if op.name in _SPREADING:
        return op.operands[:1]
    if op.name in _ON_FLOATS or op.name in _COMPARISONS or op.name in _IS_SIGNED or op.name in _ON_INTEGERS:
        return op.operands if op.attribute("roundingmode") is None else ()
    return op.operands if not width_of(value) and _integer_function(facts, value) else ()


def folded(facts: Facts, value: Value, operands: Sequence[Any]) -> Any:
    """What `value` is, given the constants of its `folded_operands`; or ANYTHING."""
    op, element = value.home, _element_of(value)
    numbers = [each[0] if isinstance(each, DenseElements) and each.is_splat else each for each in operands]
    if not all(isinstance(each, int | float) for each in numbers):
        return ANYTHING
    if op.name in _SPREADING:
        number = numbers[0]
    elif any(each.text[0] in "su" for each in (element, *map(_element_of, op.operands))):  # `si8`, `ui8` and the like
        return ANYTHING
    elif isinstance(numbers[0], float):
        number = _from_floats(op, numbers)
    else:
        number = _from_integers(facts, value, numbers)
    if number is None or (isinstance(number, float) and math.isnan(number)):
        return ANYTHING
    if element is not value.type:
        return _splat(facts, value.type, number)
    return Range.exactly(width_of(value), number).constant if width_of(value) > 1 else number


def _element_of(value: Value) -> Type:
    return value.type.element if value.type.element and value.type.text.startswith(("tensor", "vector")) else value.type


def _width(value: Value) -> int:
    return _element_of(value).bit_width or value.home.index_width


def _integer_function(facts: Facts, value: Value) -> str | None:
    """The function that an op applies to the elements of all its operands."""
    op, expression = value.home, facts.explorer.expression(value)
    if op.name in _ON_INTEGERS:
        return _ON_INTEGERS[op.name] if min(map(_width, (value, *op.operands))) > 1 else None
    is_elementwise = op.dialect == "arith" and op.name not in _NOT_ON_INTEGERS
    return expression.function if is_elementwise and isinstance(expression, Apply) else None


def _from_integers(facts: Facts, value: Value, numbers: Sequence[int]) -> Any:
    op, element = value.home, _element_of(value).text
    ranges = [Range.exactly(_width(operand), int(each)) for operand, each in zip(op.operands, numbers, strict=True)]
    if element.startswith("i"):
        function = _integer_function(facts, value)
        found = applied(function, ranges, _width(value)).constant if function else None
        return found if found is None or _width(value) > 1 else bool(found)
    if op.name not in _IS_SIGNED:
        return None
    # A boolean of stablehlo is 0 or 1.
    is_signed = _IS_SIGNED[op.name] and not (op.dialect == "stablehlo" and ranges[0].width == 1)
    bounds = ranges[0].signed if is_signed else ranges[0].unsigned
    return _rounded(float(bounds[0]), element) if bounds and abs(bounds[0]) <= 1 << 53 else None  # which rounds once


def _from_floats(op: Op, numbers: Sequence[float]) -> Any:
    element, width = _element_of(op.result).text, _width(op.result)
    if any(_element_of(each).text not in _FORMATS for each in op.operands):
        return None
    if op.name in _COMPARISONS:
        return _compared(op.attribute("predicate"), *numbers)
    if element.startswith("i"):
        if op.name not in _IS_SIGNED or width == 1 or not math.isfinite(numbers[0]):
            return None
        whole, least = math.trunc(numbers[0]), -(1 << width - 1) if _IS_SIGNED[op.name] else 0
        return Range.exactly(width, whole).constant if least <= whole < least + (1 << width) else None
    try:
        return _rounded(_ON_FLOATS[op.name](*numbers), element) if op.name in _ON_FLOATS else None
    except ZeroDivisionError:
        return None


def _rounded(number: float, element: str) -> float | None:
    if element not in _FORMATS or math.isnan(number):
        return None
    try:
        (rounded,) = struct.unpack(_FORMATS[element], struct.pack(_FORMATS[element], number))
    except OverflowError:
        return None
    return float(rounded)


def _compared(predicate: int, a: float, b: float) -> bool:
    unordered = math.isnan(a) or math.isnan(b)
    if predicate in (0, 7, 14, 15):  # false, ordered, unordered, true
        return {0: False, 7: not unordered, 14: unordered, 15: True}[predicate]
    return predicate > 7 if unordered else bool(_ORDERINGS[(predicate - 1) % 7](a, b))


def _splat(facts: Facts, type: Type, number: float) -> Any:
    if type.element is None or type.shape is None or None in type.shape or 0 in type.shape:
        return ANYTHING
    if isinstance(number, float):
        if type.element.text not in _FORMATS:
            return ANYTHING
        return _parsed(facts, f"dense<0x{struct.pack('>' + _FORMATS[type.element.text], number).hex()}> : {type}")
    if not type.element.text.startswith("i"):
        return ANYTHING
    return _parsed(facts, f"dense<{str(bool(number)).lower() if type.element.text == 'i1' else number}> : {type}")


@per_facts
def _parsed(facts: Facts, text: str) -> Attribute:
    return facts.program.attribute(text)
