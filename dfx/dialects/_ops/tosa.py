"""The tosa dialect. Its tensors are immutable, and an op whose requirements are not met is undefined."""

from __future__ import annotations

from collections.abc import Iterator

from dfx.dialects._control import one_of
from dfx.dialects._effects import ABORTS, Memory, reads, undefined_if, writes
from dfx.dialects._flows import Flow, FlowKind, pairs, passes, yields
from dfx.dialects._ops.stablehlo import WHILE, has_dynamic_shape
from dfx.dialects._row import PARTIAL, PURE, Role, Row, Runs, table
from dfx.ir import Op

_TOTAL = """
    argmax argmin bitwise_and bitwise_not bitwise_or bitwise_xor cast ceil clamp clz concat cos equal erf exp fft2d
    floor greater greater_equal log logical_and logical_not logical_or logical_xor max_pool2d maximum minimum
    reciprocal reduce_all reduce_any reduce_max reduce_min reduce_product reverse rfft2d rsqrt select sigmoid sin
    tanh transpose"""
_WITH_REQUIREMENTS = """
    abs add apply_scale arithmetic_right_shift avg_pool2d avg_pool2d_adaptive cast_from_block_scaled
    cast_to_block_scaled conv2d conv2d_block_scaled conv3d depthwise_conv2d gather intdiv logical_left_shift
    logical_right_shift matmul matmul_t matmul_t_block_scaled max_pool2d_adaptive mul negate pad pow reduce_sum rescale
    reshape reshape_block_scaled resize row_gather row_gather_block_scaled scatter slice sub table tile
    transpose_conv2d"""
"""They may overflow an integer, or take an index, a shift, a divisor or a shape that is out of range."""
_ON_SHAPES = """
    add_shape concat_shape dim div_ceil_shape div_floor_shape exp2_shape log2_ceil_shape log2_floor_shape max_shape
    min_shape mod_shape mul_shape slice_shape sub_shape"""


def _if_flows(op: Op) -> Iterator[Flow]:
    for region in op.regions:
        yield from pairs(op, 1, region[0].arguments)
    yield from yields("tosa.yield")(op)


TABLE = table(
    "tosa",
    (_TOTAL, Row(effects=undefined_if(has_dynamic_shape))),
    (_WITH_REQUIREMENTS, PARTIAL),
    (_ON_SHAPES, PARTIAL),
    ("const const_shape", Row(constant="values", effects=())),
    ("identity", Row(flows=passes(FlowKind.CAST, 0), effects=())),
    ("assert_equal_shape", Row(effects=ABORTS)),
    ("cond_if", Row(flows=_if_flows, runs=Runs.AT_MOST_ONCE, region_edges=lambda op: one_of([None, None]), effects=())),
    ("while_loop", WHILE),
    ("yield variable", PURE),
    ("variable_read", Row(role=Role.INDIRECT, effects=[reads(Memory.REACHABLE)])),
    ("variable_write", Row(role=Role.INDIRECT, effects=[writes(Memory.REACHABLE)])),
    ("custom", Row(role=Role.INDIRECT)),
)
