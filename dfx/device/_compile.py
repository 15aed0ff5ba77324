"""Compiling a model with dfx's handling of device memory."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import nullcontext

from dfx._files import Path
from dfx.device._models import Model, as_file, donations
from dfx.dialects import Dialect
from dfx.ir import Remark
from dfx.pipeline._compile import compile_through
from dfx.pipeline._driver import Progress
from dfx.pipeline._stages import dfx_stages
from dfx.toolchain._flags import Flags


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
    checked = Flags(flags)

    def report(remark: Remark) -> None:
        cause = f": {remark.cause.name} at {remark.cause.source}" if remark.cause and remark.cause.source else ""
        if on_remark:
            place = remark.op.source or (remark.op.location if remark.op.location.line else "dfx")
            on_remark(f"{place}: remark: {remark.op.name} {remark.message}{cause}")

    stages = dfx_stages(checked, donate=donations(donate), plan_memory=plan_memory)
    with as_file(model) as path:
        compile_through(
            stages, path, output, flags=checked, progress=progress, dialects=list(dialects), on_remark=report
        )
