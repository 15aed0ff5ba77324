"""Files that hold several modules: tests cut up by `// -----`, and logs of IR dumps."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise

from dfx.ir._text import Malformed

_NOTHING = re.compile(rb"(?:\s++|//[^\n]*+)*+")


def chunks(text: bytes) -> Iterator[tuple[int, int, int]]:
    """Each chunk as the number of lines before it, its start and its end."""
    starts = [0, *_lines_starting(rb"// -----(?!-)", text)]
    if starts[1:] and text.startswith(b"// -----//", starts[1]) and _NOTHING.fullmatch(text, 0, starts[1]):
        del starts[1]  # a banner starts a dump, where a plain marker also ends a chunk
    lines = 0
    for start, end in pairwise([*starts, len(text)]):
        yield lines, start, end
        lines += text.count(b"\n", start, end)


def refuse_several_dumps(text: bytes) -> None:
    """Dumps in a row may well parse, as one module that holds the program several times."""
    if b"/" not in text:
        return
    banners = _lines_starting(rb"// (?:-----//|\*\*\*) IR Dump ", text)
    dumps = [start for start, end in pairwise([*banners, len(text)]) if not _NOTHING.fullmatch(text, start, end)]
    if len(dumps) > 1:
        raise Malformed(
            f"the file is a log of {len(dumps)} IR dumps, and the second starts here; "
            "keep one of them, or pass --split-input-file to read each by itself",
            dumps[1],
        )


def _lines_starting(pattern: bytes, text: bytes) -> list[int]:
    starts = ((text.rfind(b"\n", 0, match.start()) + 1, match.start()) for match in re.finditer(pattern, text))
    return [line for line, found in starts if not text[line:found].strip()]
