"""What a model needs and copies, with IREE's compiler or with ours."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Literal

from analyses.footprint import OverwriteWarning, faults, footprints
from analyses.storage import Arguments
from dfx._errors import DfxError, InputError
from dfx._facts import Facts
from dfx.device._models import Model, as_file
from dfx.device._plan import Planner
from dfx.device._report import MemoryReport
from dfx.ir import Program
from dfx.pipeline._flags import Flags
from dfx.pipeline._phases import Phase
from dfx.pipeline._resume import Resumed, resuming
from dfx.pipeline._steps import Progress
from rewrites._bind_shapes import bind_shapes
from rewrites._mark_donations import mark_donations

Shapes = Mapping[int, Sequence[int]]
_Donated = set[tuple[str | None, int]]
"""Each function's name, with the index of an argument."""


def memory(
    model: Model,
    *,
    compiler: Literal["iree", "dfx"] = "iree",
    flags: Iterable[str] = (),
    shapes: Shapes | None = None,
    donate: Iterable[int | str] = (),
    progress: Progress = nullcontext,
) -> MemoryReport:
    """Do what `dfx memory` does, for a model or for IR from any point of IREE's stream phase.

    `shapes` gives the dimensions of arguments by their index. `flags` and `donate` are as for `compile`.
    """
    return with_saving(model, compiler, flags, shapes or {}, donate, progress)[0]


def with_saving(
    model: Model,
    compiler: str,
    flags: Iterable[str],
    shapes: Shapes,
    donate: Iterable[int | str],
    progress: Progress,
    *,
    wants_saving: bool = False,
    cpu_seconds: int | None = None,
) -> tuple[MemoryReport, MemoryReport | DfxError | None]:
    """The report; and if wanted and possible the one with dfx's compiler, or why there is none."""
    if compiler not in ("iree", "dfx"):
        raise ValueError(f"the compiler is 'iree' or 'dfx', and not {compiler!r}")
    if donate and compiler == "iree":
        raise InputError("only dfx's compiler takes a list of donations; for IREE's, donate in the model")
    listed = Flags(flags).given()
    planner = Planner(flags=Flags(listed), donate=donate)
    with as_file(model) as path, resuming(path, flags=listed, progress=progress, cpu_seconds=cpu_seconds) as resumed:
        if compiler == "dfx":
            return _by_dfx(resumed, planner, shapes, progress), None
        report = _by_iree(resumed, shapes, progress)
        try:
            can_plan = wants_saving and resumed.phase <= Phase.LOWERED
            return report, _by_dfx(resumed, planner, shapes, progress) if can_plan else None
        except DfxError as error:
            return report, error


def _by_iree(resumed: Resumed, shapes: Shapes, progress: Progress) -> MemoryReport:
    donated = _donated(resumed.start())
    found: list[dict[str, tuple[OverwriteWarning, ...]]] = []
    program = resumed.by_iree(lambda early: found.append(faults(_with_donations(early, donated))))
    return _report("iree", program, donated, found[0] if found else None, shapes, progress)


def _by_dfx(resumed: Resumed, planner: Planner, shapes: Shapes, progress: Progress) -> MemoryReport:
    donated: _Donated = set()
    found: dict[str, tuple[OverwriteWarning, ...]] = {}

    def values(program: Program) -> None:
        planner.values(program)
        donated.update(_donated(program))

    def regions(program: Program) -> None:
        planner.regions(program)
        found.update(faults(Facts(program)))

    program = resumed.by_edits(replace(planner.edits, values=values, regions=regions))
    return _report("dfx", program, donated, found, shapes, progress)


def _report(
    compiler: str,
    program: Program,
    donated: _Donated,
    found: Mapping[str, tuple[OverwriteWarning, ...]] | None,
    shapes: Shapes,
    progress: Progress,
) -> MemoryReport:
    with progress("reading the footprint"):
        bind_shapes(program, shapes)
        read = footprints(_with_donations(program, donated))
    if not read:
        raise InputError("there is no public function to ask about")
    warned = (replace(each, warnings=None if found is None else found.get(each.function, ())) for each in read)
    return MemoryReport(compiler=compiler, footprints=tuple(warned), program=program)


def _donated(program: Program) -> _Donated:
    return {(each.home.symbol, each.index) for each in Facts(program).shared(Arguments).donated}


def _with_donations(program: Program, donated: _Donated) -> Facts:
    """Facts that also see the device code."""
    program.enter_executables()
    facts = Facts(program)
    program.apply(plan := mark_donations(facts, donated))
    return facts.renewed() if plan else facts
