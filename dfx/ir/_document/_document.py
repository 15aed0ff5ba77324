"""A module together with the file that it came from."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, BinaryIO

from dfx.ir._document._bindings import all_ops
from dfx.ir._document._diagnostics import Refusal, diagnosed, input_error
from dfx.ir._document._enzyme import REGION_OPS, Spelling
from dfx.ir._document._layout import Layout
from dfx.ir._document._stack import Result, release, with_deep_stack
from dfx.ir._document._writing import elided_text, write_bytecode, write_text


class Document:
    """A verified module, which its holder may edit. Handles to its ops are good only as long as the document lives."""

    def __init__(
        self, name: str, data: bytes, module: Any, spelling: Spelling | None, *, is_bytecode: bool, is_deep: bool
    ) -> None:
        self.name = name
        self.context = module.context
        self.module = module
        self.is_bytecode = is_bytecode
        self._is_deep = is_deep
        self._data = data
        self._spelling = spelling
        self._text = None if is_bytecode else data
        self._layout: Layout | None = None

    def __del__(self) -> None:
        if self._is_deep:
            release(self.__dict__, "module")

    @property
    def text(self) -> bytes:
        """The text that positions refer to: the user's, or a printing of the bytecode without its large constants."""
        if self._text is None:
            self._text = with_deep_stack(self._print_as_read)
        return self._text

    def layout(self) -> Layout:
        """The positions and names of the module as it was read."""
        if self._layout is None:
            # In the same context, constants that are parsed again share their storage with the module's.
            self._layout = with_deep_stack(Layout, self.text, self.name, self.context)
        return self._layout

    def load_dialect(self, name: str) -> None:
        """Make the ops of a dialect ready to be created."""
        self.context.get_dialect_descriptor(name)

    def with_deep_stack(self, function: Callable[..., Result], /, *arguments: Any) -> Result:
        """Make a call that recurses on the module's regions. It runs on another thread if they are deep."""
        return with_deep_stack(function, *arguments) if self._is_deep else function(*arguments)

    def verify(self) -> None:
        """Raise an InputError unless the module is valid."""
        with_deep_stack(self._verify)

    def write(self, file: BinaryIO, *, generic: bool = False, locations: bool = False, bytecode: bool = False) -> None:
        """Write the module, which must be valid."""
        if bytecode:
            with_deep_stack(write_bytecode, self.module, self._spelling, file)
        else:
            write_text(self.module, self._spelling, file, generic, locations)

    def _verify(self) -> None:
        try:
            if self._spelling is None:
                diagnosed(self.context, self.module.operation.verify)
                return
            from dfx.ir._document._enzyme_checks import check_enzyme_ops, dominance_enforced

            ops = all_ops(self.module.operation)
            check_enzyme_ops(ops, self.name)
            with dominance_enforced([op for op in ops if op.name in REGION_OPS]):
                diagnosed(self.context, self.module.operation.verify)
        except Refusal as error:
            raise input_error(error, self.name) from None

    def _print_as_read(self) -> bytes:
        from dfx.ir._document._reading import read

        original = read(self._data, self.name, allow_unregistered=True)  # this one may have been edited
        text = elided_text(original.module)
        if original._spelling is None:
            return text
        from dfx.ir._document._enzyme_writing import respell

        return respell(text, original._spelling, generic=False)
