"""Which parts of tensors the updates, slices and joins of linalg-on-tensors IR touch, and where each part comes from.

    update = update_of(facts, cache)               # the insert_slice or scatter that makes it
    holds(facts, cache, update.box, row)           # True

A part is a box, with an offset and a size in each dimension. Those may be dynamic, and two of them are compared only if
their difference is a number. Dimensions of size 1 are ignored, as front ends add and drop them freely.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

from analyses.commands import typical_size
from analyses.formulas import Formula
from analyses.tensors import RESHAPES, Size, is_tensor, loop_nest, rearranges, shape_of, size_of, slice_lists
from dfx import Facts
from dfx.dialects import Role
from dfx.graphs import reachable
from dfx.ir import Op, Value

__all__ = [
    "Box",
    "Join",
    "Update",
    "elements",
    "fixed_source",
    "holds",
    "join_of",
    "needed_after",
    "reshapes_of",
    "slice_box",
    "update_of",
    "updates_to",
    "without_units",
]

INSERT, EXTRACT, SCATTER = "tensor.insert_slice", "tensor.extract_slice", "iree_linalg_ext.scatter"
_READ_A_PART = (EXTRACT, "tensor.dim", "tensor.extract")
_ZERO, _ONE = Formula(0), Formula(1)


class Box(NamedTuple):
    offsets: tuple[Formula, ...]
    sizes: tuple[Formula, ...]

    @classmethod
    def whole(cls, facts: Facts, tensor: Value) -> Box:
        sizes = tuple(_ZERO + size for size in shape_of(facts, tensor))
        return cls((_ZERO,) * len(sizes), sizes)

    @property
    def ends(self) -> tuple[Formula, ...]:
        return tuple(offset + size for offset, size in zip(self.offsets, self.sizes, strict=True))

    @property
    def long_dims(self) -> list[int]:
        """Those whose size is not known to be 1."""
        return [dim for dim, size in enumerate(self.sizes) if size != _ONE]

    def contains(self, other: Box) -> bool:
        return all(map(_is_at_most, (*self.offsets, *other.ends), (*other.offsets, *self.ends)))

    def misses(self, other: Box) -> bool:
        return any(map(_is_at_most, (*self.ends, *other.ends), (*other.offsets, *self.offsets)))

    def along(self, dim: int, start: Formula, size: Formula) -> Box:
        """The box that is `size` long in `dim`, and begins `start` further on."""
        offsets, sizes = list(self.offsets), list(self.sizes)
        offsets[dim], sizes[dim] = offsets[dim] + start, size
        return Box(tuple(offsets), tuple(sizes))

    def moved(self, old: Box, new: Box) -> Box | None:
        """This part of `old` as a part of `new`. None unless the two have one shape, but for dimensions of size 1."""
        if [old.sizes[dim] for dim in old.long_dims] != [new.sizes[dim] for dim in new.long_dims]:
            return None
        if any(self.sizes[dim] != _ONE for dim in range(len(old.sizes)) if dim not in old.long_dims):
            return None
        for source, target in zip(old.long_dims, new.long_dims, strict=True):
            new = new.along(target, self.offsets[source] - old.offsets[source], self.sizes[source])
        return new


def _is_at_most(a: Formula, b: Formula) -> bool:
    gap = (b - a).number
    return gap is not None and gap >= 0


def elements(shape: Sequence[Size]) -> int:
    """How many a shape has, at typical values of its dynamic sizes. It is for comparing costs."""
    return typical_size(_ZERO + prod(shape))


def slice_box(facts: Facts, op: Op) -> Box | None:
    """None if the slice skips elements."""
    offsets, sizes, strides = (
        tuple(Formula(each) if isinstance(each, int) else size_of(facts, each) for each in listed)
        for listed in slice_lists(op)
    )
    return Box(offsets, sizes) if all(stride == _ONE for stride in strides) else None


# Updates


@dataclass(frozen=True, kw_only=True)
class Update:
    """An `insert_slice` or a scatter: its result is `base`, but for the places that `values` go to."""

    op: Op
    base: Value
    values: Value
    box: Box | None
    """The places, if they are a box that is known without looking into a tensor."""
    overwrites: bool = True
    """False if the values are combined with the old ones, as by a sum."""
    indices: Value | None = None
    """Those of a scatter. Each row of them says where in the first `depth` dimensions one slice of the values goes."""
    depth: int = 0

    @property
    def batch_rank(self) -> int:
        """How many dimensions of a scatter's values count the slices."""
        return len(self.values.type.shape or ()) - len(self.base.type.shape or ()) + self.depth


