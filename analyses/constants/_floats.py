"""Floating-point arithmetic on constants, for the two types that Python can round exactly."""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any

from dfx.ir import Op
from dfx.solver import ANYTHING

_FORMATS = {"f32": "f", "f64": "d"}
# Rounding one of these in double precision and then in single gives what rounding once would.
_FUNCTIONS: dict[str, Callable[..., float]] = {
    **dict.fromkeys(("arith.addf", "llvm.fadd"), operator.add),
    **dict.fromkeys(("arith.subf", "llvm.fsub"), operator.sub),
    **dict.fromkeys(("arith.mulf", "llvm.fmul"), operator.mul),
    **dict.fromkeys(("arith.divf", "llvm.fdiv"), operator.truediv),
    **dict.fromkeys(("arith.negf", "llvm.fneg"), operator.neg),
    **dict.fromkeys(("arith.extf", "arith.truncf", "llvm.fpext", "llvm.fptrunc"), float),
}
_COMPARISONS = ("arith.cmpf", "llvm.fcmp")
_ORDERINGS = (operator.eq, operator.gt, operator.ge, operator.lt, operator.le, operator.ne)
"""The predicates 1 to 6, which are false for a NaN. Those from 8 to 13 are the same, and true for one."""


def is_foldable(op: Op) -> bool:
    return (op.name in _FUNCTIONS or op.name in _COMPARISONS) and op.attribute("roundingmode") is None


def folded(op: Op, operands: Sequence[Any]) -> Any:
    """The result, or ANYTHING. A NaN is none, since its bits are the target's choice."""
    if not all(
        isinstance(number, float) and each.type.text in _FORMATS
        for number, each in zip(operands, op.operands, strict=True)
    ):
        return ANYTHING
    if op.name in _COMPARISONS:
        return _compared(op.attribute("predicate"), *operands)
    if (format := _FORMATS.get(op.result.type.text)) is None:
        return ANYTHING
    try:
        (result,) = struct.unpack(format, struct.pack(format, _FUNCTIONS[op.name](*operands)))
    except (OverflowError, ZeroDivisionError):
        return ANYTHING
    return ANYTHING if math.isnan(result) else result


def _compared(predicate: int, a: float, b: float) -> bool:
    unordered = math.isnan(a) or math.isnan(b)
    if predicate in (0, 7, 14, 15):  # false, ordered, unordered, true
        return {0: False, 7: not unordered, 14: unordered, 15: True}[predicate]
    return predicate > 7 if unordered else bool(_ORDERINGS[(predicate - 1) % 7](a, b))
