"""Decodes the elements of `dense<...>` attributes, one at a time, so that weights cost nothing until they are read."""

from __future__ import annotations

import ctypes
import re
import struct
import sys
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from dfx.ir._bindings import address_in, c_function, ir, new_context
from dfx.ir._guards.threads import MLIR_LOCK

Number = bool | int | float | complex

_STRUCT_FORMATS = {"f16": "e", "f32": "f", "f64": "d"}
_NUMBER = rb"([su]?i(8|16|32|64)|b?f16|f32|f64|f8\w+)"
_PLAIN = re.compile(rb"dense<[^<>]*> : (tensor|vector)<(\d+x)*(%b|complex<%b>)>" % (_NUMBER, _NUMBER))


def element_reader(handle: Any) -> Callable[[int], Number]:
    """A function from a valid index, in row-major order, to that element. It reads MLIR's own storage."""
    size, decode = _decoder(handle.type.element_type)
    start = _raw_data()(address_in(handle._CAPIPtr))
    stride = 0 if handle.is_splat else size
    return lambda index: decode(ctypes.string_at(start + index * stride, size))


def plain_bytes(texts: Iterable[bytes]) -> dict[bytes, bytes | None]:
    """The elements of each attribute, side by side. None unless it is a `dense<...>` of 8, 16, 32 or 64-bit numbers."""
    with MLIR_LOCK:
        context = new_context(allow_unregistered=False)
        return {text: _plain_bytes(text, context) for text in texts}


def _plain_bytes(text: bytes, context: Any) -> bytes | None:
    if not _PLAIN.fullmatch(text):
        return None
    handle = ir.Attribute.parse(text.decode(), context)
    size, _ = _decoder(handle.type.element_type)
    start, count = _raw_data()(address_in(handle._CAPIPtr)), len(handle)
    return ctypes.string_at(start, size) * count if handle.is_splat else ctypes.string_at(start, size * count)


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
