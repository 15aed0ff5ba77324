"""What a model needs and copies, with IREE's compiler or with ours."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Literal

from analyses import _miscompiles as miscompiles
from analyses.footprint import OverwriteWarning, faults, footprints
from analyses.storage import Arguments
from dfx._errors import DfxError, InputError
from dfx._facts import Facts
from dfx._files import display_name
from dfx.device._models import Model, as_file, donations
from dfx.device._report import MemoryReport
from dfx.dialects import Dialect
from dfx.graphs import reachable
from dfx.pipeline._driver import Edit, Look, Module, Progress, Stage, new_job
from dfx.pipeline._front_end import FrontEnd
from dfx.pipeline._stages import dfx_stages, iree_stages
from dfx.toolchain import _passes as passes
from dfx.toolchain._flags import FlagError, Flags
from dfx.toolchain._phases import Phase
from rewrites._bind_shapes import bind_shapes
from rewrites._mark_donations import mark_donations

Shapes = Mapping[int, Sequence[int]]
_Donated = set[tuple[str | None, int]]
"""Each function's name, with the index of an argument."""
_EVERY_FUNCTION = "@<initializer>"
"""What goes wrong while a module is compiled or loaded concerns each of its functions."""


def memory(
    model: Model,
    *,
    compiler: Literal["iree", "dfx"] = "iree",
    flags: Iterable[str] = (),
    shapes: Shapes | None = None,
    donate: Iterable[int | str] = (),
    dialects: Iterable[Dialect] = (),
    progress: Progress = nullcontext,
) -> MemoryReport:
    """Do what `dfx memory` does, for a model or for IR from any point of IREE's stream phase.

    `shapes` gives the dimensions of arguments by their index. `flags`, `donate` and `dialects` are as for `compile`.
    """
    return with_saving(model, compiler, flags, shapes or {}, donate, progress, dialects=dialects)[0]


def with_saving(
    model: Model,
    compiler: str,
    flags: Iterable[str],
    shapes: Shapes,
    donate: Iterable[int | str],
    progress: Progress,
    *,
    dialects: Iterable[Dialect] = (),
    wants_saving: bool = False,
    cpu_seconds: int | None = None,
) -> tuple[MemoryReport, MemoryReport | DfxError | None]:
    """The report; and if wanted and possible the one with dfx's compiler, or why there is none."""
    if compiler not in ("iree", "dfx"):
        raise ValueError(f"the compiler is 'iree' or 'dfx', and not {compiler!r}")
    if donate and compiler == "iree":
        raise InputError("only dfx's compiler takes a list of donations; for IREE's, donate in the model")
    given, donate = Flags(flags), donations(donate)
    if refused := given.only("compile-to", "output-format"):
        raise FlagError(f"{refused[0]} cannot be honoured: nothing is compiled past the stream phase")
    # Fusing bindings changes no allocation, and would hide the ranges that dispatches touch.
    unfused = Flags([*given.given(), "--iree-scheduling-optimize-bindings=false"])
    settings = {"flags": unfused, "progress": progress, "dialects": list(dialects), "cpu_seconds": cpu_seconds}
    with as_file(model) as path, new_job(name=display_name(path), **settings) as job:
        front_end = FrontEnd(job, path)

        def by_dfx() -> MemoryReport:
            return _by_dfx(front_end, dfx_stages(unfused, donate=donate, target_flags=given), shapes)

        if compiler == "dfx":
            return by_dfx(), None
        report = _by_iree(front_end, shapes)
        try:
            return report, by_dfx() if wants_saving and front_end.phase <= Phase.LOWERED else None
        except DfxError as error:
            return report, error


class _Findings:
    """What only earlier IR shows: the donations, which IREE can lose, and the faults."""

    def __init__(self) -> None:
        self.donated: _Donated = set()
        self.warnings: dict[str, list[OverwriteWarning]] | None = None

    def read_donations(self, facts: Facts) -> None:
        self.donated |= {(each.home.symbol, each.index) for each in facts.shared(Arguments).donated}

    def read_regions(self, facts: Facts) -> None:
        facts = self.with_donations(facts)
        self.warnings = defaultdict(list, {name: list(found) for name, found in faults(facts).items()})
        self.add(facts, miscompiles.in_streams)

    def add(self, facts: Facts, find: Callable[[Facts], Iterable[miscompiles.Miscompile]]) -> None:
        """Each fault counts for its function and for those that call it."""
        explorer, name = facts.explorer, facts.program.function_name
        for op, message in find(facts) if self.warnings is not None else ():
            assert self.warnings is not None
            warning = OverwriteWarning(message=message, source=op.source or op.location, needed_at=None)
            callers = reachable([op.function], lambda f: [call.function for call in explorer.calls_to(f)] if f else [])
            for function in callers:
                self.warnings[name(function)].append(warning)

    def of(self, function: str) -> tuple[OverwriteWarning, ...] | None:
        if self.warnings is None:
            return None
        names = function, function.removesuffix("$async"), _EVERY_FUNCTION  # torch's front end adds that suffix
        return tuple(dict.fromkeys(each for name in names for each in self.warnings.get(name, ())))

    def with_donations(self, facts: Facts) -> Facts:
        """Facts that also see the device code."""
        facts = facts.with_executables()
        facts.program.apply(mark_donations(facts, self.donated))
        return facts.refreshed()


def _by_iree(front_end: FrontEnd, shapes: Shapes) -> MemoryReport:
    findings, (lowered, evaluation_faults) = _Findings(), front_end.by_iree
    module, stages = lowered.fork(), list[Stage]()
    stages.append(Look("reading donations", findings.read_donations))
    for stage in iree_stages(module.job.flags):
        if front_end.phase > stage.takes:
            continue
        if passes.ALLOCATE in stage.names and front_end.phase < Phase.REGIONS:
            stages += [Look("looking for faults", findings.read_regions), stage]
            stages.append(
                Look(
                    "looking for faults",
                    lambda facts: findings.add(facts, miscompiles.in_commands),
                    when=_has_transients,
                )
            )
        else:
            stages.append(stage)
    module.run(stages)
    if front_end.phase is Phase.MODEL and findings.warnings is not None:
        findings.add(front_end.model.outline, miscompiles.in_model)
        findings.warnings[_EVERY_FUNCTION] += (
            replace(each, message=f"while IREE evaluates constants, {each.message}") for each in evaluation_faults
        )
    return _report("iree", module, findings, shapes)


def _has_transients(facts: Facts) -> bool:
    return bool(facts.explorer.ops("stream.resource.transients"))


def _by_dfx(front_end: FrontEnd, stages: list[Stage], shapes: Shapes) -> MemoryReport:
    findings, module = _Findings(), front_end.mended(needs_devices=False)
    for place, look in (("values", findings.read_donations), ("regions", findings.read_regions)):
        last = max(index for index, stage in enumerate(stages) if isinstance(stage, Edit) and stage.place == place)
        stages.insert(last + 1, Look("looking for faults", look))
    module.run(stages)
    return _report("dfx", module, findings, shapes)


def _report(compiler: str, module: Module, findings: _Findings, shapes: Shapes) -> MemoryReport:
    facts = module.facts
    with module.job.progress("reading the footprint"):
        bind_shapes(facts.program, shapes)
        read = footprints(findings.with_donations(facts))
    if not read:
        raise InputError("there is no public function to ask about")
    warned = (replace(each, warnings=findings.of(each.function)) for each in read)
    return MemoryReport(compiler=compiler, footprints=tuple(warned), program=facts.program)