def update_of(facts: Facts, tensor: Value) -> Update | None:
    op = tensor.defining_op
    if not (op and op.name in (INSERT, SCATTER) and is_tensor(tensor) and is_tensor(op.operand(0))):
        return None
    if op.name == INSERT:
        return Update(op=op, base=op.operand(1), values=op.operand(0), box=slice_box(facts, op))
    depth = len(dims := op.attribute("dimension_map"))
    if len(op.operands) != 3 or dims != tuple(range(depth)):  # a fourth operand is a mask
        return None
    (values, indices, base), body = op.operands, op.regions[0][0]
    overwrites = len(body.ops) == 1 and body.ops[0].operand(0) is body.arguments[0]
    box = _scattered_box(facts, values, indices, base, depth)
    return Update(op=op, base=base, values=values, box=box, overwrites=overwrites, indices=indices, depth=depth)


def _scattered_box(facts: Facts, values: Value, indices: Value, base: Value, depth: int) -> Box | None:
    """That of a scatter with one row of constant indices, which are in bounds."""
    stated: Any = indices.home.attribute("value") if indices.home.name == "arith.constant" else None
    if not hasattr(stated, "is_splat") or len(stated) != depth:
        return None
    whole, sizes = Box.whole(facts, base), Box.whole(facts, values).sizes
    kept = len(whole.sizes) - depth
    box = Box((*map(Formula, stated), *(_ZERO,) * kept), (*(_ONE,) * depth, *sizes[len(sizes) - kept :]))
    return box if whole.contains(box) else None


def updates_to(facts: Facts, tensor: Value) -> Iterator[Update]:
    """Those whose base it is."""
    for user, index in tensor.uses:
        update = update_of(facts, user.result) if user.results else None
        if update and index == (1 if user.name == INSERT else 2):
            yield update


# Joins


class Join(NamedTuple):
    """A tensor that is its `parts`, one after the other along `dim`."""

    dim: int
    parts: list[tuple[Value, Box]]
    ops: list[Op]
    """Those that put it together."""


def join_of(facts: Facts, tensor: Value) -> Join | None:
    """For a `tensor.concat`, and for updates that fill a `tensor.empty` in order, which is how StableHLO's arrives."""
    op = tensor.defining_op
    if not (op and op.name in ("tensor.concat", INSERT) and is_tensor(tensor)):
        return None
    whole = Box.whole(facts, tensor)
    if op.name == "tensor.concat":
        dim, start, parts = op.attribute("dim"), _ZERO, []
        for part in op.operands:
            size = Box.whole(facts, part).sizes[dim]
            parts.append((part, whole.along(dim, start, size)))
            start += size
        return Join(dim, parts, [op])
    parts, ops, base = [], list[Op](), tensor
    while (update := update_of(facts, base)) and update.box and update.overwrites:
        if ops and len(base.uses) > 1:
            return None
        parts.insert(0, (update.values, update.box))
        ops.append(update.op)
        base = update.base
    if base.home.name != "tensor.empty":
        return None
    for dim in range(len(whole.sizes)):
        starts = [_ZERO, *(box.ends[dim] for _, box in parts)]
        in_order = (box == whole.along(dim, at, box.sizes[dim]) for (_, box), at in zip(parts, starts, strict=False))
        if starts[-1] == whole.sizes[dim] and all(in_order):
            return Join(dim, parts, ops)
    return None


# Contents


def holds(facts: Facts, tensor: Value, box: Box, part: Value) -> bool:
    """Whether `box` of `tensor`, which must be in bounds, is proved to have the elements of `part`."""
    return _origin(facts, tensor, box) == _origin(facts, part, Box.whole(facts, part))


def _origin(facts: Facts, tensor: Value, box: Box) -> tuple[Value, Box]:
    """The earliest tensor in which the elements of the box lie as a box, and in the same order."""
    while earlier := _earlier(facts, tensor, box):
        tensor, box = earlier
    return tensor, box


