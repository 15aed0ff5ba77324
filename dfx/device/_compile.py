"""Compiling a model with dfx's handling of device memory."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

from analyses.footprint import Footprint, footprints
from dfx._files import Path
from dfx.device._budget import fit
from dfx.device._models import Model, as_file, donations
from dfx.dialects import Dialect
from dfx.ir import Remark
from dfx.pipeline._compile import Scheduled, generate, output_form, schedule, writing
from dfx.pipeline._driver import Progress, Stage
from dfx.pipeline._front_end import FrontEnd
from dfx.pipeline._stages import dfx_stages, tensor_stages
from dfx.toolchain._flags import FlagError, Flags


def compile(
    model: Model,
    output: Path,
    *,
    flags: Iterable[str] = (),
    donate: Iterable[int | str] = (),
    shapes: Mapping[int, Sequence[int]] | None = None,
    plan_memory: bool = True,
    max_peak: int | None = None,
    validate: bool = False,
    dialects: Iterable[Dialect] = (),
    on_remark: Callable[[str], object] | None = None,
    progress: Progress = nullcontext,
) -> str | None:
    """Do what `dfx compile` does. `flags` are iree-compile's, and `output` is replaced only on success.

    `donate` lists the arguments that a call may overwrite: an index for all public functions, or `@function:index`.
    `shapes` fixes the dimensions of arguments, by their index. A call with others then fails.
    `max_peak` is a budget in bytes for the peak of each call; if it cannot be kept, `BudgetError` is raised.
    With `validate`, it returns how much was tried, or raises `ValidationError`.
    """
    checked, donate = Flags(flags), donations(donate)
    stages = dfx_stages(checked, donate=donate, plan_memory=plan_memory)
    tensors = tensor_stages(donate=donate, plan_memory=plan_memory)
    remarks: list[str] = []
    report = (lambda remark: remarks.append(_remark_text(remark))) if on_remark else None
    settings = {"flags": checked, "progress": progress, "dialects": list(dialects), "on_remark": report}
    settings["shapes"] = shapes or {}
    if validate and (refused := checked.only("compile-to", "output-format")):
        raise FlagError(f"{refused[0]} cannot be honoured: --validate needs a module that it can run")
    try:
        with as_file(model) as path, writing(path, output, **settings) as (job, result):
            front_end, scheduled = FrontEnd(job, path), None
            if max_peak is not None:
                build = partial(_build, front_end, tensors, stages, remarks)
                tensors, scheduled, said = fit(max_peak, build, job.name)
                remarks[:] = [] if validate else said
            if validate:
                from dfx.validation._modules import compile_and_validate

                return compile_and_validate(front_end, tensors, stages, result)
            scheduled = scheduled or schedule(front_end.mended(tensors, needs_devices=True), stages)
            generate(scheduled, result, output_form(checked, output))
        return None
    finally:
        if on_remark:
            for remark in remarks:
                on_remark(remark)


class _Chunked(NamedTuple):
    tensors: list[Stage]
    scheduled: Scheduled
    remarks: list[str]


def _build(
    front_end: FrontEnd, tensors: list[Stage], stages: list[Stage], remarks: list[str], chunking: list[Stage]
) -> tuple[_Chunked, list[Footprint]]:
    remarks.clear()
    scheduled = schedule(front_end.mended([*tensors, *chunking], needs_devices=True), stages)
    with scheduled.module.job.progress("reading the footprint"):
        read = footprints(scheduled.module.facts.with_executables())
    return _Chunked([*tensors, *chunking], scheduled, list(remarks)), read


def _remark_text(remark: Remark) -> str:
    cause = f": {remark.cause.name} at {remark.cause.source}" if remark.cause and remark.cause.source else ""
    place = remark.op.source or (remark.op.location if remark.op.location.line else "dfx")
    return f"{place}: remark: {remark.op.name} {remark.message}{cause}"
