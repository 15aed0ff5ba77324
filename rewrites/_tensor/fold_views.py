"""Read a broadcast, a repeat or a transpose through its user's indexing map, so that it needs no buffer.

IREE does this for elementwise users. For a contraction or an attention it makes the view whole, and a view of a weight
it makes while the module loads and then keeps beside the weight.

The user reads the same elements as before, from where they first lay, so its result is the same. Where a dimension of
the view is several of the source's, as after a repeat, the user's loop is split to match.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate, chain
from math import prod
from typing import NamedTuple

from analyses.tensors import (
    ATTENTION,
    LoopNest,
    Size,
    View,
    is_splat,
    is_tensor,
    loop_nest,
    rearranges,
    shape_of,
    view_of,
)
from dfx import Facts, Plan, rewrite
from dfx.dialects import Role
from dfx.graphs import reachable
from dfx.ir import Op, Value
from rewrites._tensor.builder import Builder, replace_results

_KEY, _VALUE, _MASK = 1, 2, 4
"""The operands of an attention. The query comes first, and the scale before the mask."""


class _Folded(NamedTuple):
    """A loop nest with its loops split, and some inputs read from the sources of their views."""

    splits: list[list[Size]]
    """For each old loop, the sizes of the new ones."""
    views: dict[int, View]
    """By operand. Each has one dimension for each new loop that indexes it."""


@rewrite(repeat=False)
def fold_views(facts: Facts) -> Plan:
    """Make contractions and attentions read broadcasts, repeats and transposes through their indexing maps."""
    plan, replaced = Plan(facts.program), dict[Value, Value]()
    for op in facts.program.ops():
        nest = loop_nest(facts, op) if op.has_body and op.function else None
        if not nest or not (views := dict(_worth_folding(facts, nest))):
            continue
        for index in [index for index, view in views.items() if _would_be_slow(facts, nest, index, view)]:
            message = f"keeps the transpose of operand {index}, as IREE's kernel would be far slower without it"
            plan.declined(op, message, _copy(facts, views.pop(index)))
        if folded := _fold(facts, nest, views) or _fold(facts, nest, {n: v for n, v in views.items() if n == _MASK}):
            replaced |= zip(op.results, _rebuild(Builder(facts, plan, op, op), nest, folded), strict=True)
        for index, view in views.items():
            what = "broadcast" if view.repeats else "transpose"
            if folded and index in folded.views:
                plan.did(op, f"reads operand {index} through its indexing map, and needs no {what}", _copy(facts, view))
            else:
                plan.declined(op, f"cannot express the {what} of operand {index} in its loops", _copy(facts, view))
    replace_results(plan, replaced)
    return plan


def _worth_folding(facts: Facts, nest: LoopNest) -> Iterator[tuple[int, View]]:
    """The inputs that are views, and that would get a buffer which nothing needs once they are folded."""
    if rearranges(facts, nest.op):
        return
    for index, operand in enumerate(nest.op.operands[: nest.inputs]):
        if not (is_tensor(operand) and operand.defining_op and rearranges(facts, operand.defining_op)):
            continue
        view = view_of(facts, operand)
        if not (copy := _copy(facts, view)) or is_splat(view.source.home):
            continue
        if _is_weight(facts, view.source):
            # IREE fuses a broadcast with an elementwise user, and keeps no copy of it.
            is_gain = nest.is_contraction or not view.repeats
        else:
            is_gain = nest.is_contraction and _is_only_read(facts, copy) and not _is_written_so(facts, view, copy)
        if is_gain:
            yield index, view


def _would_be_slow(facts: Facts, nest: LoopNest, index: int, view: View) -> bool:
    """IREE tiles a contraction well only if its last two parallel loops are the rows and columns of the product.

    They no longer are if the view splits them, or if IREE goes on to fold a transpose of the result too. A weight and a
    repeat are folded all the same, as they cost much memory.
    """
    if view.repeats or nest.op.name == ATTENTION or _is_weight(facts, view.source):
        return False
    inner = {*nest.result_maps[0][-2:], *nest.reductions}
    if any(
        len(view.runs(factors)) > 1 for loop, factors in zip(nest.maps[index], view.dims, strict=True) if loop in inner
    ):
        return True

    def reshaped(value: Value) -> list[Value]:
        return [user.result for user, _ in value.uses if rearranges(facts, user) and not loop_nest(facts, user)]

    readers = (user for value in reachable([nest.op.result], reshaped) for user, _ in value.uses)
    return any(loop_nest(facts, user) and rearranges(facts, user) for user in readers)


def _copy(facts: Facts, view: View) -> Op | None:
    """The first op of the view that moves data."""
    return next((op for op in view.ops if loop_nest(facts, op)), None)


def _is_weight(facts: Facts, source: Value) -> bool:
    op = source.home
    if facts.explorer.role(op) is Role.LOAD:
        return (target := facts.explorer.target(op)) is not None and not target.attribute("is_mutable")
    return op.name in ("arith.constant", "flow.tensor.constant")


def _is_only_read(facts: Facts, copy: Op) -> bool:
    """Whether all uses of the view can do without it. Otherwise the view and its source would be live together."""

    def views_of(op: Op) -> list[Op]:
        return [user for user, index in op.result.uses if index == 0 and rearranges(facts, user)]

    def is_input(user: Op, index: int) -> bool:
        nest = loop_nest(facts, user)
        return user.name == "tensor.dim" or bool(nest and index < nest.inputs and _has_plain_maps(nest))

    views = reachable([copy], views_of)
    return all(user in views or is_input(user, index) for op in views for user, index in op.result.uses)


def _is_written_so(facts: Facts, view: View, copy: Op) -> bool:
    """Whether it is a transpose that IREE fuses with the op that makes its source. That then takes no more memory."""
    maker = view.source.defining_op
    before = [view.source, *(op.result for op in view.ops[: view.ops.index(copy)])]
    is_only_user = all(len(each.uses) == 1 for each in before)
    return not view.repeats and is_only_user and bool(maker and maker.block is copy.block and loop_nest(facts, maker))


def _has_plain_maps(nest: LoopNest) -> bool:
    """Whether each index is a loop, or 0. That leaves out convolutions, whose kernels expect their usual layout."""
    return all(isinstance(index, int) or index == "0" for each in nest.maps for index in each)


def _fold(facts: Facts, nest: LoopNest, views: dict[int, View]) -> _Folded | None:
    if not views or not _has_plain_maps(nest):
        return None
    splits: list[list[Size]] = [[] for _ in range(nest.depth)]
    for operand, indices in zip(nest.op.operands, nest.maps, strict=True):
        for loop, size in zip(indices, shape_of(facts, operand) if indices else (), strict=True):
            if isinstance(loop, int) and (not splits[loop] or isinstance(size, int)):
                splits[loop] = [size]

    def expanded(index: int) -> View | None:
        return views[index].expand([splits[loop] if isinstance(loop, int) else [1] for loop in nest.maps[index]])

    for index in views:  # each view may split the loops further
        loops = [loop for loop in nest.maps[index] if isinstance(loop, int)]
        if len(set(loops)) < len(loops) or not (view := expanded(index)):
            return None
        dims = iter(view.dims)
        for loop in nest.maps[index]:
            own = [next(dims) for _ in (splits[loop] if isinstance(loop, int) else [1])]
            if isinstance(loop, int):
                runs = [run for factors in own for run in view.runs(factors) or [()]]
                splits[loop] = [prod(factor.size for factor in run) for run in runs]
    final = {index: view for index in views if (view := expanded(index))}
    folded = _Folded(splits, final)
    is_split = any(len(each) > 1 for each in splits)
    if len(final) < len(views) or (is_split and any(op.name.endswith(".index") for op in nest.op.walk())):
        return None
    return folded if _keeps_its_kind(nest, folded) else None


def _keeps_its_kind(nest: LoopNest, folded: _Folded) -> bool:
    """Whether a contraction is still one that IREE has kernels for, and every loop still has a tensor for its size."""
    old = [set(_split_map(folded, each)) for each in nest.maps]
    new = [set(_new_map(nest, folded, index)) for index in range(len(nest.maps))]
    long_loops = {loop for loop, size in enumerate(chain(*folded.splits)) if size != 1}
    dropped = [(before - after) & long_loops for before, after in zip(old, new, strict=True)]
    if nest.op.name == ATTENTION:
        return not dropped[0] and dropped[_KEY] == dropped[_VALUE] and dropped[_KEY] <= old[0] & old[-1]
    read, written = set(chain(*new[: nest.inputs])), set(chain(*new[nest.inputs :]))
    every = {loop for each in (*old, *new) for loop in each if isinstance(loop, int)}
    return every <= read | written and (not nest.is_contraction or set(chain(*dropped)) <= read & written)


def _split_map(folded: _Folded, indices: Sequence[int | str]) -> list[int | str]:
    """An indexing map in terms of the new loops."""
    firsts = list(accumulate(map(len, folded.splits), initial=0))
    return [new for old in indices for new in (range(firsts[old], firsts[old + 1]) if isinstance(old, int) else [old])]


def _stored_dims(nest: LoopNest, folded: _Folded, index: int) -> list[tuple[int | str, int]]:
    """The loop and the count of factors of each dimension that the view's source has too, in the source's order."""
    view = folded.views[index]
    order = list(chain(*view.source_dims))
    dims = zip(view.dims, _split_map(folded, nest.maps[index]), strict=True)
    placed = sorted((order.index(each[0]), loop, len(each)) for each, loop in dims if each and each[0] in order)
    return [(loop, count) for _, loop, count in placed]


def _new_map(nest: LoopNest, folded: _Folded, index: int) -> list[int | str]:
    if index in folded.views:
        return [loop for loop, _ in _stored_dims(nest, folded, index)]
    return _split_map(folded, nest.maps[index])


def _rebuild(build: Builder, nest: LoopNest, folded: _Folded) -> list[Value]:
    """The results of a new op that takes over the body of the old one."""
    facts, plan, op = build.facts, build.plan, nest.op

    def sizes(indices: Sequence[int | str], tensor: Value) -> list[list[Size]]:
        dims = zip(indices, shape_of(facts, tensor), strict=True)
        return [folded.splits[n] if isinstance(n, int) and len(folded.splits[n]) > 1 else [size] for n, size in dims]

    def operand(index: int) -> Value:
        if index in folded.views:
            return _source(build, folded.views[index], [count for _, count in _stored_dims(nest, folded, index)])
        old = op.operand(index)
        return build.expand(old, sizes(nest.maps[index], old)) if nest.maps[index] else old

    operands = [operand(index) for index in range(len(op.operands))]
    maps = [_new_map(nest, folded, index) for index in range(len(operands))]
    reduces = [loop in nest.reductions for loop, each in enumerate(folded.splits) for _ in each]
    old_body, outputs = op.regions[0][0], operands[nest.inputs :]
    if op.name == ATTENTION:
        attributes = {**op.attributes, "indexing_maps": build.indexing_maps(len(reduces), maps)}
        new = build.create(op.name, operands, [each.type for each in outputs], attributes, regions=1)
        body = plan.add_block(new, [each.type for each in old_body.arguments])
    else:
        new, body = build.generic(operands[: nest.inputs], outputs, maps, reduces)
    for old, argument in zip(old_body.arguments, body.arguments, strict=False):
        plan.replace_uses(old, argument)
    for each in old_body.ops:
        plan.move(each, into=body)
    return [
        build.cast(build.collapse(made, [len(each) for each in sizes(indices, old)]), old.type.shape or ())
        for made, old, indices in zip(new.results, op.results, nest.result_maps, strict=True)
    ]


def _source(build: Builder, view: View, counts: Sequence[int]) -> Value:
    """The source of a view, reshaped to one dimension for each run of so many factors."""
    shapes: list[list[Size]] = [[factor.size for factor in each] or [1] for each in view.source_dims]
    is_factor = [bool(each) for each in view.source_dims for _ in each or [None]]
    # A dimension of size 1 goes with the run before it, or with the first.
    starts = [place for place, each in enumerate(is_factor) if each]
    ends = [*(starts[taken] for taken in accumulate(counts[:-1])), len(is_factor)] if counts else []
    return build.collapse(build.expand(view.source, shapes), [b - a for a, b in zip([0, *ends], ends, strict=False)])
