"""Scatter into a tensor as it lies, where the front end transposes it before and after.

IREE's scatter indexes leading dimensions only, so `x.at[:, i].set(column)` arrives as a transpose of all of `x`, a
scatter, and a transpose back. The same elements are written if the dimensions ahead of the scattered ones are indexed
too, each by a counter. Slices that go to one place keep their order. With constant indices it is an `insert_slice`.
"""

from __future__ import annotations

from collections.abc import Sequence

from analyses.tensors import Size, loop_nest, rearranges, shape_of
from analyses.updates import SCATTER, Box, Update, elements, update_of, updates_to
from dfx import Facts, Plan, rewrite
from dfx.ir import Op, Value
from rewrites._obstacle import Obstacle
from rewrites._tensor.builder import Builder, replace_results
from rewrites._tensor.parts import (
    Elementwise,
    copied_anyway,
    index_list,
    index_type,
    insert_box,
    scatter_indices,
    selects_of,
)


@rewrite(repeat=False)
def untranspose_scatters(facts: Facts, *, donate: str = "") -> Plan:
    """Drop the two transposes around a small scatter along an inner dimension."""
    plan, replaced = Plan(facts.program), dict[Value, Value]()
    for op in facts.program.ops(SCATTER):
        scatter = update_of(facts, op.result) if op.results and len(op.result.uses) == 1 else None
        if not (scatter and (order := _permutation(facts, scatter.base.defining_op))):
            continue
        back = op.result.uses[0][0]
        undone = _permutation(facts, back)
        if not undone or back.operand(0) is not op.result or [order[dim] for dim in undone] != sorted(order):
            continue
        if obstacle := _obstacle(facts, scatter, order, donate):
            plan.declined(op, f"stays between its transposes, as {obstacle.reason}", obstacle.at)
            continue
        build = Builder(facts, plan, op, op)
        replaced[back.result] = build.cast(_rebuild(build, scatter, order), back.result.type.shape or ())
        plan.did(op, "now writes into the tensor as it lies, and needs no transposes")
    replace_results(plan, replaced)
    return plan


def _permutation(facts: Facts, op: Op | None) -> list[int] | None:
    """For each dimension of the result of a transpose, the one of its source."""
    nest = loop_nest(facts, op) if op and rearranges(facts, op) else None
    if not nest or set(nest.maps[0]) != set(nest.maps[1]) or len(nest.maps[0]) != nest.depth:
        return None
    return [nest.maps[0].index(loop) for loop in nest.maps[1]]


def _batch_shape(facts: Facts, scatter: Update, order: Sequence[int]) -> Sequence[Size]:
    """That of the old batch, and then the sizes of the dimensions that get a counter."""
    counted = max(order[: scatter.depth]) + 1 - scatter.depth
    return shape_of(facts, scatter.values)[: scatter.batch_rank + counted]


def _obstacle(facts: Facts, scatter: Update, order: Sequence[int], donate: str) -> Obstacle | None:
    transpose = scatter.base.home
    source, sliced = transpose.operand(0), list(order[scatter.depth :])
    if sliced != sorted(sliced):
        return Obstacle("its slices are transposed too")
    if len(scatter.base.uses) > len(list(updates_to(facts, scatter.base))):
        return Obstacle("the transposed tensor has other uses", transpose)
    index_bytes = elements([*_batch_shape(facts, scatter, order), len(order)]) * (
        index_type(facts, scatter).byte_size or 8
    )
    element_bytes = (source.type.element and source.type.element.byte_size) or 1
    if (
        2 * (index_bytes + elements(shape_of(facts, scatter.values)) * element_bytes)
        > elements(shape_of(facts, source)) * element_bytes
    ):
        return Obstacle("it writes too much of the tensor")
    selects = selects_of(source)  # which `narrow_selects` takes
    return copied_anyway(facts, source, scatter.op, donate, [transpose, *selects])


def _rebuild(build: Builder, scatter: Update, order: Sequence[int]) -> Value:
    facts, plan, op, source = build.facts, build.plan, scatter.op, scatter.base.home.operand(0)
    if scatter.box and scatter.overwrites:
        offsets, sizes = (tuple(each[order.index(dim)] for dim in sorted(order)) for each in scatter.box)
        return insert_box(build, scatter.values, source, Box(offsets, sizes))
    batch, depth, type = (
        _batch_shape(facts, scatter, order),
        max(order[: scatter.depth]) + 1,
        index_type(facts, scatter),
    )
    each = Elementwise(build, [*batch, depth], type)
    given = scatter_indices(each.inside, scatter, each.position[: scatter.batch_rank])
    by_dim = dict(zip(order, (*given, *each.position[scatter.batch_rank : -1]), strict=False))
    indices = build.collapse(index_list(each, [by_dim[dim] for dim in range(depth)], type), [len(batch), 1])
    values = build.collapse(scatter.values, [len(batch), *[1] * (len(order) - depth)])
    attributes = {"dimension_map": list(range(depth)), "unique_indices": op.attribute("unique_indices", True)}
    new = build.create(op.name, [values, indices, source], [source.type], attributes, regions=1)
    old_body = op.regions[0][0]
    body = plan.add_block(new, [argument.type for argument in old_body.arguments])
    for old, argument in zip(old_body.arguments, body.arguments, strict=True):
        plan.replace_uses(old, argument)
    for inner in old_body.ops:
        plan.move(inner, into=body)
    return new.result
