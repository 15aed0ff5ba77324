"""Keeps a child process from outliving this one, however this one ends."""

from __future__ import annotations

import ctypes
import os
import signal
import sys
from collections.abc import Callable

_PR_SET_PDEATHSIG = 1


def tie_to_this_thread() -> Callable[[], None] | None:
    """A function for a forked child to call, after which the kernel kills it when this thread ends. Linux only."""
    if sys.platform != "linux":
        return None
    parent, prctl = os.getpid(), ctypes.CDLL(None).prctl

    def tie() -> None:
        prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() != parent:  # it died before that took effect
            os._exit(1)

    return tie
