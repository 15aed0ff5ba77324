"""Arithmetic on numbers, and elementwise on the vectors and tensors of static shape that hold them."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from dfx.dialects._affine_maps import map_results, set_constraints
from dfx.dialects._expressions import fold
from dfx.interpreter import _floats as floats
from dfx.interpreter import _integers as integers
from dfx.interpreter._floats import differentiable, extreme, plain, rounded
from dfx.interpreter._integers import POISON, is_integer, unsigned, width, wrap
from dfx.interpreter._machine import Machine, as_held, runs
from dfx.interpreter._memory import from_bytes, to_bytes
from dfx.interpreter._outcome import Trap, Unsupported
from dfx.ir import Op, Type, Value

_DYNAMIC = -(1 << 63)
_ALSO_CALLED = {
    "addi": "index.add llvm.add",
    "subi": "index.sub llvm.sub",
    "muli": "index.mul llvm.mul",
    "andi": "index.and llvm.and",
    "ori": "index.or llvm.or",
    "xori": "index.xor llvm.xor",
    "divsi": "index.divs llvm.sdiv",
    "divui": "index.divu llvm.udiv",
    "remsi": "index.rems llvm.srem",
    "remui": "index.remu llvm.urem",
    "shli": "index.shl llvm.shl",
    "shrsi": "index.shrs llvm.ashr",
    "shrui": "index.shru llvm.lshr",
    "minsi": "index.mins llvm.intr.smin",
    "maxsi": "index.maxs llvm.intr.smax",
    "minui": "index.minu llvm.intr.umin",
    "maxui": "index.maxu llvm.intr.umax",
}
_INTEGER_OPS = {op: name for name in integers.OPERATIONS for op in f"arith.{name} {_ALSO_CALLED.get(name, '')}".split()}
_INTEGER_TENSOR_OPS = {"add": "addi", "subtract": "subi", "multiply": "muli", "maximum": "maxsi", "minimum": "minsi"}
_FLOAT_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "arith.addf llvm.fadd stablehlo.add": floats.add,
    "arith.subf llvm.fsub stablehlo.subtract": floats.subtract,
    "arith.mulf llvm.fmul stablehlo.multiply": floats.multiply,
    "arith.divf llvm.fdiv stablehlo.divide": floats.divide,
    "arith.negf llvm.fneg stablehlo.negate": floats.negate,
    "arith.maximumf stablehlo.maximum": extreme(max, ignores_nan=False),
    "arith.minimumf stablehlo.minimum": extreme(min, ignores_nan=False),
    "arith.maxnumf arith.maximumnumf": extreme(max, ignores_nan=True),
    "arith.minnumf arith.minimumnumf": extreme(min, ignores_nan=True),
    "arith.remf llvm.frem": differentiable(np.fmod),
    "math.absf llvm.intr.fabs stablehlo.abs": floats.absolute,
    "math.sin llvm.intr.sin stablehlo.sine": floats.sin,
    "math.cos llvm.intr.cos stablehlo.cosine": floats.cos,
    "math.exp llvm.intr.exp stablehlo.exponential": floats.exp,
    "math.log llvm.intr.log stablehlo.log": floats.log,
    "math.sqrt llvm.intr.sqrt stablehlo.sqrt": floats.sqrt,
    "math.tanh stablehlo.tanh": floats.tanh,
    "math.rsqrt": lambda a: floats.divide(1.0, floats.sqrt(a)),
    "math.fma llvm.intr.fma": floats.fused_multiply_add,
    "math.powf": differentiable(np.power),
    "math.roundeven": differentiable(np.rint),
    "math.atan": differentiable(np.arctan),
    "math.erf": differentiable(math.erf),
    **{
        f"math.{name}": differentiable(getattr(np, name))
        for name in ("ceil", "copysign", "cosh", "exp2", "expm1", "floor", "log10", "log1p", "log2", "sinh", "tan")
    },
}
_FLOAT_OPS = {name: function for names, function in _FLOAT_FUNCTIONS.items() for name in names.split()}

_EXACT = tuple(name for name in _FLOAT_OPS if not re.search(r"(?<!copy)sin|cos|tan|exp|log|pow|erf|rsqrt", name))
"""The others depend on the library in their last bit."""
_LIBRARY_TOLERANCE, _FAST_MATH_TOLERANCE = 1e-6, 1e-3


class Tensor(NamedTuple):
    """A tensor or a vector, in row-major order. Its shape is in its type."""

    elements: tuple[Any, ...]


def _scalar(value: Value) -> Type:
    return value.type.element if value.type.shape is not None and value.type.element else value.type


def _count(type: Type) -> int:
    if type.shape is None or None in type.shape or not type.text.startswith(("tensor", "vector")):
        raise Unsupported(f"the type {type}")
    return math.prod(size or 0 for size in type.shape)


def _elementwise(*names: str) -> Callable[[Callable[..., Any]], None]:
    """Register a function of numbers, which then also takes tensors and vectors."""

    def register(function: Callable[..., Any]) -> None:
        @runs(*names)
        def lifted(machine: Machine, op: Op, *operands: Any) -> Any:
            if not any(isinstance(each, Tensor) for each in operands):
                return function(machine, op, *operands)
            count = _count(op.results[0].type)
            columns = [each.elements if isinstance(each, Tensor) else [each] * count for each in operands]
            rows = [function(machine, op, *row) for row in zip(*columns, strict=True)]
            rows = [row if isinstance(row, list) else [row] for row in rows]
            return [Tensor(tuple(row[result.index] for row in rows)) for result in op.results]

    return register


def numbers(dense: Any, type: Type) -> list[Any]:
    """The elements of a `dense<...>` attribute, as values of the element type `type` hold them."""
    if not hasattr(dense, "__len__") or (type.bit_width is None and not is_integer(type)):
        raise Unsupported(f"a constant of {type} that is not a list of numbers")
    return [as_held(number, type) for number in dense]


@runs("arith.constant", "index.constant", "llvm.mlir.constant", "stablehlo.constant")
def _constant(machine: Machine, op: Op) -> Any:
    value, type = op.attribute("value"), op.result.type
    if type.shape is not None and _count(type) <= max(machine.fuel, 1 << 12):
        return Tensor(tuple(numbers(value, _scalar(op.result))))
    if not isinstance(value, int | float):
        raise Unsupported(f"the type {type}")
    return as_held(value, type)


@runs("ub.poison", "llvm.mlir.poison", "llvm.mlir.undef")
def _poison(machine: Machine, op: Op) -> Any:
    machine.poison(op)
    return as_held(POISON, op.result.type)


@cache
def _words(attribute: object) -> set[str]:
    """Those of a set of flags. LLVM's dialect stores its overflow flags as bits."""
    if isinstance(attribute, int):
        return {word for bit, word in ((1, "nsw"), (2, "nuw")) if attribute & bit}
    return set(re.findall(r"\w+", str(attribute).partition("<")[2])) - {"none"}


