"""The stablehlo dialect. Its tensors are immutable, and an index that is out of bounds is clamped."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from dfx.dialects._control import RegionEdge, one_of
from dfx.dialects._effects import UNDEFINED, Effect, Hazard, Memory, undefined_if, writes
from dfx.dialects._flows import Flow, FlowKind, each_to_its_result, pairs, yields
from dfx.dialects._row import ANY_EFFECT, PARTIAL, PURE, UNKNOWN, Role, Row, Runs, table
from dfx.ir import Op

_VALUES = """
    abs add and atan2 batch_norm_grad batch_norm_inference batch_norm_training bitcast_convert broadcast
    broadcast_in_dim cbrt ceil cholesky clamp compare complex concatenate convert convolution cosine count_leading_zeros
    dot dot_general dynamic_slice dynamic_update_slice einsum exp2 exponential exponential_minus_one fft floor fma
    gather get_dimension_size imag iota is_finite log log2 log_plus_one logistic maximum minimum multiply negate not or
    pad popcnt power real reduce_precision reshape reverse rng_bit_generator round_nearest_afz round_nearest_even rsqrt
    select shift_left shift_right_arithmetic shift_right_logical sign sine slice sqrt subtract tan tanh
    torch_index_select transpose triangular_solve unary_einsum uniform_dequantize uniform_quantize xor"""
_SHAPED_BY_AN_OPERAND = """
    dynamic_broadcast_in_dim dynamic_conv dynamic_gather dynamic_iota dynamic_pad dynamic_reshape real_dynamic_slice
    set_dimension_size"""
_COMMUNICATES: list[Effect] = [writes(Memory.INACCESSIBLE), Hazard.MAY_NOT_TERMINATE, Hazard.MAY_BE_UNDEFINED]
"""Of an op that waits for other processes, which must all run theirs in the same order."""


def has_dynamic_shape(op: Op) -> bool:
    """Only static shapes are verified to agree."""
    types = (value.type for value in (*op.operands, *op.results) if value.type.element)
    return any(type.shape is None or None in type.shape for type in types)


def _division(op: Op) -> Sequence[Effect]:
    """What an integer division by zero does is left to the implementation, and IREE's traps."""
    element = op.result.type.element
    is_float = element and element.text.startswith(("f", "bf", "complex"))
    return () if is_float and not has_dynamic_shape(op) else UNDEFINED


def _custom_call(op: Op) -> Sequence[Effect] | None:
    """Without `has_side_effect` it only computes its results, unless it is given buffers or functions to call."""
    on_tensors = all(value.type.text.startswith("tensor<") for value in (*op.operands, *op.results))
    is_pure = on_tensors and not op.attribute("has_side_effect") and not op.attribute("called_computations")
    return UNDEFINED if is_pure else None


def _while_flows(op: Op) -> Iterator[Flow]:
    condition, body = op.regions[0][0], op.regions[1][0]
    for targets in (condition.arguments, body.arguments, op.results):
        yield from pairs(op, 0, targets)
        yield from pairs(body.ops[-1], 0, targets)


def _while_edges(op: Op) -> list[RegionEdge]:
    return [RegionEdge(None, 0), RegionEdge(0, 1), RegionEdge(0, None), RegionEdge(1, 0)]


WHILE = Row(flows=_while_flows, runs=Runs.LOOP, region_edges=_while_edges, effects=())
"""A loop whose first region gives only the condition, and whose second gives the next carried values."""
_IF_DYNAMIC = undefined_if(has_dynamic_shape)

TABLE = table(
    "stablehlo",
    (_VALUES, Row(effects=_IF_DYNAMIC)),
    (_SHAPED_BY_AN_OPERAND, PARTIAL),
    ("divide remainder", Row(effects=_division)),
    ("constant", Row(constant="value", effects=())),
    ("return after_all create_token partition_id replica_id", PURE),
    ("map reduce reduce_window scatter select_and_scatter sort", Row(runs=Runs.PARALLEL, effects=_IF_DYNAMIC)),
    ("while", WHILE),
    (
        "if case",
        Row(
            flows=yields("stablehlo.return"),
            runs=Runs.AT_MOST_ONCE,
            region_edges=lambda op: one_of([None] * len(op.regions)),
            effects=(),
        ),
    ),
    ("optimization_barrier", Row(flows=each_to_its_result(FlowKind.TIE), effects=())),
    ("tuple get_tuple_element", Row(role=Role.INDIRECT, effects=())),
    ("custom_call", Row(role=Role.INDIRECT, effects=_custom_call)),
    ("composite", Row(role=Role.INDIRECT)),
    ("rng", Row(effects=[writes(Memory.INACCESSIBLE), Hazard.MAY_BE_UNDEFINED])),
    ("all_gather all_to_all collective_broadcast collective_permute", Row(effects=_COMMUNICATES)),
    ("all_reduce collective_reduce reduce_scatter", Row(runs=Runs.PARALLEL, effects=_COMMUNICATES)),
    ("infeed outfeed recv send async_done", ANY_EFFECT),
    ("async_start", UNKNOWN),
)
