"""Who else can use a function or a global, and whether the definition that we see is the one that will run."""

from __future__ import annotations

import re

from dfx.ir import Op

# The kinds that end in `_odr` may be replaced too, but only by a definition that does the same.
_REPLACEABLE = ("weak", "linkonce", "extern_weak", "common")


def is_public(symbol: Op) -> bool:
    if symbol.dialect == "llvm" and _linkage(symbol) in ("private", "internal"):
        return False
    return symbol.symbol is not None and symbol.attribute("sym_visibility") != "private"


def may_be_replaced(symbol: Op) -> bool:
    """Whether the linker may choose another definition, which need not do the same."""
    return _linkage(symbol) in _REPLACEABLE


def _linkage(symbol: Op) -> str | None:
    """Other dialects' functions carry it as `llvm.linkage`, which lowering moves into place."""
    linkage = symbol.attribute("linkage" if symbol.dialect == "llvm" else "llvm.linkage")
    words = re.findall(r"\w+", str(linkage)) if linkage else ()
    return words[-1] if words else None
