"""Buffers, their bytes and lifetimes, and the views that memrefs and pointers have of them."""

import itertools
import math
import re
import struct
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tests.oracles.interpreter.duals import Dual, dual, each, plain, split
from tests.oracles.interpreter.integers import unsigned, wrap
from tests.oracles.interpreter.outcome import Trap, Unsupported

FLOAT_FORMATS = {"f16": "<e", "f32": "<f", "f64": "<d"}


@dataclass(eq=False)
class Buffer:
    size: int
    kind: str
    """One of "heap", "automatic", "argument" or "global"."""
    origin: Any
    """The op that made it, or the argument."""
    is_shadow: bool = False
    freed: bool = False
    bytes: dict = field(default_factory=dict)
    """For each byte that was written: the value that it is part of, that value's type, and which byte of it."""


class View(NamedTuple):
    """A memref, or with no `element` a pointer. Offsets and strides count bytes, and types are text."""

    buffer: Buffer
    offset: int = 0
    element: str | None = None
    sizes: tuple = ()
    strides: tuple = ()
    base: int = 0
    """Where the memref's own offset counts from."""

    def address(self, indices):
        if not all(0 <= index < size for index, size in zip(indices, self.sizes, strict=True)):
            raise Trap("out of bounds")
        return self.offset + sum(index * stride for index, stride in zip(indices, self.strides, strict=True))

    def indices(self):
        return itertools.product(*map(range, self.sizes))

    def addresses(self):
        """Where its elements start, in order."""
        return [self.address(indices) for indices in self.indices()]


def size_of(type):
    if match := re.fullmatch(r"[if](\d+)", type):
        return (int(match[1]) + 7) // 8
    if match := re.fullmatch(r"(?:!llvm\.)?array<(\d+) x (.*)>", type):
        return int(match[1]) * size_of(match[2])
    if type == "index" or is_reference(type):
        return 8
    raise Unsupported(f"the size of {type}")


def is_reference(type):
    return type.startswith(("memref", "!llvm.ptr"))


def contiguous(buffer, offset, element, sizes):
    strides = tuple(size_of(element) * math.prod(sizes[number + 1 :]) for number in range(len(sizes)))
    return View(buffer, offset, element, tuple(sizes), strides, offset)


class Memory:
    """Loads and stores take an `address`: a function from a view, be it a primal or a shadow, to a byte offset."""

    def __init__(self, observer):
        self.observer = observer
        self.buffers = []

    def allocate(self, kind, origin, element, sizes, tags=(), is_shadow=False):
        """A new memref, with a zeroed shadow for each of `tags`."""
        if tags:
            primal = self.allocate(kind, origin, element, sizes, tags[:-1], is_shadow)
            return Dual(tags[-1], primal, self.allocate(kind, origin, element, sizes, tags[:-1], True))
        if any(size < 0 for size in sizes):
            raise Trap("negative size")
        buffer = Buffer(size_of(element) * math.prod(sizes), kind, origin, is_shadow)
        self.buffers.append(buffer)
        self.observer.effect("allocate", buffer, range(buffer.size))
        return contiguous(buffer, 0, element, sizes)

    def free(self, memref):
        each(self._free, memref)

    def load(self, memref, type, address):
        if isinstance(memref, Dual):
            primal = self.load(memref.primal, type, address)
            return primal if type[0] == "i" else dual(memref.tag, primal, self.load(memref.tangent, type, address))
        return read(memref.buffer, self._touch("read", memref, type, address), type)

    def store(self, value, memref, type, address):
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

    def load_element(self, memref, indices):
        return self.load(memref, plain(memref).element, lambda view: view.address(indices))

    def store_element(self, value, memref, indices):
        self.store(value, memref, plain(memref).element, lambda view: view.address(indices))

    def _free(self, view):
        if view.buffer.freed:
            raise Trap("double free")
        if view.buffer.kind not in ("heap", "argument") or view.base:
            raise Trap("invalid free")
        self.observer.effect("free", view.buffer, range(view.buffer.size))
        view.buffer.freed = True

    def _touch(self, kind, view, type, address):
        start = address(view)
        if view.buffer.freed:
            raise Trap("use after free")
        if not 0 <= start <= view.buffer.size - size_of(type):
            raise Trap("out of bounds")
        self.observer.effect(kind, view.buffer, range(start, start + size_of(type)))
        return start


def read(buffer, start, type):
    parts = [buffer.bytes.get(start + byte) for byte in range(size_of(type))]
    if None in parts:
        if buffer.is_shadow:
            return None if is_reference(type) else 0.0
        raise Trap("uninitialized")
    value, written, _ = parts[0]
    if all(part[0] is value and part[1:] == (type, byte) for byte, part in enumerate(parts)):
        return value
    if is_reference(type) or any(is_reference(part[1]) for part in parts):
        raise Unsupported(f"reading a {written} as a {type}")
    return from_bytes(bytes(to_bytes(value, written)[byte] for value, written, byte in parts), type)


def to_bytes(value, type):
    if type not in FLOAT_FORMATS:
        return unsigned(value, 8 * size_of(type)).to_bytes(size_of(type), "little")
    try:
        return struct.pack(FLOAT_FORMATS[type], value)
    except OverflowError:
        return struct.pack(FLOAT_FORMATS[type], math.copysign(math.inf, value))


def from_bytes(data, type):
    if type in FLOAT_FORMATS:
        return struct.unpack(FLOAT_FORMATS[type], data)[0]
    return wrap(int.from_bytes(data, "little"), 64 if type == "index" else int(type[1:]))
