"""The bounds of each float, or of all the elements of a tensor or vector of floats.

    low, high, may_be_nan, is_whole = facts[FloatRange, value]

This is sparse interval analysis with widening, through branches, loops, calls, globals and linalg's bodies. A bound is
computed exactly and then rounded outward. So it also holds where a target keeps more precision, fuses a multiplication
with an addition, or flushes subnormal numbers to zero. Division is taken to be correctly rounded,
and a library function to stay within its mathematical range.

It relates no two values, and no comparison narrows a range. Both zeros are one number. Arithmetic is followed in f16,
bf16, f32 and f64, unless a fast-math flag lets the compiler change it.
"""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial, reduce
from typing import Any, NamedTuple

from analyses._paths import COPIES, PathConditions
from analyses.ranges import IntegerRange, Range, width_of
from dfx import Facts, InputError, ValueElement
from dfx.dialects import Node, Slot
from dfx.ir import DenseElements, Op, Value
from dfx.solver import Explanation, Lattice, Step

__all__ = ["FloatBounds", "FloatRange"]

_Number = Fraction | float
"""An exact number, or an infinity."""
_FORMATS = {"f16": (11, 15), "bf16": (8, 127), "f32": (24, 127), "f64": (53, 1023)}
"""The bits of the significand, and the greatest exponent."""
_MOST_ELEMENTS = 1 << 16  # that are read of a constant
_MOST_SHOWN = 4


class FloatBounds(NamedTuple):
    """The numbers from `low` to `high`, which may be infinite. There are none if `low` is the greater."""

    low: float
    high: float
    may_be_nan: bool
    is_whole: bool
    """Whether each finite one is an integer."""

    def __str__(self) -> str:
        if self.low > self.high:
            return "NaN" if self.may_be_nan else "nothing"
        numbers = f"{'whole, ' if self.is_whole else ''}[{self.low}, {self.high}]"
        return "anything" if self == _ANY else f"{numbers} or NaN" if self.may_be_nan else numbers


_NONE = FloatBounds(math.inf, -math.inf, may_be_nan=False, is_whole=True)
_ANY = FloatBounds(-math.inf, math.inf, may_be_nan=True, is_whole=False)


def _hull(a: FloatBounds, b: FloatBounds) -> FloatBounds:
    return FloatBounds(min(a.low, b.low), max(a.high, b.high), a.may_be_nan or b.may_be_nan, a.is_whole and b.is_whole)


class _Intervals(Lattice[FloatBounds]):
    best, worst = _NONE, _ANY
    patience = 3

    def join(self, a: FloatBounds, b: FloatBounds, /) -> FloatBounds:
        return _hull(a, b)

    def clamp(self, value: FloatBounds, known: FloatBounds, /) -> FloatBounds:
        low, high = max(value.low, known.low), min(value.high, known.high)
        low, high = (low, high) if low <= high else _NONE[:2]
        return FloatBounds(low, high, value.may_be_nan and known.may_be_nan, value.is_whole or known.is_whole)

    def widen(self, old: FloatBounds, new: FloatBounds, /) -> FloatBounds:
        """A bound that still moves goes to zero, and from there to infinity."""
        low = new.low if new.low == old.low else 0.0 if new.low >= 0 else -math.inf
        high = new.high if new.high == old.high else 0.0 if new.high <= 0 else math.inf
        return new._replace(low=low, high=high)


class _Rule(NamedTuple):
    inputs: Sequence[Node]
    compute: Callable[..., FloatBounds]
    because: str


