"""Floats, and their forward-mode derivatives for Enzyme's AD regions.

Each running AD region has a tag, and dual numbers nest with the innermost tag outermost.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from dfx.interpreter._outcome import Unsupported

FORMATS = {"f16": "<e", "bf16": "<f", "f32": "<f", "f64": "<d"}
"""How `struct` packs each type. A bf16 is the upper half of an f32."""
Function = Callable[..., Any]


class Dual(NamedTuple):
    """A float with its derivative, or a memref with its shadow."""

    tag: int
    primal: Any
    tangent: Any


def dual(tag: int, primal: Any, tangent: Any) -> Any:
    """A zero derivative is no derivative, so that it stays zero when it meets an infinity."""
    return primal if tangent is None or tangent == 0.0 else Dual(tag, primal, tangent)


def split(value: Any, tag: int, zero: Any = 0.0) -> tuple[Any, Any]:
    """The primal and the tangent for `tag`, which must be the innermost that `value` can have."""
    return value[1:] if isinstance(value, Dual) and value.tag == tag else (value, zero)


def plain(value: Any) -> Any:
    while isinstance(value, Dual):
        value = value.primal
    return value


def with_shadows(function: Function, memref: Any) -> Any:
    """`function` applied to a memref and to all its shadows."""
    if isinstance(memref, Dual):
        return Dual(memref.tag, with_shadows(function, memref.primal), with_shadows(function, memref.tangent))
    return function(memref)


def to_bytes(value: float, type: str) -> bytes:
    """Rounded to the nearest, with ties to even."""
    if type not in FORMATS:
        raise Unsupported(f"the type {type}")
    if type == "bf16" and math.isfinite(value):
        value = _rounded_to_odd(value, 24)
    try:
        data = struct.pack(FORMATS[type], value)
    except OverflowError:
        data = struct.pack(FORMATS[type], math.copysign(math.inf, value))
    if type != "bf16":
        return data
    bits = int.from_bytes(data, "little")
    return ((bits if math.isnan(value) else bits + 0x7FFF + (bits >> 16 & 1)) >> 16).to_bytes(2, "little")


def from_bytes(data: bytes, type: str) -> float:
    return float(struct.unpack(FORMATS[type], b"\0\0" + data if type == "bf16" else data)[0])


def rounded(value: Any, type: str) -> Any:
    """The nearest float of that type. A derivative keeps its precision."""
    if isinstance(value, Dual):
        return value._replace(primal=rounded(value.primal, type))
    if not isinstance(value, float):  # an exact number, which may have more bits than a double
        value = math.copysign(math.inf, -(value < 0)) if abs(value) >= 1 << 1024 else value
        value = float(value) if type == "f64" or abs(value) == math.inf else _rounded_to_odd(value, 53)
    return from_bytes(to_bytes(value, type), type)


def _rounded_to_odd(value: Any, bits: int) -> float:
    """With its last bit set if it is not exact. Rounding that to fewer bits is as good as rounding once."""
    if value == 0:
        return float(value)
    shift = bits - math.frexp(value)[1]
    whole, rest = divmod(abs(Fraction(value)) * Fraction(2) ** shift, 1)
    return math.copysign(math.ldexp(whole | bool(rest), -shift), value)


def fused_multiply_add(a: Any, b: Any, c: Any) -> Any:
    """Exact, unless there is a derivative, an infinity, or a zero whose sign matters."""
    if all(isinstance(each, float) and math.isfinite(each) for each in (a, b, c)):
        return Fraction(a) * Fraction(b) + Fraction(c) or add(multiply(a, b), c)
    return add(multiply(a, b), c)


def differentiable(function: Function, *partials: Function) -> Function:
    """`function` on duals. Each partial takes the arguments, and gives the derivative by one of them."""

    def apply(*arguments: Any) -> Any:
        tags = [argument.tag for argument in arguments if isinstance(argument, Dual)]
        if not tags:
            with np.errstate(all="ignore"):
                return float(function(*arguments))
        if not partials:
            raise Unsupported(f"the derivative of {function.__name__}")
        primals, tangents = zip(*(split(argument, max(tags)) for argument in arguments), strict=True)
        total = 0.0
        for partial, tangent in zip(partials, tangents, strict=True):
            if tangent != 0.0:
                total = add(total, multiply(partial(*primals), tangent))
        return dual(max(tags), apply(*primals), total)

    return apply


add: Function = differentiable(np.add, lambda a, b: 1.0, lambda a, b: 1.0)
subtract = differentiable(np.subtract, lambda a, b: 1.0, lambda a, b: -1.0)
multiply: Function = differentiable(np.multiply, lambda a, b: b, lambda a, b: a)
divide: Function = differentiable(
    np.divide, lambda a, b: divide(1.0, b), lambda a, b: negate(divide(a, multiply(b, b)))
)
negate: Function = differentiable(np.negative, lambda a: -1.0)
absolute = differentiable(np.abs, lambda a: math.copysign(1.0, plain(a)))
sin: Function = differentiable(np.sin, lambda a: cos(a))
cos: Function = differentiable(np.cos, lambda a: negate(sin(a)))
exp: Function = differentiable(np.exp, lambda a: exp(a))
log = differentiable(np.log, lambda a: divide(1.0, a))
sqrt: Function = differentiable(np.sqrt, lambda a: divide(0.5, sqrt(a)))
tanh: Function = differentiable(np.tanh, lambda a: subtract(1.0, multiply(tanh(a), tanh(a))))


def _signed(value: Any) -> tuple[float, float]:
    """A key that orders -0.0 before 0.0."""
    return plain(value), math.copysign(1.0, plain(value))


def extreme(choose: Function, *, ignores_nan: bool) -> Function:
    """IEEE's `maximum` or `minimum`; or with `ignores_nan` their twins that prefer a number."""

    def apply(a: Any, b: Any) -> Any:
        for one, other in ((a, b), (b, a)):
            if math.isnan(plain(one)):
                return other if ignores_nan else one
        return choose(a, b, key=_signed)

    return apply
