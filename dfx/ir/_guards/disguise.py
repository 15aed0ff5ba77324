"""Lets symbols be looked up from inside the ops of unknown dialects.

MLIR assumes that such an op may be a symbol table if it has one region, and gives up every lookup that reaches it. A
call in the region then fails to verify, and a `gpu.launch_func` crashes the verifier. So while a module is loaded,
these ops carry a prefix that puts them in `shape`, a small dialect that MLIR knows and that admits unknown ops. The
prefix is taken off every name that leaves dfx.ir.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from dfx.ir._bindings import is_known_dialect
from dfx.ir._text import TextEdit, closer, mask, skip_space

PREFIX = "shape.dfx."

# In generic form: the op's name, its operands and any successors. Properties and regions follow.
_GENERIC_HEAD = re.compile(rb'("_+")\s*+\([^()]*+\)\s*+(?:\[[^\]]*+\]\s*+)?(?=[<(])')
_REGIONS = re.compile(rb"\(\s*+\{")


def disguised(op_name: str, context: Any) -> str:
    """The name to hold an op under."""
    return op_name if is_known_dialect(op_name.partition(".")[0], context) else PREFIX + op_name


def real_name(op_name: str) -> str:
    return op_name.removeprefix(PREFIX)


def disguising_edits(text: bytes, context: Any) -> Iterator[TextEdit]:
    """Put the prefix on each op of an unknown dialect that has regions."""
    if not re.search(rb"\(\s*+[{/]", text):
        return
    masked = mask(text)
    for head in _GENERIC_HEAD.finditer(masked):
        start, end = head.span(1)
        if is_known_dialect(text[start + 1 : end - 1].partition(b".")[0].decode("latin-1"), context):
            continue
        after = head.end()
        if masked[after] == ord("<"):
            after = skip_space(masked, closer(masked, after) + 1)
        if _REGIONS.match(masked, after):
            yield TextEdit(start, start + 1, b'"' + PREFIX.encode())


def without_disguises(printed: bytes) -> bytes:
    """MLIR's printing of a module, with the real names of its ops."""
    return re.sub(rb'"%s(?=[^"\n]*"\()' % re.escape(PREFIX.encode()), b'"', printed)
