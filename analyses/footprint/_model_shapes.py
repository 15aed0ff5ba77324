"""A tensor in the model's own terms: the shape that it has there, and what it is only a rearrangement of.

IREE merges, splits and permutes dimensions, but a command keeps the location of the op that it came from. So the
model's ops at that location are searched for a tensor with as many elements, and the closest in layout is taken.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate
from math import prod
from operator import mul
from typing import NamedTuple

from analyses.footprint._contents import Tensor
from analyses.footprint._rearranging import Dimensions, Rearrangement, rearrangement
from dfx import Facts, Location
from dfx.dialects import stream
from dfx.ir import Op, Type, Value

_TORCH_TENSOR = re.compile(r"!torch\.v?tensor<\[([\d?,]*)\],(.+)>")
_SHAPE = re.compile(r"((?:[\d?]+x)*)(.+)")
_RESHAPE = re.compile(r"(clone|contiguous|view|reshape|collapse_shape)$")
_OTHER_ORDER = 3


class _Shape(NamedTuple):
    dimensions: Dimensions
    element: str


class ModelShapes:
    def __init__(self, facts: Facts, model: Facts | None) -> None:
        """`facts` are about the scheduled IR, and `model` about the program that it was made from."""
        self._facts = facts
        self._described: dict[object, tuple[str, str | None]] = {}
        self._kernels: dict[Op | None, Rearrangement | None] = {}
        ops = [op for op in model.program.ops() if op.results and _shape_of(op.results[0].type)] if model else []
        self._has_frames = any(op.provenance.frames for op in ops)
        self._ops: dict[tuple[Location, ...] | int, list[Op]] = defaultdict(list)
        """By their call stack; or by their line, if the model has no locations of its own."""
        for op in ops:
            self._ops[op.provenance.frames if self._has_frames else op.location.line].append(op)
        self._by_count: dict[tuple[int, bool], list[Dimensions]] = defaultdict(list)
        for shape in filter(None, map(_shape_of, dict.fromkeys(op.results[0].type for op in ops))):
            self._by_count[_count(shape.dimensions)].append(shape.dimensions)

    def describe(self, tensor: Tensor) -> tuple[str | None, str | None]:
        """Such as `1x9x512x512xf32` and `broadcast of 1x1x512x512`."""
        if tensor.shape is None:
            return None, None
        views, frames = tuple(dict.fromkeys([tensor.shape, *tensor.views])), tensor.op.provenance.frames
        key = views, frames, (made := self._rearrangement(tensor))
        if key not in self._described:
            self._described[key] = self._describe(list(map(_parsed, views)), self._ops_at(frames), made)
        return self._described[key]

    def _rearrangement(self, tensor: Tensor) -> Rearrangement | None:
        if tensor.last_change >= 0:
            return None
        if tensor.op.name == stream.CmdFill.name:
            return Rearrangement(False, ())
        if tensor.subspan and tensor.subspan not in self._kernels:
            self._kernels[tensor.subspan] = rearrangement(self._facts, tensor.subspan)
        return self._kernels.get(tensor.subspan)

    def _describe(
        self, views: Sequence[_Shape], ops: Sequence[Op], made: Rearrangement | None
    ) -> tuple[str, str | None]:
        """`views` are the shapes by which kernels know the tensor, that of its writer first."""
        results = [each for op in ops for each in op.results if not _is_a_weight(each)]
        nearby = _by_shape([*results, *(each for op in ops for each in op.operands if not _is_a_weight(each))])
        element, seen = views[0].element, [each.dimensions for each in views]
        alike = {shape.dimensions: value for shape, value in nearby.items() if _stored(shape.element) == element}
        dimensions, merged = _closest(seen, (each for each in alike if alike[each] in results)), None
        if dimensions is None and None not in seen[0]:  # a reduction, say, with what follows it fused in
            dimensions = _closest(seen, alike)
        if dimensions is None:
            dimensions = _with_batch_of(max(seen, key=len), (each.dimensions for each in nearby))
        elif made and not made.is_transpose:
            merged = _merged(alike[dimensions])
        elif _distance(seen[0], dimensions) == _OTHER_ORDER:  # a transpose from a later line may have been fused in
            exact = (each for each in self._by_count[_count(dimensions)] if _distance(seen[0], each) == 0)
            dimensions = next(exact, dimensions)
        dimensions = merged or dimensions
        note = _note(made, dimensions, nearby, is_merged=merged is not None) if made else None
        return "x".join(filter(None, (_text(dimensions), element))), note

    def _ops_at(self, frames: tuple[Location, ...]) -> list[Op]:
        """The model's ops at a command's location. Inlining may have added callers to that."""
        stacks = (frames[:depth] for depth in range(len(frames), 0, -1))
        keys = stacks if self._has_frames else (frame.line for frame in frames[:1])
        return next(filter(None, map(self._ops.get, keys)), [])


def _is_a_weight(value: Value) -> bool:
    """Whether it is a global, or is made from one alone. It may happen to be as large as the tensors beside it."""
    while value.defining_op:
        tensors = [each for each in value.home.operands if _shape_of(each.type)]
        if len(tensors) != 1:
            return not value.home.operands and value.home.attribute("global") is not None
        value = tensors[0]
    return False


def _by_shape(values: Iterable[Value]) -> dict[_Shape, Value]:
    """The first tensor of each shape."""
    found: dict[_Shape, Value] = {}
    for value in values:
        if shape := _shape_of(value.type):
            found.setdefault(shape, value)
    return found


def _note(made: Rearrangement, dimensions: Dimensions, nearby: Iterable[_Shape], *, is_merged: bool) -> str:
    if _count(made.source) == (1, False):
        return "broadcast of one value"
    same_rank = [each.dimensions for each in nearby if len(each.dimensions) == len(dimensions)]
    in_order = [each for each in same_rank if _distance(made.source, each) != _OTHER_ORDER]
    source = _closest([made.source], in_order if made.is_transpose else same_rank) or made.source
    if made.is_transpose:
        return f"transpose of {_text(source)}"
    grows = source in same_rank and any(size not in (1, whole) for size, whole in zip(source, dimensions, strict=True))
    return f"{'repeat' if is_merged or grows else 'broadcast'} of {_text(source)}"


def _closest(views: Sequence[Dimensions], candidates: Iterable[Dimensions]) -> Dimensions | None:
    """The candidate that has as many elements as the views, and is the most like them."""
    fitting = [each for each in candidates if _count(each) == _count(views[0])]
    if None in views[0]:  # dynamic sizes cannot be compared, so there must be no doubt
        return fitting[0] if len(fitting) == 1 and fitting[0].count(None) >= views[0].count(None) else None
    return min(fitting, key=lambda each: [_distance(view, each) for view in views], default=None)


def _distance(view: Dimensions, other: Dimensions) -> int:
    """0 if they differ only in dimensions of 1; 1 if `other` splits some; 2 if it merges some; else `_OTHER_ORDER`."""
    ours, theirs = (set(_running_products(each)) - {1} for each in (view, other))
    return 0 if ours == theirs else 1 if ours < theirs else 2 if ours > theirs else _OTHER_ORDER


def _with_batch_of(view: Dimensions, in_model: Iterable[Dimensions]) -> Dimensions:
    """For a tensor that only IREE makes: `3x3x512x512` is `1x9x512x512` beside the model's `1x9x512x64`."""
    if None in view:
        return view
    ours = _running_products(view)[:-1]
    for other in (each for each in in_model if None not in each):
        shared = [(index, size) for index, size in enumerate(_running_products(other)[:-1]) if size in ours]
        if shared and shared[-1][1] > 1:
            index, size = shared[-1]
            if len(found := (*other[: index + 1], *view[ours.index(size) + 1 :])) == len(other):
                return found
    return view


