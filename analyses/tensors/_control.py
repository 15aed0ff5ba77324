"""What shapes need to know of control flow: which ops every call runs, and which tensors loops and branches pass on."""

from __future__ import annotations

from itertools import takewhile
from typing import NamedTuple

from analyses.tensors._loops import is_tensor
from dfx.ir import Op, Value

_QUIET_DIALECTS = frozenset(["affine", "arith", "complex", "iree_linalg_ext", "linalg", "math", "scf", "tensor"])
_QUIET_OPS = frozenset(
    ["cf.assert", "flow.tensor.constant", "flow.tensor.tie_shape", "hal.buffer_view.dim", "hal.tensor.import"]
    + [f"util.{name}" for name in ("assume.int", "global.load", "optimization_barrier")]
)


class Carried(NamedTuple):
    """A tensor of a dynamic type that goes into or out of the regions of an `scf` op."""

    op: Op
    values: tuple[Value, ...]
    """The block arguments and results that hold it."""
    sources: tuple[tuple[Op, int], ...]
    """The operands from which it comes, in text order."""


def always_runs(op: Op) -> bool:
    """Whether each call of its function runs it, unless the call fails before."""
    return op.parent is op.function and op.block is not None and op.block.index == 0


def leading_ops(function: Op) -> list[Op]:
    """The ops that a function starts with, up to the first that may have an effect which its caller can see."""

    def is_quiet(op: Op) -> bool:
        return all(each.dialect in _QUIET_DIALECTS or each.name in _QUIET_OPS for each in op.walk())

    return list(takewhile(is_quiet, function.regions[0][0].ops)) if function.has_body else []


def carried(op: Op) -> list[Carried]:
    if op.name not in ("scf.for", "scf.if", "scf.while"):
        return []
    blocks = [region[0] for region in op.regions if region]
    first, last = blocks[0].ops[-1], blocks[-1].ops[-1]
    if op.name == "scf.for":  # whose first three operands are its bounds
        pairs = enumerate(zip(blocks[0].arguments[1:], op.results, strict=True))
        found = [Carried(op, values, ((op, n + 3), (last, n))) for n, values in pairs]
    elif op.name == "scf.if":
        found = [Carried(op, (result,), ((first, n), (last, n))) for n, result in enumerate(op.results)]
    else:
        found = [Carried(op, (each,), ((op, n), (last, n))) for n, each in enumerate(blocks[0].arguments)]
        pairs = enumerate(zip(blocks[1].arguments, op.results, strict=True))
        found += [Carried(op, values, ((first, n + 1),)) for n, values in pairs]
    return [each for each in found if is_tensor(each.values[0]) and None in (each.values[0].type.shape or ())]
