"""How much memory a buffer takes on a 64-bit target. Python's integers do not overflow."""

from __future__ import annotations

import math

from dfx.ir import Type

_WORD = 8


def span_in_bytes(memref: Type) -> int | None:
    """From its base to the end of its furthest element, with the gaps of its layout; None if that is not static."""
    if memref.shape is None or memref.element is None or memref.strided_layout is None:
        return None
    if 0 in memref.shape:
        return 0
    (offset, strides), width = memref.strided_layout, _element_bytes(memref.element)
    if offset is None or width is None:
        return None
    lowest = highest = offset
    for size, stride in zip(memref.shape, strides, strict=True):
        if size is None or stride is None:
            return None
        lowest += min(0, (size - 1) * stride)
        highest += max(0, (size - 1) * stride)
    return (highest + 1 - min(0, lowest)) * width


def _element_bytes(element: Type) -> int | None:
    """The distance between neighbours, so with padding: an i24 takes 4 bytes and a vector<3xf32> takes 16."""
    if element.bit_width is not None:
        return _padded(-(-element.bit_width // 8))
    if element.text == "index" or element.text.startswith("!llvm.ptr"):
        return _WORD
    if element.text.startswith("memref<"):
        # A rank and a pointer; or two pointers and an offset, then sizes and strides.
        return _WORD * (2 if element.shape is None else 3 + 2 * len(element.shape))
    if element.element is None or (part := _element_bytes(element.element)) is None:
        return None
    if element.text.startswith("complex<"):
        return 2 * part
    lanes = [size for size in element.shape or () if size is not None]
    if len(lanes) != len(element.shape or ()):  # scalable
        return None
    *rows, last = lanes or [1]
    return math.prod(rows) * _padded(last * part)


def _padded(size: int) -> int:
    return 1 << max(0, size - 1).bit_length()
