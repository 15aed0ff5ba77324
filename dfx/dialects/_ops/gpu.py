"""The gpu dialect. An op that gives a token is asynchronous, which the analyses see from the token's type."""

from __future__ import annotations

import re
from collections.abc import Callable

from dfx.dialects._effects import (
    FENCE,
    Effect,
    Effects,
    Hazard,
    Memory,
    allocates,
    frees,
    is_memref,
    reads,
    reads_through,
    valid_sizes,
    writes,
    writes_through,
)
from dfx.dialects._expressions import Apply, Expression, group
from dfx.dialects._row import (
    ANY_EFFECT,
    FUNCTION,
    PARTIAL,
    PURE,
    RETURN,
    SYMBOL_TABLE,
    UNKNOWN,
    Role,
    Row,
    Runs,
    table,
)
from dfx.ir import Op, Value

_SPARSE_LIBRARY = """
    create_2to4_spmat create_bsr create_coo create_coo_aos create_csc create_csr create_dn_tensor destroy_dn_tensor
    destroy_sp_mat sddmm sddmm_buffer_size set_csr_pointers spgemm_copy spgemm_create_descr spgemm_destroy_descr
    spgemm_work_estimation_or_compute spmat_get_size spmm spmm_buffer_size spmv spmv_buffer_size"""
_MOST_IN_A_DIMENSION = (1 << 32) - 1
_GRID, _BLOCK = 1, 4  # the first of the three operand groups of a launch that give each size
_ON_DEVICE = reads(Memory.DEVICE)
_CONVERGENT: list[Effect] = [writes(Memory.INACCESSIBLE), Hazard.MAY_BE_UNDEFINED]
"""Of an op that exchanges values with the other threads that run it, and so must run with the same ones."""


def _size(op: Op, first_group: int | None) -> Expression:
    """How many there are of what `op` numbers or counts, as far as its kernel says."""
    most = op.attribute("upper_bound", _MOST_IN_A_DIMENSION)
    kernel = next((outer for outer in op.ancestors if outer.name == "gpu.launch" or outer is op.function), None)
    if kernel and first_group:
        axis = "xyz".index(re.findall(r"\b[xyz]\b", str(op.attribute("dimension")))[0])
        if kernel.name == "gpu.launch":
            return Apply("minui", group(kernel, first_group + axis)[0], most)
        name = "known_grid_size" if first_group == _GRID else "known_block_size"
        known = kernel.attribute(name) or kernel.attribute(f"gpu.{name}")
        if isinstance(known, tuple) and len(known) == 3:
            return int(known[axis])
    return Apply("between", 1, most)


def _below(size: Expression) -> Expression:
    return Apply("between", 0, Apply("subi", size, 1))


def _count(first_group: int | None = None) -> Row:
    return Row(computes=lambda op: {op.result: _size(op, first_group)}, effects=())


def _id(first_group: int | None = None) -> Row:
    return Row(computes=lambda op: {op.result: _below(_size(op, first_group))}, effects=())


def _global_id(op: Op) -> dict[Value, Expression]:
    bound = op.attribute("upper_bound")
    return {op.result: _below(bound)} if bound else {}


def _launch_arguments(op: Op) -> dict[Value, Expression]:
    """Its body takes the numbers of its block and of its thread, and then the six sizes."""
    sizes = [group(op, number)[0] for number in range(_GRID, _BLOCK + 3)]
    return dict(zip(op.regions[0][0].arguments, [*map(_below, sizes), *sizes], strict=False))


def _buffers(op: Op) -> list[Value]:
    return [operand for operand in op.operands if is_memref(operand)]


def _after_tokens(effects: Callable[[Op], list[Effect]]) -> Effects:
    """An op that is given tokens first waits for the ops that made them, and so completes their writes."""
    return lambda op: [*effects(op), *(FENCE if op.operands and op.operand(0).type.text == "!gpu.async.token" else ())]


def _copy(op: Op) -> list[Effect]:
    target, source = _buffers(op)
    return [writes(target), reads(source)]


def _allocation(op: Op) -> list[Effect]:
    return [allocates(), _ON_DEVICE, *valid_sizes((*group(op, 1), *group(op, 2)))]


TABLE = table(
    "gpu",
    ("module", SYMBOL_TABLE),
    ("func", FUNCTION),
    ("return", RETURN),
    ("terminator yield binary dynamic_shared_memory", PURE),
    (
        "launch",
        Row(
            runs=Runs.PARALLEL,
            computes=_launch_arguments,
            effects=_after_tokens(lambda op: [_ON_DEVICE, Hazard.MAY_BE_UNDEFINED]),
            is_allocation_scope=True,
        ),
    ),
    ("launch_func", Row(role=Role.INDIRECT, effects=[_ON_DEVICE, *FENCE, Hazard.MAY_ABORT, Hazard.MAY_NOT_TERMINATE])),
    ("thread_id", _id(_BLOCK)),
    ("block_id", _id(_GRID)),
    ("cluster_id cluster_block_id lane_id subgroup_id", _id()),
    ("global_id", Row(computes=_global_id, effects=())),
    ("block_dim", _count(_BLOCK)),
    ("grid_dim", _count(_GRID)),
    ("cluster_dim cluster_dim_blocks num_subgroups subgroup_size", _count()),
    ("alloc", Row(effects=_after_tokens(_allocation), size_operands=lambda op: op.segment(1))),
    ("dealloc", Row(effects=_after_tokens(lambda op: [frees(-1)]), captures=())),
    ("memcpy", Row(effects=_after_tokens(_copy), captures=())),
    (
        "memset",
        Row(
            effects=_after_tokens(lambda op: [writes(-2)]), captures=lambda op, operand: operand == len(op.operands) - 1
        ),
    ),
    ("set_default_device", Row(effects=[writes(Memory.DEVICE), Hazard.MAY_BE_UNDEFINED])),
    ("printf", Row(effects=[writes(Memory.REACHABLE)])),
    # A barrier or a wait completes other threads' writes, also to memory that was never captured.
    ("barrier wait initialize_named_barrier host_register host_unregister", ANY_EFFECT),
    (_SPARSE_LIBRARY, ANY_EFFECT),
    ("all_reduce", Row(runs=Runs.PARALLEL)),
    ("ballot rotate shuffle subgroup_broadcast subgroup_reduce subgroup_mma_compute", Row(effects=_CONVERGENT)),
    ("subgroup_mma_load_matrix", Row(effects=[reads_through(0), *_CONVERGENT], captures=())),
    ("subgroup_mma_store_matrix", Row(effects=[writes_through(1), *_CONVERGENT], captures=())),
    ("subgroup_mma_constant_matrix subgroup_mma_elementwise", PURE),
    ("subgroup_mma_extract_thread_local subgroup_mma_insert_thread_local", PARTIAL),
    ("warp_execute_on_lane_0", UNKNOWN),
)
