"""IREE's extensions of linalg. As there, an op takes memrefs, which it reads and writes, or tensors."""

from __future__ import annotations

from collections.abc import Iterator

from dfx.dialects._effects import Effect, Hazard, is_memref, reads, writes
from dfx.dialects._row import PURE, Row, Runs, table
from dfx.ir import Op

_STRUCTURED = """
    arg_compare attention custom_op dequantize_affine exp_reduction fft gather group_matmul group_mmt4d im2col map_load
    map_store online_attention quantize_affine scan scatter sort topk topk_v2 winograd.filter_transform
    winograd.input_transform winograd.output_transform"""


def _effects(op: Op) -> Iterator[Effect]:
    """Any buffer may be read, and MLIR declares which are written. No index is checked against its bounds."""
    yield from map(reads, filter(is_memref, op.operands))
    yield from (writes(buffer) for kind, buffer in op.declared_effects or () if kind == "write" and buffer)
    yield Hazard.MAY_BE_UNDEFINED


TABLE = table(
    "iree_linalg_ext",
    (_STRUCTURED, Row(runs=Runs.PARALLEL, effects=_effects, captures=lambda op, n: not is_memref(op.operand(n)))),
    ("index yield", PURE),
)
