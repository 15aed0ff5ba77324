"""Room for MLIR's recursion: it parses, verifies, prints, clones and frees nested IR on the machine stack."""

from __future__ import annotations

import _thread
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from dfx._errors import DfxError

Result = TypeVar("Result")

STACK_BYTES = 256 << 20  # address space only: pages are not used until the recursion reaches them

_resizing = _thread.RLock()  # the size of new stacks is a setting of the whole process
_deep_threads: set[int] = set()


def with_deep_stack(function: Callable[..., Result], /, *arguments: Any) -> Result:
    """Call `function` on a stack that holds the deepest nesting that dfx reads, and wait for it."""
    if _thread.get_ident() in _deep_threads:
        return function(*arguments)
    return on_new_stack(STACK_BYTES, function, *arguments)


def on_new_stack(size: int, function: Callable[..., Result], /, *arguments: Any) -> Result:
    """Call `function` on a thread with a stack of `size` bytes, and wait for it."""
    results: list[Result] = []
    errors: list[BaseException] = []
    running = _thread.allocate_lock()

    def run() -> None:
        _deep_threads.add(_thread.get_ident())
        try:
            results.append(function(*arguments))
        except DfxError as error:  # its frames may hold a deep module, which has to be freed on this stack
            error.__context__ = None
            errors.append(error.with_traceback(None))
        except BaseException as error:
            errors.append(error)
        finally:
            _deep_threads.discard(_thread.get_ident())
            running.release()

    running.acquire()
    with _resizing:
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
    """Drop the module `owner[key]` on a deep stack, since freeing it recurses too."""
    if key in owner and not sys.is_finalizing():
        with suppress(DfxError):
            with_deep_stack(owner.__delitem__, key)
