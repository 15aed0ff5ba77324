"""Taking a model, or IR from any point of the stream phase, to the end of that phase in order to read it."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from dfx import _files
from dfx._errors import InputError, Location
from dfx._files import STANDARD_STREAM, display_name, normalize_text, read_bytes
from dfx.pipeline import _passes as passes
from dfx.pipeline._flags import FlagError, Flags
from dfx.pipeline._phases import Phase, phase_of, refuse_unusable
from dfx.pipeline._split import Edits, edited
from dfx.pipeline._steps import Progress, Steps
from dfx.pipeline._weights import mapped

if TYPE_CHECKING:
    from dfx.ir import Op, Program

_SIGNS_OF_IR = (b"!stream.resource", b"stream.affinity.default", b"command_buffer.", b"device.queue.", b"!vm.")
_LEAST_SECONDS, _OPS_PER_SECOND = 5, 5000


class Resumed:
    """Made by `resuming`. Bindings are not fused, which changes no allocation and keeps dispatches easy to read."""

    def __init__(self, steps: Steps, flags: Flags, given: Program | None) -> None:
        self._steps, self._flags, self._given = steps, flags, given
        self.phase = phase_of(given) if given else Phase.MODEL
        refuse_unusable(self.phase, steps.name)

    @cached_property
    def _start(self) -> str:
        """The file that a compiler goes on from: the IR before copy-on-write, or the user's if that is later."""
        steps, lowering = self._steps, passes.to_values(self._flags)
        if self.phase is Phase.MODEL:
            return self._lowered(steps)
        return steps.kept(
            steps.opt("lowering", steps.source(), lowering) if self.phase is Phase.TENSORS else steps.source()
        )

    def _lowered(self, steps: Steps) -> str:
        return steps.kept(steps.lowered(passes.lowering(self._flags, ipo=steps is self._steps)))

    def start(self) -> Program:
        return self._given if self._given and self.phase > Phase.TENSORS else self._steps.read(self._start, "lowered")

    def by_iree(self, look: Callable[[Program], object]) -> Program:
        """The scheduled program. `look` gets the last IR that still has values, if there is any to get."""
        steps, path, phase = self._steps, self._start, self.phase
        if self._given and phase is Phase.SCHEDULED:
            return self._given
        if phase <= Phase.REGIONS:
            if phase is Phase.REGIONS:
                has_waves = self._given and self._given.ops("stream.async.concurrent")
                scheduling = [] if has_waves else [passes.FORM_WAVES]
            else:
                scheduling = [*_to_elided(phase), *passes.FORM_REGIONS_AND_WAVES]
            scheduling += [*passes.add_timepoints(self._flags), passes.CLEANUP, passes.VERIFY_ASYNC]
            path = steps.kept(steps.opt("scheduling", path, scheduling))
            if phase < Phase.REGIONS:
                look(steps.read(path, "in regions"))
        rest = [
            *passes.LAY_OUT,
            passes.ADD_FREES,
            *passes.VERIFY_COMMANDS,
            *passes.optimize(self._flags),
            *passes.FINISH,
        ]
        return steps.read(
            steps.opt("allocating", path, [passes.ALLOCATE] * (phase <= Phase.REGIONS) + rest), "scheduled"
        )

    def by_edits(self, edits: Edits) -> Program:
        if self.phase > Phase.LOWERED:
            message = "IREE has placed the copies of this IR already; give the model, or what `dfx lower` makes of it"
            raise InputError(message, Location(self._steps.name))
        guarded = self._steps.guarded() if self.phase is Phase.MODEL else self._steps
        start = self._start if guarded is self._steps else self._lowered(guarded)
        path = edited(self._steps, start, edits, self._flags)
        return self._steps.read(self._steps.opt("scheduling", path, passes.FINISH), "scheduled")


def _to_elided(phase: Phase) -> list[str]:
    refining = [passes.REFINE_USAGE] * (phase <= Phase.LOWERED)
    return [*(passes.COPY_ON_WRITE if phase < Phase.LOWERED else ()), *refining, *passes.ELIDE_COPIES]


