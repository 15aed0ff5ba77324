"""Forward-mode derivatives. Each running AD region has a tag, and duals nest with the innermost tag outermost."""

import math
import operator
from typing import Any, NamedTuple


class Dual(NamedTuple):
    """A float with its derivative, or a memref with its shadow."""

    tag: int
    primal: Any
    tangent: Any


def dual(tag, primal, tangent):
    """A zero derivative is no derivative, so that it stays zero when it meets an infinity."""
    return primal if tangent is None or tangent == 0.0 else Dual(tag, primal, tangent)


def split(value, tag, zero=0.0):
    """The primal and the tangent for `tag`, which must be the innermost that `value` can have."""
    return value[1:] if isinstance(value, Dual) and value.tag == tag else (value, zero)


def plain(value):
    while isinstance(value, Dual):
        value = value.primal
    return value


def each(function, memref):
    """`function` applied to a memref and to all its shadows."""
    if isinstance(memref, Dual):
        return Dual(memref.tag, each(function, memref.primal), each(function, memref.tangent))
    return function(memref)


def differentiable(function, *partials):
    """`function` on duals. Each partial takes the arguments, and gives the derivative by one of them."""

    def apply(*arguments):
        tags = [argument.tag for argument in arguments if isinstance(argument, Dual)]
        if not tags:
            try:
                return float(function(*arguments))
            except (ArithmeticError, ValueError):
                return math.nan
        primals, tangents = zip(*(split(argument, max(tags)) for argument in arguments), strict=True)
        total = 0.0
        for partial, tangent in zip(partials, tangents, strict=True):
            if tangent != 0.0:
                total = add(total, multiply(partial(*primals), tangent))
        return dual(max(tags), apply(*primals), total)

    return apply


add = differentiable(operator.add, lambda a, b: 1.0, lambda a, b: 1.0)
subtract = differentiable(operator.sub, lambda a, b: 1.0, lambda a, b: -1.0)
multiply = differentiable(operator.mul, lambda a, b: b, lambda a, b: a)
divide = differentiable(
    lambda a, b: a / b if b else a * math.copysign(math.inf, b),
    lambda a, b: divide(1.0, b),
    lambda a, b: negate(divide(a, multiply(b, b))),
)
negate = differentiable(operator.neg, lambda a: -1.0)
absolute = differentiable(abs, lambda a: math.copysign(1.0, plain(a)))
sin = differentiable(math.sin, lambda a: cos(a))
cos = differentiable(math.cos, lambda a: negate(sin(a)))
exp = differentiable(math.exp, lambda a: exp(a))
log = differentiable(math.log, lambda a: divide(1.0, a))
sqrt = differentiable(math.sqrt, lambda a: divide(0.5, sqrt(a)))
tanh = differentiable(math.tanh, lambda a: subtract(1.0, multiply(tanh(a), tanh(a))))


def maximum(a, b):
    return a if math.isnan(plain(a)) or plain(a) >= plain(b) else b


def minimum(a, b):
    return a if math.isnan(plain(a)) or plain(a) <= plain(b) else b
