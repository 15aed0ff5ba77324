"""A line that says what a long step is doing: on a terminal only, and gone when the step ends."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from dfx.cli._table import printable

_ERASE = "\x1b[K"


@contextmanager
def progress(doing: str) -> Iterator[None]:
    """Show `doing`, and the seconds that it has taken, while the block runs. Print results after the block."""
    if not (sys.stderr and sys.stderr.isatty()) or os.environ.get("TERM") == "dumb":
        yield
        return
    import threading

    terminal, start, ended = sys.stderr.fileno(), time.monotonic(), threading.Event()
    line = f"dfx: {printable(doing)}..."

    def count_seconds() -> None:
        while not ended.wait(1):
            _draw(terminal, f"{line} {time.monotonic() - start:.0f} s")

    clock = threading.Thread(target=count_seconds, daemon=True)
    sys.stderr.flush()
    # At once, not after a delay: MLIR's parser lets no other thread run until it is done.
    _draw(terminal, line)
    clock.start()
    try:
        yield
    finally:
        ended.set()
        clock.join()
        _draw(terminal, "")


def _draw(terminal: int, text: str) -> None:
    """Draw `text`, cut to one row so that it can be erased. The cursor returns, so that a warning overwrites it."""
    with suppress(OSError):
        width = (os.get_terminal_size(terminal).columns or 80) - 1
        os.write(terminal, f"\r{_ERASE}{text[:width]}\r".encode(errors="replace"))
