"""Printing a module to a file, quickly, and so that a failed write is an ordinary OSError."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO
from itertools import chain
from typing import Any, BinaryIO

from dfx.ir._document.bytecode_format import NameTables
from dfx.ir._enzyme import Spelling
from dfx.ir._guards.disguise import real_name, without_disguises
from dfx.ir._guards.threads import with_deep_stack

_CHUNK = 1 << 18
_LARGE_CONSTANT = 64  # elements, or characters of a resource


def text_chunks(module: Any, spelling: Spelling | None, generic: bool, locations: bool) -> Iterator[bytes]:
    """The text of `module` as it is written to a file."""
    chunks = printed(module, print_generic_op_form=generic, enable_debug_info=locations)
    if module.context.allow_unregistered_dialects:
        text = without_disguises(b"".join(chunks))
        if spelling:
            from dfx.ir._enzyme.syntax import respell

            text = respell(text, spelling, generic=generic)
        chunks = iter([text])
    return chain(chunks, [b"\n"])  # as iree-opt ends it


def write_bytecode(module: Any, file: BinaryIO) -> None:
    if module.context.allow_unregistered_dialects:
        buffer = BytesIO()
        module.operation.write_bytecode(buffer)
        write_all(file, NameTables(buffer.getbuffer()).renamed(real_name) or buffer.getvalue())
        return
    sink = _Sink(partial(write_all, file))
    module.operation.write_bytecode(sink)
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
        return iter([with_deep_stack(partial(module.operation.get_asm, binary=True, assume_verified=True, **options))])
    chunks = _read_and_close(descriptor)
    next(chunks)  # from here on, the file is closed even if the chunks are never read
    path = f"/proc/self/fd/{descriptor}"
    with_deep_stack(partial(module.operation.print, file=path, assume_verified=True, **options))
    return chunks


def _read_and_close(descriptor: int) -> Iterator[bytes]:
    with open(descriptor, "rb", buffering=0) as file:
        yield b""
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


def write_all(file: BinaryIO, data: bytes) -> None:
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
