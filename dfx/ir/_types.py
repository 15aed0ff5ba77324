"""MLIR types, one object for each in a program."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dfx.ir import _sizes
from dfx.ir._bindings import ir
from dfx.ir._guards.threads import with_deep_stack
from dfx.ir._lazy import lazy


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
        return _sizes.byte_size(self, self._table.index_width)

    @lazy
    def byte_span(self) -> int | None:
        """What allocating a memref takes: from its base to the end of its furthest element, if that is static."""
        return _sizes.byte_span(self, self._table.index_width)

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
        self.index_width = _sizes.DEFAULT_INDEX_WIDTH
        """That of the top module. One type serves the whole program, so a nested module's does not change its size."""
        self.by_hash: dict[int, Type] = {}
        self.attributes: dict[int, Any] = {}

    def intern(self, handle: Any) -> Type:
        key = hash(handle)
        return self.by_hash.get(key) or self.by_hash.setdefault(key, Type(handle, self))

    def function(self, inputs: Sequence[Type], results: Sequence[Type]) -> Type:
        parts = [[part._handle for part in side] for side in (inputs, results)]
        return self.intern(ir.FunctionType.get(*parts, self.context))
