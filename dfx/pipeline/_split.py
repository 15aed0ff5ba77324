"""The steps of a split compile. They hand bytecode to each other, in a folder that is gone afterwards."""

from __future__ import annotations

import gc
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from dfx import _files
from dfx._errors import InputError, Location, OutputError
from dfx._files import STANDARD_STREAM, display_name, read_bytes, replacing
from dfx.pipeline._flags import FlagError, Flags
from dfx.pipeline._passes import after_refinement, before_refinement
from dfx.pipeline._tools import CompileError, outcome, run, tool_path

if TYPE_CHECKING:
    from dfx.ir import Program

Progress = Callable[[str], AbstractContextManager[object]]


def lower(
    model: _files.Path, output: _files.Path, *, flags: Iterable[str] = (), progress: Progress = nullcontext
) -> None:
    """Write the IR that IREE's usage refinement would be given, with its source locations.

    `model` is what iree-compile takes, or an `.onnx` file; `flags` are iree-compile's. `output` is replaced only on
    success, and is bytecode if it ends in `.mlirbc`. Each step runs inside `with progress(description)`.
    """
    checked = Flags(flags)
    if refused := checked.only("compile-to", "output-format"):
        raise FlagError(f"{refused[0]} cannot be honoured: lowering stops just before usage is refined")
    form = _form(checked, output)
    if not form and not checked.only("mlir-print-debuginfo"):
        form = ["--mlir-print-debuginfo"]
    with _steps(model, output, checked, progress) as (steps, result):
        steps.lower(result, form)


def compile_model(
    model: _files.Path,
    output: _files.Path,
    refine: Callable[[Program], object],
    *,
    flags: Iterable[str] = (),
    progress: Progress = nullcontext,
) -> None:
    """Compile as iree-compile does, but call `refine` to edit the program where IREE would refine usage.

    The other arguments are those of `lower`.
    """
    checked = Flags(flags)
    passes = after_refinement(checked)
    with _steps(model, output, checked, progress) as (steps, result):
        lowered, refined, scheduled = (steps.folder / f"{name}.mlirbc" for name in ("lowered", "refined", "scheduled"))
        steps.lower(lowered, ["--emit-bytecode"])
        with progress("refining usage"):
            _refine(lowered, refined, refine, f"{display_name(model)} (lowered)")
            gc.collect()  # the program holds all the weights, and its nodes form cycles
        if checked.get("compile-to") == "stream":
            steps.opt("scheduling", refined, result, passes, *_form(checked, output))
            return
        steps.opt("scheduling", refined, scheduled, passes, "--emit-bytecode")
        ending = checked.only("compile-to", "emit-mlir-bytecode", "emit-mlir-bytecode-version")
        steps.compile("generating code", scheduled, result, "--compile-from=stream", *ending)


def _refine(lowered: Path, refined: Path, refine: Callable[[Program], object], name: str) -> None:
    from dfx.ir import parse

    program = parse(read_bytes(lowered), name)
    lowered.unlink()
    refine(program)
    program.save(refined, bytecode=True)


def _form(flags: Flags, output: _files.Path) -> list[str]:
    """iree-opt's flags for writing the IR that the user gets."""
    if not (flags.is_on("emit-mlir-bytecode") or os.fspath(output).endswith(".mlirbc")):
        return []
    version = flags.get("emit-mlir-bytecode-version")
    return ["--emit-bytecode", *([f"--emit-bytecode-version={version}"] if version else [])]


class _Steps:
    def __init__(self, model: str, folder: Path, flags: Flags, progress: Progress) -> None:
        self.folder, self._model, self._flags, self._progress = folder, model, flags, progress

    def lower(self, target: Path, form: list[str]) -> None:
        passes = before_refinement(self._flags)
        source: _files.Path = self._model
        if self._model != STANDARD_STREAM and self._model.startswith(("-", "@")):  # a flag, or a file of flags
            source = os.path.join(os.curdir, source)
        if self._model.lower().endswith(".onnx"):
            source = self._import_onnx(source)
        if self._flags.get("compile-from") != "flow":
            flow, start = self.folder / "flow.mlirbc", self._flags.only("compile-from")
            self.compile("forming dispatches", source, flow, *start, "--compile-to=flow", "--emit-mlir-bytecode")
            source = flow
        self.opt("lowering to streams", source, target, passes, *form)

    def compile(self, doing: str, source: _files.Path, target: Path, *own: str) -> None:
        self._transform("iree-compile", doing, source, target, [*self._flags.for_compile(), *own])

    def opt(self, doing: str, source: _files.Path, target: Path, *own: str) -> None:
        self._transform("iree-opt", doing, source, target, [*self._flags.for_opt(), *own])

    def _transform(self, tool: str, doing: str, source: _files.Path, target: Path, flags: list[str]) -> None:
        self._run(tool, doing, [tool_path(tool), os.fspath(source), *flags, "-o", str(target)])
        if isinstance(source, Path):  # ours, with a copy of the weights; the model is always a string
            source.unlink()

    def _import_onnx(self, source: _files.Path) -> Path:
        if find_spec("onnx") is None:
            raise InputError("reading ONNX needs an extra: pip install 'dfx[onnx]'", Location(self._model))
        target = self.folder / "imported.mlirbc"
        command = [sys.executable, "-P", "-m", "dfx.pipeline._onnx", os.fspath(source), str(target)]
        self._run("the ONNX importer", "importing the model", command)
        return target

    def _run(self, tool: str, doing: str, command: list[str]) -> None:
        # The linker's files go with our folder, even if it is interrupted, unless the user wants them.
        temporary = None if self._flags.is_on("iree-llvmcpu-keep-linker-artifacts") else self.folder
        path = self.folder / "messages"
        with open(path, "wb") as log, self._progress(doing):
            status = run(command, log, temporary)
        with open(path, encoding="utf-8", errors="backslashreplace", newline="") as messages:
            if status:
                place = Location(display_name(self._model))
                raise CompileError(f"{tool} {outcome(status)} while {doing}", place, messages.read())
            shutil.copyfileobj(messages, sys.stderr)


@contextmanager
def _steps(model: _files.Path, output: _files.Path, flags: Flags, progress: Progress) -> Iterator[tuple[_Steps, Path]]:
    """The steps, and the path that the last of them writes. Bad paths fail now, not after a long compile."""
    _check_paths(os.fspath(model), os.fspath(output))
    with tempfile.TemporaryDirectory(prefix="dfx-") as name, replacing(output) as file:
        folder = Path(name).absolute()
        is_draft = output != STANDARD_STREAM and os.path.isfile(file.name) and file.name != os.fspath(output)
        result = Path(file.name) if is_draft else folder / "result"
        yield _Steps(os.fspath(model), folder, flags, progress), result
        if not is_draft:
            with open(result, "rb") as written:
                shutil.copyfileobj(written, file)


def _check_paths(model: str, output: str) -> None:
    if model == STANDARD_STREAM:
        return
    if not os.access(model, os.R_OK) or os.path.isdir(model):
        read_bytes(model)  # raises, with the system's reason
    if output != STANDARD_STREAM and os.path.isfile(output) and os.path.samefile(model, output):
        raise OutputError("the output would replace the model", Location(output))