def _merged(value: Value) -> Dimensions | None:
    """The shape after the reshape that follows a broadcast, if one does. Frameworks spell a repeat that way."""
    first = _shape_of(value.type)
    while first and len(value.uses) == 1 and _RESHAPE.search((user := value.uses[0][0]).name) and user.results:
        shape = _shape_of((value := user.results[0]).type)
        if shape and shape != first:
            is_merged = len(shape.dimensions) < len(first.dimensions) and shape.element == first.element
            return shape.dimensions if is_merged else None
    return None


def _running_products(dimensions: Dimensions) -> list[int]:
    return list(accumulate((size or 1 for size in dimensions), mul))


def _count(dimensions: Dimensions) -> tuple[int, bool]:
    """The product of the static dimensions, and whether there are others."""
    return prod(size for size in dimensions if size is not None), None in dimensions


def _stored(element: str) -> str:
    """IREE drops the sign of integers, and keeps a boolean in a byte."""
    return "i8" if element == "i1" else re.sub(r"^[su]i", "i", element)


def _shape_of(type: Type) -> _Shape | None:
    if found := _TORCH_TENSOR.fullmatch(type.text):
        return _Shape(_dimensions(found[1]), found[2])
    if type.text.startswith("tensor<") and type.shape is not None and type.element:
        return _Shape(type.shape, type.element.text)
    return None


def _parsed(shape: str) -> _Shape:
    found = _SHAPE.fullmatch(shape)
    assert found
    return _Shape(_dimensions(found[1]), found[2])


def _dimensions(text: str) -> Dimensions:
    return tuple(None if each == "?" else int(each) for each in re.findall(r"\d+|\?", text))


def _text(dimensions: Dimensions) -> str:
    return "x".join("?" if size is None else str(size) for size in dimensions)