def _earlier(facts: Facts, tensor: Value, box: Box) -> tuple[Value, Box] | None:
    op, whole = tensor.home, Box.whole(facts, tensor)
    if (update := update_of(facts, tensor)) and update.box:
        if update.box.misses(box):
            return update.base, box
        if not (update.overwrites and update.box.contains(box)):
            return None
        source, found = update.values, box.moved(update.box, Box.whole(facts, update.values))
    elif op.name == EXTRACT and is_tensor(op.operand(0)) and (taken := slice_box(facts, op)):
        source, found = op.operand(0), box.moved(whole, taken)
    elif tensor.defining_op and _keeps_order(facts, op):
        source = op.operand(0)
        found = Box.whole(facts, source) if box == whole else box.moved(whole, Box.whole(facts, source))
    else:
        return None
    return (source, found) if found else None


def _keeps_order(facts: Facts, op: Op) -> bool:
    """Whether it is a reshape, or a broadcast or transpose that only concerns dimensions of size 1."""
    if not rearranges(facts, op):
        return False
    if not (nest := loop_nest(facts, op)):
        return True
    read, written = (
        [indices[dim] for dim in Box.whole(facts, tensor).long_dims]
        for indices, tensor in zip(nest.maps, (op.operand(0), op.result), strict=True)
    )
    return read == written


def without_units(facts: Facts, tensor: Value) -> Value:
    """The tensor before any ops that only add or drop dimensions of size 1."""
    while (op := tensor.defining_op) and _keeps_order(facts, op):
        whole = Box.whole(facts, tensor)
        if not whole.moved(whole, Box.whole(facts, op.operand(0))):
            break
        tensor = op.operand(0)
    return tensor


# Whether an update can be made in place. These are estimates of cost: no rewrite is legal because of them.


def reshapes_of(tensor: Value) -> list[Value]:
    """The tensor and its reshapes, which all have one buffer."""
    return list(reachable([tensor], lambda each: [op.result for op, n in each.uses if op.name in RESHAPES and n == 0]))


def needed_after(facts: Facts, tensor: Value, write: Op, ignoring: Collection[Op] = ()) -> Op | None:
    """An op for which all of `tensor` must stay as it is beyond `write`.

    Reads of a part can be set aside, and a reduction that does not depend on the write can go ahead of it.
    """
    leads_to = facts.explorer.control_flow.leads_to
    if tensor.block is not write.block and leads_to(write, write, avoiding=tensor):
        return write
    names = reshapes_of(tensor)
    takers = {update.op for each in names for update in updates_to(facts, each)}
    for user in (user for each in names for user, _ in each.uses):
        if user is write or user in ignoring or user.name in (*RESHAPES, *_READ_A_PART):
            continue
        takes_buffer = user in takers or facts.explorer.role(user) is Role.STORE or user.name == "hal.tensor.export"
        if takes_buffer and leads_to(user, write, avoiding=tensor):
            return user
        if leads_to(write, user, avoiding=tensor) and not _can_go_first(facts, user, write):
            return user
    return None


def _can_go_first(facts: Facts, reader: Op, write: Op) -> bool:
    def users(op: Op) -> list[Op]:
        return [user for result in op.results for user, _ in result.uses if user.index <= reader.index]

    nest = loop_nest(facts, reader)
    return bool(nest and nest.reductions) and reader.block is write.block and reader not in reachable([write], users)


def fixed_source(facts: Facts, tensor: Value, donate: Collection[str] = ()) -> Op | None:
    """The op that makes the buffer of `tensor`, if that is a constant, or an argument that is not donated.

    Each of `donate` is an index, or `@function:index`. A tensor that was updated is a copy by then, and has none.
    """
    while tensor.home.name in RESHAPES:
        tensor = tensor.home.operand(0)
    op = tensor.home
    if facts.explorer.role(op) is Role.LOAD:
        state = facts.explorer.target(op)
        return None if state and state.attribute("is_mutable") else op
    if op.name in ("arith.constant", "flow.tensor.constant"):
        return op
    if op.name != "hal.tensor.import" or op.attribute("consume"):
        return None
    view, function = op.operand(0), str(op.function and op.function.symbol).removesuffix("$async")
    named = {entry.removeprefix("@").replace("$async:", ":") for entry in donate}
    is_named = not named.isdisjoint((str(view.index), f"{function}:{view.index}"))
    return None if is_named or any(user.name == "hal.tensor.alias" for user, _ in view.uses) else op
