"""arith, math, affine expressions, and elementwise stablehlo."""

import math
import operator
from typing import NamedTuple

from tests.oracles.interpreter import duals, integers
from tests.oracles.interpreter.attributes import affine, dense
from tests.oracles.interpreter.duals import plain
from tests.oracles.interpreter.integers import unsigned, width, wrap
from tests.oracles.interpreter.machine import runs
from tests.oracles.interpreter.memory import from_bytes, to_bytes
from tests.oracles.interpreter.outcome import Unsupported

FLOAT_OPS = {
    duals.add: ("arith.addf", "stablehlo.add"),
    duals.subtract: ("arith.subf", "stablehlo.subtract"),
    duals.multiply: ("arith.mulf", "stablehlo.multiply"),
    duals.divide: ("arith.divf", "stablehlo.divide"),
    duals.negate: ("arith.negf", "stablehlo.negate"),
    duals.maximum: ("arith.maximumf", "stablehlo.maximum"),
    duals.minimum: ("arith.minimumf", "stablehlo.minimum"),
    duals.absolute: ("math.absf", "stablehlo.abs"),
    duals.sin: ("math.sin", "stablehlo.sine"),
    duals.cos: ("math.cos", "stablehlo.cosine"),
    duals.exp: ("math.exp", "stablehlo.exponential"),
    duals.log: ("math.log", "stablehlo.log"),
    duals.sqrt: ("math.sqrt", "stablehlo.sqrt"),
    duals.tanh: ("math.tanh", "stablehlo.tanh"),
}
FLOAT_FUNCTIONS = {name: function for function, names in FLOAT_OPS.items() for name in names}
TENSOR_INTEGER_OPS = {"add": "addi", "subtract": "subi", "multiply": "muli", "maximum": "maxsi", "minimum": "minsi"}


class Tensor(NamedTuple):
    """In row-major order. Its shape is in its type."""

    elements: tuple


@runs("arith.constant", "llvm.mlir.constant", "stablehlo.constant")
def constant(machine, op):
    value, type = op.attribute("value"), op.result.type
    if type.shape is not None:
        return Tensor(tuple(dense(value, math.prod(type.shape))))
    return value if isinstance(value, float) else wrap(value, width(type))


@runs(*(f"arith.{name}" for name in integers.OPERATIONS))
def integer_binary(machine, op, a, b):
    return integers.binary(op.name.removeprefix("arith."), a, b, width(op.result.type))


@runs("arith.cmpi")
def compare_integers(machine, op, a, b):
    return -integers.compare(integers.PREDICATES[op.attribute("predicate")], a, b, width(op.operand(0).type))


@runs("arith.cmpf")
def compare_floats(machine, op, a, b):
    number, a, b = op.attribute("predicate"), plain(a), plain(b)
    if math.isnan(a) or math.isnan(b):
        return -(number >= 8)
    if number in (0, 7, 14, 15):  # false, ord, uno, true
        return -(number in (7, 15))
    return -getattr(operator, ("eq", "gt", "ge", "lt", "le", "ne")[(number - 1) % 7])(a, b)


@runs("arith.select", "llvm.select")
def select(machine, op, condition, a, b):
    return a if condition else b


@runs("arith.extsi", "arith.trunci", "arith.index_cast", "arith.sitofp", "arith.fptosi", "arith.extf", "arith.truncf")
def signed_cast(machine, op, value):
    return convert(value, op.result.type)


@runs("arith.extui", "arith.index_castui", "arith.uitofp")
def unsigned_cast(machine, op, value):
    return convert(unsigned(value, width(op.operand(0).type)), op.result.type)


@runs("arith.bitcast")
def bitcast(machine, op, value):
    return from_bytes(to_bytes(plain(value), op.operand(0).type.text), op.result.type.text)


def convert(value, type):
    if type.text[0] == "f":
        return float(value) if isinstance(value, int) else value
    return wrap(int(plain(value)), width(type)) if math.isfinite(plain(value)) else 0


@runs(*(scalar for scalar, _ in FLOAT_OPS.values()))
def float_op(machine, op, *operands):
    return FLOAT_FUNCTIONS[op.name](*operands)


@runs("affine.apply", "affine.min", "affine.max")
def affine_op(machine, op, *operands):
    return (max if op.name == "affine.max" else min)(affine(op.attribute("map"), operands))


@runs(*(elementwise for _, elementwise in FLOAT_OPS.values()))
def elementwise(machine, op, *tensors):
    element, rows = op.result.type.element, zip(*(tensor.elements for tensor in tensors), strict=True)
    if element.text[0] == "f":
        return Tensor(tuple(FLOAT_FUNCTIONS[op.name](*row) for row in rows))
    name = TENSOR_INTEGER_OPS[op.name.removeprefix("stablehlo.")]
    return Tensor(tuple(integers.binary(name, *row, width(element))[0] for row in rows))


@runs("stablehlo.convert")
def convert_tensor(machine, op, tensor):
    return Tensor(tuple(convert(value, op.result.type.element) for value in tensor.elements))


@runs("stablehlo.broadcast_in_dim")
def broadcast(machine, op, tensor):
    if len(tensor.elements) != 1:
        raise Unsupported(f"{op}, of more than a scalar")
    return Tensor(tensor.elements * math.prod(op.result.type.shape))


@runs("stablehlo.iota")
def iota(machine, op):
    type, number = op.result.type, op.attribute("iota_dimension")
    stride, size = math.prod(type.shape[number + 1 :]), type.shape[number]
    return Tensor(tuple(convert(place // stride % size, type.element) for place in range(math.prod(type.shape))))


@runs("stablehlo.custom_call")
def custom_call(machine, op, *tensors):
    machine.trace.append((op.attribute("call_target_name"), *tensors))
    return list(tensors[: len(op.results)])
