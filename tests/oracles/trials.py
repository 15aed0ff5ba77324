"""Compiles generated tensor programs, several to a module since that halves the time, and runs each."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import dfx.device
from dfx.pipeline import CompileError
from dfx.toolchain._tools import tool_path
from tests.oracles.execution import DRIVERS, execute
from tests.oracles.tensor_programs import TensorProgram
from tests.oracles.wide_execution import Environment, execute_wide
from tests.oracles.wide_programs import WIDE, WideProgram

NOT_COMPILED = "it does not compile"
_QUICK = ["--mlir-disable-threading", "--iree-opt-const-eval=false"]
_LOCAL = ["--iree-hal-target-device=local", *_QUICK]
VMVX = [*_LOCAL, "--iree-hal-local-target-device-backends=vmvx"]
LLVM_CPU = [*_LOCAL, "--iree-hal-local-target-device-backends=llvm-cpu", "--iree-llvmcpu-target-cpu=generic"]
VULKAN = ["--iree-hal-target-device=vulkan", *_QUICK]
TARGETS = {"vmvx": (VMVX, DRIVERS), "llvm-cpu": (LLVM_CPU, DRIVERS), "vulkan": (VULKAN, ("vulkan",))}
"""The flags and the drivers of each."""
_BATCH, _SECONDS = 8, 60


def program_of(seed):
    return WideProgram(seed) if seed >= WIDE else TensorProgram(seed)


def merged(flags, overrides):
    """`flags`, where each of `overrides` replaces the one of its name."""
    replaced = {flag.partition("=")[0] for flag in overrides}
    return [*(flag for flag in flags if flag.partition("=")[0] not in replaced), *overrides]


def by_dfx(text, flags=VMVX, overrides=(), **options):
    with tempfile.TemporaryDirectory() as folder:
        dfx.device.compile(text, path := Path(folder, "model.vmfb"), flags=merged(flags, overrides), **options)
        return path.read_bytes()


def by_iree(text, flags=VMVX, overrides=()):
    command = [tool_path("iree-compile"), "-", *merged(flags, overrides)]
    try:
        done = subprocess.run(command, input=text.encode(), capture_output=True, timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        raise CompileError("iree-compile failed", None, "error: it does not end") from None
    if done.returncode:
        raise CompileError("iree-compile failed", None, done.stderr.decode(errors="replace"))
    return done.stdout


def trials(seeds, compile=by_dfx, target=None):
    """Each seed, with the first thing that goes wrong or None. With no target, `compile` keeps its own flags."""
    for seed, faults in trials_by_driver(seeds, compile, target):
        said = (each if NOT_COMPILED in each else f"on {driver}, {each}" for driver, each in faults.items() if each)
        yield seed, next(said, None)


def trials_by_driver(seeds, compile=by_dfx, target=None):
    """Each seed, with what goes wrong or None for each driver. The seeds come in the order of their batches."""
    drivers = DRIVERS
    if target:
        flags, drivers = TARGETS[target]
        compile = partial(compile, flags=flags)
    for batch in _batches(map(program_of, seeds)):
        yield from _try(batch, compile, drivers)


def _batches(programs):
    """Groups programs that need the same flags."""
    waiting = {}
    for program in programs:
        waiting.setdefault(program.flags, []).append(program)
        if len(waiting[program.flags]) == _BATCH:
            yield waiting.pop(program.flags)
    yield from waiting.values()


def _try(programs, compile, drivers):
    """Splits the batch if it does not compile or load, as any of its programs may be the cause."""
    try:
        module = compile("\n".join(each.text for each in programs), overrides=programs[0].flags)
    except dfx.DfxError as error:
        if len(programs) == 1:
            reason = (str(error).partition("error: ")[2] or str(error)).partition("\n")[0]
            yield programs[0].seed, dict.fromkeys(drivers, f"{NOT_COMPILED}: {reason[:120]}")
            return
    else:
        run = partial(execute, module)
        if programs[0].seed >= WIDE:
            run = partial(execute_wide, module, Environment.of(programs))
        found = {}
        for program in programs:
            calls = program.calls()
            found[program.seed] = {driver: run(calls, driver).fault for driver in drivers}
        failing = {driver for driver in drivers if all(faults[driver] for faults in found.values())}
        if len(programs) == 1 or not any(run([], driver).fault for driver in failing):
            yield from found.items()
            return
    half = len(programs) // 2
    yield from _try(programs[:half], compile, drivers)
    yield from _try(programs[half:], compile, drivers)
