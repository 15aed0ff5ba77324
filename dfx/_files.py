"""Reading files as people have them, and writing files so that nothing is lost."""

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
    """How messages name `path`."""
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
    """Text with no byte order mark, UTF-16 and UTF-32 turned into UTF-8. Other bytes stay."""
    encoding = json.detect_encoding(data)
    is_stray_zero = encoding.endswith(("-le", "-be")) and 2 * data[:16].count(0) < len(data[:16])  # and no mark
    if encoding != "utf-8" and not is_stray_zero:
        try:
            data = data.decode(encoding, "surrogateescape").encode(errors="surrogateescape")
        except UnicodeError:
            raise InputError(f"the file starts as {encoding.upper()} text but is not", Location(name)) from None
    return data


def normalize_text(data: bytes, name: str) -> bytes:
    """The same with LF line ends."""
    data = to_utf8(data, name)
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n") if b"\n" in data else data.replace(b"\r", b"\n")
    return data


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open `path` for writing, so that it changes only if the block ends well. `-` is standard output."""
    try:
        if path == STANDARD_STREAM:
            sys.stdout.flush()
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif not os.path.basename(path) or (os.path.exists(path) and not os.path.isfile(path)):
            # A device or a pipe has nothing to lose, and a folder gets the system's own refusal.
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
                os.close(os.open(target, os.O_WRONLY))  # a read-only file is not ours to replace
                os.chmod(draft, stat.S_IMODE(os.stat(target).st_mode))
            yield file
        os.replace(draft, target)
    finally:
        with suppress(OSError):
            os.unlink(draft)
