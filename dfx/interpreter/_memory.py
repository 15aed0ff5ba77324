"""Buffers, their bytes and lifetimes, and the views that memrefs and pointers have of them."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from dfx.interpreter import _floats
from dfx.interpreter._floats import Dual, dual, plain, split, with_shadows
from dfx.interpreter._integers import unsigned, wrap
from dfx.interpreter._outcome import UNINITIALIZED, Trap, Unsupported
from dfx.ir import Op, Value


@dataclass(eq=False)
class Buffer:
    size: int
    kind: str
    """One of "heap", "automatic", "argument" or "global"."""
    origin: Op | Value
    """The op that made it, or the argument."""
    is_shadow: bool = False
    freed: bool = False
    bytes: dict[int, tuple[Any, str, int]] = field(default_factory=dict)
    """For each byte that was written: the value that it is part of, that value's type, and which byte of it."""


class View(NamedTuple):
    """A memref, or with no `element` a pointer. Offsets and strides count bytes, and types are text."""

    buffer: Buffer
    offset: int = 0
    element: str = ""
    sizes: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    base: int = 0
    """Where the memref's own offset counts from."""

    def address(self, indices: Sequence[int]) -> int:
        if not all(0 <= index < size for index, size in zip(indices, self.sizes, strict=True)):
            raise Trap("out of bounds")
        return self.offset + sum(index * stride for index, stride in zip(indices, self.strides, strict=True))

    def indices(self) -> Iterable[tuple[int, ...]]:
        if math.prod(self.sizes) > _MOST_ELEMENTS:
            raise Unsupported(f"a memref of more than {_MOST_ELEMENTS:,} elements, as a whole")
        return itertools.product(*map(range, self.sizes)) if all(self.sizes) else ()

    def addresses(self) -> list[int]:
        """Where its elements start, in order."""
        return [self.address(indices) for indices in self.indices()]

    def covered_bytes(self) -> set[int]:
        """Those of its elements. A pointer has none."""
        size = size_of(self.element) if self.element else 0
        return {start + byte for start in self.addresses() for byte in range(size)}

    def aliasing(self, other: View) -> set[str]:
        """Those of the answers `no`, `must` and `partial` that are true of the two."""
        if self.buffer is not other.buffer:
            return {"no"}
        if not (self.element and other.element):  # a pointer has no extent
            return {"must"} if self.offset == other.offset else set()
        first, second = self.covered_bytes(), other.covered_bytes()
        truths = {"no": not first & second, "must": first == second, "partial": first & second and first != second}
        return {answer for answer, holds in truths.items() if holds}


Address = Callable[[View], int]
"""Gives an offset in bytes for a view, be it a primal or a shadow."""
_MOST_ELEMENTS = 1 << 18


@cache
def size_of(type: str) -> int:
    if match := re.fullmatch(r"(?:[su]?i|b?f)(\d+)", type):
        return (int(match[1]) + 7) // 8
    if match := re.fullmatch(r"(?:!llvm\.)?array<(\d+) x (.*)>", type):
        return int(match[1]) * size_of(match[2])
    if type == "index" or is_reference(type):
        return 8
    raise Unsupported(f"{type} in memory")


def is_reference(type: str) -> bool:
    return type.startswith(("memref", "!llvm.ptr"))


def is_float(type: str) -> bool:
    return type.startswith(("f", "bf"))


def contiguous(buffer: Buffer, offset: int, element: str, sizes: Sequence[int]) -> View:
    strides = tuple(size_of(element) * math.prod(sizes[number + 1 :]) for number in range(len(sizes)))
    return View(buffer, offset, element, tuple(sizes), strides, offset)


def as_pointer(view: View) -> View:
    return View(view.buffer, view.offset, base=view.offset)


