"""What a model needs and copies, with IREE's compiler or with ours."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from math import inf
from typing import Literal

from analyses import miscompiles
from analyses._copy_causes import USE_DFX
from analyses.footprint import CopyCommand, Footprint, OverwriteWarning, footprints
from analyses.miscompiles import Miscompile
from analyses.storage import Arguments
from analyses.target import target_of
from dfx._errors import DfxError, InputError, Location
from dfx._facts import Facts
from dfx._files import display_name
from dfx.device._budget import attempt, fit, highest_peak
from dfx.device._models import Model, as_file, donations
from dfx.device._report import MemoryReport
from dfx.dialects import Dialect, stream
from dfx.ir import Op
from dfx.pipeline._driver import Edit, Look, Module, Progress, Stage, new_job
from dfx.pipeline._front_end import FrontEnd
from dfx.pipeline._stages import dfx_stages, iree_stages, tensor_stages
from dfx.toolchain import _passes as passes
from dfx.toolchain._flags import FlagError, Flags
from dfx.toolchain._phases import Phase
from rewrites._stream.settings import bind_shapes, check_declared_bounds, mark_donations

Shapes = Mapping[int, Sequence[int]]
_WORTH_CHUNKING = 1 << 20
"""Below this peak, no time is spent on finding what a budget could reach."""
_EVERY_FUNCTION = "@<initializer>"
"""What goes wrong while a module is compiled or loaded concerns each of its functions."""


def memory(
    model: Model,
    *,
    compiler: Literal["iree", "dfx"] = "iree",
    flags: Iterable[str] = (),
    shapes: Shapes | None = None,
    bound: int | None = None,
    budget_peak: int | None = None,
    donate: Iterable[int | str] = (),
    dialects: Iterable[Dialect] = (),
    progress: Progress = nullcontext,
) -> MemoryReport:
    """Do what `dfx memory` does, for a model or for IR from any point of IREE's stream phase.

    `shapes` gives the dimensions of arguments by their index, and `bound` the most that any other dimension, or any
    number that depends on data, can be. `flags`, `donate` and `dialects` are as for `compile`.
    Donating changes nothing in IREE's module, but it is then no fault that it overwrites those arguments.
    With `budget_peak`, the report is on the module that `compile` makes with that `max_peak` and these `shapes`.
    """
    settings = compiler, flags, shapes or {}, donate, progress
    return with_saving(model, *settings, dialects=dialects, bound=bound, budget_peak=budget_peak)[0]


def with_saving(
    model: Model,
    compiler: str,
    flags: Iterable[str],
    shapes: Shapes,
    donate: Iterable[int | str],
    progress: Progress,
    *,
    dialects: Iterable[Dialect] = (),
    bound: int | None = None,
    budget_peak: int | None = None,
    wants_saving: bool = False,
    wants_least: bool = False,
    cpu_seconds: int | None = None,
) -> tuple[MemoryReport, MemoryReport | DfxError | None]:
    """The report; and if wanted and possible the one with dfx's compiler, or why there is none.

    With `wants_least`, the report on dfx's module also knows the least peak that a budget can reach.
    """
    if compiler not in ("iree", "dfx"):
        raise ValueError(f"the compiler is 'iree' or 'dfx', and not {compiler!r}")
    given, donate = Flags(flags), donations(donate)
    if refused := given.only("compile-to", "output-format"):
        raise FlagError(f"{refused[0]} cannot be honoured: nothing is compiled past the stream phase")
    # Fusing bindings changes no allocation, and would hide the ranges that dispatches touch.
    unfused = Flags([*given.given(), "--iree-scheduling-optimize-bindings=false"])
    settings = {"flags": unfused, "progress": progress, "dialects": list(dialects), "cpu_seconds": cpu_seconds}
    with as_file(model) as path, new_job(name=display_name(path), **settings) as job:
        read = partial(_report, shapes=shapes, bound=bound)

        def build(front_end: FrontEnd, chunking: list[Stage]) -> tuple[MemoryReport, Sequence[Footprint]]:
            stages = dfx_stages(unfused, donate=donate, target_flags=given)
            found = read(
                "dfx",
                *_by_dfx(front_end, [*tensor_stages(donate=donate), *chunking], stages),
                model=front_end.model.outline,
            )
            return found, found.footprints

        if budget_peak is not None:
            budgeted = fit(budget_peak, partial(build, FrontEnd(replace(job, shapes=shapes), path)), job.name)
            return replace(budgeted, budget=budget_peak), None
        front_end = FrontEnd(job, path)

        def by_dfx() -> MemoryReport:
            found = build(front_end, [])[0]
            if wants_least and front_end.phase is Phase.MODEL and _WORTH_CHUNKING <= highest_peak(found) < inf:
                with suppress(DfxError):  # the rest of the report holds without it
                    fixed = (
                        FrontEnd(replace(job, shapes=shapes), os.fspath(front_end.model.path)) if shapes else front_end
                    )
                    least = min(highest_peak(found), attempt(partial(build, fixed), 0).peak)
                    return replace(found, _least_peak=int(least))
            return found

        if compiler == "dfx":
            return by_dfx(), None
        report = read("iree", *_by_iree(front_end, donate), model=front_end.model.outline)
        try:
            return report, by_dfx() if wants_saving and front_end.phase <= Phase.LOWERED else None
        except DfxError as error:
            return report, error


class _Findings:
    """What only earlier IR shows: the donations, which IREE can lose, and the faults."""

    def __init__(self, donate: Sequence[int | str] = ()) -> None:
        self._asked_for, self._donated = donate, set[str]()
        self._warnings: dict[str, list[OverwriteWarning]] = defaultdict(list)
        self.has_looked = False

    def read_donations(self, facts: Facts) -> None:
        mark_donations.plan(facts, donate=self._asked_for)  # which refuses an argument that is not there
        self._donated |= {f"@{each.home.symbol}:{each.index}" for each in facts.shared(Arguments).donated}

    def with_donations(self, facts: Facts) -> Facts:
        """Facts that also see the device code."""
        facts = facts.with_executables()
        mark_donations(facts.program, facts, donate=[*self._asked_for, *self._donated], strict=False)
        return facts.refreshed()

    def read_regions(self, facts: Facts) -> None:
        facts, self.has_looked = self.with_donations(facts), True
        self.add(facts, miscompiles.in_regions(facts))

    def read_commands(self, facts: Facts) -> None:
        self.add(facts, miscompiles.in_commands(facts))

    def add(self, facts: Facts | None, faults: Iterable[Miscompile]) -> None:
        """Each fault counts for its function and for those that call it; without `facts`, for all functions."""
        for op, message, needed_at, argument in faults:
            warning = OverwriteWarning(message=message, source=_line(op), needed_at=_line(needed_at), argument=argument)
            if facts and op.function:
                for function in facts.explorer.call_graph.transitive_callers(op.function):
                    self._warnings[facts.program.function_name(function)].append(warning)
            else:
                self._warnings[_EVERY_FUNCTION].append(warning)

    def of(self, function: str) -> tuple[OverwriteWarning, ...] | None:
        names = function, function.removesuffix("$async"), _EVERY_FUNCTION  # torch's front end adds that suffix
        found = (each for name in names for each in self._warnings[name])
        return tuple(dict.fromkeys(found)) if self.has_looked else None


def _line(op: Op | None) -> Location | None:
    return (op.source or (op.location if op.location.line else None)) if op else None


def _by_iree(front_end: FrontEnd, donate: Sequence[int | str]) -> tuple[Module, _Findings]:
    findings, (lowered, evaluation_faults) = _Findings(donate), front_end.by_iree
    module = lowered.fork()
    stages: list[Stage] = [Look("reading donations", findings.read_donations)]
    for stage in iree_stages(module.job.flags):
        if passes.ALLOCATE in stage.names and front_end.phase < Phase.REGIONS:
            stages += [Look("looking for faults", findings.read_regions), stage]
            stages.append(Look("looking for faults", findings.read_commands, when=_has_commands_at_risk))
        elif front_end.phase <= stage.takes:
            stages.append(stage)
    module.run(stages)
    if front_end.phase is Phase.MODEL:
        findings.add(front_end.model.outline, miscompiles.in_model(front_end.model.outline))
        prefix = "while IREE evaluates constants, "
        findings.add(None, (each._replace(message=prefix + each.message) for each in evaluation_faults))
    return module, findings


def _has_commands_at_risk(facts: Facts) -> bool:
    at_risk = facts.explorer.ops(stream.Transients.name, stream.ParameterLoad.name)
    return bool(at_risk) or target_of(facts, facts.program.module).is_vulkan


def _by_dfx(front_end: FrontEnd, tensors: list[Stage], stages: list[Stage]) -> tuple[Module, _Findings]:
    findings, module = _Findings(), front_end.mended(tensors, needs_devices=False)
    for place, look in (("values", findings.read_donations), ("regions", findings.read_regions)):
        last = max(index for index, stage in enumerate(stages) if isinstance(stage, Edit) and stage.place == place)
        stages.insert(last + 1, Look("looking for faults", look))
    module.run(stages)
    return module, findings


def _report(
    compiler: str, module: Module, findings: _Findings, *, model: Facts, shapes: Shapes, bound: int | None
) -> MemoryReport:
    facts = module.facts
    with module.job.progress("reading the footprint"):
        check_declared_bounds(facts, shapes)
        bind_shapes(facts.program, facts, shapes=shapes)
        read = footprints(findings.with_donations(facts), model=model.refreshed(), shapes=shapes, bound=bound)
    if not read:
        raise InputError("there is no public function to ask about")
    warned = [replace(each, warnings=findings.of(each.function)) for each in read]
    if compiler == "dfx":
        warned = [replace(each, copies=tuple(map(_without_advice_to_use_dfx, each.copies))) for each in warned]
    return MemoryReport(compiler=compiler, footprints=tuple(warned), program=facts.program)


def _without_advice_to_use_dfx(copy: CopyCommand) -> CopyCommand:
    return replace(copy, remedy=None) if copy.remedy == USE_DFX else copy
