"""MLIR's Python bindings, and the helpers that the rest of dfx.ir shares."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

from dfx._errors import DfxError
from dfx._startup import import_bindings

if TYPE_CHECKING:
    from iree.compiler import ir
else:
    ir = import_bindings()

__all__ = ["C_WALKER", "address_in", "all_ops", "c_function", "ir", "is_known_dialect", "lazy", "listed", "new_context"]

_EXTENSION: Any = sys.modules["iree.compiler._mlir_libs._mlir"]
"""The bindings' extension module, through which MLIR's C API can be found."""
_has_dense_caster = False


if TYPE_CHECKING:
    from functools import cached_property

    lazy = cached_property
else:

    class lazy:
        """Like `functools.cached_property`, but with no lock, and all threads get the value that was stored first.

        Python 3.11's has one lock for all instances, which a forked child may inherit held. Later ones let a second
        thread replace a value that the first is already using.
        """

        def __init__(self, compute):
            self._compute, self._name, self.__doc__ = compute, compute.__name__, compute.__doc__

        def __get__(self, instance, owner=None):
            return self if instance is None else instance.__dict__.setdefault(self._name, self._compute(instance))


def _load_c_walker() -> Any:
    with suppress(ImportError):
        walker = import_module("dfx.ir._c_walker")
        # An editable install keeps its build when the source changes.
        if walker.VERSION == 3 and walker.connect(os.fsencode(_EXTENSION.__file__)):
            return walker
    raise DfxError("the IR walker is missing, out of date or unable to find MLIR's C API; install dfx again")


C_WALKER = _load_c_walker()
"""The extension module built from _c_walker.c."""


def new_context(*, allow_unregistered: bool) -> Any:
    """A context that loads dialects as it meets them."""
    context = ir.Context(load_on_create_dialects=[])
    context.enable_multithreading(False)  # the stacks of MLIR's own threads are too small for deep nesting
    context.allow_unregistered_dialects = allow_unregistered
    if not _has_dense_caster:
        _register_dense_caster(context)
    return context


def _register_dense_caster(context: Any) -> None:
    """Without this, the bindings raise a TypeError wherever they meet a dense attribute of complex numbers."""
    global _has_dense_caster

    def cast(attribute: Any) -> Any:
        for kind in (ir.DenseFPElementsAttr, ir.DenseIntElementsAttr):
            with suppress(ValueError):
                return kind(attribute)
        return ir.DenseElementsAttr(attribute)

    _EXTENSION.register_type_caster(ir.Attribute.parse("dense<0> : tensor<i8>", context).typeid, replace=True)(cast)
    _has_dense_caster = True


def is_known_dialect(name: str, context: Any) -> bool:
    """Whether the bindings have the dialect. If so, it is now loaded in `context`."""
    try:
        context.get_dialect_descriptor(name)
    except (ValueError, TypeError):  # the second for a name that is not UTF-8
        return False
    return True


def listed(sequence: Any) -> list[Any]:
    """The items of a sequence of the bindings. Iterating over one ends with a C++ exception, which is far slower."""
    return [sequence[index] for index in range(len(sequence))] if len(sequence) else []


def all_ops(root: Any) -> list[Any]:
    """`root` and every op inside it, each before those that it holds."""
    ops: list[Any] = []
    advance = ir.WalkResult.ADVANCE

    def visit(op: Any) -> Any:
        ops.append(op)
        return advance

    root.walk(visit, ir.WalkOrder.PRE_ORDER)
    return ops


def c_function(name: str, result: Any, *parameters: Any) -> Any:
    """A function of MLIR's C API that the bindings do not offer. The types are those of ctypes."""
    from ctypes import PYFUNCTYPE, PyDLL

    return PYFUNCTYPE(result, *parameters)((name, PyDLL(_EXTENSION.__file__)))


def address_in(capsule: object) -> int:
    """The C pointer in the `_CAPIPtr` of a handle. It can be read also after what it points to has been freed."""
    address: int = C_WALKER.address(capsule)
    return address
