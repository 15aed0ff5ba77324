"""Compiles programs of tensors and streams, and compares what the modules do on IREE's runtime."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from dfx._errors import DfxError, Location
from dfx._facts import Facts
from dfx.pipeline._checks import check_recursion
from dfx.pipeline._compile import finish
from dfx.pipeline._driver import Edit, Job, Look, Module, Stage, new_job
from dfx.pipeline._front_end import FrontEnd
from dfx.pipeline._stages import copying_stages, literal_stages
from dfx.toolchain._elision import time_limit
from dfx.toolchain._flags import Flags
from dfx.toolchain._phases import Phase, is_placed, phase_of
from dfx.toolchain._runtime import Call, LoadError, Return, Session, execute
from dfx.validation._coverage import Coverage, ValidationError
from dfx.validation._tensors import Interface, difference, random_parameters, shown_arguments
from rewrites._stream.place_copies import fill_allocations

_SECONDS = 600
"""For all the calls of a reference."""
_SLOWDOWN = 10


class Build:
    """A compiled module, with what its callers need to know."""

    def __init__(self, module: Module, stages: Sequence[Stage], path: Path) -> None:
        self.path, self._interfaces, self._source = path, list[Interface](), module
        # Donations are known after the first rewrites, and the imports of arguments are plain until the last passes.
        last = max((n for n, stage in enumerate(stages) if getattr(stage, "place", "") == "values"), default=-1) + 1
        self._stages = stages
        look = Look("reading the interface", lambda facts: self._interfaces.append(Interface(facts)))
        finish(module.fork(), [*stages[:last], look, *stages[last:]], path)

    def with_garbage(self) -> Path:
        """The same module, but with other contents in what is allocated and not written."""
        stages = [Edit("filling allocations", fill_allocations), *self._stages]
        finish(self._source.fork(), stages, path := self._source.job.new_path(".vmfb"))
        return path

    @property
    def interface(self) -> Interface:
        return self._interfaces[0]


def compile_and_validate(front_end: FrontEnd, tensors: Sequence[Stage], stages: Sequence[Stage], result: Path) -> str:
    """Write the module to `result`, and raise unless it does what a build with whole tensors and all copies does."""
    module, other = (front_end.mended(each, needs_devices=True) for each in (tensors, ()))
    job, coverage = module.job, Coverage()
    other.job = replace(job, on_remark=None)
    built, reference = Build(module, stages, result), Build(other, copying_stages(job.flags), job.new_path(".vmfb"))
    with job.progress("validating"):
        fault = _first_fault(reference, built, reference.interface.functions, front_end.model.outline, coverage)
    if fault:
        raise ValidationError(f"the module differs from one that copies for every write{fault}", Location(job.name))
    coverage.require_some("the module", Location(job.name))
    return str(coverage)


def compare_programs(before: Facts, after: Facts, functions: Collection[str], name: str, coverage: Coverage) -> None:
    """Raise if a rewrite has changed what one of `functions` does.

    Once its copies are placed, IR is run as it stands. It may then have had a fault from IREE's copy elision, so it is
    also right for the rewrite to give the meaning that the IR has with value semantics.
    """
    place, old_phase = Location(before.program.name), phase_of(before.program)
    new_phase = max(phase_of(after.program), min(old_phase, Phase.LOWERED))
    with new_job(name=before.program.name, flags=Flags([]), cpu_seconds=_SLOWDOWN * time_limit(before.program)) as job:
        build = partial(_build, job)
        try:
            reference = build(before, old_phase)
        except DfxError as error:
            for function in functions:
                coverage.obstacles[f"@{function}"] += f", and IREE cannot compile it: {_first_error(error)}"
            return
        try:
            built = build(after, new_phase)
        except DfxError as error:
            raise ValidationError(
                f"after {name}, IREE cannot compile the program: {_first_error(error)}", place
            ) from None
        for function in functions:
            coverage.obstacles.pop(f"@{function}", None)
        fault = _first_fault(reference, built, functions, before, coverage)
        if fault and Phase.LOWERED <= old_phase <= Phase.REFINED:
            fault = _first_fault(build(before, Phase.VALUES), built, functions, before, coverage) and fault
    if fault:
        raise ValidationError(f"{name} changes what the program does{fault}", place)


def _build(job: Job, facts: Facts, phase: Phase) -> Build:
    check_recursion(facts)
    facts.program.save(source := job.new_path(), bytecode=True)
    if phase < Phase.LOWERED:
        module = FrontEnd(job, os.fspath(source)).mended(needs_devices=True)
        return Build(module, copying_stages(job.flags), job.new_path(".vmfb"))
    module = Module(job, source)
    if not is_placed(facts.program):
        module.compile(
            "assigning devices", source := job.new_path(), "--compile-to=preprocessing", "--emit-mlir-bytecode"
        )
        module = Module(job, source)
    return Build(module, literal_stages(job.flags, phase), job.new_path(".vmfb"))


def _first_error(error: DfxError) -> str:
    return first[1] if (first := re.search(r"error: (.*)", str(error))) else error.message


def _first_fault(reference: Build, built: Build, functions: Collection[str], model: Facts, coverage: Coverage) -> str:
    """The lines that describe it, or nothing."""
    interface = reference.interface
    calls = interface.calls(functions, coverage)
    first, *others = interface.drivers
    session = Session(reference.path, first, interface.devices, random_parameters(model), calls)
    try:
        start = time.monotonic()
        calls, expected = _without_crashes(session, coverage)
        seconds = _SLOWDOWN * (time.monotonic() - start + 3)
    except LoadError as error:
        for function in functions:
            coverage.could_not(f"@{function}", f"the module does not load on {first}: {error}")
        return ""
    session = session._replace(calls=calls)
    for driver in (first, *others):
        try:
            found = execute(session._replace(module=built.path, driver=driver), seconds=seconds)
        except LoadError as error:
            return f"\n  on {driver} it does not load: {error}"
        fault = _first_difference(calls, expected, found, expected, built.interface, interface)
        if fault:
            again = execute(session._replace(module=reference.with_garbage()), seconds=_SECONDS)
            fault = _first_difference(calls, expected, found, again, built.interface, interface)
        if fault:
            call = calls[fault[0]]
            return f"\n  for call {fault[0] + 1} on {driver}, @{call.function}({shown_arguments(call)})\n  {fault[1]}"
    coverage.runs.update(f"@{call.function}" for call, each in zip(calls, expected, strict=True) if not each.failure)
    for call, each in zip(calls, expected, strict=True):
        if f"@{call.function}" not in coverage.runs:
            coverage.could_not(f"@{call.function}", f"each call that was tried fails: {each.failure}")
    return ""


def _without_crashes(session: Session, coverage: Coverage) -> tuple[list[Call], list[Return]]:
    """The calls that the module lives through, and what they return. A function that ends it is called no more."""
    calls = list(session.calls)
    while True:
        returns = execute(session._replace(calls=calls), seconds=_SECONDS)
        if not (returns and returns[-1].is_fatal):
            return calls, returns
        fatal = calls[len(returns) - 1].function
        coverage.could_not(f"@{fatal}", f"on one of the inputs {returns[-1].failure}")
        calls = [call for n, call in enumerate(calls, 1) if n < len(returns) or call.function != fatal]


def _first_difference(
    calls: Sequence[Call],
    expected: Sequence[Return],
    found: Sequence[Return],
    again: Sequence[Return],
    new: Interface,
    old: Interface,
) -> tuple[int, str] | None:
    for number, (call, right, seen, other) in enumerate(zip(calls, expected, found, again, strict=False)):
        if right.failure or other.failure:
            continue
        if seen.failure:
            return number, f"it fails: {seen.failure}"
        donated = new.donated.get(call.function, set()) - old.donated.get(call.function, set())
        if fault := difference(right, seen, other, ignored_arguments=donated):
            return number, fault
    return None
