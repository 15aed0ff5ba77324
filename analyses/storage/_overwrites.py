"""The writes in place that may destroy something."""

from __future__ import annotations

from dataclasses import dataclass

from analyses.storage._arguments import Arguments
from analyses.storage._calls import Calls
from analyses.storage._handles import Handles, OperandAccess
from analyses.storage._needed import is_needed, later_uses
from analyses.storage._sharing import Held, Holder, Sharing, is_untouched, sharers
from dfx import Facts
from dfx.dialects import Slot
from dfx.explorer import Point
from dfx.ir import Op, Value


@dataclass(frozen=True, kw_only=True)
class Overwrite:
    """A write or a free of a buffer that others hold."""

    write: OperandAccess
    holders: tuple[Holder, ...]
    """The roots, globals and arguments that need the old contents afterwards."""
    reads: tuple[OperandAccess, ...]
    """The other operands through which the same op may read or write those bytes."""
    reason: str
    """It completes "the buffer ...", for the first holder."""
    witness: Op | None
    """An op that reads the old contents."""
    argument: int | None
    """The index of an argument that is among the holders because it is not donated."""

    @property
    def op(self) -> Op:
        return self.write.op


def overwrites(facts: Facts) -> list[Overwrite]:
    """In text order."""
    handles = facts.shared(Handles)
    writes = [write for op in sorted(handles.writes, key=lambda op: op.index) for write in handles.writes[op]]
    return [found for write in writes if Sharing.is_reached(facts, write.op) and (found := _overwrite(facts, write))]


def holders(facts: Facts, value: Value, op: Op) -> list[Holder]:
    """Who may need the buffer of `value` after `op`: its own root, other roots, globals, and callers."""
    root, arguments, after = facts.shared(Handles).root(value), facts.shared(Arguments), Point.after(op)
    if root not in arguments.lent and not is_needed(facts, root, Point.before(op)):
        return [Held.OUTSIDE]  # what a dead value shares is not kept

    def holds(holder: Holder) -> bool:
        if isinstance(holder, Held):
            return True
        if isinstance(holder, Slot):
            return is_needed(facts, holder, after)
        if holder in arguments.kept:
            return True
        if holder.function is op.function:
            return is_needed(facts, holder, after)
        calls = facts.shared(Calls).leading_to(op.function, holder.function) if holder in arguments.lent else None
        return calls is None or any(is_needed(facts, holder, Point.after(call)) for call in calls)

    return sorted(filter(holds, {root, *sharers(facts[Sharing, op], root)}), key=_rank)


def _rank(holder: Holder) -> tuple[int, int, int]:
    if isinstance(holder, Held):
        return 2, list(Held).index(holder), 0
    return (1, holder.op.index, 0) if isinstance(holder, Slot) else (0, holder.home.index, holder.index)


def _overwrite(facts: Facts, write: OperandAccess) -> Overwrite | None:
    handles, arguments, op = facts.shared(Handles), facts.shared(Arguments), write.op
    kept = arguments.kept
    found = [each for each in holders(facts, write.value, op) if each in kept or not is_untouched(facts, each, write)]
    found = [each for each in found if each not in op.results]  # what an earlier run gave it is dead by now
    root = handles.root(write.value)
    same = {root, *sharers(facts[Sharing, op], root)}
    others = (use for use in handles.uses[op] if use.operand != write.operand and handles.root(use.value) in same)
    reads = list(dict.fromkeys(use for use in others if use.may_overlap(write)))
    if not found and not reads:
        return None
    reason, witness = _reason(facts, found[0], op) if found else ("is also read through another operand", op)
    argument = next((each.index for each in found if isinstance(each, Value) and each in kept), None)
    return Overwrite(
        write=write, holders=tuple(found), reads=tuple(reads), reason=reason, witness=witness, argument=argument
    )


def _reason(facts: Facts, holder: Holder, op: Op) -> tuple[str, Op | None]:
    arguments = facts.shared(Arguments)
    if isinstance(holder, Held):
        return holder.value, None
    if isinstance(holder, Slot):
        return f"is the value of the global {holder}", None
    if holder in arguments.kept:
        return f"is argument {holder.index}, which is not donated", None
    if holder.function is not op.function:
        return f"is still needed by the caller @{holder.function and holder.function.symbol}", holder.home
    uses = later_uses(facts, holder, op)
    witness = next((use.op for use in uses if use.op.index > op.index), uses[0].op if uses else None)
    is_next_trip = witness is not None and witness.index <= op.index
    return "is needed again by the next trip of a loop" if is_next_trip else "is still needed afterwards", witness
