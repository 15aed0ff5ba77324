"""What the rewrites of small updates share: whether one pays, and ops that work on boxes or on single elements."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import pairwise

from analyses.tensors import Size, shape_of
from analyses.updates import Box, Update, fixed_source, needed_after
from dfx import Facts
from dfx.ir import Op, Type, Value
from rewrites._obstacle import Obstacle
from rewrites._tensor.builder import Builder


def copied_anyway(facts: Facts, tensor: Value, write: Op, donate: str, ignoring: Collection[Op]) -> Obstacle | None:
    """Why an update of `tensor` at `write` would get a copy. An edit then saves nothing, and its parts cost memory."""
    if source := fixed_source(facts, tensor, donate.split("+")):
        return Obstacle("the old value is a constant, or an argument that is not donated", source)
    if user := needed_after(facts, tensor, write, ignoring):
        return Obstacle("the old value is still needed", user)
    return None


def selects_of(tensor: Value) -> list[Op]:
    return [user for user, _ in tensor.uses if any(op.name == "arith.select" for op in user.walk())]


# Boxes


def extract_box(build: Builder, tensor: Value, box: Box, shape: Sequence[Size]) -> Value:
    """The part, with `shape`, which is that of the box but for dimensions of size 1."""
    sizes = _plain(box.sizes)
    return _with_units(build, build.extract_slice(tensor, _plain(box.offsets), sizes), sizes, _plain(shape))


def insert_box(build: Builder, part: Value, tensor: Value, box: Box) -> Value:
    sizes = _plain(box.sizes)
    part = _with_units(build, part, _plain(shape_of(build.facts, part)), sizes)
    return build.insert_slice(part, tensor, _plain(box.offsets), sizes)


def _plain(sizes: Sequence[Size]) -> list[Size]:
    return [size if isinstance(size, int) or size.number is None else size.number for size in sizes]


def _with_units(build: Builder, tensor: Value, old: Sequence[Size], new: Sequence[Size]) -> Value:
    if list(old) == list(new):
        return tensor
    tensor = build.collapse(build.cast(tensor, old), [len(group) for group in _unit_groups(old)])
    groups = _unit_groups(new)
    return tensor if len(groups) == len(new) else build.expand_groups(tensor, groups, new)


def _unit_groups(shape: Sequence[Size]) -> list[list[int]]:
    """One for each dimension that is not of size 1. Those that are go with the one before, or with the first."""
    starts = [dim for dim, size in enumerate(shape) if size != 1]
    return [list(range(*bounds)) for bounds in pairwise([0, *starts[1:], len(shape)])] if starts else []


# Elements


class Elementwise:
    """A new `linalg.generic` that computes each element of a tensor. Its scalar ops are made with `inside`."""

    def __init__(self, build: Builder, shape: Sequence[Size], element: Type | None, inputs: Sequence[Value] = ()):
        identity = list(range(len(shape)))
        maps = [identity] * (len(inputs) + 1)
        self._op, body = build.generic(inputs, [build.empty(shape, element)], maps, [False] * len(shape))
        self.inside = inside = Builder(build.facts, build.plan, body, build.like)
        self.inputs = body.arguments[:-1]
        self.position = [inside.create("linalg.index", [], [inside.index], {"dim": dim}).result for dim in identity]

    def finish(self, element: Value) -> Value:
        self.inside.create("linalg.yield", [element])
        return self._op.result


def element_at(build: Builder, tensor: Value, position: Sequence[Value]) -> Value:
    assert tensor.type.element
    return build.create("tensor.extract", [tensor, *position], [tensor.type.element]).result


def scatter_indices(build: Builder, scatter: Update, batch: Sequence[Value]) -> list[Value]:
    """Where the slice at `batch` goes, as one `index` for each scattered dimension."""
    indices = scatter.indices
    assert indices
    is_listed = len(indices.type.shape or ()) > len(batch)  # a last dimension of size 1 may be left out
    positions = ([*batch, build.size(dim)] if is_listed else batch for dim in range(scatter.depth))
    return [build.index_cast(element_at(build, indices, each), build.index) for each in positions]


def index_list(each: Elementwise, indices: Sequence[Value], type: Type) -> Value:
    """Finish a tensor of indices for a scatter, which has `indices` along its last dimension."""
    inside, chosen = each.inside, indices[0]
    for dim, index in enumerate(indices[1:], 1):
        chosen = inside.arith("select", inside.compare("eq", each.position[-1], inside.size(dim)), index, chosen)
    return each.finish(inside.index_cast(chosen, type))


def index_type(facts: Facts, scatter: Update) -> Type:
    """That of its indices, but no narrower than 32 bits."""
    element = scatter.indices and scatter.indices.type.element
    return element if element and (element.bit_width or 0) >= 32 else facts.program.type("i32")
