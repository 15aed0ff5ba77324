"""The memref dialect."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from dfx.dialects._effects import (
    FENCE,
    UNDEFINED,
    Effect,
    Effects,
    Hazard,
    Unless,
    allocates,
    frees,
    reads,
    undefined_if,
    valid_sizes,
    writes,
)
from dfx.dialects._expressions import Apply, Expression, applies, chain, group, mixed
from dfx.dialects._flows import FlowKind, each_to_its_result, passes, yields
from dfx.dialects._row import ANY_EFFECT, PURE, Role, Row, Runs, table
from dfx.dialects._views import Collapse, Offset, Slice, Strided, View, unchanged
from dfx.ir import Op, Type, Value


def leading_sizes(op: Op) -> range:
    """The size operands of an op that takes them first."""
    return range((op.result.type.shape or ()).count(None))


def dimension_effects(op: Op) -> Sequence[Effect]:
    """Asking for the size of an axis that does not exist is undefined."""
    shape = op.operand(0).type.shape
    return [Unless(Apply("ult", op.operand(1), len(shape)))] if shape else UNDEFINED


def has_dynamic_extent(op: Op) -> bool:
    """Whether the verifier cannot have checked that a view, a slice or a reshape of it fits its source."""
    values = (*op.operands, *op.results)
    return any(value.type.text == "index" or value.type.shape is None or None in value.type.shape for value in values)


def claims_more(op: Op) -> bool:
    """Whether a cast gives a type that states a rank, size, offset or stride that its operand may not have."""
    old, new = op.operand(0).type, op.result.type
    if new.shape is None or old.shape is None:
        return new.shape is not None
    return any(had is None and has is not None for had, has in zip(_numbers(old), _numbers(new), strict=False))


def _numbers(shaped: Type) -> tuple[int | None, ...]:
    offset, strides = shaped.strided_layout or (0, ())
    return (*(shaped.shape or ()), offset, *strides)


def _allocation(*, automatic: bool) -> Row:
    made = allocates(automatic=automatic)
    return Row(
        effects=lambda op: [made, *valid_sizes(op.operands)] if op.operands else [made], size_operands=leading_sizes
    )


def _reallocation(op: Op) -> list[Effect]:
    return [allocates(), frees(0), reads(0), writes(op.result)]


def _offsets_sizes_strides(op: Op) -> list[list[int | Value]]:
    names = ("static_offsets", "static_sizes", "static_strides")
    return [mixed(op.attribute(name), group(op, number)) for number, name in enumerate(names, 1)]


def _subview(op: Op, result: Value) -> View | None:
    offsets, sizes, steps = _offsets_sizes_strides(op)
    shape, axes = list(result.type.shape or ()), []
    for axis, (size, step) in enumerate(zip(sizes, steps, strict=True)):
        if shape and shape[0] == (size if isinstance(size, int) else None):  # the others are dropped unit axes
            axes.append((axis, size, step))
            del shape[0]
        elif size != 1:
            return None
    return None if shape else Slice(op.operand(0), offsets, axes)


def _reinterpreted(op: Op, result: Value) -> View:
    (offset,), sizes, strides = _offsets_sizes_strides(op)
    return Strided(op.operand(0), offset, sizes, strides)


def _transposed(op: Op, result: Value) -> View:
    order = re.findall(r"d(\d+)", str(op.attribute("permutation")).partition("->")[2])
    return Slice(op.operand(0), [0] * len(order), [(int(axis), None, 1) for axis in order])


def _expanded(op: Op, result: Value) -> View:
    sizes, groups = mixed(op.attribute("static_output_shape"), op.operands[1:]), op.attribute("reassociation")
    if not groups:  # a single element gains unit axes
        return Offset(op.operand(0), from_base=True)
    axes: list[tuple[int, Expression | None, Expression]] = [
        (source, sizes[axis], chain("muli", sizes[axis + 1 : members[-1] + 1], 1))
        for source, members in enumerate(groups)
        for axis in members
    ]
    return Slice(op.operand(0), [0] * len(groups), axes)


def _from_base(op: Op, result: Value) -> View:
    return Offset(op.operand(0), from_base=True)


def _metadata(op: Op) -> dict[Value, Expression]:
    """After the base buffer and the offset come the sizes."""
    sizes = op.results[2 : 2 + len(op.operand(0).type.shape or ())]
    return {size: Apply("dim", op.operand(0), axis) for axis, size in enumerate(sizes)}


def _view(view: Callable[[Op, Value], View | None], effects: Effects = ()) -> Row:
    return Row(flows=passes(FlowKind.VIEW, 0), view=view, effects=effects, captures=())


_IF_DYNAMIC = undefined_if(has_dynamic_extent)
_CAST = Row(flows=passes(FlowKind.CAST, 0), view=unchanged, effects=())
_UPDATE = [reads(0), writes(0)]
PREFETCH = Row(effects=(), captures=())
DMA_WAIT = Row(effects=[*_UPDATE, *FENCE, Hazard.MAY_NOT_TERMINATE], captures=())
"""The transfer that it waits for has written its target only now. Starting that transfer captured the buffers."""

TABLE = table(
    "memref",
    ("alloc", _allocation(automatic=False)),
    ("alloca", _allocation(automatic=True)),
    ("realloc", Row(flows=passes(FlowKind.VIEW, 0), effects=_reallocation)),  # it may grow the buffer in place
    ("dealloc", Row(effects=[frees(0)], captures=())),
    ("load", Row(effects=[reads(0)], captures=())),
    ("store", Row(effects=[writes(1)], captures=[0])),
    ("copy", Row(effects=[reads(0), writes(1)], captures=())),
    ("atomic_rmw", Row(effects=[reads(1), writes(1)], captures=())),
    # It tries again only when another thread has got further, so it ends.
    ("generic_atomic_rmw", Row(runs=Runs.PARALLEL, effects=_UPDATE, captures=())),
    ("prefetch", PREFETCH),
    ("dma_start", ANY_EFFECT),
    ("dma_wait", DMA_WAIT),
    ("cast", replace(_CAST, effects=undefined_if(claims_more))),
    ("memory_space_cast assume_alignment", _CAST),
    ("distinct_objects", replace(_CAST, flows=each_to_its_result(FlowKind.CAST), has_distinct_results=True)),
    ("subview", _view(_subview, _IF_DYNAMIC)),
    ("view", _view(lambda op, result: Offset(op.operand(0), op.operand(1)))),
    ("reinterpret_cast", _view(_reinterpreted)),
    ("reshape", _view(_from_base, [reads(1)])),
    ("expand_shape", _view(_expanded, _IF_DYNAMIC)),
    ("collapse_shape", _view(lambda op, result: Collapse(op.operand(0), op.attribute("reassociation")), _IF_DYNAMIC)),
    ("transpose", _view(_transposed)),
    ("extract_strided_metadata", replace(_view(_from_base), computes=_metadata)),
    ("extract_aligned_pointer_as_index", Row(role=Role.INDIRECT, computes=applies("address"), effects=())),
    ("dim", Row(computes=applies("dim"), effects=dimension_effects, captures=())),
    ("rank", Row(effects=(), captures=())),
    ("global", Row(role=Role.GLOBAL, effects=())),
    ("get_global", Row(role=Role.REFERENCE, symbol="name", effects=())),
    (
        "alloca_scope",
        Row(flows=yields("memref.alloca_scope.return"), runs=Runs.ONCE, effects=(), is_allocation_scope=True),
    ),
    ("alloca_scope.return atomic_yield", PURE),
)
