"""Read and write a part of a part directly in the whole tensor.

torch spells `cache[layer, :, n] = row` as a slice for each index, an update of the innermost, and an update that puts
each slice back. If the place that a slice goes back to still has the elements that it had before its own updates, the
whole changes only by those updates, so they are made in the whole. A slice of a slice is likewise one slice.
"""

from __future__ import annotations

from analyses.tensors import rearranges, shape_of
from analyses.updates import EXTRACT, INSERT, Box, Update, holds, slice_box, update_of, updates_to, without_units
from dfx import Facts, Plan, rewrite
from dfx.graphs import reachable
from dfx.ir import Op, Value
from rewrites._tensor.builder import Builder, replace_results
from rewrites._tensor.parts import extract_box, insert_box

_Write = tuple[Update, Box]
"""An update of a slice, and where its values go in the whole."""


@rewrite
def flatten_slices(facts: Facts) -> Plan:
    """Update a tensor directly, where a slice of it is taken out, updated and put back."""
    plan = Plan(facts.program)
    replaced = _flatten_updates(facts, plan) or _flatten_reads(facts, plan)
    replace_results(plan, replaced)
    return plan


def _flatten_updates(facts: Facts, plan: Plan) -> dict[Value, Value]:
    replaced, inner = dict[Value, Value](), set[Op]()
    for op in reversed(facts.program.ops(INSERT)):  # the outermost comes last, and takes the others with it
        update = update_of(facts, op.result)
        if op in inner or not (update and update.box and (writes := _writes_within(facts, update, update.box))):
            continue
        between = _on_the_way(facts, writes, op)
        if reader := next((each for each in between if not _only_moves(facts, each)), None):
            plan.declined(op, "puts back a whole slice, as that slice has other readers", reader)
            continue
        inner.update(between)
        build, current = Builder(facts, plan, op, op), update.base
        for each, box in writes:
            current = insert_box(build, each.values, current, box)
        replaced[op.result] = current
        plan.did(op, "now stores only what changed in the slice that it put back")
    return replaced


def _writes_within(facts: Facts, update: Update, place: Box) -> list[_Write] | None:
    """In order, the smaller writes that `update` amounts to. `place` is its box in the outermost tensor."""
    assert update.box
    writes, part = list[_Write](), without_units(facts, update.values)
    while (each := update_of(facts, part)) and each.op.name == INSERT and each.box:
        if not (box := each.box.moved(Box.whole(facts, part), place)):
            return None
        writes[:0] = _writes_within(facts, each, box) or [(each, box)]
        if holds(facts, update.base, update.box, part := without_units(facts, each.base)):
            return writes
    return None


def _only_moves(facts: Facts, op: Op) -> bool:
    return op.name in (EXTRACT, INSERT) or rearranges(facts, op)


def _on_the_way(facts: Facts, writes: list[_Write], last: Op) -> list[Op]:
    """The ops that get the updated slices before `last` puts them back."""

    def users(op: Op) -> list[Op]:
        return [user for user, _ in op.result.uses] if op is not last and _only_moves(facts, op) else []

    return list(reachable([each.op for each, _ in writes], users))


def _flatten_reads(facts: Facts, plan: Plan) -> dict[Value, Value]:
    """Only in a tensor that is updated, and through a slice that is there just to be sliced again."""
    replaced = {}
    for op in facts.program.ops(EXTRACT):
        part = without_units(facts, op.operand(0))
        outer = part.defining_op
        if not (outer and outer.name == EXTRACT and op.result.uses):
            continue
        whole, own, place = outer.operand(0), slice_box(facts, op), slice_box(facts, outer)
        box = own and place and own.moved(Box.whole(facts, op.operand(0)), place)
        if box and _is_only_sliced(facts, part) and (update_of(facts, whole) or any(updates_to(facts, whole))):
            build = Builder(facts, plan, op, op)
            taken = extract_box(build, whole, box, shape_of(facts, op.result))
            replaced[op.result] = build.cast(taken, op.result.type.shape or ())
            plan.did(op, "is now taken from the whole tensor", outer)
    return replaced


def _is_only_sliced(facts: Facts, part: Value) -> bool:
    def users(op: Op) -> list[Op]:
        return [user for user, _ in op.result.uses] if op is part.home or rearranges(facts, op) else []

    return all(op.name == EXTRACT or rearranges(facts, op) for op in reachable([part.home], users))
