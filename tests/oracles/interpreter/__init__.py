"""Runs MLIR slowly and plainly, to check analyses and rewrites against what programs really do.

    before = run(program, "@f", [3, 0.5, [1.0, 2.0]])
    hoist_loop_allocations(program)
    assert run(program, "@f", [3, 0.5, [1.0, 2.0]]).agrees_with(before)

A memref or pointer argument is a flat list; passing one list twice passes one buffer twice. Floats of every width
are doubles. To teach it an op, write a function under `@runs("dialect.op")` in the file of its kind.
"""

from tests.oracles.interpreter import arithmetic, buffers, control, enzyme  # noqa: F401 - they register their ops
from tests.oracles.interpreter.machine import Observer
from tests.oracles.interpreter.outcome import Outcome, Trap, Unsupported
from tests.oracles.interpreter.running import run

__all__ = ["Observer", "Outcome", "Trap", "Unsupported", "run"]
