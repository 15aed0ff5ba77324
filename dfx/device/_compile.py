"""Compiling a model with dfx's handling of device memory."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import nullcontext

from dfx._files import Path
from dfx.device._models import Model, as_file
from dfx.device._plan import Planner
from dfx.dialects import Dialect
from dfx.ir import Remark
from dfx.pipeline import compile_with_edits
from dfx.pipeline._flags import Flags
from dfx.pipeline._steps import Progress


def compile(
    model: Model,
    output: Path,
    *,
    flags: Iterable[str] = (),
    donate: Iterable[int | str] = (),
    plan_memory: bool = True,
    dialects: Iterable[Dialect] = (),
    on_remark: Callable[[str], object] | None = None,
    progress: Progress = nullcontext,
) -> None:
    """Do what `dfx compile` does. `flags` are iree-compile's, and `output` is replaced only on success.

    `donate` lists the arguments that a call may overwrite: an index for all public functions, or `@function:index`.
    """
    flags = flags if isinstance(flags, str) else list(flags)

    def report(remark: Remark) -> None:
        cause = f": {remark.cause.name} at {remark.cause.source}" if remark.cause and remark.cause.source else ""
        if on_remark:
            on_remark(f"{remark.op.source or 'dfx'}: remark: {remark.op.name} {remark.message}{cause}")

    planner = Planner(
        flags=Flags(flags), donate=donate, plan_memory=plan_memory, dialects=dialects, on_remark=on_remark and report
    )
    with as_file(model) as path:
        compile_with_edits(path, output, planner.edits, flags=flags, progress=progress)
