"""The bytes of a file of rows, compressed or not."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import nullcontext

from dfx._errors import InputError, Location, OutputError
from dfx._files import Path, display_name, read_bytes, replacing, to_utf8

_GZIP = b"\x1f\x8b"


def read(path: str) -> bytes:
    """The text as UTF-8, with its line ends as they are. As in Soufflé, any input may be compressed."""
    data, name = read_bytes(path), display_name(path)
    if data.startswith(_GZIP):
        import gzip
        import zlib

        try:
            data = gzip.decompress(data)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"cannot decompress the file: {error}", Location(name)) from None
    return to_utf8(data, name)


def write(path: str, text: Iterable[str | bytes], compressed: bool = False) -> None:
    if compressed:
        import gzip
    with (
        replacing(path) as file,
        gzip.GzipFile("", "wb", 6, file, mtime=0) if compressed else nullcontext(file) as sink,
    ):
        for piece in text:
            sink.write(piece.encode(errors="surrogateescape") if isinstance(piece, str) else piece)


def path_in(directory: Path, name: str) -> str:
    """The path of a file to be written. The directory is made if it does not exist."""
    try:
        os.makedirs(directory or ".", exist_ok=True)
    except OSError as error:
        raise OutputError(f"cannot create the directory: {error.strerror}", Location(os.fspath(directory))) from None
    return os.path.join(directory, name)
