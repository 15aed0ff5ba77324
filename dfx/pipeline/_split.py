"""An IREE compile, split where dfx edits the IR."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from dfx import _files
from dfx.pipeline import _passes as passes
from dfx.pipeline._flags import FlagError, Flags
from dfx.pipeline._phases import Phase, phase_of
from dfx.pipeline._steps import Progress, Steps, writing

if TYPE_CHECKING:
    from dfx.ir import Program


@dataclass(frozen=True, kw_only=True)
class Edits:
    """What edits the program at each of four places, when IREE's own handling of copies is left out.

    Between the first and the third, no pass runs that removes, merges or folds copies. Large constants are
    `dense_resource`s without data: the weights come back after the last edit.
    """

    values: Callable[[Program], object]
    """Gets `stream.async` ops that mean what tensors do. It must add the copies that writes need, and refine usage."""
    regions: Callable[[Program], object]
    """Gets them in `stream.async.execute` regions, which may have changed their order."""
    commands: Callable[[Program], object]
    """Gets `stream.cmd` ops in one sequence for each region, with scratch memory not yet laid out."""
    timeline: Callable[[Program], object]
    """Gets the finished stream IR, with `cf` branches. Only scratch memory is freed."""


class _TooLateError(Exception):
    """The input was no model, but IR that IREE has scheduled."""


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
    lowering = passes.before_refinement(checked)
    with writing(model, output, checked, progress) as (steps, result):
        steps.opt("lowering to streams", steps.to_flow(), lowering, result, *form)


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
    lowering, scheduling = passes.before_refinement(checked), passes.after_refinement(checked)
    with writing(model, output, checked, progress) as (steps, result):
        lowered = steps.opt("lowering to streams", steps.to_flow(), lowering)
        refined = steps.edit("refining usage", lowered, "lowered", refine)
        steps.weights.take(refined)
        _finish(steps, refined, scheduling, checked, output, result)


def compile_with_edits(
    model: _files.Path,
    output: _files.Path,
    edits: Edits,
    *,
    flags: Iterable[str] = (),
    progress: Progress = nullcontext,
) -> None:
    """Like `compile_model`, but `edits` stand in for IREE's copy-on-write, elision, refinement, waves and frees."""
    checked = Flags(flags)
    with writing(model, output, checked, progress) as (steps, result):
        guarded = steps.guarded()
        values = guarded.lowered(passes.lowering(checked, ipo=guarded is steps))
        try:
            path, rest = edited(steps, steps.kept(values), edits, checked), list(passes.FINISH)
        except _TooLateError:
            warnings.warn(f"{steps.name} is scheduled already, so IREE's copies and memory plan stay", stacklevel=2)
            path, rest = values, passes.after_refinement(checked)
        _finish(steps, path, rest, checked, output, result)


def edited(steps: Steps, values: _files.Path, edits: Edits, flags: Flags) -> Path:
    """Take the IR from the first place of `edits` through the last."""
    from dfx.pipeline import _guards as guards
    from dfx.pipeline._sizes import fold_sizes

    to_commands = [*passes.add_timepoints(flags), passes.VERIFY_ASYNC, passes.ALLOCATE]
    optimizing = [passes.CLEANUP, *passes.VERIFY_COMMANDS, *passes.optimize(flags), passes.CLEANUP]
    has_calls = False

    def edit_values(program: Program) -> None:
        if program.ops("stream.async.execute", "stream.cmd.execute") or phase_of(program) is Phase.LATER:
            raise _TooLateError
        guards.remove_guards(program)
        if guards.has_private_calls(program):
            fold_sizes(program)
        edits.values(program)
        guards.guard_stores(program)

    def edit_regions(program: Program) -> None:
        edits.regions(program)
        if _hides_symbols_in_regions(program):
            to_commands.insert(0, passes.TO_BRANCHES)

    def edit_commands(program: Program) -> None:
        nonlocal has_calls
        edits.commands(program)
        has_calls = guards.has_private_calls(program)

    path = steps.edit("placing copies", values, "lowered", edit_values)
    path = steps.edit("placing copies", steps.opt("scheduling", path, passes.FORM_REGIONS), "in regions", edit_regions)
    path = steps.edit("planning memory", steps.opt("allocating", path, to_commands), "allocated", edit_commands)
    if has_calls:  # they get their last operands with the subranges, and the clean-up would then merge some
        path = steps.opt("laying out", path, [*passes.TO_SUBRANGES, passes.CANONICALIZE])
        path = steps.opt("laying out", steps.edit("guarding calls", path, "laid out", guards.guard_calls), optimizing)
    else:
        path = steps.opt("laying out", path, [*passes.TO_SUBRANGES, *optimizing])
    return steps.edit("ordering work", path, "scheduled", edits.timeline)


def _hides_symbols_in_regions(program: Program) -> bool:
    """IREE's passes for timepoints, subranges and globals can overlook a call or a store inside an `scf` op."""
    return any(op.parent is not op.function for op in program.ops("util.call", "util.global.store"))


def _finish(steps: Steps, path: Path, rest: Sequence[str], flags: Flags, output: _files.Path, result: Path) -> None:
    scheduled = steps.opt("scheduling", path, rest)
    steps.weights.put_back(scheduled, flags)
    if flags.get("compile-to") == "stream":
        steps.opt("scheduling", scheduled, (), result, *_form(flags, output))
    else:
        ending = flags.only("compile-to", "emit-mlir-bytecode", "emit-mlir-bytecode-version")
        steps.compile("generating code", scheduled, result, "--compile-from=stream", *ending)


def _form(flags: Flags, output: _files.Path) -> list[str]:
    """iree-opt's flags for writing the IR that the user gets."""
    if not (flags.is_on("emit-mlir-bytecode") or os.fspath(output).endswith(".mlirbc")):
        return []
    version = flags.get("emit-mlir-bytecode-version")
    return ["--emit-bytecode", *([f"--emit-bytecode-version={version}"] if version else [])]
