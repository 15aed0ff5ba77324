from __future__ import annotations

from typing import Any

from dfx.ir._document._text import Source


def parse_with_moved_attributes(source: Source, error: Any, context: Any) -> tuple[Any, Source]:
    return error, source