@contextmanager
def resuming(
    model: _files.Path, *, flags: Iterable[str] = (), progress: Progress = nullcontext, cpu_seconds: int | None = None
) -> Iterator[Resumed]:
    listed = list(Flags(flags).given())
    if refused := Flags(listed).only("compile-to", "output-format"):
        raise FlagError(f"{refused[0]} cannot be honoured: nothing is compiled past the stream phase")
    checked = Flags([*listed, "--iree-scheduling-optimize-bindings=false"])
    with tempfile.TemporaryDirectory(prefix="dfx-") as folder:
        path, name, given = os.fspath(model), display_name(model), None
        if not _is_bytecode_of_a_model(path, name):
            path, given = _read(path, name, folder)
        yield Resumed(Steps(path, Path(folder).absolute(), checked, progress, name, cpu_seconds), checked, given)


def _is_bytecode_of_a_model(path: str, name: str) -> bool:
    """Found without touching the weights. What is wrong with a file is left for `_read` to say."""
    from dfx.ir._document.blobs import outside_resources

    with suppress(OSError, LookupError, ValueError):
        if path != STANDARD_STREAM and os.path.isfile(path):
            return not _may_be_ir(outside_resources(mapped(path)), name)
    return False


def _read(path: str, name: str, folder: str) -> tuple[str, Program | None]:
    """A file that IREE's tools can read, and the program in it unless that is surely a model."""
    from dfx.ir import parse

    data = read_bytes(path)
    is_text = not (data.startswith(b"ML\xefR") or name.lower().endswith(".onnx"))
    plain = normalize_text(data, name) if is_text else data
    # IREE's tools read the file again, and take no byte order mark.
    if path == STANDARD_STREAM or not os.path.isfile(path) or plain[:2] != data[:2]:
        path = os.path.join(folder, "stdin.mlir" if path == STANDARD_STREAM else os.path.basename(path))
        Path(path).write_bytes(plain)
    return path, parse(data, name) if _may_be_ir(plain, name) else None


def _may_be_ir(data: bytes, name: str) -> bool:
    """Whether it is worth reading to find its phase. A model is left to iree-compile, as its weights are large."""
    return not name.lower().endswith(".onnx") and (b"func" not in data or any(sign in data for sign in _SIGNS_OF_IR))


def time_limit(program: Program) -> int:
    """The CPU seconds for a run of IREE's passes that the user did not ask for. On long chains they take hours."""
    return _LEAST_SECONDS + len(program.ops()) // _OPS_PER_SECOND


def after_elision(program: Program) -> list[tuple[Op, Op | None]]:
    """The ops that IREE's refinement and copy elision leave of a flat program, each with the op that it comes from.

    Raises CompileError if they fail, or pass the `time_limit`.
    """
    from dfx.ir import parse
    from dfx.ir._document.writing import elided_text

    flags, phase, text = Flags([]), phase_of(program), elided_text(program._document.intact_module())
    with tempfile.TemporaryDirectory(prefix="dfx-") as folder:
        path = Path(folder, "program.mlir").absolute()
        path.write_bytes(text)
        steps = Steps(str(path), path.parent, flags, nullcontext, program.name, cpu_seconds=time_limit(program))
        lowering = passes.to_values(flags) if phase is Phase.TENSORS else []
        # The clean-up after the last elision removes no copy that is used, and is slow.
        eliding = [*lowering, *_to_elided(phase)[:-1], passes.ELIDE_COPIES[0]]
        left = parse(read_bytes(steps.opt("eliding copies", str(path), eliding)), "left")
    # Without locations in the text, the passes carry along the position of each op in it.
    printed = parse(text).ops()
    originals = dict(
        zip((op.location[1:] for op in printed), (op for op in program.ops() if _is_host_code(op)), strict=True)
    )
    return [(op, originals.get(op.source[1:]) if op.source else None) for op in left.ops()]


def _is_host_code(op: Op) -> bool:
    return not any(outer.name.endswith(".executable") for outer in op.ancestors)