class FloatRange(ValueElement[FloatBounds]):
    """The FloatBounds of each float, and of each tensor or vector of them."""

    name = "float_ranges"
    lattice = _Intervals()

    @classmethod
    def applies_to(cls, value: Value) -> bool:
        return _is_float(value)

    @classmethod
    def locate(cls, facts: Facts, key: Any) -> Any:
        if not _is_float(node := super().locate(facts, key)):  # type: ignore[arg-type]
            raise InputError(f"{cls.name} is about floats, and {key} has the type {key.type}", key.location)
        return node

    def update(self) -> FloatBounds:
        rule = self.shared(_Rules)[self.value]
        return rule.compute(*[self.ask(FloatRange, each) for each in rule.inputs])

    @classmethod
    def describe(cls, facts: Facts, key: Any) -> dict[str, Any]:
        return {"type": key.type.text, "range": str(facts[cls, key])}

    @classmethod
    def explain(cls, facts: Facts, key: Any, part: Any = None) -> Explanation:
        """Each step goes on to the widest input."""
        headline, steps = f"{key} is {facts[cls, key]}", dict[Node, Step]()
        node: Node | None = key
        while node is not None:
            rule = facts.shared(_Rules)[node]
            inputs = {each: facts[cls, each] for each in rule.inputs}
            listed = ", ".join(f"{each} ({found})" for each, found in list(inputs.items())[:_MOST_SHOWN])
            text = f"{node} is {facts[cls, node]}, as it {rule.because} {listed}".rstrip()
            steps[node] = Step(text, node.op if isinstance(node, Slot) else node.home, node)
            widths = {each: found.high - found.low for each, found in inputs.items() if each not in steps}
            node = max(widths, key=widths.__getitem__, default=None)
        return Explanation(headline, tuple(steps.values()))


def _element_of(node: Node) -> str:
    is_container = node.type.text.startswith(("tensor<", "vector<"))
    return (node.type.element if is_container and node.type.element else node.type).text


def _is_float(node: Node) -> bool:
    return re.match(r"(b|t)?f\d", _element_of(node)) is not None


# Arithmetic on bounds


def _exact(number: float) -> _Number:
    return Fraction(number) if math.isfinite(number) else number


def _rounded_up(number: _Number, format: str) -> float:
    """The least number of a format that is not below `number`, whether or not subnormal ones are flushed."""
    if isinstance(number, float) or number == 0:
        return float(number)
    bits, top = _FORMATS[format]
    least_normal, greatest = Fraction(2) ** (1 - top), (2 - Fraction(2) ** (1 - bits)) * 2**top
    if -least_normal < number < 0:
        return 0.0
    size = max(abs(number), least_normal)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    if Fraction(2) ** exponent > size:
        exponent -= 1
    step = Fraction(2) ** (exponent + 1 - bits)
    rounded = math.ceil(number / step) * step
    return math.inf if rounded > greatest else float(max(rounded, -greatest))


def _around(numbers: Sequence[_Number], format: str, *, may_be_nan: bool, is_whole: bool) -> FloatBounds:
    if not numbers:
        return _NONE._replace(may_be_nan=may_be_nan)
    return FloatBounds(
        0.0 - _rounded_up(-min(numbers), format), _rounded_up(max(numbers), format), may_be_nan, is_whole
    )


def _ends(x: FloatBounds) -> list[_Number]:
    return [_exact(x.low), _exact(x.high)] if x.low <= x.high else []


def _has_zero(x: FloatBounds) -> bool:
    return x.low <= 0 <= x.high


def _has_infinity(x: FloatBounds) -> bool:
    return x.low <= x.high and math.inf in (-x.low, x.high)


def _combined(function: Callable[[Any, Any], Any], a: _Number, b: _Number) -> _Number:
    """An infinity needs no rounding, and neither does what one gives: another, zero or NaN."""
    are_finite = isinstance(a, Fraction) and isinstance(b, Fraction)
    found: _Number = function(a, b) if are_finite else function(float(a), float(b))
    return found


def _add(format: str, a: FloatBounds, b: FloatBounds) -> FloatBounds:
    sums = [_combined(operator.add, x, y) for x in _ends(a) for y in _ends(b)]
    numbers = [each for each in sums if isinstance(each, Fraction) or not math.isnan(each)]
    may_be_nan = a.may_be_nan or b.may_be_nan or len(numbers) < len(sums)
    return _around(numbers, format, may_be_nan=may_be_nan, is_whole=a.is_whole and b.is_whole)


def _negate(format: str, x: FloatBounds) -> FloatBounds:
    return x._replace(low=0.0 - x.high, high=0.0 - x.low)


