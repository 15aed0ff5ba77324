"""Where a kernel reads the result of a reduction in two different ways.

The workgroups of a dispatch each compute one tile of the reduction, and then the same tile of its readers. A reader
that takes the result through two indexing maps, as `s[:, None] + s[None, :]` does, also needs the tiles of other
workgroups. IREE fuses such a reader all the same, and its results are then wrong.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from analyses._commands._kernels import GENERIC
from dfx.graphs import reachable
from dfx.ir import Op, Value

_RESHAPES = ("tensor.cast", "tensor.collapse_shape", "tensor.expand_shape")
_Axes = tuple[object, ...]
"""For each axis of a reduction's result, the number of the axis that it has become, or else what hides that."""


def misfused_reductions(ops: Iterable[Op]) -> Iterator[Op]:
    """Those of the ops of a kernel that IREE gets wrong. Among ops that it has yet to fuse, those that it may."""
    return (op for op in ops if _is_reduction(op) and any(map(_is_read_in_two_ways, op.results)))


def _is_reduction(op: Op) -> bool:
    """Whether IREE may make it the root of a dispatch: a reduction, a contraction, a softmax and the like."""
    if op.name == GENERIC:
        return "reduction" in str(op.attributes["iterator_types"])
    is_structured = op.dialect in ("linalg", "iree_linalg_ext") and op.name != "linalg.fill"
    return is_structured and any(result.type.shape for result in op.results)


def _is_read_in_two_ways(source: Value) -> bool:
    def readers(op: Op) -> list[Op]:
        """The ops that can be fused after it. A further reduction is the last of them."""
        results = op.results if op is source.home or not _is_reduction(op) else ()
        return [user for result in results for user, _ in result.uses if user.name in (GENERIC, *_RESHAPES)]

    axes: dict[Value, _Axes] = {source: tuple(range(len(source.type.shape or ())))}
    for op in sorted(reachable([source.home], readers), key=lambda op: op.index):
        if not any(operand in axes for operand in op.operands):
            continue
        if op.name in _RESHAPES:  # its axes are not followed, and so agree with no others
            axes[op.result] = (op,) * len(axes[source])
            continue
        maps = [_results_of(each) for each in op.attributes["indexing_maps"].parts or ()]
        readings = {
            tuple(indices[axis] if isinstance(axis, int) else axis for axis in axes[operand])
            for operand, indices in zip(op.operands, maps, strict=True)
            if operand in axes
        }
        if len(readings) > 1:
            return True
        (loops,) = readings
        for result, indices in zip(() if _is_reduction(op) else op.results, maps[len(op.segment(0)) :], strict=False):
            axes[result] = tuple(indices.index(loop) if loop in indices else loop for loop in loops)
    return False


def _results_of(affine_map: object) -> list[object]:
    """Such as `["d1", "d0"]`."""
    return list(re.findall(r"[^,\s][^,]*", str(affine_map).partition("-> (")[2].removesuffix(")>")))
