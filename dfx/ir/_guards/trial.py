"""Tries a step in a child process, where MLIR is known to crash or hang on some inputs.

The child is limited in memory, CPU time and wall time. It is killed when the caller is interrupted and, on Linux,
when the parent dies in any way.
"""

from __future__ import annotations

import faulthandler
import gc
import marshal
import mmap
import os
import signal
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from dfx._children import tie_to_this_thread
from dfx._errors import DfxError, InputError, Location
from dfx.ir._guards.threads import MLIR_LOCK, STACK_BYTES, on_new_stack

if hasattr(os, "fork"):
    import resource

_CPU_SECONDS = 5  # and as many again for each 2 MB of input
_WALL_FACTOR = 6  # a busy machine may give the child only a part of a core
_MEMORY = 1 << 30  # and 100 times the size of the input
_ANSWER_BYTES = 1 << 20


def try_in_a_child(action: Callable[[], object], size: int, *, crash: InputError) -> None:
    """Run `action`, which works on `size` bytes. Raises the InputError that it raises, or `crash` if it ends otherwise.

    Call it outside `with_deep_stack`, so that an interrupt reaches it. On a system that cannot fork, it runs `action`
    in this process.
    """
    if not hasattr(os, "fork"):
        on_new_stack(STACK_BYTES, action)
        return
    seconds = _CPU_SECONDS * (1 + size // 2_000_000)
    # Shared memory, not a pipe: another thread's fork would inherit a pipe, and keep it open.
    with mmap.mmap(-1, _ANSWER_BYTES) as answer:
        try:
            status = _run_in_a_child(lambda: _answer(action, answer), seconds, _MEMORY + 100 * size)
        except OSError as error:
            raise InputError(f"cannot start a process to try the file in: {error.strerror}", crash.location) from None
        if not answer[0]:
            if status == -signal.SIGALRM:
                raise InputError(f"MLIR did not finish within {seconds * _WALL_FACTOR} s", crash.location)
            raise crash
        failure = marshal.loads(answer[1:])
    if failure:
        message, *location = failure
        raise InputError(message, Location(*location) if location else crash.location)


def _answer(action: Callable[[], object], answer: mmap.mmap) -> None:
    """Write the error that `action` raises, or None, and then set the first byte to say that the answer is whole."""
    failure = None
    try:
        # A quarter of the stack leaves a margin for whatever the parent later does with the module.
        on_new_stack(STACK_BYTES // 4, action)
    except DfxError as error:
        failure = (error.message, *(error.location or ()))
    answer.write(b"\0" + marshal.dumps(failure))
    answer[0] = 1


def _run_in_a_child(work: Callable[[], None], seconds: int, memory: int) -> int | None:
    """Returns the child's exit status, which is negative for a signal, or None if the host program reaped it."""
    tie, child = tie_to_this_thread(), 0
    # The child must run none of the host program's signal handlers, so it starts with every signal blocked.
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        try:
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            if (child := _fork()) == 0:
                _be_the_child(work, tie, seconds, memory)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    except ChildProcessError:
        return None
    except BaseException:
        with suppress(ChildProcessError, ProcessLookupError):
            if child and os.waitpid(child, os.WNOHANG)[0] == 0:
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
        raise


def _fork() -> int:
    # The lock keeps two of our threads from changing the warning filters at once. This thread owns it, so the child
    # can release it.
    with MLIR_LOCK, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about other threads, whose locks the child does not take
        return os.fork()


def _be_the_child(work: Callable[[], None], tie: Callable[[], None] | None, seconds: int, memory: int) -> NoReturn:
    try:
        if tie:
            tie()
        _confine(seconds, memory)
        work()
    finally:
        os._exit(0)


def _confine(seconds: int, memory: int) -> None:
    """Limit the child's memory and time, and suppress core dumps and crash messages."""
    signal.signal(signal.SIGALRM, signal.SIG_DFL)  # the kernel then ends the process, whatever it is doing
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    signal.alarm(seconds * _WALL_FACTOR)
    faulthandler.disable()
    gc.disable()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    limits = {resource.RLIMIT_CORE: 0, resource.RLIMIT_CPU: seconds}
    with suppress(OSError), open("/proc/self/statm", "rb") as sizes:
        limits[resource.RLIMIT_AS] = int(sizes.read().split()[0]) * resource.getpagesize() + memory
    for kind, limit in limits.items():
        with suppress(ValueError, OSError):  # there is a lower limit already
            resource.setrlimit(kind, (limit, limit))