def _promises(op: Op) -> set[str]:
    return _words(op.attribute("overflowFlags")) | ({"exact"} if op.attribute("isExact") else set())


@_elementwise(*_INTEGER_OPS)
def _integer_op(machine: Machine, op: Op, a: int, b: int) -> list[int]:
    name, bits = _INTEGER_OPS[op.name], width(_scalar(op.results[0]))
    results = integers.binary(name, a, b, bits)
    if integers.gives_poison(name, a, b, bits, _promises(op)):
        machine.poison(op)
        return [wrap(POISON, bits)]
    return results


@_elementwise("arith.cmpi", "llvm.icmp")
def _compare_integers(machine: Machine, op: Op, a: int, b: int) -> int:
    return -integers.compare(integers.PREDICATES[op.attribute("predicate")], a, b, width(_scalar(op.operand(0))))


@_elementwise("arith.cmpf", "llvm.fcmp")
def _compare_floats(machine: Machine, op: Op, a: Any, b: Any) -> int:
    number, a, b = op.attribute("predicate"), plain(a), plain(b)
    _check_fast_math(machine, op, a, b)
    if math.isnan(a) or math.isnan(b):
        return -int(number >= 8)
    if number in (0, 7, 14, 15):  # false, ord, uno, true
        return -(number in (7, 15))
    return -int(getattr(operator, ("eq", "gt", "ge", "lt", "le", "ne")[(number - 1) % 7])(a, b))


