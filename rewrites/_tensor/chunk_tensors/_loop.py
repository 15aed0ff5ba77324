"""Writes the loop that computes a region, one chunk in each trip."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from analyses.formulas import Formula
from analyses.tensors import RESHAPES, Axis, Kind, Size, Split, is_splat, shape_of, slice_lists
from dfx import Facts, Plan
from dfx.ir import Op, Value
from rewrites._tensor.builder import Builder
from rewrites._tensor.chunk_tensors._regions import recomputation
from rewrites._tensor.chunk_tensors._schedule import Region

_MOST_OVERLAP = 1 / 16
"""The share of the work that may be done twice, to spare the code for a shorter last chunk."""


def write_loop(facts: Facts, plan: Plan, region: Region, length: int, *, before: Op) -> dict[Value, Value]:
    """Chunks of `length`. Returns the value that stands for each result of the region."""
    outside, size = Builder(facts, plan, before, region.axis.tensor.home), region.axis.size
    axes = {axis.tensor: axis for each in region.splits for axis in each.results}
    first = [
        outside.empty(shape_of(facts, each), each.type.element) if each in axes else each.home.operands[-1]
        for each in region.results
    ]
    rest = size % length if isinstance(size, int) else 0
    overlaps = isinstance(size, int) and rest > 0 and _may_overlap(region, (length - rest) / size)
    bounds = map(outside.size, (0, size if overlaps else size - rest, length))
    types = [each.type for each in region.results]
    loop = outside.create("scf.for", [*bounds, *first], types, regions=1)
    body = plan.add_block(loop, [outside.index, *types])
    inside, (start, *carried) = Builder(facts, plan, body, outside.like), body.arguments
    count: Size = length
    if overlaps:  # the last chunk ends where the axis does, and computes some elements again
        start = inside.arith("minui", start, inside.size(size - length))
    elif not isinstance(size, int) and length > 1:
        count = Formula(inside.arith("minui", inside.size(length), inside.size(size - Formula(start))))
    inside.create("scf.yield", _Chunk(inside, Formula(start), count).compute(region, carried))
    results = loop.results
    if rest and not overlaps:
        results = _Chunk(outside, size - rest, rest).compute(region, results)
    return dict(zip(region.results, results, strict=True))


def _may_overlap(region: Region, share: float) -> bool:
    """Whether that share of the axis may be computed twice. A sum would then count it twice."""
    return share <= _MOST_OVERLAP and not any(each.kind is Kind.SUM for each in region.splits)


class _Chunk:
    """The ops for `count` places of the axis, from `start` on."""

    def __init__(self, build: Builder, start: Size, count: Size) -> None:
        self._build, self._facts, self._plan = build, build.facts, build.plan
        self._start, self._count = start, count
        self._pieces: dict[Axis, Value] = {}

    def compute(self, region: Region, carried: Sequence[Value]) -> list[Value]:
        """The results of the region so far, with this chunk in its place."""
        wholes = dict(zip(region.results, carried, strict=True))
        for split in region.splits:
            op = split.op
            if split.results:
                self._pieces.update(zip(split.results, self._compute(split), strict=True))
                wholes |= {
                    each.tensor: self._put(each, wholes[each.tensor]) for each in split.results if each.tensor in wholes
                }
            elif op.result in wholes:
                wholes[op.result] = self._compute(split, wholes[op.result])[0]
        return list(wholes.values())

    # Chunks of tensors

    def _shape(self, axis: Axis) -> list[Size]:
        shape = list(shape_of(self._facts, axis.tensor))
        shape[axis.dim] = axis.outer * self._count * axis.inner
        return shape

    def _piece(self, axis: Axis) -> Value:
        if axis not in self._pieces:
            if again := recomputation(self._facts, axis):
                self._pieces[axis] = self._compute(again)[0]
            else:
                whole, offsets, sizes = self._window(axis, axis.tensor)
                part = self._build.extract_slice(whole, offsets, sizes)
                self._pieces[axis] = self._build.cast(self._merged(axis, part), self._shape(axis))
        return self._pieces[axis]

    def _put(self, axis: Axis, target: Value) -> Value:
        whole, offsets, sizes = self._window(axis, target)
        part = self._pieces[axis]
        if axis.outer != 1:
            part = self._spread(axis, part, self._count * axis.inner)
        updated = self._build.insert_slice(part, whole, offsets, sizes)
        return self._build.cast(self._merged(axis, updated), target.type.shape or ())

    def _window(self, axis: Axis, tensor: Value) -> tuple[Value, list[Size], list[Size]]:
        """The tensor in a shape in which the chunk is one slice, and the offsets and sizes of that slice."""
        sizes, dim = list(shape_of(self._facts, axis.tensor)), axis.dim
        if axis.outer != 1:
            tensor = self._spread(axis, tensor, axis.size * axis.inner)
            sizes.insert(dim, axis.outer)
            dim += 1
        offsets: list[Size] = [0] * len(sizes)
        offsets[dim], sizes[dim] = self._start * axis.inner, self._count * axis.inner
        return tensor, offsets, sizes

    def _spread(self, axis: Axis, tensor: Value, rest: Size) -> Value:
        """With the factors outside the axis in a dimension of their own."""
        shapes = [[size] for size in shape_of(self._facts, axis.tensor)]
        shapes[axis.dim] = [axis.outer, rest]
        return self._build.expand(tensor, shapes)

    def _merged(self, axis: Axis, tensor: Value) -> Value:
        rank = len(axis.tensor.type.shape or ())
        return self._build.collapse(tensor, [1 + (dim == axis.dim and axis.outer != 1) for dim in range(rank)])

    # Chunks of ops

    def _compute(self, split: Split, so_far: Value | None = None) -> Sequence[Value]:
        """The chunks of its results; or with `so_far`, the whole result after this chunk."""
        build, op = self._build, split.op
        if split.kind is Kind.SCATTER:
            return [self._scatter(split)]
        pieces = {use: self._piece(axis) for use, axis in split.operands.items()}
        build.like, shapes = op, [self._shape(axis) for axis in split.results]
        if op.name == "tensor.empty":
            return [build.empty(shapes[0], op.result.type.element)]
        if op.name in RESHAPES:
            return [self._reshape(op, pieces[op, 0], shapes[0])]
        if op.name in ("tensor.extract_slice", "tensor.insert_slice"):
            return [self._slice(split, [pieces.get((op, n), each) for n, each in enumerate(op.operands)], shapes[0])]
        copies = self._clone(op)
        for (user, index), piece in pieces.items():
            self._plan.set_operand(copies[user], index, piece)
        if so_far:
            self._plan.set_operand(copies[op], len(op.operands) - 1, so_far)
        for result, shape in zip(copies[op].results, shapes, strict=False):
            self._plan.retype(result, build.tensor_type(shape, result.type.element))
        if split.kind is Kind.GATHER:
            self._gather(split, copies)
        else:
            self._shift_indices(split, copies)
        results: Sequence[Value] = copies[op].results
        return results

    def _clone(self, op: Op) -> Any:
        copies = self._plan.clone(op)
        self._build.take(copies[op])
        return copies

    def _reshape(self, op: Op, piece: Value, shape: Sequence[Size]) -> Value:
        counts = [len(group) for group in op.attribute("reassociation", ())]
        if op.name == "tensor.collapse_shape":
            piece = self._build.collapse(piece, counts)
        elif op.name == "tensor.expand_shape":
            sizes = iter(shape)
            piece = self._build.expand(piece, [[next(sizes) for _ in range(count)] for count in counts])
        return self._build.cast(piece, shape)

    def _slice(self, split: Split, operands: Sequence[Value], shape: Sequence[Size]) -> Value:
        op, tensors = split.op, 1 if split.op.name == "tensor.extract_slice" else 2
        sizes: list[Size] = [Formula(each) if isinstance(each, Value) else each for each in slice_lists(op)[1]]
        axis = split.results[0]
        assert split.loop is not None
        sizes[split.loop] = axis.outer * self._count * axis.inner
        groups = [[operands[index] for index in op.segment(group)] for group in range(tensors + 3)]
        static, groups[tensors + 1] = self._build.mixed(sizes)
        type = self._build.tensor_type(shape, op.result.type.element)
        return self._build.create(
            op.name,
            groups,
            [type],
            {**op.attributes, "static_sizes": static, "operandSegmentSizes": list(map(len, groups))},
        ).result

    def _shift_indices(self, split: Split, copies: Any) -> None:
        """Give the body the indices that it had before, as a mask or a random number depends on them."""
        axis, ops = [*split.operands.values(), *split.results][0], split.op.walk()
        for op, following in pairwise(ops):
            if not op.name.endswith(".index") or op.attribute("dim") != split.loop:
                continue
            build, local = Builder(self._facts, self._plan, copies[following], op), copies[op].result
            index = build.arith("addi", local, build.size(self._start * axis.inner))
            if axis.outer != 1:  # each earlier run of the outer factors skipped the places outside the chunk
                runs = build.arith("divui", local, build.size(self._count * axis.inner))
                skipped = build.arith("muli", runs, build.size((axis.size - self._count) * axis.inner))
                index = build.arith("addi", index, skipped)
            for user, place in op.result.uses:
                source = split.operands.get((user, 0)) if user.name == "tensor.extract" else None
                if not (source and source.dim == place - 1):  # which reads from a chunk
                    self._plan.set_operand(copies[user], place, index)

    def _within(self, build: Builder, axis: Axis, index: Value, otherwise: Size) -> tuple[Value, Value]:
        """Whether an index of the whole lies in the chunk; and its index there, or else `otherwise`."""
        local = build.arith("subi", index, build.size(self._start * axis.inner))
        is_inside = build.compare("ult", local, build.size(self._count * axis.inner))
        return is_inside, build.arith("select", is_inside, local, build.size(otherwise))

    def _gather(self, split: Split, copies: Any) -> None:
        (((extract, _), axis),) = split.operands.items()
        read, body = copies[extract], copies[split.op.regions[0][0]]
        is_inside, index = self._within(
            Builder(self._facts, self._plan, read, extract), axis, read.operand(1 + axis.dim), 0
        )
        self._plan.set_operand(read, 1 + axis.dim, index)
        last = body.ops[-1]
        kept = Builder(self._facts, self._plan, last, extract).arith(
            "select", is_inside, read.result, body.arguments[-1]
        )
        self._plan.set_operand(last, 0, kept)

    def _scatter(self, split: Split) -> Value:
        """The chunk gets one spare row, which takes the updates that belong to other chunks."""
        build, op, axis = self._build, split.op, split.results[0]
        original, shape = split.operands[op, 2], self._shape(axis)
        zeros, padded = [0] * len(shape), [size + 1 if dim == axis.dim else size for dim, size in enumerate(shape)]
        if is_splat(original.tensor.home):  # IREE would make a padded splat a constant of the module
            target = self._splat(original.tensor, padded)
        else:
            target = build.insert_slice(
                self._piece(original), build.empty(padded, op.result.type.element), zeros, shape
            )
        build.like = op
        indices = self._redirected(op, axis, spare=shape[axis.dim])
        scatter = self._clone(op)[op]
        self._plan.set_operand(scatter, 1, indices)
        self._plan.set_operand(scatter, 2, target)
        self._plan.set_attribute(scatter, "unique_indices", False)
        self._plan.retype(scatter.result, target.type)
        return build.extract_slice(scatter.result, zeros, shape)

    def _splat(self, tensor: Value, shape: Sequence[Size]) -> Value:
        if tensor.home.name != "linalg.fill":
            return self._build.extract_slice(tensor, [0] * len(shape), shape)
        empty = self._build.empty(shape, tensor.type.element)
        fill: Op = self._clone(tensor.home)[tensor.home]
        self._plan.set_operand(fill, 1, empty)
        self._plan.retype(fill.result, empty.type)
        return fill.result

    def _redirected(self, scatter: Op, axis: Axis, spare: Size) -> Value:
        old, columns = scatter.operand(1), scatter.attribute("dimension_map")
        shape = shape_of(self._facts, old)
        new = self._build.empty(shape, old.type.element)
        op, body = self._build.generic([old], [new], [range(len(shape))] * 2, [False] * len(shape))
        build, given = Builder(self._facts, self._plan, body, scatter), body.arguments[0]
        index = build.index_cast(self._within(build, axis, build.index_cast(given, build.index), spare)[1], given.type)
        if len(columns) > 1:
            column = build.create("linalg.index", [], [build.index], {"dim": len(shape) - 1}).result
            is_ours = build.compare("eq", column, build.size(columns.index(axis.dim)))
            index = build.arith("select", is_ours, index, given)
        build.create("linalg.yield", [index])
        return op.result
