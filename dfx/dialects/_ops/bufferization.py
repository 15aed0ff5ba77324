"""The bufferization dialect."""

from __future__ import annotations

from dfx.dialects._effects import Effect, Memory, allocates, frees, is_memref, reads, writes
from dfx.dialects._flows import FlowKind, passes
from dfx.dialects._row import ANY_EFFECT, PARTIAL, Row, table
from dfx.ir import Op


def _clone(op: Op) -> list[Effect]:
    return [allocates(), reads(0), writes(op.result)]


TABLE = table(
    "bufferization",
    ("alloc_tensor", PARTIAL),
    ("dealloc_tensor", ANY_EFFECT),
    ("to_buffer", Row(flows=passes(FlowKind.CAST, 0), effects=())),
    ("to_tensor", Row(flows=passes(FlowKind.CAST, 0), effects=[reads(0)])),
    ("clone", Row(flows=passes(FlowKind.VIEW, 0), effects=_clone)),  # it is allowed to give its operand back
    ("dealloc", Row(effects=lambda op: [frees(index) for index in op.segment(0)], captures=())),
    (
        "materialize_in_destination",  # a tensor that it writes into may be any buffer under another name
        Row(effects=lambda op: [writes(1 if is_memref(op.operand(1)) else Memory.ANY)], captures=()),
    ),
)
