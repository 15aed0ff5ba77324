"""Reads the bytes of a file as a document, or as several if `// -----` lines split it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from dfx._errors import InputError, Location
from dfx._files import Path, display_name, normalize_text, read_bytes
from dfx.ir._bindings import ir, new_context
from dfx.ir._document.bytecode_format import MAGIC
from dfx.ir._document.document import Document
from dfx.ir._document.parsing import Parsed, malformed_error, parse, place_locations, refuse_unknown_ops
from dfx.ir._guards.nesting import SHALLOW, check_nesting
from dfx.ir._guards.threads import with_deep_stack
from dfx.ir._text import Malformed, with_readable_names, without_locations

if TYPE_CHECKING:
    from mmap import mmap


def read_file(path: Path, *, allow_unregistered: bool = False) -> Document:
    return _read(_prepared(read_bytes(path), display_name(path)), display_name(path), allow_unregistered)


def read(data: bytes, name: str, *, allow_unregistered: bool = False) -> Document:
    """The verified module in `data`, which is text or bytecode. Errors and locations call the file `name`."""
    return _read(_prepared(data, name), name, allow_unregistered)


def _prepared(data: bytes, name: str) -> bytes | mmap:
    """Return UTF-8 text, or bytecode in aligned memory. As a separate call, it lets the raw bytes be freed early."""
    if not data.startswith(MAGIC):
        return normalize_text(data, name)
    from dfx.ir._document.bytecode import aligned

    return aligned(data)


def _read(data: bytes | mmap, name: str, allow_unregistered: bool) -> Document:
    if isinstance(data, bytes):
        return with_deep_stack(_read_text, data, name, allow_unregistered)
    from dfx.ir._document.bytecode import parse_bytecode, try_bytecode

    def read_bytecode() -> Document:
        parsed = parse_bytecode(data, name, allow_unregistered)
        return _checked(Document(name, data, parsed, is_deep=True), parsed, allow_unregistered)

    try_bytecode(data, name, allow_unregistered)
    return with_deep_stack(read_bytecode)


def split(data: bytes, name: str, *, allow_unregistered: bool = False) -> list[Callable[[], Document]]:
    """A reader for each chunk between `// -----` lines. Line numbers stay those of the whole file."""
    if data.startswith(MAGIC):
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
        raise InputError(f"{text!r} is not a valid MLIR {kind.__name__.lower()}") from None


def _read_text(text: bytes, name: str, allow_unregistered: bool) -> Document:
    try:
        refuse_several_dumps(text)
        depth = check_nesting(text)
        text = with_readable_names(text)
    except Malformed as error:
        raise malformed_error(error, text, name) from None
    try:
        return _parse_text(text, name, allow_unregistered, depth)
    except InputError:
        # MLIR reports an error at the op's loc(...). Parse again without those, to get the place in this file.
        if (bare := without_locations(text)) is not text:
            _parse_text(bare, name, allow_unregistered, depth)
        raise


def _parse_text(text: bytes, name: str, allow_unregistered: bool, depth: int) -> Document:
    parsed = parse(text, name, new_context(allow_unregistered=allow_unregistered), may_reopen=True)
    if not parsed.is_placed:
        place_locations(parsed, name)
    return _checked(Document(name, text, parsed, is_deep=depth > SHALLOW), parsed, allow_unregistered)


def _checked(document: Document, parsed: Parsed, allow_unregistered: bool) -> Document:
    """Run the checks that were switched off in order to read Enzyme's ops or a data layout."""
    try:
        if document.context.allow_unregistered_dialects and not allow_unregistered:
            refuse_unknown_ops(document.module, document.name)
        if parsed.spelling:
            document.verify()
    except RuntimeError as error:
        if "conversion error" not in str(error):
            raise
        message = "an attribute or a type of one of Enzyme's ops is not UTF-8"
        raise InputError(message, Location(document.name)) from None
    document.allows_unregistered_ops = allow_unregistered or parsed.spelling is not None
    return document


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
    """Refuse a log of IR dumps, which might otherwise parse as one module with several copies of the program."""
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
