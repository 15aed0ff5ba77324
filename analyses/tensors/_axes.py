"""The axes of tensors, and how an op is split into chunks along one.

An op is independent along an axis if each chunk of its result needs only the same chunk of its operands. That holds for
a parallel loop, and for a dimension that an op such as a pad or a softmax leaves alone. A reshape can merge the axis
with others, so an axis is in general a factor of a dimension: in `[batch * length, width]` both batch and length are.

Three kinds of op mix an axis and can still take it one chunk at a time: a sum over it, a gather from it, and a scatter
into it.
"""

from __future__ import annotations

import enum
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from analyses.formulas import Formula, quotient
from analyses.tensors._loops import ATTENTION, IndexingMap, LoopNest, is_tensor, loop_nest, loops_in
from analyses.tensors._shapes import (
    COLLAPSE,
    RESHAPES,
    Dimension,
    Size,
    groups_of,
    product,
    shape_of,
    size_of,
    slice_lists,
)
from dfx import Facts
from dfx.ir import Op, Value

Use = tuple[Op, int]
"""An operand of an op, or of one in its body."""
_SCALAR_DIALECTS = ("affine", "arith", "complex", "index", "math", "scf")
_BODY_OPS = ("cf.assert", "tensor.dim", "tensor.extract", "tensor.yield")
_RETURNING = ("func.return", "hal.tensor.alias", "hal.tensor.barrier", "hal.tensor.export", "util.return")
_ALONG_ONE_DIMENSION = {
    "iree_linalg_ext.arg_compare": "searches along",
    "iree_linalg_ext.scan": "scans along",
    "iree_linalg_ext.sort": "sorts along",
    "iree_linalg_ext.topk": "searches along",
    "iree_linalg_ext.topk_v2": "searches along",
    "linalg.softmax": "normalizes over",
    "tensor.concat": "joins tensors along",
}
"""Each with what it does to that dimension. Along the others it is independent."""
_INDEX_OPS = ("linalg.index", "iree_linalg_ext.index")
_COMBINERS = [
    "addf",
    "addi",
    "andi",
    "maximumf",
    "maxnumf",
    "maxsi",
    "maxui",
    "minimumf",
    "minnumf",
    "minsi",
    "minui",
    "mulf",
    "muli",
    "ori",
    "xori",
]
_LEAST_GATHER_RATIO = 8
"""A gather or a scatter goes through all its indices for each chunk, so they must be few beside the tensor."""


class Axis(NamedTuple):
    """The middle factor of a dimension whose size is `outer * size * inner`."""

    tensor: Value
    dim: int
    size: Size
    outer: Size = 1
    inner: Size = 1

    def __str__(self) -> str:
        whole = f"axis {self.dim} of {self.tensor}"
        return whole if self.outer == self.inner == 1 else f"the factor {self.size} of {whole}"


class Kind(enum.Enum):
    INDEPENDENT = enum.auto()
    SUM = enum.auto()
    """Each chunk of the operands is added to the whole result. Any commutative reduction counts as a sum."""
    GATHER = enum.auto()
    """Each chunk of the source gives the elements of the whole result whose indices lie in it."""
    SCATTER = enum.auto()
    """Each chunk of the result takes the updates whose indices lie in it."""


class Split(NamedTuple):
    """How to compute one chunk of an op."""

    op: Op
    operands: Mapping[Use, Axis]
    """It needs the others whole."""
    results: Sequence[Axis]
    """One for each result; or none, if each chunk adds to the whole results."""
    kind: Kind = Kind.INDEPENDENT
    loop: int | None = None


def axes_of(facts: Facts, tensor: Value) -> list[Axis]:
    """Each dimension as a whole, but for those of size 1."""
    return [Axis(tensor, dim, size) for dim, size in enumerate(shape_of(facts, tensor)) if size != 1]


def split_along(facts: Facts, op: Op, axis: Axis) -> Split | str:
    """How to split `op` along an axis of a tensor that it takes or gives. If it cannot be, the reason."""
    known = facts.shared(_known_splits)
    if (op, axis) not in known:
        known[op, axis] = _split(facts, op, axis)
    return known[op, axis]


def _known_splits(_: Facts) -> dict[tuple[Op, Axis], Split | str]:
    return {}


def _split(facts: Facts, op: Op, axis: Axis) -> Split | str:
    if op.name in _RETURNING:
        return "hands it to the caller, whole"
    if not all(is_tensor(each) and not _has_own_dimension(facts, each) for each in op.results) or not op.results:
        return "takes it whole"
    if op.name in RESHAPES and is_tensor(op.operand(0)):
        return _split_reshape(facts, op, axis)
    if (space := _space_of(facts, op)) is None:
        return "is not known to be independent along any axis"
    maps = [*space.operands.items(), *(((op, ~each.index), indices) for each, indices in space.results.items())]
    use, indices = next((each for each in maps if _tensor_of(each[0]) is axis.tensor), ((op, 0), ()))
    loop = indices[axis.dim] if indices else "takes it whole"
    if isinstance(loop, str):
        return _split_indexed(facts, op, axis, use) or (loop if " it" in loop else _AT_OTHER_PLACES)

    def along(tensor: Value, indices: IndexingMap) -> Axis:
        return axis._replace(tensor=tensor, dim=indices.index(loop))

    if any(sum(loop in loops_in(index) for index in each) != (loop in each) for _, each in maps):
        return _AT_OTHER_PLACES
    operands = {use: along(_tensor_of(use), each) for use, each in space.operands.items() if loop in each}
    results = [along(result, each) for result, each in space.results.items() if loop in each]
    if len(results) == len(op.results) and loop not in space.reductions:
        return Split(op, operands, results, Kind.INDEPENDENT, loop)
    return Split(op, operands, (), Kind.SUM, loop) if space.is_sum and not results else "reduces over it"


