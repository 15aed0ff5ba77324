"""The one model of sizes: how many bytes a value takes in memory, as LLVM lays it out on a 64-bit target.

A number is padded to a power of two, so an i24 takes 4 bytes, and so is a vector's last dimension. An index has the
width that the module declares. Python's integers do not overflow.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Protocol

DEFAULT_INDEX_WIDTH = 64
_POINTER_BYTES = 8
# Today's spelling of the entry is `index = 32`; an older one is `#dlti.dl_entry<index, 32 : i32>`.
_INDEX_ENTRY = re.compile(r"[<,]\s*index\s*[=,]\s*(\d{1,4})\b")


class Type(Protocol):
    """What a size depends on. `dfx.ir.Type` has these members, and takes its sizes from here."""

    @property
    def text(self) -> str: ...
    @property
    def bit_width(self) -> int | None: ...
    @property
    def element(self) -> Type | None: ...
    @property
    def shape(self) -> Sequence[int | None] | None: ...
    @property
    def strided_layout(self) -> tuple[int | None, Sequence[int | None]] | None: ...


def declared_index_width(data_layout: str) -> int | None:
    """The bits of an index, if the text of a `dlti.dl_spec` gives them."""
    entry = _INDEX_ENTRY.search(data_layout)
    return (int(entry[1]) or None) if entry else None


def byte_size(type: Type, index_width: int) -> int | None:
    """Of a value of `type`; for a memref or a tensor, of all its elements."""
    if not type.text.startswith(("memref<", "tensor<")):
        return _element_bytes(type, index_width)
    width = _element_bytes(type.element, index_width) if type.element else None
    if width is None or type.shape is None or None in type.shape:
        return None
    return width * math.prod(size or 0 for size in type.shape)


def byte_span(memref: Type, index_width: int) -> int | None:
    """From the base of a memref to the end of its furthest element, with the gaps of its layout."""
    if memref.shape is None or memref.element is None or memref.strided_layout is None:
        return None
    if 0 in memref.shape:
        return 0
    (offset, strides), width = memref.strided_layout, _element_bytes(memref.element, index_width)
    if offset is None or width is None:
        return None
    lowest = highest = offset
    for size, stride in zip(memref.shape, strides, strict=True):
        if size is None or stride is None:
            return None
        lowest += min(0, (size - 1) * stride)
        highest += max(0, (size - 1) * stride)
    return (highest + 1 - min(0, lowest)) * width


def _element_bytes(element: Type, index_width: int) -> int | None:
    """The distance between two neighbours in an array."""
    if (bits := index_width if element.text == "index" else element.bit_width) is not None:
        return _padded(-(-bits // 8))
    if element.text.startswith("!llvm.ptr"):
        return _POINTER_BYTES
    if element.text.startswith("memref<"):
        # A descriptor: a rank and a pointer; or two pointers and an offset, then sizes and strides.
        return _POINTER_BYTES * (2 if element.shape is None else 3 + 2 * len(element.shape))
    if element.text.startswith("tensor<") or not element.element:
        return None
    if (part := _element_bytes(element.element, index_width)) is None:
        return None
    if element.text.startswith("complex<"):
        return 2 * part
    lanes = [size for size in element.shape or () if size is not None]
    if len(lanes) != len(element.shape or ()):  # a scalable vector
        return None
    *rows, last = lanes or [1]
    return math.prod(rows) * _padded(last * part)


def _padded(size: int) -> int:
    return size and 1 << (size - 1).bit_length()