class Memory:
    """A memref is a View, or a Dual of one with its shadows."""

    def __init__(self, on_effect: Callable[[str, Buffer, range], None]) -> None:
        self._on_effect = on_effect
        self.buffers: list[Buffer] = []
        self.has_garbage = False
        """Whether a number that was never written can be read. Otherwise that is a trap."""

    def allocate(
        self,
        kind: str,
        origin: Op | Value,
        element: str,
        sizes: Sequence[int],
        tags: Sequence[int] = (),
        *,
        is_shadow: bool = False,
    ) -> Any:
        """A new memref, with a zeroed shadow for each of `tags`."""
        if tags:
            primal = self.allocate(kind, origin, element, sizes, tags[:-1], is_shadow=is_shadow)
            return Dual(tags[-1], primal, self.allocate(kind, origin, element, sizes, tags[:-1], is_shadow=True))
        if any(size < 0 for size in sizes):
            raise Trap("negative size")
        buffer = Buffer(size_of(element) * math.prod(sizes), kind, origin, is_shadow)
        self.buffers.append(buffer)
        self._on_effect("allocate", buffer, range(buffer.size))
        return contiguous(buffer, 0, element, sizes)

    def free(self, memref: Any) -> None:
        with_shadows(self._free, memref)

    def load(self, memref: Any, type: str, address: Address) -> Any:
        if isinstance(memref, Dual):
            primal = self.load(memref.primal, type, address)
            return primal if type[0] == "i" else dual(memref.tag, primal, self.load(memref.tangent, type, address))
        start = self._touch("read", memref, type, address)
        if self.has_garbage and not (is_reference(type) or memref.buffer.is_shadow or start in memref.buffer.bytes):
            return from_bytes(b"\x5a" * size_of(type), type)
        return read(memref.buffer, start, type)

    def store(self, value: Any, memref: Any, type: str, address: Address) -> None:
        """A derivative that the memref has no shadow for is lost."""
        while isinstance(value, Dual) and not (isinstance(memref, Dual) and value.tag <= memref.tag):
            value = value.primal
        if isinstance(memref, Dual):
            primal, tangent = split(value, memref.tag, None if is_reference(type) else 0.0)
            self.store(primal, memref.primal, type, address)
            if type[0] != "i":
                self.store(tangent, memref.tangent, type, address)
        else:
            start = self._touch("write", memref, type, address)
            memref.buffer.bytes.update({start + byte: (value, type, byte) for byte in range(size_of(type))})

    def load_element(self, memref: Any, indices: Sequence[int]) -> Any:
        return self.load(memref, plain(memref).element, lambda view: view.address(indices))

    def peek_element(self, memref: Any, indices: Sequence[int]) -> Any:
        """None if it was never written."""
        try:
            return self.load_element(memref, indices)
        except Trap as trap:
            if trap.args != (UNINITIALIZED,):
                raise
            return None

    def store_element(self, value: Any, memref: Any, indices: Sequence[int]) -> None:
        self.store(value, memref, plain(memref).element, lambda view: view.address(indices))

    def _free(self, view: View) -> None:
        if view.buffer.freed:
            raise Trap("double free")
        if view.buffer.kind not in ("heap", "argument") or view.base:
            raise Trap("invalid free")
        self._on_effect("free", view.buffer, range(view.buffer.size))
        view.buffer.freed = True

    def _touch(self, kind: str, view: View, type: str, address: Address) -> int:
        start = address(view)
        if view.buffer.freed:
            raise Trap("use after free")
        if not 0 <= start <= view.buffer.size - size_of(type):
            raise Trap("out of bounds")
        self._on_effect(kind, view.buffer, range(start, start + size_of(type)))
        return start


def read(buffer: Buffer, start: int, type: str) -> Any:
    places = range(start, start + size_of(type))
    if not all(place in buffer.bytes for place in places):
        if buffer.is_shadow:
            return None if is_reference(type) else 0.0
        raise Trap(UNINITIALIZED)
    parts = [buffer.bytes[place] for place in places]
    value, written, _ = parts[0]
    if all(part[0] is value and part[1:] == (type, byte) for byte, part in enumerate(parts)):
        return value
    if is_reference(type) or any(is_reference(part[1]) for part in parts):
        raise Unsupported(f"reading a {written} as a {type}")
    return from_bytes(bytes(to_bytes(value, written)[byte] for value, written, byte in parts), type)


def to_bytes(value: Any, type: str) -> bytes:
    if is_float(type):
        return _floats.to_bytes(value, type)
    return unsigned(value, 8 * size_of(type)).to_bytes(size_of(type), "little")


def from_bytes(data: bytes, type: str) -> Any:
    if is_float(type):
        return _floats.from_bytes(data, type)
    return wrap(int.from_bytes(data, "little"), 64 if type == "index" else int(type.lstrip("sui")))
