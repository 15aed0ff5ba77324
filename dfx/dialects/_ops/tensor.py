"""The tensor dialect. Its values are immutable, so a slice or a reshape is a new value and no view."""

from dfx.dialects._effects import undefined_if, valid_sizes
from dfx.dialects._expressions import applies
from dfx.dialects._flows import FlowKind, passes
from dfx.dialects._ops.memref import claims_more, dimension_effects, has_dynamic_extent, leading_sizes
from dfx.dialects._row import PARTIAL, PURE, Row, Runs, table

_IF_DYNAMIC = undefined_if(has_dynamic_extent)

TABLE = table(
    "tensor",
    ("from_elements rank yield", PURE),
    ("extract insert gather scatter reshape parallel_insert_slice", PARTIAL),
    ("bitcast collapse_shape concat expand_shape extract_slice insert_slice", Row(effects=_IF_DYNAMIC)),
    ("cast", Row(flows=passes(FlowKind.CAST, 0), effects=undefined_if(claims_more))),
    ("dim", Row(computes=applies("dim"), effects=dimension_effects)),
    ("empty", Row(effects=lambda op: valid_sizes(op.operands), size_operands=leading_sizes)),
    ("splat", Row(effects=lambda op: valid_sizes(op.operands[1:]))),
    ("generate pad", Row(runs=Runs.PARALLEL, effects=_IF_DYNAMIC)),
)
