"""Runs scalars, memrefs and control flow slowly and plainly, to check analyses and rewrites against real runs.

    before = run(program, "@f", [3, 0.5, [1.0, 2.0]])
    hoist_loop_allocations(program)
    assert run(program, "@f", [3, 0.5, [1.0, 2.0]]).agrees_with(before)

It has its own definition of each op, and shares none with the analyses. A `RunRule` in a row teaches it another.
"""

from dfx.interpreter import _arithmetic, _buffers, _control, _enzyme  # noqa: F401 - they register their ops
from dfx.interpreter._machine import Observer, RunRule
from dfx.interpreter._memory import View
from dfx.interpreter._outcome import Outcome, Trap, Unsupported
from dfx.interpreter._running import run

__all__ = ["Observer", "Outcome", "RunRule", "Trap", "Unsupported", "View", "run"]