@_elementwise("arith.select", "llvm.select")
def _select(machine: Machine, op: Op, condition: int, a: Any, b: Any) -> Any:
    return a if condition else b


@_elementwise(
    *("arith.extsi", "arith.trunci", "arith.index_cast", "arith.sitofp", "arith.fptosi", "arith.extf", "arith.truncf"),
    *("llvm.sext", "llvm.trunc", "llvm.sitofp", "llvm.fptosi", "llvm.fpext", "llvm.fptrunc"),
    *("arith.extui", "arith.index_castui", "arith.uitofp", "arith.fptoui", "llvm.zext", "llvm.uitofp", "llvm.fptoui"),
    *("index.casts", "index.castu", "stablehlo.convert"),
)
def _convert(machine: Machine, op: Op, value: Any) -> Any:
    source, target = _scalar(op.operand(0)), _scalar(op.result)
    is_unsigned = "ui" in op.name or op.name.endswith(("zext", "castu"))
    if op.attribute("roundingmode") is not None or (
        op.dialect == "stablehlo" and re.search(r"\bi1\b|ui", f"{source} {target}")
    ):
        raise Unsupported(f"this way from {source} to {target}")
    if is_integer(source):
        number = unsigned(value, width(source)) if is_unsigned else value
        result, promises = as_held(number, target), _promises(op)
        is_poison = ("nsw" in promises and result != value) or (value < 0 and op.attribute("nonNeg"))
        is_poison = is_poison or ("nuw" in promises and unsigned(value, width(source)) >> width(target))
    elif is_integer(target):
        number, bits = int(plain(value)) if math.isfinite(plain(value)) else POISON << 1024, width(target)
        result, is_poison = wrap(number, bits), number != (unsigned if is_unsigned else wrap)(number, bits)
    else:
        return rounded(value, target.text)
    if is_poison:
        machine.poison(op)
    return as_held(POISON, target) if is_poison else result


@_elementwise("arith.bitcast")
def _bitcast(machine: Machine, op: Op, value: Any) -> Any:
    return from_bytes(to_bytes(plain(value), _scalar(op.operand(0)).text), _scalar(op.result).text)


@_elementwise(*_FLOAT_OPS)
def _float_op(machine: Machine, op: Op, *operands: Any) -> Any:
    type = _scalar(op.result)
    if is_integer(type):
        if (
            (name := _INTEGER_TENSOR_OPS.get(op.name.removeprefix("stablehlo."))) is None
            or type.text[0] != "i"
            or type.text == "i1"
        ):
            raise Unsupported(f"the type {type}")
        return integers.binary(name, operands[0], operands[1], width(type))
    result = rounded(_FLOAT_OPS[op.name](*operands), type.text)
    if op.name not in _EXACT:
        machine.tolerance = max(machine.tolerance, _LIBRARY_TOLERANCE)
    _check_fast_math(machine, op, result, *operands)
    return result


def _check_fast_math(machine: Machine, op: Op, *values: Any) -> None:
    """Those flags allow another order of rounding. On very large or small numbers that can give anything."""
    if _words(op.attribute("fastmath") or op.attribute("fastmathFlags")):
        machine.tolerance = _FAST_MATH_TOLERANCE
        if not all(plain(value) == 0 or 1e-3 < abs(plain(value)) < 1e3 for value in values):
            machine.poison(op)


# Vectors and tensors


@runs("stablehlo.broadcast_in_dim", "vector.broadcast", "tensor.splat")
def _broadcast(machine: Machine, op: Op, source: Any, *sizes: int) -> Tensor:
    elements = source.elements if isinstance(source, Tensor) else (source,)
    if len(elements) != 1:
        raise Unsupported("more than a scalar")
    return Tensor(elements * _count(op.result.type))


