"""From the bytes of a file to a document."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from dfx._errors import InputError, Location
from dfx._files import normalize_text
from dfx.ir._document._bindings import all_ops, ir, new_context
from dfx.ir._document._diagnostics import file_position, unregistered_error
from dfx.ir._document._document import Document
from dfx.ir._document._dumps import chunks, refuse_several_dumps
from dfx.ir._document._encoding import with_readable_names
from dfx.ir._document._enzyme import OPS, Spelling
from dfx.ir._document._nesting import SHALLOW, check_nesting
from dfx.ir._document._parsing import malformed_error, parse, place_locations
from dfx.ir._document._stack import with_deep_stack
from dfx.ir._document._text import Malformed, without_locations

_BYTECODE_MAGIC = b"ML\xefR"


def read(data: bytes, name: str, *, allow_unregistered: bool = False) -> Document:
    """The verified module in `data`, which is text or bytecode. Errors and locations call the file `name`."""
    if data.startswith(_BYTECODE_MAGIC):
        return with_deep_stack(_read_bytecode, data, name, allow_unregistered)
    return with_deep_stack(_read_text, normalize_text(data, name), name, allow_unregistered)


def split(data: bytes, name: str, *, allow_unregistered: bool = False) -> list[Callable[[], Document]]:
    """A reader for each chunk between `// -----` lines. Line numbers stay those of the whole file."""
    if data.startswith(_BYTECODE_MAGIC):
        return [partial(read, data, name, allow_unregistered=allow_unregistered)]
    text = normalize_text(data, name)

    def read_chunk(lines_before: int, start: int, end: int) -> Document:
        return with_deep_stack(_read_text, b"\n" * lines_before + text[start:end], name, allow_unregistered)

    return [partial(read_chunk, *chunk) for chunk in chunks(text)]


def read_fragment(kind: Any, text: str, context: Any) -> Any:
    """The `ir.Type` or `ir.Attribute` that `text` spells, within the limits that hold for files."""
    data = text.encode(errors="backslashreplace")
    try:
        check_nesting(data)
        return with_deep_stack(kind.parse, data.decode(), context)
    except Malformed as error:
        raise InputError(error.message) from None
    except ir.MLIRError:
        raise InputError(f"{text!r} is no MLIR {kind.__name__.lower()}") from None


def _read_text(text: bytes, name: str, allow_unregistered: bool) -> Document:
    try:
        refuse_several_dumps(text)
        depth = check_nesting(text)
        text = with_readable_names(text)
    except Malformed as error:
        raise malformed_error(error, text, name) from None
    if b"gpu.launch_func" in text:  # its verifier can crash, in MLIR's own tools too
        from dfx.ir._document._trial import try_in_a_child

        crash = InputError("MLIR crashes on this file, as on a 'gpu.launch_func' in an unregistered op", Location(name))
        try_in_a_child(partial(_parse_and_place_errors, text, name, allow_unregistered, depth), len(text), crash=crash)
    return _parse_and_place_errors(text, name, allow_unregistered, depth)


def _parse_and_place_errors(text: bytes, name: str, allow_unregistered: bool, depth: int) -> Document:
    try:
        return _parse_text(text, name, allow_unregistered, depth)
    except InputError:
        # An explicit loc(...) sends the error to wherever the op once came from, so fail again without those.
        if (bare := without_locations(text)) is not text:
            _parse_text(bare, name, allow_unregistered, depth)
        raise


def _parse_text(text: bytes, name: str, allow_unregistered: bool, depth: int) -> Document:
    parsed = parse(text, name, new_context(allow_unregistered=allow_unregistered), may_reopen=True)
    if not parsed.placed:
        place_locations(parsed, name)
    document = Document(name, text, parsed.module, parsed.spelling, is_bytecode=False, is_deep=depth > SHALLOW)
    if parsed.spelling:
        _check_after_enzyme(document, allow_unregistered)
    return document


def _read_bytecode(data: bytes, name: str, allow_unregistered: bool) -> Document:
    from dfx.ir._document._bytecode import parse_bytecode, text_of_enzyme_bytecode

    if b"enzyme\0" not in data and b"enzymexla\0" not in data:
        module = parse_bytecode(data, name, allow_unregistered)
        return Document(name, data, module, None, is_bytecode=True, is_deep=True)
    parsed = parse(text_of_enzyme_bytecode(data, name), name, new_context(allow_unregistered=True))
    spelling = parsed.spelling or Spelling()
    spelling.prefer_custom()
    document = Document(name, data, parsed.module, spelling, is_bytecode=True, is_deep=True)
    _check_after_enzyme(document, allow_unregistered)
    return document


def _check_after_enzyme(document: Document, allow_unregistered: bool) -> None:
    """To read Enzyme's ops, MLIR had to let every unregistered op pass unchecked."""
    try:
        if not allow_unregistered:
            _refuse_unregistered(document.module, document.name)
        document.verify()
    except RuntimeError as error:
        if "conversion error" not in str(error):
            raise
        raise InputError(
            "an attribute or a type of one of Enzyme's ops is not UTF-8", Location(document.name)
        ) from None


def _refuse_unregistered(module: Any, name: str) -> None:
    known = set(OPS)
    for op in all_ops(module.operation):
        if op.name not in known:
            if not module.context.is_registered_operation(op.name):
                raise unregistered_error(op.name, file_position(op.location) or Location(name))
            known.add(op.name)