def _subtract(format: str, a: FloatBounds, b: FloatBounds) -> FloatBounds:
    return _add(format, a, _negate(format, b))


def _multiply(format: str, a: FloatBounds, b: FloatBounds) -> FloatBounds:
    products = [_combined(operator.mul, x, y) if x and y else 0.0 for x in _ends(a) for y in _ends(b)]
    is_invalid = (_has_zero(a) and _has_infinity(b)) or (_has_zero(b) and _has_infinity(a))
    may_be_nan = a.may_be_nan or b.may_be_nan or is_invalid
    return _around(products, format, may_be_nan=may_be_nan, is_whole=a.is_whole and b.is_whole)


def _divide(format: str, a: FloatBounds, b: FloatBounds) -> FloatBounds:
    if _has_zero(b):
        return _ANY
    quotients = [0.0 if abs(y) == math.inf else _combined(operator.truediv, x, y) for x in _ends(a) for y in _ends(b)]
    may_be_nan = a.may_be_nan or b.may_be_nan or (_has_infinity(a) and _has_infinity(b))
    return _around(quotients, format, may_be_nan=may_be_nan, is_whole=False)


def _convert(format: str, x: FloatBounds) -> FloatBounds:
    return _around(_ends(x), format, may_be_nan=x.may_be_nan, is_whole=x.is_whole)


def _absolute(format: str, x: FloatBounds) -> FloatBounds:
    return x._replace(low=max(x.low, -x.high, 0.0), high=max(-x.low, x.high)) if x.low <= x.high else x


def _extreme(choose: Callable[[float, float], float], format: str, a: FloatBounds, b: FloatBounds) -> FloatBounds:
    """A minimum or a maximum that gives a NaN if either operand is one."""
    found = _NONE._replace(may_be_nan=a.may_be_nan or b.may_be_nan)
    if _ends(a) and _ends(b):
        found = FloatBounds(choose(a.low, b.low), choose(a.high, b.high), found.may_be_nan, a.is_whole and b.is_whole)
    return found


def _extreme_number(
    choose: Callable[[float, float], float], format: str, a: FloatBounds, b: FloatBounds
) -> FloatBounds:
    """Where one operand is a NaN, this gives the other; or a NaN, if that is a signalling one."""
    others = [other for one, other in ((a, b), (b, a)) if one.may_be_nan]
    return reduce(_hull, others, _extreme(choose, format, a, b))


def _clamp(format: str, low: FloatBounds, x: FloatBounds, high: FloatBounds) -> FloatBounds:
    return _extreme(min, format, _extreme(max, format, x, low), high)


def _to_whole(format: str, x: FloatBounds) -> FloatBounds:
    """This covers every direction of rounding."""
    low = float(math.floor(x.low)) if math.isfinite(x.low) else x.low
    high = float(math.ceil(x.high)) if math.isfinite(x.high) else x.high
    return FloatBounds(low, high, x.may_be_nan, is_whole=True)


def _within(
    low: float, high: float, is_invalid: Callable[[FloatBounds], bool], format: str, x: FloatBounds
) -> FloatBounds:
    """For a function whose range is known. `is_invalid` says whether a number may give a NaN."""
    return FloatBounds(low, high, x.may_be_nan or is_invalid(x), is_whole=False)


def _never(_: FloatBounds) -> bool:
    return False


