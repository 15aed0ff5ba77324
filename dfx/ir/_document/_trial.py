"""Tries a read in a child process first, where MLIR is known to crash on some inputs."""

from __future__ import annotations

import faulthandler
import gc
import marshal
import os
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from dfx._errors import InputError, Location
from dfx.ir._document._stack import STACK_BYTES, on_new_stack

_SECONDS = 5  # and as many again for each 2 MB of input
_MEMORY = 1 << 30  # and 100 times the size of the input


def try_in_a_child(action: Callable[[], object], size: int, *, crash: InputError) -> None:
    """Run `action`, which reads `size` bytes. Raises the InputError that it raises, or `crash` if it ends otherwise.

    Nothing is tried on a system that cannot fork.
    """
    if not hasattr(os, "fork"):
        return
    reader, writer = os.pipe()
    with open(reader, "rb") as answers:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # about other threads, whose locks the child does not take
                child = os.fork()
            if child == 0:
                _be_the_child(action, size, writer)
        except OSError as error:
            raise InputError(f"cannot start a process to try the file in: {error.strerror}", crash.location) from None
        finally:
            os.close(writer)
        answer = answers.read()
        with suppress(ChildProcessError):  # the host program may reap its children itself
            os.waitpid(child, 0)
    if not answer:
        raise crash
    if refusal := marshal.loads(answer):
        message, *location = refusal
        raise InputError(message, Location(*location) if location else crash.location)


def _be_the_child(action: Callable[[], object], size: int, answers: int) -> NoReturn:
    try:
        _confine(size)
        refusal = None
        try:
            # What fits in a part of the stack is sure to fit in the whole, whatever is done with it later.
            on_new_stack(STACK_BYTES // 4, action)
        except InputError as error:
            refusal = (error.message, *(error.location or ()))
        with open(answers, "wb") as file:
            marshal.dump(refusal, file)
    finally:
        os._exit(0)


def _confine(size: int) -> None:
    """Keep a damaged length from taking all memory or time, and a crash from leaving anything behind."""
    import resource

    faulthandler.disable()
    gc.disable()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    limits = {resource.RLIMIT_CORE: 0, resource.RLIMIT_CPU: _SECONDS * (1 + size // 2_000_000)}
    with suppress(OSError), open("/proc/self/statm") as sizes:
        limits[resource.RLIMIT_AS] = int(sizes.read().split()[0]) * resource.getpagesize() + _MEMORY + 100 * size
    for kind, limit in limits.items():
        with suppress(ValueError, OSError):  # there is a lower limit already
            resource.setrlimit(kind, (limit, limit))
