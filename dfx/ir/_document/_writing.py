"""Printing a module to a file, quickly, and so that a failed write is an ordinary OSError."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, BinaryIO

from dfx.ir._document._enzyme import Spelling
from dfx.ir._document._stack import with_deep_stack

_CHUNK = 1 << 18
_LARGE_CONSTANT = 64  # elements, or characters of a resource


def write_text(module: Any, spelling: Spelling | None, file: BinaryIO, generic: bool, locations: bool) -> None:
    chunks = printed(module, print_generic_op_form=generic, enable_debug_info=locations)
    if spelling:
        from dfx.ir._document._enzyme_writing import respell

        chunks = iter([respell(b"".join(chunks), spelling, generic=generic)])
    for chunk in chunks:
        _write_all(file, chunk)
    _write_all(file, b"\n")  # as iree-opt does


def write_bytecode(module: Any, spelling: Spelling | None, file: BinaryIO) -> None:
    op = module.operation
    if spelling:
        from dfx.ir._document._enzyme_writing import drop_second_regions

        op = op.clone(ip=False).operation
        drop_second_regions(op)
    sink = _Sink(partial(_write_all, file))
    op.write_bytecode(sink)
    if spelling:
        op.erase()
    if sink.error:
        raise sink.error


def elided_text(module: Any, *, locations: bool = False) -> bytes:
    """The text of `module` without the contents of its large constants."""
    limits = {"large_elements_limit": _LARGE_CONSTANT, "large_resource_limit": _LARGE_CONSTANT}
    return b"".join(printed(module, enable_debug_info=locations, **limits))


def printed(module: Any, **options: Any) -> Iterator[bytes]:
    """The text of a module that is known to verify, in chunks.

    MLIR prints twice as fast to a path as to a Python object, but ends the process if a write to a path fails. So it
    prints to a file in memory, where the system has those.
    """
    descriptor = _memory_file()
    if descriptor is None:
        yield with_deep_stack(partial(module.operation.get_asm, binary=True, assume_verified=True, **options))
        return
    with open(descriptor, "rb", buffering=0) as file:
        with_deep_stack(
            partial(module.operation.print, file=f"/proc/self/fd/{descriptor}", assume_verified=True, **options)
        )
        yield from iter(partial(file.read, _CHUNK), b"")


def _memory_file() -> int | None:
    if sys.platform != "linux" or not hasattr(os, "memfd_create") or not os.path.isdir("/proc/self/fd"):
        return None
    import resource

    if resource.getrlimit(resource.RLIMIT_FSIZE)[0] != resource.RLIM_INFINITY:
        return None
    try:
        return os.memfd_create("dfx")
    except OSError:
        return None


def _write_all(file: BinaryIO, data: bytes) -> None:
    """An unbuffered file may take only a part."""
    written = file.write(data)
    while written is not None and written < len(data):
        written += file.write(data[written:])


class _Sink:
    """A file that keeps its first error for later, as an exception must not pass through MLIR."""

    def __init__(self, write: Callable[[bytes], None]) -> None:
        self._write = write
        self.error: BaseException | None = None

    def write(self, data: bytes) -> None:
        try:
            if self.error is None:
                self._write(data)
        except BaseException as error:
            self.error = error
