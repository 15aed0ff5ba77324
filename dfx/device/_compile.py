"""Compiling a model with dfx's handling of device memory."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext

from dfx._files import Path
from dfx.device._models import Model, as_file, donations
from dfx.dialects import Dialect
from dfx.ir import Remark
from dfx.pipeline._compile import compile_through
from dfx.pipeline._driver import Progress
from dfx.pipeline._stages import dfx_stages, tensor_stages
from dfx.toolchain._flags import Flags


def compile(
    model: Model,
    output: Path,
    *,
    flags: Iterable[str] = (),
    donate: Iterable[int | str] = (),
    shapes: Mapping[int, Sequence[int]] | None = None,
    plan_memory: bool = True,
    validate: bool = False,
    dialects: Iterable[Dialect] = (),
    on_remark: Callable[[str], object] | None = None,
    progress: Progress = nullcontext,
) -> str | None:
    """Do what `dfx compile` does. `flags` are iree-compile's, and `output` is replaced only on success.

    `donate` lists the arguments that a call may overwrite: an index for all public functions, or `@function:index`.
    `shapes` fixes the dimensions of arguments, by their index. A call with others then fails.
    With `validate`, it returns how much was tried, or raises `ValidationError`.
    """
    checked = Flags(flags)

    def report(remark: Remark) -> None:
        cause = f": {remark.cause.name} at {remark.cause.source}" if remark.cause and remark.cause.source else ""
        if on_remark:
            place = remark.op.source or (remark.op.location if remark.op.location.line else "dfx")
            on_remark(f"{place}: remark: {remark.op.name} {remark.message}{cause}")

    stages = dfx_stages(checked, donate=donations(donate), plan_memory=plan_memory)
    tensors = tensor_stages(plan_memory=plan_memory)
    settings = {"flags": checked, "progress": progress, "dialects": list(dialects), "on_remark": report}
    settings["shapes"] = shapes or {}
    with as_file(model) as path:
        if validate:
            from dfx.validation._modules import compile_and_validate

            return compile_and_validate(stages, path, output, tensors, **settings)
        compile_through(stages, path, output, tensors, **settings)
    return None
