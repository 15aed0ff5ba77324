"""The steps of a split compile. They hand bytecode to each other, in a folder that is gone afterwards."""

from __future__ import annotations

import gc
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from copy import copy
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from dfx import _files
from dfx._errors import InputError, Location, OutputError
from dfx._files import STANDARD_STREAM, display_name, read_bytes, replacing
from dfx.pipeline._flags import Flags, flag_name
from dfx.pipeline._phases import Phase, phase_of
from dfx.pipeline._tools import CompileError, outcome, run, tool_path
from dfx.pipeline._weights import Weights, make_mappable

if TYPE_CHECKING:
    from dfx.ir import Program

Progress = Callable[[str], AbstractContextManager[object]]
_LARGE_BYTES = 1 << 21
"""A program from a file of this size is worth the time that it takes to free it before the next step."""


class Steps:
    def __init__(
        self, model: str, folder: Path, flags: Flags, progress: Progress, name: str, cpu_seconds: int | None = None
    ) -> None:
        self._folder, self._model, self._flags, self._progress = folder, model, flags, progress
        self.name, self._numbers, self._cpu_seconds = name, count(), cpu_seconds
        self.weights = Weights()

    def guarded(self) -> Steps:
        """The same steps from a copy of the model that has guards, or these very steps if it needs none."""
        from dfx.ir import load
        from dfx.pipeline._guards import guard_model, may_need_guards

        can_read_again = self._model != STANDARD_STREAM and os.path.isfile(self._model)
        if self._model.lower().endswith(".onnx") or (can_read_again and not may_need_guards(self._model)):
            return self
        steps = self
        with self._progress("guarding globals and calls"):
            program = load(self._model)
            if (phase_of(program) is Phase.MODEL and guard_model(program)) or not can_read_again:
                program.save(path := self._new_file(), bytecode=True)
                make_mappable(path)
                steps = copy(self)
                steps._model = self.kept(path)
            del program
            gc.collect()
        return steps

    def to_flow(self) -> _files.Path:
        """The model, with its dispatches formed."""
        source = self.source()
        if self._flags.get("compile-from") == "flow":
            return source
        flow, start = self._new_file(), self._flags.only("compile-from")
        self.compile("forming dispatches", source, flow, *start, "--compile-to=flow", "--emit-mlir-bytecode")
        make_mappable(flow)
        return flow

    def lowered(self, passes: Sequence[str]) -> Path:
        """The model after the first `passes` of the stream phase. Its weights are taken out as early as can be."""
        flow = self.to_flow()
        if isinstance(flow, Path) and not self._flags.get("iree-parameter-encoder-output-file"):  # which writes them
            self.weights.take(flow)
        self.weights.take(path := self.opt("lowering to streams", flow, passes))
        return path

    def source(self) -> _files.Path:
        """The model, as IREE's tools take it."""
        source: _files.Path = self._model
        if self._model != STANDARD_STREAM and self._model.startswith(("-", "@")):  # a flag, or a file of flags
            source = os.path.join(os.curdir, source)
        return self._import_onnx(source) if self._model.lower().endswith(".onnx") else source

    def compile(self, doing: str, source: _files.Path, target: Path, *own: str) -> None:
        self._transform("iree-compile", doing, source, target, [*self._flags.for_compile(), *own])

    def opt(
        self, doing: str, source: _files.Path, passes: Sequence[str], target: Path | None = None, *form: str
    ) -> Path:
        """Run passes of the stream phase. Without a `target`, they write bytecode to a file of ours."""
        flags = [f"--pass-pipeline=builtin.module({','.join(passes)})", *(form if target else ["--emit-bytecode"])]
        given = self._flags.for_opt()
        if "--emit-bytecode" in flags:  # which holds some attributes as text, and must hold them whole
            given = [each for each in given if flag_name(each) != "mlir-elide-elementsattrs-if-larger"]
        target = target or self._new_file()
        self._transform("iree-opt", doing, source, target, [*given, *flags])
        return target

    def read(self, path: _files.Path, stage: str) -> Program:
        from dfx.ir import parse

        return parse(read_bytes(path), f"{self.name} ({stage})")

    def edit(self, doing: str, path: _files.Path, stage: str, edit: Callable[[Program], object]) -> Path:
        target, is_large = self._new_file(), os.path.getsize(path) >= _LARGE_BYTES
        with self._progress(doing):
            program = self.read(path, stage)
            _discard(path)
            edit(program)
            program.save(target, bytecode=True)
            del program
            if is_large:  # its nodes form cycles
                gc.collect()
        return target

    def kept(self, path: _files.Path) -> str:
        """The same file, which a step will now leave in place."""
        return os.fspath(path)

    def _new_file(self) -> Path:
        return self._folder / f"{next(self._numbers)}.mlirbc"

    def _transform(self, tool: str, doing: str, source: _files.Path, target: Path, flags: list[str]) -> None:
        self._run(tool, doing, [tool_path(tool), os.fspath(source), *flags, "-o", str(target)])
        _discard(source)

    def _import_onnx(self, source: _files.Path) -> Path:
        if find_spec("onnx") is None:
            raise InputError("reading ONNX needs the onnx package: pip install onnx", Location(self._model))
        target = self._folder / "imported.mlirbc"
        command = [sys.executable, "-P", "-m", "dfx.pipeline._onnx", os.fspath(source), str(target)]
        self._run("the ONNX importer", "importing the model", command)
        return target

    def _run(self, tool: str, doing: str, command: list[str]) -> None:
        # The linker's files go with our folder, even if it is interrupted, unless the user wants them.
        temporary = None if self._flags.is_on("iree-llvmcpu-keep-linker-artifacts") else self._folder
        path = self._folder / "messages"
        with open(path, "wb") as log, self._progress(doing):
            status = run(command, log, temporary, self._cpu_seconds)
        with open(path, encoding="utf-8", errors="backslashreplace", newline="") as messages:
            if status:
                place = Location(self.name)
                raise CompileError(f"{tool} {outcome(status)} while {doing}", place, messages.read())
            if self._cpu_seconds is None:  # otherwise the user did not ask for this run
                shutil.copyfileobj(messages, sys.stderr)


def _discard(source: _files.Path) -> None:
    if isinstance(source, Path):  # ours, with a copy of the weights; the model is always a string
        source.unlink()


@contextmanager
def writing(model: _files.Path, output: _files.Path, flags: Flags, progress: Progress) -> Iterator[tuple[Steps, Path]]:
    """The steps, and the path that the last of them writes. Bad paths fail now, not after a long compile."""
    _check_paths(os.fspath(model), os.fspath(output))
    with tempfile.TemporaryDirectory(prefix="dfx-") as name, replacing(output) as file:
        folder = Path(name).absolute()
        is_draft = output != STANDARD_STREAM and os.path.isfile(file.name) and file.name != os.fspath(output)
        result = Path(file.name) if is_draft else folder / "result"
        yield Steps(os.fspath(model), folder, flags, progress, display_name(model)), result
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
