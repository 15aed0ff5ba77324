"""The vector dialect. Its loads and stores take a memref or a tensor."""

from __future__ import annotations

from dfx.dialects._effects import (
    UNDEFINED,
    AccessKind,
    Effect,
    Memory,
    MemoryEffect,
    is_memref,
    undefined_if,
    writes,
)
from dfx.dialects._flows import FlowKind, passes
from dfx.dialects._row import PURE, Row, Runs, table
from dfx.dialects._views import Offset
from dfx.ir import Op

_TOTAL = """
    bitcast broadcast constant_mask contract create_mask deinterleave extract_strided_slice fma from_elements
    insert_strided_slice interleave multi_reduction outerproduct reduction scan shape_cast shuffle step to_elements
    transpose vscale yield"""


def _access(kind: AccessKind, base: int, *, may_exceed_view: bool = True) -> Row:
    on_memref: list[Effect] = [MemoryEffect(kind, base, may_exceed_view)]
    return Row(
        effects=lambda op: on_memref if is_memref(op.operand(base)) else UNDEFINED,
        captures=lambda op, operand: operand != base,
    )


def _has_dynamic_position(op: Op) -> bool:
    return len(op.operands) > (2 if op.name == "vector.insert" else 1)


TABLE = table(
    "vector",
    (_TOTAL, PURE),
    ("extract insert", Row(effects=undefined_if(_has_dynamic_position))),
    ("scalable.extract scalable.insert", Row(effects=UNDEFINED)),  # the position may lie past the vector's end
    ("load maskedload expandload gather", _access(AccessKind.READ, 0)),
    ("maskedstore compressstore scatter", _access(AccessKind.WRITE, 0)),
    ("store", _access(AccessKind.WRITE, 1)),
    ("transfer_read", _access(AccessKind.READ, 0, may_exceed_view=False)),
    ("transfer_write", _access(AccessKind.WRITE, 1, may_exceed_view=False)),
    (
        "type_cast",
        Row(flows=passes(FlowKind.VIEW, 0), view=lambda op, _: Offset(op.operand(0), from_base=True), effects=()),
    ),
    ("mask", Row(runs=Runs.ONCE, effects=())),
    ("print", Row(effects=[writes(Memory.REACHABLE)])),
)
