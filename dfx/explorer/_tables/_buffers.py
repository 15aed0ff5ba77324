"""memref, affine, linalg, vector, bufferization and gpu."""

from __future__ import annotations

from dfx.explorer._flows import FlowKind
from dfx.explorer._semantics import Dialect, Role, Runs, Semantics, pairs, passes, yields
from dfx.explorer._tables._control import counted_loop

VIEW = Semantics(passes(FlowKind.VIEW, 0))
CAST = Semantics(passes(FlowKind.CAST, 0))

MEMREF = Dialect(
    "memref",
    {
        "memref.cast": CAST,
        "memref.memory_space_cast": CAST,
        "memref.assume_alignment": CAST,
        "memref.distinct_objects": Semantics(lambda op: pairs(op, 0, op.results, FlowKind.CAST)),
        "memref.subview": VIEW,
        "memref.view": VIEW,
        "memref.reinterpret_cast": VIEW,
        "memref.reshape": VIEW,
        "memref.expand_shape": VIEW,
        "memref.collapse_shape": VIEW,
        "memref.transpose": VIEW,
        "memref.extract_strided_metadata": VIEW,
        "memref.realloc": VIEW,  # it may grow the buffer in place
        "memref.extract_aligned_pointer_as_index": Semantics(role=Role.INDIRECT),
        "memref.global": Semantics(role=Role.GLOBAL),
        "memref.get_global": Semantics(role=Role.REFERENCE),
        "memref.alloca_scope": Semantics(yields("memref.alloca_scope.return"), Runs.ONCE),
        "memref.generic_atomic_rmw": Semantics(runs=Runs.LOOP),
    },
    others_are_plain=True,
)

AFFINE = Dialect(
    "affine",
    {
        "affine.for": Semantics(counted_loop, Runs.LOOP),
        "affine.if": Semantics(yields("affine.yield"), Runs.AT_MOST_ONCE),
        "affine.parallel": Semantics(runs=Runs.PARALLEL),  # its results are reductions, which are new values
    },
    others_are_plain=True,
)

LINALG = Dialect("linalg", {}, others_are_plain=True, others_run=Runs.PARALLEL)

VECTOR = Dialect("vector", {"vector.type_cast": VIEW, "vector.mask": Semantics(runs=Runs.ONCE)}, others_are_plain=True)

BUFFERIZATION = Dialect(
    "bufferization",
    {
        "bufferization.to_buffer": CAST,
        "bufferization.to_tensor": CAST,
        "bufferization.clone": VIEW,  # it is allowed to give its operand back
    },
    others_are_plain=True,
)

GPU = Dialect(
    "gpu",
    {
        "gpu.module": Semantics(runs=Runs.NEVER, role=Role.SYMBOL_TABLE),
        "gpu.func": Semantics(runs=Runs.NEVER, role=Role.FUNCTION),
        "gpu.return": Semantics(role=Role.RETURN),
        "gpu.launch": Semantics(runs=Runs.PARALLEL),
        "gpu.launch_func": Semantics(role=Role.INDIRECT),
        "gpu.all_reduce": Semantics(runs=Runs.PARALLEL),
    },
    others_are_plain=True,
)

DIALECTS = (MEMREF, AFFINE, LINALG, VECTOR, BUFFERIZATION, GPU)