_AT_OTHER_PLACES = "reads it at other places than it writes"


def _tensor_of(use: Use) -> Value:
    """A negative index stands for a result."""
    op, index = use
    return op.operand(index) if index >= 0 else op.results[~index]


def _has_own_dimension(facts: Facts, tensor: Value) -> bool:
    """Whether its size is only known once it has been computed."""
    sizes = (size for size in shape_of(facts, tensor) if isinstance(size, Formula))
    return any(isinstance(each, Dimension) and each.tensor is tensor for size in sizes for each in size.variables)


def _split_reshape(facts: Facts, op: Op, axis: Axis) -> Split | str:
    fine, coarse = (op.operand(0), op.result) if op.name == COLLAPSE else (op.result, op.operand(0))
    shape, other = shape_of(facts, fine), None
    for coarse_dim, group in enumerate(groups_of(op)):
        for place, dim in enumerate(group):
            before, after = (product(shape[each] for each in part) for part in (group[:place], group[place + 1 :]))
            if (axis.tensor, axis.dim) == (fine, dim):
                other = Axis(coarse, coarse_dim, axis.size, before * axis.outer, axis.inner * after)
            elif (axis.tensor, axis.dim) == (coarse, coarse_dim) and shape[dim] != 1:
                outer, inner = quotient(axis.outer, before), quotient(axis.inner, after)
                if outer is not None and inner is not None:
                    other = Axis(fine, dim, axis.size, outer, inner)
    if other is None:
        return "spreads it over several dimensions"
    source, result = (other, axis) if axis.tensor is op.result else (axis, other)
    return Split(op, {(op, 0): source}, [result])


def _split_indexed(facts: Facts, op: Op, axis: Axis, use: Use) -> Split | None:
    """The split of a gather or a scatter along a dimension that its indices choose from."""
    size = axis.tensor.type.byte_size

    def is_small(tensor: Value) -> bool:
        return size is None or (tensor.type.byte_size or 0) * _LEAST_GATHER_RATIO <= size

    if axis.outer != 1:
        return None
    if use[0].name == "tensor.extract" and (nest := loop_nest(facts, op)) and nest.is_elementwise:
        body = op.regions[0][0]
        is_yielded = list(use[0].result.uses) == [(body.ops[-1], 0)] and len(op.results) == 1
        if is_yielded and not body.arguments[-1].uses and is_small(op.result):
            return Split(op, {use: axis}, (), Kind.GATHER)
    if op.name == "iree_linalg_ext.scatter" and axis.tensor in (op.result, op.operands[-1]):
        updates, indices, original = op.operands
        window = _scatter_window(facts, op)[1][axis.dim]
        is_wide = (indices.type.element and indices.type.element.bit_width) in (32, 64)
        if axis.dim in op.attribute("dimension_map") and window == 1 and is_wide and is_small(updates):
            parts = axis._replace(tensor=original), axis._replace(tensor=op.result)
            return Split(op, {(op, 2): parts[0]}, parts[1:], Kind.SCATTER)
    return None


class _Space(NamedTuple):
    """The loops of an op. In place of a loop, a map may say what the op does to a dimension that it mixes."""

    operands: Mapping[Use, IndexingMap]
    results: Mapping[Value, IndexingMap]
    reductions: frozenset[int] = frozenset()
    is_sum: bool = False
    """Whether its reductions give the same in any order, up to rounding."""


def _space_of(facts: Facts, op: Op) -> _Space | None:
    if not all(each is op or _only_computes(each) for each in op.walk()):
        return None
    if nest := loop_nest(facts, op):
        return _space_of_nest(facts, nest)

    def all_but(mixed: Sequence[int], verb: str) -> _Space | None:
        """A tensor has the dimensions of the first, or those without the mixed one."""
        tensors = {(op, n): each for n, each in enumerate(op.operands) if is_tensor(each)}
        rank = len((op.operand(0) if tensors else op.result).type.shape or ())
        indices = tuple(f"{verb} it" if dim in mixed else dim for dim in range(rank))
        maps = {len(each): each for each in (tuple(dim for dim in indices if isinstance(dim, int)), indices)}
        if any(len(each.type.shape or ()) not in maps for each in (*tensors.values(), *op.results)):
            return None
        operands = {use: maps[len(each.type.shape or ())] for use, each in tensors.items()}
        return _Space(operands, {each: maps[len(each.type.shape or ())] for each in op.results})

    if op.name in _ALONG_ONE_DIMENSION:
        return all_but([op.attribute("dim" if op.dialect == "tensor" else "dimension")], _ALONG_ONE_DIMENSION[op.name])
    match op.name:
        case "tensor.empty":
            return all_but((), "")
        case "tensor.pad" if len(op.operands) == 1 and not any(each.uses for each in op.regions[0][0].arguments):
            sides = enumerate(zip(op.attribute("static_low"), op.attribute("static_high"), strict=True))
            return all_but([dim for dim, each in sides if any(each)], "pads")
        case "tensor.extract_slice" | "tensor.insert_slice" if is_tensor(op.operand(0)):
            return _space_of_slice(facts, op)
        case "iree_linalg_ext.scatter" if len(op.operands) == 3:
            return _space_of_scatter(facts, op)
    return None


