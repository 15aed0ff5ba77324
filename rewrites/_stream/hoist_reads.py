"""Read a value before it is written in place, not after, so that the write needs no copy.

While the IR has value semantics, an op that only computes a new value from its operands may run at any place of its
block where it has them. It does not pass an assertion, which may be what makes its sizes valid.
"""

from __future__ import annotations

from bisect import bisect_left

from analyses.effects import DirectEffects
from analyses.formulas import Formula
from analyses.sizes import size_of
from analyses.storage import Arguments, Handles, Overwrite, later_uses, overwrites
from dfx import Facts, Plan, rewrite
from dfx.dialects import stream
from dfx.graphs import reachable
from dfx.ir import Op, Value

_MAKE_A_VALUE = (stream.Dispatch.name, stream.Slice.name, stream.Splat.name)


@rewrite(repeat=False, needs="place-copies")
def hoist_reads(facts: Facts) -> Plan:
    """Move the last readers of a value ahead of the write that would otherwise copy it."""
    plan, moved = Plan(facts.program), set[Op]()
    for overwrite in overwrites(facts):
        places = _places(facts, overwrite)
        ops = {op: place for reader, place in places.items() for op in _with_inputs(reader, place, moved)}
        if not ops or not all(_can_move(facts, op, place) for op, place in ops.items()):
            continue
        if not _is_cheaper_than_a_copy(facts, list(ops), overwrite):
            plan.declined(overwrite.op, "stays ahead of its readers, as their results may be larger than a copy")
            continue
        for op in sorted(ops, key=lambda op: op.index):
            plan.move(op, before=ops[op])
            if op in places:
                plan.did(op, "now reads its operand before that is written in place", overwrite.op)
        moved.update(ops)
    return plan


def _places(facts: Facts, overwrite: Overwrite) -> dict[Op, Op]:
    """Each op that needs the old contents, with the op to put it before: the write, or the loop or branch around that.

    There are none if the copy would be needed anyway.
    """
    write, kept = overwrite.op, facts.shared(Arguments).kept
    around = {op.block: op for op in (write, *write.ancestors)}
    places = {}
    for holder in overwrite.holders:
        if overwrite.reads or not isinstance(holder, Value) or holder in kept or holder.function is not write.function:
            return {}
        for use in later_uses(facts, holder, write):
            if (place := around.get(use.op.block)) is None or use.op.index <= place.index:
                return {}
            places[use.op] = place
    return places


def _with_inputs(reader: Op, place: Op, moved: set[Op]) -> list[Op]:
    """`reader`, and the ops from `place` on that it depends on."""

    def makers(op: Op) -> list[Op]:
        found = (value.defining_op for value in op.operands)
        return [each for each in found if each and each.block is op.block and each.index >= place.index]

    return [op for op in reachable([reader], makers) if op not in moved]


def _can_move(facts: Facts, op: Op, place: Op) -> bool:
    if op is place or op.regions or op in facts.shared(Handles).writes:
        return False
    if op.name not in _MAKE_A_VALUE:
        effects = facts[DirectEffects, op]
        return bool(op.results) and not effects.accesses and effects.is_safe_to_speculate
    stops = facts.shared(_may_abort)
    return bisect_left(stops, place.index) == bisect_left(stops, op.index)


def _may_abort(facts: Facts) -> list[int]:
    return [op.index for op in facts.explorer.ops() if facts[DirectEffects, op].may_abort]


def _is_cheaper_than_a_copy(facts: Facts, ops: list[Op], overwrite: Overwrite) -> bool:
    """The results are alive for longer, over the very steps where the copy would have been."""
    results = [each for op in ops if op.name in _MAKE_A_VALUE for each in op.results if stream.is_resource(each)]
    added = sum((size_of(facts, each) for each in results), Formula(0))
    return size_of(facts, overwrite.write.value).is_at_least(added)
