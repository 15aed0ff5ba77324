"""How large a resource is. Its type does not say: the ops that make and take it carry its size as an operand."""

from __future__ import annotations

from analyses.usage._bits import is_resource
from dfx.ir import Op, Value


def _stream(names: str) -> list[str]:
    return [f"stream.{name}" for name in names.split()]


_RESULT_SIZE = {
    **dict.fromkeys(_stream("async.alloca resource.alloc resource.alloca"), 0),
    **dict.fromkeys(_stream("async.barrier async.collective async.copy async.fill async.store async.update"), 1),
    **dict.fromkeys(_stream("async.parameter.read async.parameter.scatter async.parameter.write"), 1),
    **dict.fromkeys(_stream("async.cast async.clone async.constant async.slice async.splat async.transfer"), -1),
    **dict.fromkeys(_stream("async.parameter.load resource.subview resource.try_map tensor.parameter.load"), -1),
    **dict.fromkeys(_stream("tensor.clone tensor.empty tensor.encode tensor.import tensor.slice tensor.splat"), -1),
}
"""The operand that is the size of an op's one resource result."""

_OPERAND_SIZE = {
    **{name: {0: 1} for name in _stream("async.barrier async.cast async.clone async.fill async.load async.slice")},
    **{name: {0: 1} for name in _stream("async.store async.transfer resource.load resource.store resource.subview")},
    **{name: {0: 1, 4: 5} for name in _stream("async.copy async.update")},
    "stream.async.collective": {0: 1, 5: 6},
    "stream.tensor.export": {0: -1},
}
"""For each resource operand, the operand that is its size."""

_SEGMENTS = {
    "stream.async.dispatch": (1, 2, 6),
    "stream.async.call": (0, 1, 5),
    "stream.async.execute": (0, 1, 2),
    "stream.async.concurrent": (0, 1, 2),
    "stream.tensor.dispatch": (1, 2, 4),
}
"""The operand segments that hold an op's inputs, the sizes of those that are resources, and its results' sizes."""


def static_size(value: Value) -> int | None:
    """The size in bytes of a resource, if the op that makes it or one that takes it states a constant."""
    if not is_resource(value):
        return None
    if (op := value.defining_op) and (size := _constant(_result_size(op, value))) is not None:
        return size
    sizes = (_constant(_operand_size(user, index)) for user, index in value.uses)
    return next((size for size in sizes if size is not None), None)


def _result_size(op: Op, result: Value) -> Value | None:
    if op.name in _RESULT_SIZE:
        return op.operands[_RESULT_SIZE[op.name]]
    if op.name in _SEGMENTS:
        return _in_segment(op, _SEGMENTS[op.name][2], sum(map(is_resource, op.results[: result.index])))
    return op.operand(result.index) if op.name == "stream.resource.constants" else None


def _operand_size(op: Op, index: int) -> Value | None:
    if index in (sizes := _OPERAND_SIZE.get(op.name, {})):
        return op.operands[sizes[index]]
    if op.name in _SEGMENTS:
        inputs, input_sizes, _ = _SEGMENTS[op.name]
        return _in_segment(op, input_sizes, sum(map(is_resource, op.operands[op.segment(inputs).start : index])))
    return None


def _in_segment(op: Op, segment: int, number: int) -> Value | None:
    indices = op.segment(segment)
    return op.operand(indices[number]) if number < len(indices) else None


def _constant(size: Value | None) -> int | None:
    op = size.defining_op if size else None
    number = op.attribute("value") if op and op.name == "arith.constant" else None
    return number if isinstance(number, int) and number >= 0 else None
