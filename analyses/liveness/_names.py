"""Which buffers a value may point into, and which of them can be reached without any value."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, islice

from analyses.alias import Base, BaseKind, bases_of, is_pointer
from analyses.escape import Escape
from analyses.storage import Origins
from dfx import Facts
from dfx.dialects import Node, Slot
from dfx.ir import Op, Value

Buffer = Value | Op
"""The value that first names the storage, or the op of a global."""
_MOST_ORIGINS = 16


def buffers_of(facts: Facts, value: Value) -> Sequence[Buffer] | None:
    """Empty for a value that is no pointer or resource; None if there are too many to follow."""
    if is_pointer(value):
        bases = bases_of(facts, value)
        return None if bases is None else [base.site for base in bases if isinstance(base.site, Value | Op)]
    if not Origins.applies_to(value):
        return ()
    origins = facts[Origins, value]
    if not origins.is_finite or len(listed := list(islice(origins, _MOST_ORIGINS + 1))) > _MOST_ORIGINS:
        return None
    return [each.op if isinstance(each, Slot) else each for each in listed]


class Names:
    """Get it as `facts.shared(Names)`."""

    def __init__(self, facts: Facts) -> None:
        self.buffers: dict[Node, Sequence[Buffer]] = {}
        """Only for the values that have any."""
        self.pointers: dict[Buffer, list[Value]] = {}
        self.exposed: dict[Buffer, Op] = {}
        """The buffers that can be used other than by their `pointers`, each with the op that makes that so."""
        for value in facts.program.values():
            if (buffers := buffers_of(facts, value)) is None:
                self.exposed |= dict.fromkeys(_going_into(facts, value), value.home)
            elif buffers:
                self.buffers[value] = buffers
                self.exposed |= _exposed(facts, value, buffers)
                for buffer in buffers:
                    self.pointers.setdefault(buffer, []).append(value)


def _going_into(facts: Facts, value: Value) -> Iterator[Buffer]:
    sources = [flow.source for flow in facts.explorer.flows_to(value) if isinstance(flow.source, Value)]
    return (buffer for source in (*sources, *value.home.operands) for buffer in buffers_of(facts, source) or ())


def _exposed(facts: Facts, value: Value, buffers: Sequence[Buffer]) -> dict[Buffer, Op]:
    found: dict[Buffer, Op] = {buffer: buffer for buffer in buffers if isinstance(buffer, Op)}
    if is_pointer(value):
        if Base(BaseKind.UNKNOWN, value) in (bases_of(facts, value) or ()):
            found[value] = value.home
        elif value in buffers and (op := facts[Escape, value].captured_by):
            found[value] = op
        for flow in facts.explorer.flows_from(value):
            if isinstance(flow.target, Value) and not is_pointer(flow.target):  # such as a tensor that stands for it
                found |= dict.fromkeys(buffers, flow.op)
        return found
    explorer = facts.explorer
    stores = (flow.op for flow in explorer.flows_from(value) if getattr(flow.target, "role", None) == "global")
    exits = (way.op for way in explorer.exits_at(value))
    return found | dict.fromkeys(buffers, op) if (op := next(chain(stores, exits), None)) else found