def _only_computes(op: Op) -> bool:
    """Whether an op in a body may run in any order, and more than once."""
    return op.dialect in _SCALAR_DIALECTS or op.name in (*_BODY_OPS, *_INDEX_OPS) or op.name.endswith(".yield")


def _space_of_nest(facts: Facts, nest: LoopNest) -> _Space | None:
    op = nest.op
    if op.name not in ("linalg.generic", ATTENTION) and any(each.name in _INDEX_OPS for each in op.walk()):
        return None  # the body of a named op cannot be changed
    operands = {(op, index): indices for index, indices in enumerate(nest.maps) if is_tensor(op.operand(index))}
    extents = {
        (loop, size)
        for (_, index), indices in operands.items()
        for loop, size in zip(indices, shape_of(facts, op.operand(index)), strict=True)
    }

    def loop_of(index: Value, size: Size) -> int | str:
        loop = index.home.attribute("dim") if index.home.name in _INDEX_OPS and index.defining_op else None
        return loop if loop is not None and (loop, size) in extents else "gathers from it"

    for each in op.walk():
        if each.name == "tensor.extract" and is_tensor(source := each.operand(0)) and not op.contains(source.home):
            operands[each, 0] = tuple(map(loop_of, each.operands[1:], shape_of(facts, source)))
    return _Space(operands, dict(zip(op.results, nest.result_maps, strict=True)), nest.reductions, _is_sum(nest))


def _is_sum(nest: LoopNest) -> bool:
    """Whether its body only combines the result so far with something else, by a commutative op."""
    if not nest.reductions or nest.op.name == ATTENTION or len(nest.op.results) != 1:
        return False
    body = nest.op.regions[0][0]
    combined, so_far = body.ops[-1].operand(0), body.arguments[-1]
    is_combiner = combined.defining_op and combined.home.name.removeprefix("arith.") in _COMBINERS
    return bool(is_combiner) and len(combined.uses) == 1 and [user for user, _ in so_far.uses] == [combined.home]


def _space_of_slice(facts: Facts, op: Op) -> _Space:
    extracts = op.name == "tensor.extract_slice"
    whole, part = (op.operand(0), op.result) if extracts else (op.operand(1), op.operand(0))
    sizes = [size_of(facts, each) if isinstance(each, Value) else each for each in slice_lists(op)[1]]
    ranges = zip(op.attribute("static_offsets"), sizes, op.attribute("static_strides"), strict=True)
    outer = tuple(
        dim if each == (0, size, 1) else f"{'takes' if extracts else 'replaces'} a part of it"
        for dim, (each, size) in enumerate(zip(ranges, shape_of(facts, whole), strict=True))
    )
    inner = tuple(outer[dim] for dim in _kept_dims(op.attribute("static_sizes"), part.type.shape or ()))
    if extracts:
        return _Space({(op, 0): outer}, {op.result: inner})
    return _Space({(op, 0): inner, (op, 1): outer}, {op.result: outer})


def _kept_dims(sizes: Sequence[int], shape: Sequence[int | None]) -> Iterator[int]:
    """The dimensions of a slice that its type has. It may leave out some of size 1."""
    left = list(shape)
    for dim, size in enumerate(sizes):
        if left and (size != 1 or left[0] == 1):
            left.pop(0)
            yield dim


def _scatter_window(facts: Facts, op: Op) -> tuple[int, list[Size]]:
    """The number of dimensions that count the updates, and the size of one update along each of the result's."""
    updates, indices, original = (shape_of(facts, each) for each in op.operands)
    has_column = len(indices) > 1 and indices[-1] == len(op.attribute("dimension_map"))
    batch = len(indices) - has_column
    return batch, [*[1] * (len(original) - len(updates) + batch), *updates[batch:]]


def _space_of_scatter(facts: Facts, op: Op) -> _Space | None:
    (batch, window), shape = _scatter_window(facts, op), shape_of(facts, op.result)
    if len(window) != len(shape):
        return None
    indexed = op.attribute("dimension_map")
    written = tuple(
        dim if dim not in indexed and window[dim] == size else "scatters into it" for dim, size in enumerate(shape)
    )
    kept = len(op.operand(0).type.shape or ()) - batch
    updates = (*["scatters it"] * batch, *written[len(written) - kept :])
    return _Space({(op, 0): updates, (op, 2): written}, {op.result: written})
