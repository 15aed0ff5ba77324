"""A compile: IREE's passes, with dfx's rewrites between them.

    lower("model.mlir", "lowered.mlir")                      # stop just before usage is refined
    compile_model("model.mlir", "model.vmfb", refine_usage)  # go all the way, with a refinement of your own

`_stages` lists the stages, `_front_end` takes a model to the first of them, and `_driver` runs them. IREE has no
supported stop within its stream phase, so iree-compile runs up to that phase and from its end, and iree-opt runs its
passes.
"""

from dfx._siblings import refuse_a_clash

refuse_a_clash()

from dfx.pipeline._compile import Edits, compile_model, compile_with_edits, lower  # noqa: E402
from dfx.toolchain._flags import FlagError  # noqa: E402
from dfx.toolchain._tools import CompileError  # noqa: E402

__all__ = ["CompileError", "Edits", "FlagError", "compile_model", "compile_with_edits", "lower"]
