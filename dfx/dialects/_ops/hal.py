"""IREE's hal dialect, as far as it stands beside stream ops: at the edge of a public function."""

from __future__ import annotations

from dfx.dialects._effects import ABORTS, FENCE, Hazard, reads, writes
from dfx.dialects._flows import FlowKind, passes
from dfx.dialects._row import ANY_EFFECT, PARTIAL, PURE, Row, table
from dfx.dialects._views import unchanged

TABLE = table(
    "hal",
    ("buffer_usage memory_type element_type encoding_type devices.count devices.get", PURE),
    ("buffer.length buffer_view.rank buffer_view.element_type buffer_view.encoding_type", PURE),
    ("buffer_view.dim", PARTIAL),
    ("buffer.assert buffer_view.assert", Row(effects=ABORTS)),
    ("buffer.subspan buffer_view.create", Row(flows=passes(FlowKind.VIEW, 0), effects=ABORTS)),
    ("buffer_view.buffer", Row(flows=passes(FlowKind.VIEW, 0), view=unchanged, effects=ABORTS)),
    ("buffer.load", Row(effects=[reads(0)])),
    ("buffer.store", Row(effects=[writes(1)])),
    ("fence.await", Row(effects=[*FENCE, Hazard.MAY_NOT_TERMINATE])),
    ("fence.create fence.fail fence.join fence.query fence.signal", ANY_EFFECT),
    others_are_plain=False,
)
