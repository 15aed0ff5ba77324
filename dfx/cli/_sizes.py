"""A number of bytes on the command line."""

from __future__ import annotations

import argparse
import re


def parse_size(text: str) -> int:
    """`KB` and `K` are powers of 1000, and `KiB` of 1024."""
    if not (found := re.fullmatch(r"([0-9]+)(?:\.([0-9]+))? ?(?:([KMGT])(i?))?B?", text.strip(), re.IGNORECASE)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of bytes, such as 4096, 64MiB or 1.5GB")
    whole, decimals, prefix, binary = found.groups("")
    exponent = "KMGT".index(prefix.upper()) + 1 if prefix else 0
    size: int = int(whole + decimals) * (1024 if binary else 1000) ** exponent // 10 ** len(decimals)
    return size
