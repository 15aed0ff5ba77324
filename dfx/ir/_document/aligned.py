"""Parses bytecode in place. Weights may need more alignment than `bytes` has, and the bindings take no other."""

from __future__ import annotations

import mmap
from ctypes import PYFUNCTYPE, Structure, addressof, c_char, c_char_p, c_size_t, c_void_p, py_object, pythonapi
from typing import Any

from dfx.ir._bindings import address_in, c_function, ir

_MODULE = b"iree.compiler.ir.Module._CAPIPtr"


class _StringRef(Structure):
    _fields_ = (("data", c_void_p), ("length", c_size_t))


def aligned(data: bytes) -> mmap.mmap:
    """A copy that starts at the start of a page."""
    pages = mmap.mmap(-1, len(data), access=mmap.ACCESS_COPY)
    pages.write(data)
    return pages


def parse_aligned(pages: mmap.mmap, context: Any) -> Any:
    """The module in `pages`, read through MLIR's C API, or False if MLIR refuses it."""
    parse = c_function("mlirModuleCreateParse", c_void_p, c_void_p, _StringRef)
    new_capsule = PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", pythonapi))
    module = parse(address_in(context._CAPIPtr), _StringRef(addressof(c_char.from_buffer(pages)), len(pages)))
    return ir.Module._CAPICreate(new_capsule(module, _MODULE, None)) if module else False
