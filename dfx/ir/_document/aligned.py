"""Parses bytecode whose weights ask for more alignment than a `bytes` object has, and the bindings take no other."""

from __future__ import annotations

import mmap
from ctypes import PYFUNCTYPE, Structure, addressof, c_char, c_char_p, c_size_t, c_void_p, py_object, pythonapi
from typing import Any

from dfx.ir._bindings import address_in, c_function, ir

_MODULE = b"iree.compiler.ir.Module._CAPIPtr"


class _StringRef(Structure):
    _fields_ = (("data", c_void_p), ("length", c_size_t))


def parse_aligned(data: bytes, context: Any) -> Any:
    """The module in `data`, read from the start of a page through MLIR's C API, or False if MLIR refuses it."""
    parse = c_function("mlirModuleCreateParse", c_void_p, c_void_p, _StringRef)
    new_capsule = PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", pythonapi))
    with mmap.mmap(-1, len(data)) as pages:
        pages.write(data)
        module = parse(address_in(context._CAPIPtr), _StringRef(addressof(c_char.from_buffer(pages)), len(data)))
    return ir.Module._CAPICreate(new_capsule(module, _MODULE, None)) if module else False