_FUNCTIONS: dict[str, Callable[..., FloatBounds]] = {
    **dict.fromkeys(("arith.addf", "llvm.fadd", "stablehlo.add"), _add),
    **dict.fromkeys(("arith.subf", "llvm.fsub", "stablehlo.subtract"), _subtract),
    **dict.fromkeys(("arith.mulf", "llvm.fmul", "stablehlo.multiply"), _multiply),
    **dict.fromkeys(("arith.divf", "llvm.fdiv", "stablehlo.divide"), _divide),
    **dict.fromkeys(("arith.negf", "llvm.fneg", "stablehlo.negate"), _negate),
    **dict.fromkeys(("arith.extf", "arith.truncf", "llvm.fpext", "llvm.fptrunc", "stablehlo.convert"), _convert),
    **dict.fromkeys(("math.absf", "stablehlo.abs"), _absolute),
    **dict.fromkeys(("arith.minimumf", "stablehlo.minimum"), partial(_extreme, min)),
    **dict.fromkeys(("arith.maximumf", "stablehlo.maximum"), partial(_extreme, max)),
    **dict.fromkeys(("arith.minnumf", "arith.minimumnumf"), partial(_extreme_number, min)),
    **dict.fromkeys(("arith.maxnumf", "arith.maximumnumf"), partial(_extreme_number, max)),
    "stablehlo.clamp": _clamp,
    **dict.fromkeys(("math.ceil", "math.floor", "math.round", "math.roundeven", "math.trunc"), _to_whole),
    **dict.fromkeys(("stablehlo.ceil", "stablehlo.floor", "stablehlo.round_nearest_even"), _to_whole),
    **dict.fromkeys(("math.exp", "math.exp2", "stablehlo.exponential"), partial(_within, 0.0, math.inf, _never)),
    **dict.fromkeys(("math.sqrt", "stablehlo.sqrt"), partial(_within, 0.0, math.inf, lambda x: x.low < 0)),
    **dict.fromkeys(("math.erf", "math.tanh", "stablehlo.tanh"), partial(_within, -1.0, 1.0, _never)),
    **dict.fromkeys(
        ("math.cos", "math.sin", "stablehlo.cosine", "stablehlo.sine"), partial(_within, -1.0, 1.0, _has_infinity)
    ),
    "stablehlo.logistic": partial(_within, 0.0, 1.0, _never),
}
"""Each takes the format of the result, and the bounds of the operands."""
_FROM_INTEGERS = {"arith.sitofp": True, "arith.uitofp": False, "llvm.sitofp": True, "llvm.uitofp": False}
"""Whether each reads its operand as signed."""
_REARRANGING = (
    *("flow.tensor.clone", "flow.tensor.load", "flow.tensor.reshape", "flow.tensor.slice", "flow.tensor.splat"),
    *("flow.tensor.transfer", "flow.tensor.update", "stablehlo.broadcast_in_dim", "stablehlo.concatenate"),
    *("stablehlo.dynamic_slice", "stablehlo.dynamic_update_slice", "stablehlo.pad", "stablehlo.reshape"),
    *("stablehlo.reverse", "stablehlo.select", "stablehlo.slice", "stablehlo.transpose", "tensor.cast"),
    *("tensor.collapse_shape", "tensor.concat", "tensor.expand_shape", "tensor.extract", "tensor.extract_slice"),
    *("tensor.from_elements", "tensor.insert", "tensor.insert_slice", "tensor.splat", "vector.broadcast"),
    "vector.extract",
)
"""Each element of their result is an element of an operand."""
_OVERWRITING = ("linalg.broadcast", "linalg.copy", "linalg.fill", "linalg.map", "linalg.transpose")
_GENERIC = "linalg.generic"


# The rule for each value


def _union(*bounds: FloatBounds) -> FloatBounds:
    return reduce(_hull, bounds, _NONE)


def _fixed(bounds: FloatBounds, because: str) -> _Rule:
    return _Rule((), lambda: bounds, because)


def _strictly(function: Callable[..., FloatBounds], format: str, *operands: FloatBounds) -> FloatBounds:
    """There is no result until each operand has a value."""
    has_values = all(each.low <= each.high or each.may_be_nan for each in operands)
    return function(format, *operands) if has_values else _NONE


def _of_literal(literal: object, format: str) -> FloatBounds:
    numbers: Any = [literal]
    if isinstance(literal, DenseElements):
        numbers = literal[:1] if literal.is_splat else literal if len(literal) <= _MOST_ELEMENTS else [None]
    distinct = set(numbers)
    if not all(isinstance(each, float) for each in distinct):
        return _ANY
    ordered = [each for each in distinct if not math.isnan(each)]
    ends = [_exact(min(ordered)), _exact(max(ordered))] if ordered else []
    is_whole = all(each.is_integer() or math.isinf(each) for each in ordered)
    return _around(ends, format, may_be_nan=len(ordered) < len(distinct), is_whole=is_whole)


