"""The linalg dialect. Each op takes memrefs, which it reads and writes, or tensors, which give new values."""

from __future__ import annotations

from collections.abc import Iterator

from dfx.dialects._effects import Effect, Hazard, is_memref, reads, writes
from dfx.dialects._expressions import Apply
from dfx.dialects._row import PURE, Row, Runs, table
from dfx.ir import Op

_WITH_A_BODY = """
    batch_matmul batch_matvec batch_mmt4d batch_reduce_matmul batch_vecmat broadcast contract conv_1d conv_1d_ncw_fcw
    conv_1d_nwc_wcf conv_2d conv_2d_nchw_fchw conv_2d_nchw_fchw_q conv_2d_ngchw_fgchw conv_2d_ngchw_gfchw
    conv_2d_ngchw_gfchw_q conv_2d_nhwc_fhwc conv_2d_nhwc_fhwc_q conv_2d_nhwc_hwcf conv_2d_nhwc_hwcf_q
    conv_2d_nhwgc_gfhwc conv_2d_nhwgc_gfhwc_q conv_3d conv_3d_ncdhw_fcdhw conv_3d_ndhwc_dhwcf conv_3d_ndhwc_dhwcf_q copy
    depthwise_conv_1d_ncw_cw depthwise_conv_1d_nwc_wc depthwise_conv_1d_nwc_wcm depthwise_conv_2d_nchw_chw
    depthwise_conv_2d_nhwc_hwc depthwise_conv_2d_nhwc_hwc_q depthwise_conv_2d_nhwc_hwcm depthwise_conv_2d_nhwc_hwcm_q
    depthwise_conv_3d_ncdhw_cdhw depthwise_conv_3d_ndhwc_dhwc depthwise_conv_3d_ndhwc_dhwcm dot elementwise fill
    fill_rng_2d generic map matmul matvec mmt4d pooling_nchw_max pooling_nchw_sum pooling_ncw_max pooling_ncw_sum
    pooling_ndhwc_max pooling_ndhwc_min pooling_ndhwc_sum pooling_nhwc_max pooling_nhwc_max_unsigned pooling_nhwc_min
    pooling_nhwc_min_unsigned pooling_nhwc_sum pooling_nwc_max pooling_nwc_max_unsigned pooling_nwc_min
    pooling_nwc_min_unsigned pooling_nwc_sum quantized_batch_matmul quantized_matmul reduce scaled_contract transpose
    vecmat"""
_UNTIL_IREE_3_12 = """
    abs add ceil div div_unsigned erf exp floor log max min mul negf powf reciprocal round rsqrt select sqrt square sub
    tanh"""


def _mismatched_shapes(op: Op) -> Iterator[Effect]:
    """Only static shapes are verified to agree."""
    if any(operand.type.element and None in (operand.type.shape or (None,)) for operand in op.operands):
        yield Hazard.MAY_BE_UNDEFINED


def _as_declared(op: Op) -> Iterator[Effect]:
    """MLIR declares a write of each output, and a read of each operand that the body uses."""
    for kind, buffer in op.declared_effects or ():
        if buffer:
            yield reads(buffer) if kind == "read" else writes(buffer)
    yield from _mismatched_shapes(op)


def _source_to_destination(op: Op) -> list[Effect]:
    on_buffers = [reads(0), reads(1), writes(1)] if any(map(is_memref, op.operands[:2])) else []
    return [*on_buffers, Hazard.MAY_BE_UNDEFINED]


def _captures(op: Op, operand: int) -> bool:
    """A pointer is kept only if it is an element: one that fills the output, or reaches the body as it is."""
    return not is_memref(op.operand(operand)) or (op.name, operand) == ("linalg.fill", 0)


TABLE = table(
    "linalg",
    (_WITH_A_BODY + _UNTIL_IREE_3_12, Row(runs=Runs.PARALLEL, effects=_as_declared, captures=_captures)),
    (
        "softmax pack unpack winograd_filter_transform winograd_input_transform winograd_output_transform",
        Row(effects=_source_to_destination, captures=_captures),
    ),
    ("index", Row(computes=lambda op: {op.result: Apply("between", 0, (1 << op.index_width - 1) - 2)}, effects=())),
    ("yield", PURE),
)._replace(others_run=Runs.PARALLEL)
