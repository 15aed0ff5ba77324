"""The slices of the pipeline that end in a file."""

from __future__ import annotations

import os
import shutil
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

import rewrites
from analyses import miscompiles
from dfx import _files
from dfx._errors import Location, OutputError
from dfx._files import STANDARD_STREAM, display_name, read_bytes, replacing
from dfx.ir import Program
from dfx.pipeline._checks import check_narrow_kernels
from dfx.pipeline._driver import Edit, Job, Module, Passes, Progress, Stage, new_job
from dfx.pipeline._front_end import FrontEnd
from dfx.pipeline._stages import dfx_stages, iree_stages, tensor_stages
from dfx.toolchain._flags import FlagError, Flags
from dfx.toolchain._phases import Phase


@dataclass(frozen=True, kw_only=True)
class Edits:
    """What edits the program at each of four places, when IREE's own handling of copies is left out.

    Between the first and the third, no pass runs that removes, merges or folds copies. Large constants are
    `dense_resource`s without data: the weights come back after the last edit.
    """

    values: Callable[[Program], object]
    """Gets `stream.async` ops with value semantics. It must add the copies that writes need, and refine usage."""
    regions: Callable[[Program], object]
    """Gets them in `stream.async.execute` regions, which may have changed their order."""
    commands: Callable[[Program], object]
    """Gets `stream.cmd` ops in one sequence for each region, with scratch memory not yet laid out."""
    timeline: Callable[[Program], object]
    """Gets the finished stream IR, with `cf` branches. Only scratch memory is freed."""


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
    form = output_form(checked, output)
    if not form and not checked.only("mlir-print-debuginfo"):
        form = ["--mlir-print-debuginfo"]
    with writing(model, output, flags=checked, progress=progress) as (job, result):
        front_end = FrontEnd(job, os.fspath(model))
        module, evaluation_faults = front_end.by_iree
        for op, message, *_ in dict.fromkeys((*miscompiles.in_model(front_end.model.outline), *evaluation_faults)):
            advice = "`dfx compile` mends that only in the model itself"
            warnings.warn(f"{op.source or op.location}: {message}; {advice}", stacklevel=2)
        module.run(stage for stage in iree_stages(checked) if front_end.phase <= stage.takes < Phase.LOWERED)
        _write_ir(module, result, form)


def compile_model(
    model: _files.Path,
    output: _files.Path,
    refine: Callable[[Program], object],
    *,
    flags: Iterable[str] = (),
    progress: Progress = nullcontext,
) -> None:
    """Compile as `dfx compile` does, but call `refine` to give the resources their lifetimes.

    The other arguments are those of `lower`.
    """
    checked = Flags(flags)
    stages = [
        Edit("refining usage", refine) if isinstance(stage, Edit) and stage.edit is rewrites.refine_usage else stage
        for stage in dfx_stages(checked)
    ]
    compile_through(stages, model, output, tensor_stages(), flags=checked, progress=progress)


def compile_with_edits(
    model: _files.Path,
    output: _files.Path,
    edits: Edits,
    *,
    flags: Iterable[str] = (),
    progress: Progress = nullcontext,
) -> None:
    """Like `compile_model`, but `edits` stand in for all of dfx's handling of copies, lifetimes, waves and frees."""
    checked, stages = Flags(flags), list[Stage]()
    unused = {each.name: getattr(edits, each.name) for each in fields(edits)}
    for stage in dfx_stages(checked):
        if isinstance(stage, Passes) or (isinstance(stage, Edit) and not stage.place):
            stages.append(stage)
        elif isinstance(stage, Edit) and stage.place in unused:
            stages.append(Edit(stage.doing, unused.pop(stage.place)))
    compile_through(stages, model, output, flags=checked, progress=progress)


def compile_through(
    stages: Sequence[Stage], model: _files.Path, output: _files.Path, tensors: Sequence[Stage] = (), **settings: Any
) -> None:
    """The front end with `tensors`, then `stages`, and code generation. `settings` are those of the Job."""
    with writing(model, output, **settings) as (job, result):
        module = FrontEnd(job, os.fspath(model)).mended(tensors, needs_devices=True)
        finish(module, stages, result, output_form(job.flags, output))


def finish(module: Module, stages: Sequence[Stage], result: Path, form: Sequence[str] = ()) -> None:
    """Through `stages`, and from the end of the stream phase to as far as the flags ask."""
    generate(schedule(module, stages), result, form)


class Scheduled(NamedTuple):
    """A module at the end of the stream phase."""

    module: Module
    is_emulated: bool
    """Whether a kernel takes elements that are narrower than the target can load."""


def schedule(module: Module, stages: Sequence[Stage]) -> Scheduled:
    is_emulated = any(miscompiles.emulated_bindings(module.facts.with_executables()))
    module.run(stages)
    return Scheduled(module, is_emulated)


def generate(scheduled: Scheduled, result: Path, form: Sequence[str]) -> None:
    (module, is_emulated), flags = scheduled, scheduled.module.job.flags
    if flags.get("compile-to") == "stream":
        _write_ir(module, result, form)
        return
    if is_emulated:
        check_narrow_kernels(module)
    module.weights.put_back(Path(module.path), flags, flatten=flags.get("compile-to") in (None, "end"))
    ending = flags.only("compile-to", "emit-mlir-bytecode", "emit-mlir-bytecode-version")
    module.compile("generating code", result, "--compile-from=stream", *ending)


def _write_ir(module: Module, result: Path, form: Sequence[str]) -> None:
    if module.weights:
        module.weights.put_back(Path(module.path), module.job.flags, flatten=False)
    module.write(result, *form)


def output_form(flags: Flags, output: _files.Path) -> list[str]:
    """iree-opt's flags for writing the IR that the user gets."""
    if not (flags.is_on("emit-mlir-bytecode") or os.fspath(output).endswith(".mlirbc")):
        return []
    version = flags.get("emit-mlir-bytecode-version")
    return ["--emit-bytecode", *([f"--emit-bytecode-version={version}"] if version else [])]


@contextmanager
def writing(model: _files.Path, output: _files.Path, **settings: Any) -> Iterator[tuple[Job, Path]]:
    """The job, and the path that its last step writes. Bad paths fail now, not after a long compile."""
    _check_paths(os.fspath(model), os.fspath(output))
    with new_job(name=display_name(model), **settings) as job, replacing(output) as file:
        is_draft = output != STANDARD_STREAM and os.path.isfile(file.name) and file.name != os.fspath(output)
        result = Path(file.name) if is_draft else job.new_path("")
        yield job, result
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
