"""Leaves the weights out of a text, for the steps that only look at its syntax. They are most of a model's file."""

from __future__ import annotations

from collections.abc import Iterator

from dfx.ir._text import Source, TextEdit

_LONG = 4096  # hexadecimal digits
_ELIDED = b"dense_resource<__elided__>"


def weights_in(text: bytes) -> Iterator[tuple[int, int]]:
    """The start and end of each long `"0x..."`, with its quotes.

    It jumps from quote to quote, which is many times faster than any search that looks at the digits.
    """
    end = 0
    while (start := text.find(b'"0x', end)) >= 0 and (end := text.find(b'"', start + 1) + 1):
        if end - start < _LONG or text.find(b"\n", start, end) >= 0:
            end = start + 1
        else:
            yield start, end


def without_weights(text: bytes) -> Source:
    """`text` with each long `dense<"0x...">` elided, as MLIR's printer elides it, and each long resource emptied."""
    edits = []
    for start, end in weights_in(text):
        if text.endswith(b"dense<", 0, start) and text.startswith(b">", end):
            edits.append(TextEdit(start - len(b"dense<"), end + 1, _ELIDED))
        elif text.endswith(b": ", 0, start):
            edits.append(TextEdit(start + len(b'"0x01000000'), end - 1, b""))  # its alignment stays
    return Source(text).edited(edits)
