"""Opening a model: a file that IREE's tools can read, and the program in it without its weights."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from dfx._errors import InputError, Location
from dfx._facts import Facts
from dfx._files import STANDARD_STREAM, normalize_text, read_bytes
from dfx.ir import Program, parse
from dfx.ir._document.blobs import without_data
from dfx.ir._document.bytecode_format import MAGIC
from dfx.ir._document.parsing import malformed_error
from dfx.ir._document.weights import without_weights
from dfx.ir._guards.nesting import check_nesting
from dfx.ir._text import Malformed
from dfx.pipeline._driver import Job, Module
from dfx.pipeline._weights import make_mappable, mapped

_ARCHIVES = (".irpa", ".safetensors", ".gguf")


class Model(NamedTuple):
    path: str | Path
    """A string if it is the user's file."""
    outline: Facts
    """About the program with its large constants left out. They are most of a model, and slow to read."""

    def load(self, job: Job) -> Facts:
        """About the whole program, which is read anew."""
        return Facts(parse(read_bytes(self.path), job.name, allow_unregistered=True), dialects=job.dialects)


def open_model(job: Job, given: str) -> Model:
    """It is held to the limits on all of dfx's inputs, beyond which IREE's tools crash."""
    if given.lower().endswith(_ARCHIVES):
        problem = "this is an archive of parameters, and no model; give the program that names them"
        raise InputError(problem, Location(job.name))
    if given.lower().endswith(".onnx"):
        path: str | Path = _import_onnx(job, given)
    elif given == STANDARD_STREAM or not os.path.isfile(given) or not _is_readable_by_iree(given):
        path = job.new_path()
        parse(read_bytes(given), job.name, allow_unregistered=True).save(path, bytecode=True)
        make_mappable(path)
    else:
        path = _as_argument(given)
    with job.progress("reading the model"):
        return Model(path, Facts(_outline(job, path), dialects=job.dialects))


def _is_readable_by_iree(path: str) -> bool:
    """Its tools take no byte order mark and no UTF-16."""
    with suppress(OSError), open(path, "rb") as file:
        return not (start := file.read(2)).startswith((b"\xef\xbb", b"\xfe", b"\xff")) and b"\0" not in start
    return False


def _as_argument(path: str) -> str:
    """Not to be taken for a flag, or for a file of flags."""
    return os.path.join(os.curdir, path) if path.startswith(("-", "@")) else path


def _outline(job: Job, path: str | Path) -> Program:
    if os.path.getsize(path) and (contents := mapped(path))[: len(MAGIC)] == MAGIC:
        data = without_data(contents)
    else:
        data = without_weights(normalize_text(read_bytes(path), job.name)).text
        try:
            check_nesting(data)
        except Malformed as error:
            raise malformed_error(error, data, job.name) from None
    try:
        return parse(data, job.name, allow_unregistered=True)
    except InputError:
        # IREE's message quotes the line, and is the one that its users know.
        Module(job, path).compile("forming dispatches", job.new_path(), "--compile-to=start")
        raise


def _import_onnx(job: Job, given: str) -> Path:
    if find_spec("onnx") is None:
        raise InputError("reading ONNX needs the onnx package: pip install onnx", Location(given))
    if not os.access(given, os.R_OK) or os.path.isdir(given):
        read_bytes(given)  # raises, with the system's reason
    target = job.new_path()
    command = [sys.executable, "-P", "-m", "dfx.toolchain._onnx", _as_argument(given), str(target)]
    job.run("the ONNX importer", command, "importing the model")
    return target
