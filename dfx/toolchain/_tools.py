"""Finding and running IREE's tools."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import threading
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import BinaryIO

from dfx._children import tie_to_this_thread
from dfx._errors import DfxError, Location

if sys.platform == "linux":
    import resource

_WALL_SECONDS_PER_CPU_SECOND = 10
_WARNING_FILTERS = threading.Lock()

_WAYS_ROUND = {
    r"torch\.aten\.diff\b|'torch\.vtensor\.literal'.*!torch\.vtensor<\[\],i1>": (
        "if transformers made this op for its mask, pass the model an attention_mask with four dimensions"
    ),
    r"torch\.aten\.(_unsafe_masked_index_put_accumulate|embedding_dense_backward)\b": (
        "IREE lacks the gradient of an embedding; look rows up with weight[ids], or freeze the embedding"
    ),
    r"torch\.aten\._weight_norm": (
        "IREE lacks weight normalisation; fold it before the export, "
        "with torch.nn.utils.parametrize.remove_parametrizations"
    ),
}
"""The known failures of IREE's front end: what it says that it cannot legalize, and what the user can do."""
_QUOTED_LINE = r"(?:.*\n[ \t]*\^\r?\n)?"
_UNDECLARED_DEVICE = re.compile(
    rf"^.*error: .* a promised device that was not declared: #hal\.device\.promise<@([^,>]+).*\n{_QUOTED_LINE}"
    rf"(?:.*: note: .*\n{_QUOTED_LINE})*",
    re.MULTILINE,
)
"""An error with its notes. IREE gives one for each op on such a device, and yet goes on until it generates code."""


class CompileError(DfxError):
    """One of IREE's tools failed. `diagnostics` is all that it said, and `str()` begins with that."""

    def __init__(self, message: str, location: Location | None = None, diagnostics: str = "") -> None:
        super().__init__(message, location)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        return "\n".join(filter(None, (self.diagnostics.rstrip("\n"), super().__str__())))


@cache
def tool_path(name: str) -> str:
    """The tool of the very package whose bindings dfx uses, as bytecode passes between the two."""
    package = find_spec("iree")
    for folder in (package and package.submodule_search_locations) or ():
        path = Path(folder, "compiler", "_mlir_libs", f"{name}.exe" if os.name == "nt" else name)
        if path.is_file():
            return str(path)
    raise CompileError(f"{name} is missing; install iree-base-compiler again")


@cache
def known_flags(tool: str) -> Mapping[str, bool]:
    """The name of each flag of a tool, and whether it needs a value. iree-opt's passes are not among them."""
    done = subprocess.run([tool_path(tool), "--help-hidden"], stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        raise CompileError(f"{tool} {outcome(done.returncode)}", None, done.stderr.decode(errors="replace"))
    listed = re.findall(r"^  --?([\w.-]+)([= ]<)?", done.stdout.decode(errors="replace"), re.MULTILINE)
    return {name: bool(value) for name, value in listed}


def run_tool(
    tool: str,
    command: Sequence[str],
    doing: str,
    model: str,
    folder: Path,
    *,
    cpu_seconds: int | None = None,
    keeps_files: bool = False,
) -> None:
    """Run a tool with its temporary files in `folder`, and raise CompileError if it fails.

    Its messages are passed on whole, unless it has a time limit: that is a run which the user did not ask for.
    """
    with open(path := folder / "messages", "wb") as log:
        status = run(command, log, None if keeps_files else folder, cpu_seconds)
    messages = path.read_bytes().decode(errors="backslashreplace")
    undeclared = _undeclared_devices(messages)
    if status:
        problem = "; ".join(filter(None, (f"{tool} {outcome(status)} while {doing}", undeclared, _way_round(messages))))
        raise CompileError(problem, Location(model), messages)
    if cpu_seconds is None:
        sys.stderr.write(_UNDECLARED_DEVICE.sub("", messages) if undeclared else messages)
        if undeclared and not (mark := folder / "warned-of-devices").exists():  # a model may go through twice
            mark.touch()
            print(f"{model}: warning: {undeclared}", file=sys.stderr)


def _way_round(messages: str) -> str | None:
    failures = "\n".join(re.findall(r"error: failed to legalize .*", messages))
    return next((advice for pattern, advice in _WAYS_ROUND.items() if re.search(pattern, failures)), None)


def _undeclared_devices(messages: str) -> str | None:
    """What to do about devices that the model names, and that no flag declares."""
    if "a promised device" not in messages or not (names := sorted(set(_UNDECLARED_DEVICE.findall(messages)))):
        return None
    flags = " ".join(f"--iree-hal-target-device={name}=local[{index}]" for index, name in enumerate(names))
    return f"no code can be generated until the model's devices are declared, as with {flags}"


def run(command: Sequence[str], log: BinaryIO, temporary_folder: Path | None, cpu_seconds: int | None = None) -> int:
    """Run a tool with its messages going to `log`. An interrupt ends the tool before it goes on to the caller."""
    environment = {**os.environ, "TMPDIR": str(temporary_folder)} if temporary_folder else None
    sys.stdout.flush()
    with _WARNING_FILTERS, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # JAX warns of each fork, but this child takes no lock before it is the tool
        process = subprocess.Popen(command, stderr=log, env=environment, preexec_fn=tie_to_this_thread())
    with process:
        try:
            if cpu_seconds is None:
                return process.wait()
            if sys.platform == "linux":  # time on the processor does not depend on what else is running
                with suppress(ProcessLookupError):
                    resource.prlimit(process.pid, resource.RLIMIT_CPU, (cpu_seconds, cpu_seconds))
            return process.wait(cpu_seconds * _WALL_SECONDS_PER_CPU_SECOND)
        except subprocess.TimeoutExpired:
            process.kill()
            return process.wait()
        except BaseException:
            process.kill()
            process.wait()
            raise


def outcome(status: int) -> str:
    return f"was ended by signal {-status}" if status < 0 else "failed"
