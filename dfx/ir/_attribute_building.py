"""MLIR attributes made from Python values. A value that makes none raises EditError."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

from dfx.ir._attributes import Attribute, Symbol
from dfx.ir._bindings import ir
from dfx.ir._errors import EditError
from dfx.ir._types import Type, TypeTable

_INTEGER_ARRAYS = (
    (ir.DenseI64ArrayAttr, 64),
    (ir.DenseI32ArrayAttr, 32),
    (ir.DenseI16ArrayAttr, 16),
    (ir.DenseI8ArrayAttr, 8),
)


def checked_name(name: object) -> str:
    """The name of an op or an attribute. MLIR takes an empty one, and then cannot read what it prints."""
    if not (isinstance(name, str) and name and name.isprintable()):
        raise EditError(f"{name!r} is no name")
    return name


def build_attribute(value: object, types: TypeTable) -> Any:
    """An int becomes an i64, a float an f64, and a list or tuple an array of attributes."""
    context = types.context
    if isinstance(value, Attribute):
        if value._types is not types:
            raise EditError(f"{value} belongs to another program")
        return value._handle
    if isinstance(value, Type):
        return ir.TypeAttr.get(type_handle(value, types), context)
    if isinstance(value, bool):
        return ir.BoolAttr.get(value, context)
    if isinstance(value, int):
        if not -(2**63) <= value < 2**63:
            raise EditError(f"{value} does not fit in an i64")
        return ir.IntegerAttr.get(ir.IntegerType.get_signless(64, context), value)
    if isinstance(value, float):
        return ir.FloatAttr.get_f64(value, context)
    if isinstance(value, str):
        return ir.StringAttr.get(_encoded(value), context)
    if isinstance(value, Symbol):
        if not value.path or not all(isinstance(name, str) and _is_utf8(name) for name in value.path):
            raise EditError("a symbol needs a name")
        if len(value.path) == 1:
            return ir.FlatSymbolRefAttr.get(value.path[0], context)
        with context:  # it does not use the one that it is given for all of its work
            return ir.SymbolRefAttr.get(list(value.path), context)
    if isinstance(value, list | tuple):
        return ir.ArrayAttr.get([build_attribute(item, types) for item in value], context)
    if isinstance(value, Mapping):
        return ir.DictAttr.get({checked_name(name): build_attribute(value[name], types) for name in value}, context)
    raise EditError(f"{value!r} is no attribute")


def type_handle(type: Type, types: TypeTable) -> Any:
    if type._table is not types:
        raise EditError(f"the type {type} belongs to another program")
    return type._handle


def as_dense_arrays(attribute: Any) -> Iterator[Any]:
    """The dense arrays, such as `array<i32: 1, 2>`, that hold the same numbers as an array like `[1, 2]`."""
    if not isinstance(attribute, ir.ArrayAttr):
        return
    items, context = list(attribute), attribute.context
    if all(isinstance(item, ir.IntegerAttr) for item in items):
        numbers = [item.value for item in items]
        for kind, width in _INTEGER_ARRAYS:
            if all(-(1 << width - 1) <= number < 1 << width - 1 for number in numbers):
                yield kind.get(numbers, context)
    if all(isinstance(item, ir.BoolAttr) for item in items):
        yield ir.DenseBoolArrayAttr.get([item.value for item in items], context)


def build_constant(value: object, type: Type) -> Any:
    """A number of `type`. For a tensor or vector, one number for all elements, or a flat or nested list of them."""
    if isinstance(value, Attribute):
        return build_attribute(value, type._table)
    if not isinstance(type._handle, ir.RankedTensorType | ir.VectorType):
        return _number(value, type)
    assert type.element
    assert type.shape is not None
    if not type._handle.has_static_shape:
        raise EditError(f"a constant cannot have the dynamic shape of {type}")
    if not isinstance(value, list | tuple):
        return ir.DenseElementsAttr.get_splat(type._handle, _number(value, type.element))
    numbers = [_number(each, type.element) for each in _flattened(value)]
    if None in type.shape or not numbers or len(numbers) != math.prod(type._handle.shape):
        raise EditError(f"{len(numbers)} numbers do not fill a {type}")
    return ir.DenseElementsAttr.get(numbers, type._handle, type._table.context)


def _number(value: object, type: Type) -> Any:
    handle = type._handle
    if isinstance(handle, ir.IntegerType | ir.IndexType) and isinstance(value, int):
        width = 64 if type.bit_width is None else type.bit_width
        if not (width and -(1 << width - 1) <= value < 1 << width):
            raise EditError(f"{value} does not fit in an {type}")
        return ir.IntegerAttr.get(handle, int(value))
    if type.bit_width and not isinstance(handle, ir.IntegerType) and isinstance(value, int | float):
        try:
            return ir.FloatAttr.get_unchecked(handle, float(value), type._table.context)
        except OverflowError:
            raise EditError(f"{value} does not fit in an {type}") from None
    raise EditError(f"{value!r} is no constant of the type {type}")


def _flattened(values: list[object] | tuple[object, ...]) -> Iterator[object]:
    for value in values:
        yield from _flattened(value) if isinstance(value, list | tuple) else (value,)


def _is_utf8(text: str) -> bool:
    return text.encode(errors="replace").decode() == text


def _encoded(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeError as error:
        raise EditError(str(error)) from None
