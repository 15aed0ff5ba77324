"""MLIR types, interned for each program, and their sizes in bytes.

Sizes follow LLVM's layout on a 64-bit target. A number is padded to a power of two, so an i24 takes 4 bytes, and so is
a vector's last dimension. An index has the width that the module declares.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any

from dfx.ir._bindings import ir, lazy
from dfx.ir._guards.threads import with_deep_stack


def printed(handle: Any) -> str:
    try:
        return with_deep_stack(str, handle)
    except (UnicodeDecodeError, RuntimeError):  # an unregistered dialect's text is kept byte for byte
        return "<not UTF-8>"


class Type:
    """Two values of one program have the same type exactly when their `type` is the same object."""

    def __init__(self, handle: Any, table: TypeTable) -> None:
        self._handle, self._table = handle, table
        self.text = printed(handle)

    @lazy
    def shape(self) -> tuple[int | None, ...] | None:
        """The sizes of a ranked memref, tensor or vector, with None for a dynamic or scalable one."""
        handle = self._handle
        if not isinstance(handle, ir.ShapedType) or not handle.has_rank:
            return None
        scalable = handle.scalable_dims if isinstance(handle, ir.VectorType) else [False] * handle.rank
        return tuple(None if size < 0 or scales else size for size, scales in zip(handle.shape, scalable, strict=True))

    @lazy
    def element(self) -> Type | None:
        """The element type of a memref, tensor, vector or complex type."""
        has_elements = isinstance(self._handle, ir.ShapedType | ir.ComplexType)
        return self._table.intern(self._handle.element_type) if has_elements else None

    @lazy
    def bit_width(self) -> int | None:
        """The width of an integer or float type."""
        if isinstance(self._handle, ir.IntegerType | ir.FloatType):
            return int(self._handle.width)
        return {"f80": 80, "f128": 128}.get(self.text)  # the bindings have no class for these

    @lazy
    def byte_size(self) -> int | None:
        """The size of a number or a vector, or of all the elements of a static memref or tensor, with padding."""
        return _byte_size(self, self._table.index_width)

    @lazy
    def byte_span(self) -> int | None:
        """What allocating a memref takes: from its base to the end of its furthest element, if that is static."""
        return _byte_span(self, self._table.index_width)

    @lazy
    def strided_layout(self) -> tuple[int | None, tuple[int | None, ...]] | None:
        """The offset and strides of a ranked memref, in elements, with None for a dynamic one."""
        if not isinstance(self._handle, ir.MemRefType):
            return None
        try:
            strides, offset = self._handle.get_strides_and_offset()
        except RuntimeError:
            return None
        dynamic = ir.ShapedType.get_dynamic_stride_or_offset()
        return None if offset == dynamic else offset, tuple(None if step == dynamic else step for step in strides)

    @lazy
    def signature(self) -> tuple[tuple[Type, ...], tuple[Type, ...]] | None:
        """The inputs and results of a function type."""
        if not isinstance(self._handle, ir.FunctionType):
            return None
        return tuple(map(self._table.intern, self._handle.inputs)), tuple(map(self._table.intern, self._handle.results))

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<Type {self}>"


class TypeTable:
    def __init__(self, context: Any) -> None:
        self.context = context
        self.index_width = DEFAULT_INDEX_WIDTH
        """The index width of the top module. Types are shared by the program, so nested modules do not affect sizes."""
        self.by_hash: dict[int, Type] = {}
        self.attributes: dict[int, Any] = {}

    def intern(self, handle: Any) -> Type:
        key = hash(handle)
        return self.by_hash.get(key) or self.by_hash.setdefault(key, Type(handle, self))

    def function(self, inputs: Sequence[Type], results: Sequence[Type]) -> Type:
        parts = [[part._handle for part in side] for side in (inputs, results)]
        return self.intern(ir.FunctionType.get(*parts, self.context))


DEFAULT_INDEX_WIDTH = 64
_POINTER_BYTES = 8
# Today's spelling of the entry is `index = 32`; an older one is `#dlti.dl_entry<index, 32 : i32>`.
_INDEX_ENTRY = re.compile(r"[<,]\s*index\s*[=,]\s*(\d{1,4})\b")


def declared_index_width(data_layout: str) -> int | None:
    """The bits of an index, if the text of a `dlti.dl_spec` gives them."""
    entry = _INDEX_ENTRY.search(data_layout)
    return (int(entry[1]) or None) if entry else None


def _byte_size(type: Type, index_width: int) -> int | None:
    """The size of a value of `type`; for a memref or a tensor, that of all its elements."""
    if not type.text.startswith(("memref<", "tensor<")):
        return _element_bytes(type, index_width)
    width = _element_bytes(type.element, index_width) if type.element else None
    if width is None or type.shape is None or None in type.shape:
        return None
    return width * math.prod(size or 0 for size in type.shape)


def _byte_span(memref: Type, index_width: int) -> int | None:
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
    """The stride of `element` in an array."""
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
