"""IREE's tools, their flags, the passes of the stream phase, and how far through those a program is.

    require_stream_phase(program)  # refuses a model, with advice
    after_elision(program)         # the ops that IREE's own copy elision leaves

It knows no analysis and no rewrite. `dfx.pipeline` puts the passes and dfx's rewrites together.
"""

from dfx.toolchain._elision import after_elision
from dfx.toolchain._phases import require_stream_phase
from dfx.toolchain._tools import CompileError

__all__ = ["CompileError", "after_elision", "require_stream_phase"]
