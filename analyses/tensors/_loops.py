"""Structured ops as loop nests: which loop indexes which dimension of each operand and result."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from dfx import Facts
from dfx.ir import Op, Value

ATTENTION = "iree_linalg_ext.attention"
IndexingMap = tuple[int | str, ...]
"""For each dimension the number of its loop, or the text of any other index, such as `0` or `d1 * 2 + d4`."""
_KNOWN_ATTRIBUTES = frozenset(
    [
        "cast",
        "dilations",
        "dimensions",
        "fastmath",
        "indexing_maps",
        "iterator_types",
        "kind",
        "linalg.memoized_indexing_maps",
        "operandSegmentSizes",
        "overflowFlags",
        "permutation",
        "predicate",
        "strides",
    ]
)
"""Any other, such as a `lowering_config`, may hold only for the op's present shape."""


class LoopNest(NamedTuple):
    """A linalg op or an attention on tensors, or an op of `arith` or `math` that works on each element."""

    op: Op
    maps: tuple[IndexingMap, ...]
    """One for each operand."""
    result_maps: tuple[IndexingMap, ...]
    inputs: int
    """The operands after so many give the results their shape, and their first value."""
    depth: int
    reductions: frozenset[int]

    @property
    def is_elementwise(self) -> bool:
        return not self.reductions

    @property
    def is_contraction(self) -> bool:
        """Whether it reduces over several tensors at once, as a matmul, a convolution and an attention do."""
        return sum(any(map(self._is_reduced, each)) for each in self.maps[: self.inputs]) > 1

    @property
    def is_copy(self) -> bool:
        """Whether it only moves the elements of its one input, as a transpose and a broadcast do."""
        if self.reductions or self.inputs != 1 or len(self.op.results) != 1 or not self.op.has_body:
            return False
        body = self.op.regions[0][0]
        return len(body.ops) == 1 and body.ops[0].operand(0) is body.arguments[0]

    def _is_reduced(self, index: int | str) -> bool:
        return not self.reductions.isdisjoint(loops_in(index))


def loop_nest(facts: Facts, op: Op) -> LoopNest | None:
    """None for any other op, and for one with an attribute or an encoding that is not understood."""
    known = facts.shared(_known_nests)
    if op not in known:
        known[op] = _read(op)
    return known[op]


def loops_in(index: int | str) -> list[int]:
    return [index] if isinstance(index, int) else [int(each) for each in re.findall(r"\bd(\d+)", index)]


def is_tensor(value: Value) -> bool:
    """Whether it is a ranked tensor without an encoding."""
    type = value.type
    return type.text.startswith("tensor<") and type.shape is not None and type.text.endswith(f"{type.element}>")


def _known_nests(_: Facts) -> dict[Op, LoopNest | None]:
    return {}


def _read(op: Op) -> LoopNest | None:
    shaped = [each for each in (*op.operands, *op.results) if each.type.text.startswith(("tensor<", "memref<"))]
    if not (op.operands and op.results and is_tensor(op.result) and all(map(is_tensor, shaped))):
        return None
    if op.dialect in ("arith", "math"):
        identity = tuple(range(len(op.result.type.shape or ())))
        maps = tuple(identity if is_tensor(each) else () for each in op.operands)
        return LoopNest(op, maps, (identity,) * len(op.results), len(maps), len(identity), frozenset())
    if not (op.dialect == "linalg" or op.name == ATTENTION) or not _KNOWN_ATTRIBUTES.issuperset(op.attributes):
        return None
    if not (stated := op.indexing_maps) or len(stated) != len(op.operands):
        return None
    depths, read = zip(*(_parsed(str(each)) for each in stated), strict=True)
    inputs = len(read) - len(op.results)
    written = {loop for each in read[inputs:] for index in each for loop in loops_in(index)}
    declared = {n for n, each in enumerate(op.attribute("iterator_types", ())) if "reduction" in str(each)}
    reductions = frozenset(loop for loop in range(depths[0]) if loop in declared or loop not in written)
    return LoopNest(op, read, read[inputs:], inputs, depths[0], reductions)


@lru_cache(maxsize=1024)
def _parsed(text: str) -> tuple[int, IndexingMap]:
    """The number of loops, and the indices, in the text of an affine map."""
    head, results = text.split(" -> ")
    indices = (each.strip() for each in results[1:-2].split(",") if each)
    return len(loops_in(head)), tuple(int(each[1:]) if re.fullmatch(r"d\d+", each) else each for each in indices)
