"""Which copies IREE's own passes leave of a program."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from dfx._files import read_bytes
from dfx.toolchain import _passes as passes
from dfx.toolchain._flags import Flags
from dfx.toolchain._phases import Phase, phase_of
from dfx.toolchain._tools import run_tool, tool_path

if TYPE_CHECKING:
    from dfx.ir import Op, Program

_LEAST_SECONDS, _OPS_PER_SECOND = 5, 5000


def time_limit(program: Program) -> int:
    """The CPU seconds for a run of IREE's passes that the user did not ask for. On long chains they take hours."""
    return _LEAST_SECONDS + len(program.ops()) // _OPS_PER_SECOND


def after_elision(program: Program) -> tuple[Program, dict[Op, Op]]:
    """What IREE's refinement and copy elision leave of a flat program, and for its ops those that they come from.

    Raises CompileError if they fail, or pass the `time_limit`.
    """
    from dfx.ir import parse
    from dfx.ir._document.writing import elided_text

    stretches = {
        Phase.TENSORS: passes.to_values(Flags([])),
        Phase.VALUES: passes.COPY_ON_WRITE,
        Phase.LOWERED: [passes.REFINE_USAGE],
        # The clean-up after the last elision removes no copy that is used, and is slow.
        Phase.LATER: [*passes.ELIDE_COPIES[:-1], passes.CANONICALIZE],
    }
    phase, text = phase_of(program), elided_text(program._document.intact_module())
    pipeline = passes.as_flag([name for takes, names in stretches.items() if phase <= takes for name in names])
    with tempfile.TemporaryDirectory(prefix="dfx-") as name:
        given, result = Path(name, "program.mlir").absolute(), Path(name, "left.mlirbc").absolute()
        given.write_bytes(text)
        command = [tool_path("iree-opt"), str(given), pipeline, "--emit-bytecode", "-o", str(result)]
        run_tool("iree-opt", command, "eliding copies", program.name, given.parent, cpu_seconds=time_limit(program))
        left = parse(read_bytes(result), "left")
    # Without locations in the text, the passes carry along the position of each op in it.
    printed = parse(text).ops()
    originals = dict(
        zip((op.location[1:] for op in printed), (op for op in program.ops() if _is_host_code(op)), strict=True)
    )
    return left, {op: originals[op.source[1:]] for op in left.ops() if op.source and op.source[1:] in originals}


def _is_host_code(op: Op) -> bool:
    return not any(outer.name.endswith(".executable") for outer in op.ancestors)
