"""Compiles generated tensor programs, several to a module since that halves the time, and runs each."""

import subprocess
import tempfile
from pathlib import Path

import dfx.device
from dfx.pipeline import CompileError
from dfx.toolchain._tools import tool_path
from tests.oracles.execution import first_fault
from tests.oracles.tensor_programs import TensorProgram

NOT_COMPILED = "it does not compile"
_QUICK = ["--iree-hal-target-device=local", "--mlir-disable-threading", "--iree-opt-const-eval=false"]
VMVX = [*_QUICK, "--iree-hal-local-target-device-backends=vmvx"]
LLVM_CPU = [*_QUICK, "--iree-hal-local-target-device-backends=llvm-cpu", "--iree-llvmcpu-target-cpu=generic"]
_BATCH, _SECONDS = 8, 200


def by_dfx(text, flags=VMVX, **options):
    with tempfile.TemporaryDirectory() as folder:
        dfx.device.compile(text, path := Path(folder, "model.vmfb"), flags=flags, **options)
        return path.read_bytes()


def by_iree(text, flags=VMVX):
    command = [tool_path("iree-compile"), "-", *flags]
    done = subprocess.run(command, input=text.encode(), capture_output=True, timeout=_SECONDS)
    if done.returncode:
        raise CompileError("iree-compile failed", None, done.stderr.decode(errors="replace"))
    return done.stdout


def trials(seeds, compile=by_dfx):
    """Each seed, with what goes wrong or None."""
    for start in range(0, len(seeds), _BATCH):
        yield from _batch([TensorProgram(seed) for seed in seeds[start : start + _BATCH]], compile)


def _batch(programs, compile):
    try:
        module = compile("\n".join(each.text for each in programs))
    except dfx.DfxError as error:
        if half := len(programs) // 2:
            yield from _batch(programs[:half], compile)
            yield from _batch(programs[half:], compile)
        else:
            yield programs[0].seed, f"{NOT_COMPILED}: {str(error).partition('error: ')[2].partition(chr(10))[0][:120]}"
    else:
        yield from ((each.seed, first_fault(module, each.calls())) for each in programs)