@runs("tensor.from_elements", "vector.from_elements")
def _from_elements(machine: Machine, op: Op, *elements: Any) -> Tensor:
    return Tensor(elements)


@runs("tensor.extract", "vector.extract")
def _extract(machine: Machine, op: Op, source: Tensor, *operands: int) -> Any:
    indices = mixed(op.attribute("static_position"), iter(operands)) if op.dialect == "vector" else operands
    if op.result.type.shape is not None:
        raise Unsupported("a result that is a vector")
    place = 0
    for index, size in zip(indices, op.operand(0).type.shape or (), strict=True):
        if size is None:
            raise Unsupported("a dynamic shape")
        if not 0 <= index < size:
            raise Trap("out of bounds")
        place = place * size + index
    return source.elements[place]


@runs("stablehlo.iota")
def _iota(machine: Machine, op: Op) -> Tensor:
    count, axis = _count(op.result.type), op.attribute("iota_dimension")
    shape = [size or 0 for size in op.result.type.shape or ()]
    stride = math.prod(shape[axis + 1 :])
    return Tensor(tuple(as_held(place // stride % shape[axis], _scalar(op.result)) for place in range(count)))


@runs("stablehlo.custom_call")
def _custom_call(machine: Machine, op: Op, *tensors: Tensor) -> list[Tensor]:
    if [each.type for each in op.results] != [each.type for each in op.operands[: len(op.results)]]:
        raise Unsupported("results that it would have to make up")
    machine.trace.append((op.attribute("call_target_name"), *tensors))
    return list(tensors[: len(op.results)])


# Indices


@runs("affine.apply", "affine.min", "affine.max")
def _affine_op(machine: Machine, op: Op, *operands: int) -> int:
    return (max if op.name == "affine.max" else min)(affine(op.attribute("map"), operands))


@runs("util.align")
def _align(machine: Machine, op: Op, value: int, alignment: int) -> int:
    if alignment <= 0 or alignment.bit_count() != 1:
        machine.poison(op)
    return wrap(value + alignment - 1 & -alignment, width(op.result.type))


@runs("util.optimization_barrier", "llvm.freeze")
def _unchanged(machine: Machine, op: Op, *operands: Any) -> list[Any]:
    return list(operands)


@runs("util.assume.int")
def _assume(machine: Machine, op: Op, *operands: int) -> list[int]:
    for value, number, alternatives in zip(op.operands, operands, op.attribute("assumptions"), strict=True):
        number = unsigned(number, width(value.type))
        stated = [{key: int(n) for key, n in re.findall(r"(\w+) = (\d+)", str(each))} for each in alternatives]
        if stated and not any(
            each.get("umin", 0) <= number <= each.get("umax", number) and number % (each.get("udiv") or 1) == 0
            for each in stated
        ):
            raise Trap("broken assumption")
    return list(operands)


def affine(attribute: object, operands: Sequence[Any]) -> list[int]:
    """The results of an affine map, or for an integer set whether each constraint holds."""
    expressions = (set_constraints if str(attribute).startswith("affine_set") else map_results)(attribute, operands)
    return [fold(expression, _number, _affine_step) for expression in expressions]


def _number(leaf: Any) -> int:
    return int(leaf)


def _affine_step(function: str, operands: list[int]) -> int:
    a, b = operands
    if function in integers.PREDICATES:
        return integers.compare(function, a, b, 64)
    if function in integers.OPERATIONS:
        return integers.binary(function, a, b, 64)[0]
    if b <= 0:
        raise Trap("division by zero")
    return {"floordiv": a // b, "ceildiv": -(-a // b), "mod": a % b}[function]


def mixed(static: Sequence[Any], operands: Iterator[int], dynamic: int | None = _DYNAMIC) -> list[int]:
    """`static`, with each `dynamic` entry taken from `operands`."""
    return [next(operands) if number == dynamic else number for number in static]
