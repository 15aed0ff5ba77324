"""Decodes the elements of `dense<...>` attributes, one at a time, so that weights cost nothing until they are read."""

from __future__ import annotations

import ctypes
import struct
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from dfx.ir._bindings import address_in, c_function, ir
from dfx.ir._guards.threads import MLIR_LOCK

Number = bool | int | float | complex

_STRUCT_FORMATS = {"f16": "e", "f32": "f", "f64": "d"}


def element_reader(handle: Any) -> Callable[[int], Number]:
    """A function from a valid index, in row-major order, to that element. It reads MLIR's own storage."""
    size, decode = _decoder(handle.type.element_type)
    start = _raw_data()(address_in(handle._CAPIPtr))
    stride = 0 if handle.is_splat else size
    return lambda index: decode(ctypes.string_at(start + index * stride, size))


def raw_data(attribute: Any) -> tuple[str, memoryview] | None:
    """The type and MLIR's own storage of a `dense<...>` of whole bytes. It lasts as long as the program."""
    with MLIR_LOCK:
        handle = attribute._handle
        if not isinstance(handle, ir.DenseIntElementsAttr | ir.DenseFPElementsAttr) or handle.is_splat:
            return None
        bits = getattr(handle.type.element_type, "width", 0)
        if not bits or bits % 8:
            return None
        storage = (ctypes.c_char * (len(handle) * bits // 8)).from_address(_raw_data()(address_in(handle._CAPIPtr)))
        return str(handle.type), memoryview(storage)


@cache
def _raw_data() -> Any:
    return c_function("mlirDenseElementsAttrGetRawData", ctypes.c_void_p, ctypes.c_void_p)


def _decoder(type: Any) -> tuple[int, Callable[[bytes], Number]]:
    """The bytes that MLIR stores for one number of `type`, and the function that decodes them."""
    if isinstance(type, ir.ComplexType):
        half, part = _decoder(type.element_type)
        return 2 * half, lambda data: complex(part(data[:half]), part(data[half:]))
    if isinstance(type, ir.IntegerType | ir.IndexType):
        return _integer_decoder(type)
    name = str(type)
    if name in _STRUCT_FORMATS:
        layout = struct.Struct(_STRUCT_FORMATS[name])
        return layout.size, lambda data: layout.unpack(data)[0]

    @cache
    def converted_by_mlir(data: bytes) -> float:
        """MLIR's parser takes the bits of any float as a hexadecimal number."""
        bits = int.from_bytes(data, sys.byteorder) % (1 << width)
        with MLIR_LOCK:
            return float(ir.Attribute.parse(f"{bits:#x} : {name}", type.context).value)

    width = ir.FloatType(type).width
    return -(-width // 8), converted_by_mlir


def _integer_decoder(type: Any) -> tuple[int, Callable[[bytes], Number]]:
    """As for a scalar, an i1 is a bool, and a signless integer is signed."""
    is_index = isinstance(type, ir.IndexType)
    width = 64 if is_index else type.width
    if width == 1 and type.is_signless:
        return 1, lambda data: bool(data[0] & 1)
    modulus = 1 << width
    lowest = 0 if not is_index and type.is_unsigned else -(modulus // 2)
    return -(-width // 8), lambda data: (int.from_bytes(data, sys.byteorder) - lowest) % modulus + lowest
