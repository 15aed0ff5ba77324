"""The forms in which Python code can hand over a model."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from dfx.ir import Program

Model = Any
"""A path, MLIR text or bytecode, a `dfx.ir.Program`, an MLIR module of any bindings, or a JAX `Lowered`."""


class Named(NamedTuple):
    """A path exactly as it was typed, which is never taken for text."""

    path: str

    def __fspath__(self) -> str:
        return self.path


@contextmanager
def as_file(model: Model) -> Iterator[str]:
    if isinstance(model, os.PathLike) or (isinstance(model, str) and not _is_text(model)):
        yield os.fspath(model)
        return
    with tempfile.TemporaryDirectory(prefix="dfx-") as folder:
        path = Path(folder, "model.mlir")
        if isinstance(model, Program):
            model.save(path, bytecode=True)
        else:
            data = _serialized(model)
            path.write_bytes(data.encode(errors="surrogateescape") if isinstance(data, str) else data)
        yield os.fspath(path)


def donations(donate: Iterable[int | str]) -> list[int | str]:
    if isinstance(donate, str):
        raise TypeError(f"donate is a list, such as [{donate!r}]")
    return list(donate)


def _is_text(model: str) -> bool:
    return bool(re.search(r"[\n{]", model)) and not os.path.exists(model)


def _serialized(model: Model) -> str | bytes:
    """As text, which other versions of MLIR write and ours reads more surely than their bytecode."""
    if isinstance(model, str | bytes):
        return model
    if hasattr(model, "as_text") and not hasattr(model, "runtime_executable"):  # a compiled one has only XLA's text
        return model.as_text(debug_info=True)  # type: ignore[no-any-return]
    module: Any = getattr(model, "mlir_module", model)  # of an export of JAX or of iree-turbine
    module = module() if callable(module) else module
    if isinstance(module, str):
        return module
    if hasattr(module, "operation"):
        return module.operation.get_asm(binary=True, enable_debug_info=True)  # type: ignore[no-any-return]
    raise TypeError(
        f"a model is a path, MLIR text, an MLIR module or what JAX's `lower` gives, and not {type(model).__name__}"
    )
