"""Loads the compiled core, and reads its structs and enums from its header, so that each is declared only once."""

from __future__ import annotations

import ctypes
import os
import re
from functools import cache
from types import SimpleNamespace
from typing import Any

from dfx._errors import DfxError

FOLDER = os.path.dirname(__file__)


def _declarations() -> SimpleNamespace:
    with open(os.path.join(FOLDER, "core.h"), encoding="utf-8") as header:
        text = re.sub(r"(?s)/\*.*?\*/", "", header.read())
    found: dict[str, Any] = {}
    for keyword, name, body in re.findall(r"(?m)^(struct|enum) (\w+) \{([^}]*)\}", text):
        if keyword == "enum":
            found |= {constant: value for value, constant in enumerate(re.findall(r"\w+", body))}
        else:
            fields = [(field, ctypes.c_size_t) for field in re.findall(r"(\w+)[,;]", body)]
            found[name] = type(name, (ctypes.Structure,), {"_fields_": fields})
    return SimpleNamespace(**found)


C = _declarations()
"""The structs, in which a pointer is an address, and the constants of the enums."""

NO_ROW = 2**32 - 1
UNLIMITED = 2**63


class Library(dict[str, Any]):
    """The core's functions for one word size, by name. Every argument is an address or a size."""

    def __init__(self, path: str) -> None:
        try:
            self._library = ctypes.CDLL(path)
        except OSError as error:
            raise DfxError(f"the Datalog engine's library does not load, so install dfx again: {error}") from None
        self.address = cache(self._address)

    def __missing__(self, name: str) -> Any:
        function = self[name] = self._library[name]
        return function

    def call(self, name: str, *arguments: Any) -> int:
        if (function := self[name]).argtypes is None:
            function.argtypes = [ctypes.c_void_p] * len(arguments)
        result: int = function(*arguments)
        return result

    def _address(self, name: str) -> int:
        return ctypes.cast(self[name], ctypes.c_void_p).value or 0


@cache
def load_library(word_size: int) -> Library:
    return Library(os.path.join(FOLDER, f"core{word_size}.so"))
