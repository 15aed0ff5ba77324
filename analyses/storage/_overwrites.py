"""The writes in place that may destroy something, and the results whose buffers a caller could not safely donate."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from analyses.storage._accesses import WRITE_BACK, ByteAccess, Handles
from analyses.storage._origins import Arguments, Held, declared_type
from analyses.storage._sharing import Holder, Sharing, is_needed, is_untouched, later_uses, sharers
from dfx import Facts
from dfx.dialects import Role, Slot, stream
from dfx.explorer import Point
from dfx.ir import Op, Type, Value


@dataclass(frozen=True, kw_only=True)
class Overwrite:
    """A write or a free of a buffer that others hold."""

    write: ByteAccess
    holders: tuple[Holder, ...]
    """The roots, globals and arguments that need the old contents afterwards."""
    reads: tuple[ByteAccess, ...]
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
    """All of a program, in text order."""
    handles = facts.shared(Handles)
    writes = [write for op in sorted(handles.writes, key=lambda op: op.index) for write in handles.writes[op]]
    return [found for write in writes if Sharing.is_reached(facts, write.op) and (found := _overwrite(facts, write))]


def holders(facts: Facts, value: Value, op: Op) -> list[Holder]:
    """Who may need the buffer of `value` after `op`: its own root, other roots, globals, and callers."""
    root, arguments, after = facts.shared(Handles).root(value), facts.shared(Arguments), Point.after(op)
    if root not in arguments.lent and not is_needed(facts, root, Point.before(op)):
        return [Held.OUTSIDE]  # the analysis forgets what a dead value shares

    def holds(holder: Holder) -> bool:
        if isinstance(holder, Held) or holder in arguments.kept:
            return True
        if isinstance(holder, Slot) or holder.function is op.function:
            return is_needed(facts, holder, after)
        if holder not in arguments.lent:  # a caller's value, which is in the state only while it is needed
            return True
        calls = (call for call in facts.explorer.call_graph.with_calls([op]) if call.function is holder.function)
        return any(is_needed(facts, holder, Point.after(call)) for call in calls)

    return sorted(filter(holds, sharers(facts, root, op)), key=_in_text_order)


def _in_text_order(holder: Holder) -> tuple[int, int, int]:
    if isinstance(holder, Held):
        return 2, list(Held).index(holder), 0
    return (1, holder.op.index, 0) if isinstance(holder, Slot) else (0, holder.home.index, holder.index)


def _overwrite(facts: Facts, write: ByteAccess) -> Overwrite | None:
    handles, kept, op = facts.shared(Handles), facts.shared(Arguments).kept, write.op
    found = [each for each in holders(facts, write.value, op) if each in kept or not is_untouched(facts, each, write)]
    found = [each for each in found if each not in op.results]  # what an earlier run of `op` gave is dead by now
    same = sharers(facts, write.value, op)
    others = (use for use in handles.uses[op] if use.operand != write.operand and handles.root(use.value) in same)
    reads = [use for use in others if use.may_overlap(write)]
    if not found and not reads:
        return None
    reason, witness = _reason(facts, found[0], op) if found else ("is also read through another operand", op)
    argument = next((each.index for each in found if isinstance(each, Value) and each in kept), None)
    return Overwrite(
        write=write, holders=tuple(found), reads=tuple(reads), reason=reason, witness=witness, argument=argument
    )


def _reason(facts: Facts, holder: Holder, op: Op) -> tuple[str, Op | None]:
    if isinstance(holder, Held):
        return holder.value, None
    if isinstance(holder, Slot):
        return f"is the value of the global {holder}", None
    if holder in facts.shared(Arguments).kept:
        return f"is argument {holder.index}, which is not donated", None
    if holder.function is not op.function:
        return f"is still needed by the caller {facts.program.function_name(holder.function)}", holder.home
    uses = later_uses(facts, holder, op)
    witness = next((use.op for use in uses if use.op.index > op.index), uses[0].op if uses else None)
    if witness and witness.index <= op.index:
        return "is needed again by the next trip of a loop", witness
    return "is still needed afterwards", witness


# Results


class SharedResult(NamedTuple):
    end: Op
    """The return."""
    operand: int
    type: Type
    reason: str
    """It completes "the result ..."."""
    can_be_donated: bool
    """Whether some function of the module overwrites an argument of its type."""


def shared_results(facts: Facts) -> Iterator[SharedResult]:
    """The results of public functions whose buffers are not their own. Of several that may be one, all but one.

    A result that is an argument, unchanged, is listed only if it can be donated. Otherwise nothing ever writes it.
    """
    explorer = facts.explorer
    for end in explorer.with_role(Role.RETURN):
        function = end.function
        if function and end.parent is function and explorer.is_open(function) and Sharing.is_reached(facts, end):
            yield from _shared_at(facts, end, function)


def _shared_at(facts: Facts, end: Op, function: Op) -> Iterator[SharedResult]:
    kept = facts.shared(Arguments).kept
    donated_types = {each.tensor_type for each in stream.Import.all(facts.explorer) if each.is_donated}
    views = [index for index, each in enumerate(end.operands) if each.type.text == "!hal.buffer_view"]
    owners: dict[Holder, int] = {}
    for index in sorted(views, key=lambda index: not _is_written_back(facts, end.operand(index))):
        view = end.operand(index)
        export = stream.Export.match(view.defining_op)
        if (type := export.tensor_type if export else declared_type(facts, function, index, is_result=True)) is None:
            continue  # the model deals in buffer views itself, and means to return this very one
        same = sharers(facts, view, end)
        can_be_donated = any(_are_compatible(type, each) for each in donated_types)
        if others := [owners[each] for each in same if each in owners]:
            yield SharedResult(end, index, type, f"may share its buffer with result {min(others)}", can_be_donated)
        elif Held.PARAMETER in same:
            yield SharedResult(end, index, type, Held.PARAMETER.value, can_be_donated)
        elif can_be_donated and (
            arguments := [each.index for each in same if isinstance(each, Value) and each in kept]
        ):
            yield SharedResult(end, index, type, f"may be the buffer of argument {min(arguments)}", can_be_donated)
        else:
            owners |= dict.fromkeys(same & {facts.shared(Handles).root(view), Held.OUTSIDE}, index)


def _is_written_back(facts: Facts, value: Value) -> bool:
    """Whether it names the result of a write into the storage that the caller gave for it."""
    root = facts.shared(Handles).root(value)
    while value is not root and value.home.attribute(WRITE_BACK) is None:
        sources = [flow.source for flow in facts.explorer.flows_to(value) if isinstance(flow.source, Value)]
        value = sources[0] if sources else root
    return value.home.attribute(WRITE_BACK) is not None


def _are_compatible(one: Type, other: Type) -> bool:
    """Whether one tensor can have both types."""
    a, b = one.shape or (), other.shape or ()
    if one.element is not other.element or len(a) != len(b):
        return False
    return all(x is None or y is None or x == y for x, y in zip(a, b, strict=True))
