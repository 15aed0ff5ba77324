"""Calls into MLIR: one at a time, and on a stack that is deep enough.

MLIR parses, verifies, prints, clones and frees nested IR by recursion, so such calls run on a thread with a large
stack. A context is not safe for two threads, so they also hold `MLIR_LOCK`. That costs no parallelism, since the
bindings hold the interpreter's lock anyway.
"""

from __future__ import annotations

import _thread
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from dfx._errors import DfxError

Result = TypeVar("Result")

STACK_BYTES = 256 << 20  # address space only: pages are not used until the recursion reaches them

MLIR_LOCK = _thread.RLock()
"""Held while a module is used. Code that takes it directly must not call `with_deep_stack`, whose thread needs it."""
_STACK_SIZE_LOCK = _thread.RLock()  # the size of new stacks is a setting of the whole process
_this_thread = _thread._local()

if hasattr(os, "register_at_fork"):
    # A child has no thread to release a lock that another thread held, so every fork waits for both of ours.
    # The `before` hooks run in reverse order.
    for _lock in (_STACK_SIZE_LOCK, MLIR_LOCK):
        os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def with_deep_stack(function: Callable[..., Result], /, *arguments: Any) -> Result:
    """Call `function` under `MLIR_LOCK`, on a stack that holds the deepest nesting that dfx reads, and wait for it."""

    def locked() -> Result:
        with MLIR_LOCK:
            return function(*arguments)

    return locked() if hasattr(_this_thread, "is_deep") else on_new_stack(STACK_BYTES, locked)


def on_new_stack(size: int, function: Callable[[], Result]) -> Result:
    """Call `function` on a thread with a stack of `size` bytes, and wait for it."""
    results: list[Result] = []
    errors: list[BaseException] = []
    running = _thread.allocate_lock()

    def run() -> None:
        _this_thread.is_deep = True
        try:
            results.append(function())
        except DfxError as error:  # its frames may hold a deep module, which has to be freed on this stack
            error.__context__ = None
            errors.append(error.with_traceback(None))
        except BaseException as error:
            errors.append(error)
        finally:
            running.release()

    running.acquire()
    with _STACK_SIZE_LOCK:
        usual = _thread.stack_size(size)
        try:
            _thread.start_new_thread(run, ())
        except RuntimeError:
            raise DfxError(f"cannot start a thread with the {size >> 20} MiB of stack that MLIR may need") from None
        finally:
            _thread.stack_size(usual)
    try:
        running.acquire()
    except BaseException:
        if not results and not errors:  # an interrupted caller must not go on to free what MLIR still works on
            running.acquire()
        raise
    if errors:
        raise errors.pop()
    return results.pop()


def release(owner: dict[str, Any], key: str) -> None:
    """Drop the module `owner[key]` on a deep stack, since freeing it recurses too.

    The garbage collector calls this at any moment, so it must not wait for `MLIR_LOCK`. Nothing else uses the module.
    """
    if key in owner and not sys.is_finalizing():
        with suppress(DfxError):
            on_new_stack(STACK_BYTES, lambda: owner.__delitem__(key))
