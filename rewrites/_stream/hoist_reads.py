"""Read a value before it is written in place, not after, so that the write needs no copy.

While the IR has value semantics, an op that only computes a new value from its operands may run at any place of its
block where it has them. It does not pass an assertion, which may be what makes its sizes valid.
"""

from __future__ import annotations

from collections.abc import Iterable

from analyses.effects import DirectEffects
from analyses.formulas import Formula
from analyses.sizes import size_of
from analyses.storage import Arguments, ByteAccess, Handles, later_uses, overwrites
from dfx import Facts, Plan, rewrite
from dfx.dialects import stream
from dfx.ir import Op, Value
from rewrites._motion import makers_from, passes_an_assertion

_MAKE_A_VALUE = (stream.Dispatch.name, stream.Slice.name, stream.Splat.name, stream.Transfer.name, "stream.async.load")


@rewrite(repeat=False, needs="place-copies")
def hoist_reads(facts: Facts) -> Plan:
    """Move the last readers of a value ahead of the write that would otherwise copy it."""
    plan, moved = Plan(facts.program), set[Op]()
    for overwrite in overwrites(facts):
        reads = None if overwrite.reads else late_reads(facts, overwrite.op, overwrite.holders)
        places = {use.op: place for use, place in reads or ()}
        ops = {
            op: place
            for reader, place in places.items()
            for op in (reader, *makers_from(place, reader.operands))
            if op not in moved
        }
        if not ops or not all(can_move(facts, op, place) for op, place in ops.items()):
            continue
        # The results are alive for longer, over the very steps where the copy would have been.
        if not size_of(facts, overwrite.write.value).is_at_least(bytes_made(facts, ops)):
            plan.declined(overwrite.op, "stays ahead of its readers, as their results may be larger than a copy")
            continue
        for op in sorted(ops, key=lambda op: op.index):
            plan.move(op, before=ops[op])
            if op in places:
                plan.did(op, "now reads its operand before that is written in place", overwrite.op)
        moved.update(ops)
    return plan


def late_reads(facts: Facts, write: Op, holders: Iterable[object]) -> list[tuple[ByteAccess, Op]] | None:
    """Each use of the holders after `write`, with the op to put it before: the write, or the loop or branch around
    that.

    None if the copy would be needed anyway.
    """
    kept, around = facts.shared(Arguments).kept, {op.block: op for op in (write, *write.ancestors)}
    found = []
    for holder in holders:
        if not isinstance(holder, Value) or holder in kept or holder.function is not write.function:
            return None
        for use in later_uses(facts, holder, write):
            if (place := around.get(use.op.block)) is None or use.op.index <= place.index:
                return None
            found.append((use, place))
    return found


def can_move(facts: Facts, op: Op, place: Op) -> bool:
    if op is place or op.regions or op in facts.shared(Handles).writes:
        return False
    if op.name not in _MAKE_A_VALUE:
        effects = facts[DirectEffects, op]
        return bool(op.results) and not effects.accesses and effects.is_safe_to_speculate
    return not passes_an_assertion(facts, op, place)


def bytes_made(facts: Facts, ops: Iterable[Op]) -> Formula:
    results = [each for op in ops if op.name in _MAKE_A_VALUE for each in op.results if stream.is_resource(each)]
    return sum((size_of(facts, each) for each in results), Formula(0))
