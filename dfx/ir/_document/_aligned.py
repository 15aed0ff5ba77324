"""Parses bytecode whose weights ask for more alignment than a `bytes` object has, and the bindings take no other."""

from __future__ import annotations

import sys
from typing import Any

from dfx.ir._document._bindings import ir

_CONTEXT = b"iree.compiler.ir.Context._CAPIPtr"
_MODULE = b"iree.compiler.ir.Module._CAPIPtr"


def parse_aligned(data: bytes, context: Any) -> Any:
    """The module in `data`, read from the start of a page through MLIR's C API, or False if MLIR refuses it."""
    import mmap
    from ctypes import (
        PYFUNCTYPE,
        PyDLL,
        Structure,
        addressof,
        c_char,
        c_char_p,
        c_size_t,
        c_void_p,
        py_object,
        pythonapi,
    )

    class StringRef(Structure):
        _fields_ = (("data", c_void_p), ("length", c_size_t))

    library = PyDLL(sys.modules["iree.compiler._mlir_libs._mlir"].__file__)
    parse = PYFUNCTYPE(c_void_p, c_void_p, StringRef)(("mlirModuleCreateParse", library))
    unwrap = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", pythonapi))
    wrap = PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", pythonapi))
    with mmap.mmap(-1, len(data)) as pages:
        pages.write(data)
        module = parse(unwrap(context._CAPIPtr, _CONTEXT), StringRef(addressof(c_char.from_buffer(pages)), len(data)))
    return ir.Module._CAPICreate(wrap(module, _MODULE, None)) if module else False
