"""An IREE compile, split around usage refinement.

    lower("model.mlir", "lowered.mlir")                      # stop just before the refinement
    compile_model("model.mlir", "model.vmfb", refine_usage)  # go all the way, with this one in place of IREE's

IREE has no supported stop there, so iree-compile runs up to the stream phase and from its end, and iree-opt runs
the passes of that phase.
"""

from dfx.pipeline._flags import FlagError
from dfx.pipeline._phases import require_stream_phase
from dfx.pipeline._resume import after_elision
from dfx.pipeline._split import Edits, compile_model, compile_with_edits, lower
from dfx.pipeline._tools import CompileError

__all__ = [
    "CompileError",
    "Edits",
    "FlagError",
    "after_elision",
    "compile_model",
    "compile_with_edits",
    "lower",
    "require_stream_phase",
]
