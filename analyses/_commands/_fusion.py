"""Where a kernel reads the result of a reduction in two different ways.

The workgroups of a dispatch each compute one tile of the reduction, and then the same tile of its readers. A reader
that takes the result through two indexing maps, as `s[:, None] + s[None, :]` does, also needs the tiles of other
workgroups. IREE fuses such a reader all the same, and its results are then wrong.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from analyses._commands._kernels import GENERIC, Kernel
from dfx.ir import Op, Value

_Axes = tuple[object, ...]
"""For each axis of a reduction's result, the axis or the loop that it has become; None once it is reduced away."""


def misfused_reductions(kernel: Kernel) -> Iterator[Op]:
    ops = kernel.function.regions[0][0].ops
    for op in ops:
        if is_reduction(op) and any(_is_read_in_two_ways(result, ops) for result in op.results if result.uses):
            yield op


def is_reduction(op: Op) -> bool:
    """Whether IREE may make it the root of a dispatch: a reduction, a contraction, a softmax and the like."""
    if op.name == GENERIC:
        return "reduction" in str(op.attributes["iterator_types"])
    is_structured = op.dialect in ("linalg", "iree_linalg_ext") and op.name != "linalg.fill"
    return is_structured and any(result.type.shape for result in op.results)


def _is_read_in_two_ways(source: Value, ops: Sequence[Op]) -> bool:
    axes: dict[Value, _Axes] = {source: tuple(range(len(source.type.shape or ())))}
    for op in ops:
        if op.name != GENERIC or not any(operand in axes for operand in op.operands):
            continue
        maps = [_results_of(each) for each in op.attributes["indexing_maps"].parts or ()]
        readings = {
            tuple(indices[axis] if isinstance(axis, int) else None for axis in axes[operand])
            for operand, indices in zip(op.operands, maps, strict=True)
            if operand in axes
        }
        if len(readings) > 1:
            return True
        (loops,) = readings
        for result, indices in zip(op.results, maps[len(op.segment(0)) :], strict=False):
            axes[result] = tuple(indices.index(loop) if loop in indices else None for loop in loops)
    return False


def _results_of(affine_map: object) -> list[object]:
    """Such as `["d1", "d0"]`."""
    return list(re.findall(r"[^,\s][^,]*", str(affine_map).partition("-> (")[2].removesuffix(")>")))