class _Rules(dict[Node, _Rule]):
    def __init__(self, facts: Facts) -> None:
        self._facts, self._explorer = facts, facts.explorer

    def __missing__(self, node: Node) -> _Rule:
        if _element_of(node) not in _FORMATS:
            rule = _fixed(_ANY, "has a type that is not followed")
        elif entries := self._explorer.entries_at(node):
            rule = _fixed(_ANY, f"comes from {entries[0].kind.value}")
        else:
            rule = (isinstance(node, Value) and self._computed(node)) or self._passed(node)
        return self.setdefault(node, rule)

    def _computed(self, value: Value) -> _Rule | None:
        op, format = value.home, _element_of(value)
        if op.dialect == "linalg" and op.has_body:
            return _in_linalg(op, value)
        if value.defining_op is None:
            return None
        if name := self._explorer.row(op).constant:
            return _fixed(_of_literal(op.attribute(name), format), "is a constant")
        if op.name in _FROM_INTEGERS:
            return self._from_integers(op.operand(0), format, is_signed=_FROM_INTEGERS[op.name])
        if op.name in _REARRANGING:
            return _Rule(list(filter(_is_float, op.operands)), _union, "has the elements of")
        if op.name in _FUNCTIONS and all(map(_is_float, op.operands)) and not _may_be_rewritten(op):
            return _Rule(op.operands, partial(_strictly, _FUNCTIONS[op.name], format), "is computed from")
        return None

    def _from_integers(self, integer: Value, format: str, *, is_signed: bool) -> _Rule:
        width = (integer.type.element or integer.type).bit_width or integer.home.index_width
        found = self._facts[IntegerRange, integer] if width_of(integer) else Range.full(width)
        ends = [Fraction(each) for each in (found.signed if is_signed else found.unsigned) or ()]
        return _fixed(_around(ends, format, may_be_nan=False, is_whole=True), f"is converted from an integer, {found}")

    def _passed(self, node: Node) -> _Rule:
        flows = self._explorer.flows_to(node)
        sources = [flow.source for flow in flows]
        if any(flow.kind not in COPIES or flow.source.type is not node.type for flow in flows):
            return _fixed(_ANY, "is made by an op that no rule bounds")
        if isinstance(node, Slot) and self._facts.shared(PathConditions).may_load_initial_value(node):
            initial = _of_literal(node.op.attribute("initial_value"), _element_of(node))
            return _Rule(sources, partial(_union, initial), f"starts as {initial}{', or is' if sources else ''}")
        return _Rule(sources, _union, "is passed on from") if sources else _fixed(_ANY, "has no rule that bounds it")


def _may_be_rewritten(op: Op) -> bool:
    flags = op.attribute("fastmath") or op.attribute("fastmathFlags")
    return not {"fast", "reassoc", "arcp", "afn"}.isdisjoint(re.findall(r"\w+", str(flags)))


def _in_linalg(op: Op, value: Value) -> _Rule | None:
    """The body has an argument for each operand, and yields the next element of each of the last ones."""
    body = op.regions[0][0]
    yielded = body.ops[-1].operands
    if len(body.arguments) != len(op.operands):
        return None
    first_output = len(op.operands) - len(yielded)
    index = first_output + value.index if value.defining_op else value.index
    sources = [op.operand(index)]
    if index >= first_output:
        if not _writes_each_element_once(op, index):
            sources.append(yielded[index - first_output])
        elif value.defining_op:
            sources = [yielded[index - first_output]]
    return _Rule(sources, _union, "has the elements of") if all(map(_is_float, sources)) else None


def _writes_each_element_once(op: Op, output: int) -> bool:
    if op.name != _GENERIC:
        return op.name in _OVERWRITING
    loops, indices = re.findall(r"\((.*?)\)(?:\[.*?\])?(?: ->|>$)", str(op.attribute("indexing_maps")[output]))
    return sorted(loops.split(", ")) == sorted(indices.split(", "))
