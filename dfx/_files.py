"""Reads files in any common encoding, and replaces files atomically."""

from __future__ import annotations

import json
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from dfx._errors import InputError, Location, OutputError

Path = str | os.PathLike[str]
STANDARD_STREAM = "-"


def display_name(path: Path) -> str:
    """The name of `path` in messages."""
    return "<stdin>" if path == STANDARD_STREAM else os.fspath(path)


def read_bytes(path: Path) -> bytes:
    """The contents of a file, or of standard input for `-`."""
    try:
        if path == STANDARD_STREAM:
            return sys.stdin.buffer.read()
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}", Location(display_name(path))) from None


def to_utf8(data: bytes, name: str) -> bytes:
    """Convert UTF-16 and UTF-32 to UTF-8, and drop a byte order mark. Invalid bytes in UTF-8 text are kept."""
    encoding = json.detect_encoding(data)
    try:
        return (
            data if encoding == "utf-8" else data.decode(encoding, "surrogateescape").encode(errors="surrogateescape")
        )
    except UnicodeError:
        raise InputError(f"the file starts like {encoding.upper()} text, but is not valid", Location(name)) from None


def normalize_text(data: bytes, name: str) -> bytes:
    """Convert text to UTF-8 with LF line ends."""
    data = to_utf8(data, name)
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n") if b"\n" in data else data.replace(b"\r", b"\n")
    return data


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open `path` for writing, and replace it only if the block succeeds. `-` is standard output."""
    try:
        if path == STANDARD_STREAM:
            sys.stdout.flush()
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif not os.path.basename(path) or (os.path.exists(path) and not os.path.isfile(path)):
            # A device or a pipe cannot be replaced, and for a folder `open` raises the right error.
            with open(path, "wb") as file:
                yield file
        else:
            with _swapped_in(os.path.realpath(path)) as file:
                yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        name = "<stdout>" if path == STANDARD_STREAM else os.fspath(path)
        raise OutputError(f"cannot write the file: {error.strerror}", Location(name)) from None


@contextmanager
def _swapped_in(target: str) -> Iterator[BinaryIO]:
    draft = os.path.join(os.path.dirname(target), f".dfx-{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            if os.path.exists(target):
                os.close(os.open(target, os.O_WRONLY))  # fails if the file is read-only
                os.chmod(draft, stat.S_IMODE(os.stat(target).st_mode))
            yield file
        os.replace(draft, target)
    finally:
        with suppress(OSError):
            os.unlink(draft)
