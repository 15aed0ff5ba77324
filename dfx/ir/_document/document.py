"""A module together with the file that it came from."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any, BinaryIO

from dfx._errors import EditError
from dfx.ir._bindings import lazy
from dfx.ir._diagnostics import MlirError, diagnosed, input_error
from dfx.ir._document.parsing import Parsed
from dfx.ir._document.source_map import SourceMap
from dfx.ir._document.weights import without_weights
from dfx.ir._document.writing import elided_text, text_chunks, write_all, write_bytecode
from dfx.ir._guards.disguise import without_disguises
from dfx.ir._guards.threads import release, with_deep_stack

if TYPE_CHECKING:
    from mmap import mmap


class Document:
    """A verified module, which its holder may edit. Handles to its ops are valid while the document lives."""

    def __init__(self, name: str, data: bytes | mmap, parsed: Parsed, *, is_deep: bool) -> None:
        self.name = name
        self.module = parsed.module
        self.context = parsed.module.context
        self.is_bytecode = not isinstance(data, bytes)
        self.is_verbatim = parsed.source.text is data
        """Whether MLIR parsed the user's text as it is, with no shim."""
        self.is_edited = False
        self.allows_unregistered_ops = False
        self.broken_by: str | None = None
        """Why the module is no longer valid, if it is not."""
        self._is_deep = is_deep
        self._data = data
        self._spelling = parsed.spelling
        self._source_map: SourceMap | None = None

    def __del__(self) -> None:
        if self._is_deep or self.is_edited:
            release(self.__dict__, "module")

    @lazy
    def text(self) -> bytes:
        """The text that positions refer to: the user's, or a printing of the bytecode without its large constants."""
        return self._data if isinstance(self._data, bytes) else with_deep_stack(self._print_as_read, self._data)

    @lazy
    def has_locations(self) -> bool:
        """Whether an op may have a `loc(...)` other than its place in the file."""
        return self.is_bytecode or bool(re.search(rb"loc(?<![\w$.]loc)\s*\(", without_weights(self.text).text))

    def source_map(self) -> SourceMap:
        """The positions and names of the module as it was read."""
        return self._source_map or with_deep_stack(self._make_source_map)

    def verify(self) -> None:
        """Raise an InputError unless the module is valid."""
        with_deep_stack(self._verify)

    def write(self, file: BinaryIO, *, generic: bool = False, locations: bool = False, bytecode: bool = False) -> None:
        if bytecode:
            with_deep_stack(lambda: write_bytecode(self.intact_module(), file))
            return
        # Printing takes the lock and writing does not, as a pipe may block.
        for chunk in with_deep_stack(lambda: text_chunks(self.intact_module(), self._spelling, generic, locations)):
            write_all(file, chunk)

    def intact_module(self) -> Any:
        """The module, unless an edit has left it invalid."""
        if self.broken_by:
            raise EditError(f"a failed edit left the program broken ({self.broken_by}); load it again")
        return self.module

    def _make_source_map(self) -> SourceMap:
        # In the same context, constants that are parsed again share their storage with the module's.
        self._source_map = self._source_map or SourceMap(self.text, self.name, self.context)
        return self._source_map

    def _verify(self) -> None:
        try:
            if self._spelling is None:
                diagnosed(self.context, self.module.operation.verify)
                return
            from dfx.ir._enzyme.checks import check_enzyme_ops, dominance_enforced

            with dominance_enforced(check_enzyme_ops(self.module.operation, self.name)):
                diagnosed(self.context, self.module.operation.verify)
        except MlirError as error:
            raise input_error(error, self.name) from None

    def _print_as_read(self, bytecode: mmap) -> bytes:
        from dfx.ir._document.bytecode import parse_bytecode

        module = parse_bytecode(bytecode, self.name, allow_unregistered=True).module if self.is_edited else self.module
        text = without_disguises(elided_text(module))
        if self._spelling is None:
            return text
        from dfx.ir._enzyme.syntax import respell

        return respell(text, self._spelling, generic=False)
