"""Tests of a rewrite, an analysis or a compile against runs. Each gives how much it tried, or raises ValidationError.

    validate_rewrite(program, hoist_loop_allocations)  # runs the public functions before and after
    validate_analysis(facts, IntegerRange)             # its laws and its order, and its claims in runs

Scalars, memrefs and control flow run in `dfx.interpreter`, and tensors and streams on IREE's runtime. These are tests
on chosen inputs, and no proof.
"""

from dfx.validation._claims import validate_analysis
from dfx.validation._coverage import ValidationError
from dfx.validation._rewrites import validate_rewrite

__all__ = ["ValidationError", "validate_analysis", "validate_rewrite"]
