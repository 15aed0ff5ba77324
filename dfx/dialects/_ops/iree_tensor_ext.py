"""IREE's extensions of the tensor dialect, with which a kernel loads and stores its bindings."""

from dfx.dialects._effects import UNDEFINED, reads, writes
from dfx.dialects._expressions import applies
from dfx.dialects._flows import FlowKind, passes
from dfx.dialects._row import PURE, Row, table

TABLE = table(
    "iree_tensor_ext",
    ("bitcast compute_barrier.end compute_barrier.start", Row(flows=passes(FlowKind.TIE, 0), effects=UNDEFINED)),
    ("cast_to_ragged_shape linearize_ragged_dims", Row(flows=passes(FlowKind.VIEW, 0), effects=UNDEFINED)),
    ("dispatch.tensor.load", Row(effects=[reads(0)])),
    ("dispatch.tensor.store", Row(effects=[writes(1)])),
    ("dispatch.workload.ordinal", Row(computes=applies("extsi"), effects=())),  # its operand, unchanged
    ("dispatch.workgroup_count_from_slice dispatch.workgroup_count_split_reduction_modifier", PURE),
)
