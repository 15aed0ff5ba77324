"""Whole models on a device: what they need and copy, and a compile that makes that less.

    print(dfx.device.memory(jax.jit(step).lower(weights, cache, token)))
    dfx.device.compile("model.mlir", "model.vmfb", donate=[1])

Both run IREE's passes through `dfx.pipeline`, and between them read `analyses.footprint` or apply the `rewrites`.
"""

from dfx._siblings import refuse_a_clash

refuse_a_clash()

from dfx.device._budget import BudgetError  # noqa: E402
from dfx.device._compile import compile  # noqa: E402
from dfx.device._memory import memory  # noqa: E402
from dfx.device._report import MemoryReport  # noqa: E402

__all__ = ["BudgetError", "MemoryReport", "compile", "memory"]
