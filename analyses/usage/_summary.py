"""A program's memory at a glance: its buffers by lifetime, and the copies between them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from analyses.usage._bits import Lifetime, is_resource
from analyses.usage._copies import COPYING_OPS, Copies, Copy
from analyses.usage._elements import ResourceUsage
from analyses.usage._groups import Storage
from analyses.usage._sizes import static_size
from dfx import Facts
from dfx.explorer import Explorer, Node, Slot
from dfx.ir import Op, Value

_NO_STORAGE = ("util.null", "ub.poison")


class Buffer(NamedTuple):
    """Storage that one op makes or brings in, however many values it is then tied or passed to."""

    value: Node
    op: Op
    """The op that makes it, or the function that is given it."""
    lifetime: Lifetime | None
    size: int | None


class Total(NamedTuple):
    lifetime: Lifetime | None
    buffers: int
    static_bytes: int
    """The sum of the sizes that are known. It is no peak: buffers that are never alive together all count."""
    dynamic: int
    """How many of the buffers have no static size."""


class Summary(NamedTuple):
    totals: tuple[Total, ...]
    """One for each lifetime that occurs."""
    buffers: tuple[Buffer, ...]
    """The largest first, and those of dynamic size last."""
    copies: tuple[Copy, ...]
    """The clones and transfers that refinement and IREE's clean-up will leave, in text order."""


def summarize(facts: Facts, kind: type[ResourceUsage] = ResourceUsage) -> Summary:
    """What the program will allocate and copy if it is refined by `kind`. An op in a loop counts once."""
    storage = facts.shared(Storage)
    states = facts.states(kind, storage.groups)
    lifetimes = {group: state.lifetime for group, state in zip(storage.groups, states, strict=True)}

    def lifetime(node: Node) -> Lifetime | None:
        return lifetimes[storage.group_of(node)]

    copies = Copies(facts, lifetime)
    buffers = [Buffer(value, value.home, lifetime(value), size) for value, size in _origins(facts.explorer)]
    buffers += (Buffer(value, value.home, lifetime(value), static_size(value)) for value in copies.remade)
    buffers += (Buffer(copy.target, copy.op, copy.target_lifetime, copy.size) for copy in copies.remaining)
    buffers.sort(key=lambda buffer: (1 if buffer.size is None else -buffer.size, buffer.op.index))
    return Summary(tuple(_totals(buffers)), tuple(buffers), tuple(copies.remaining))


def _origins(explorer: Explorer) -> Iterator[tuple[Value, int | None]]:
    """The values, copies aside, that are not another value under a new name; each with its size."""

    @cache
    def is_fed(slot: Slot) -> bool:
        return bool(explorer.flows_to(slot))

    for value in filter(is_resource, explorer.program.values()):
        if value.defining_op and value.defining_op.name in (*COPYING_OPS, *_NO_STORAGE):
            continue
        sources = [flow.source for flow in explorer.flows_to(value) if is_resource(flow.source)]
        if not sources or explorer.entries_at(value):
            yield value, static_size(value)
        elif all(isinstance(source, Slot) and not is_fed(source) for source in sources):
            # Each call of a declaration gives a buffer, but all loads of a global that nothing stores to give one.
            slot = sources[0]
            loads = explorer.flows_from(slot) if isinstance(slot, Slot) and slot.role == "global" else ()
            if not loads or loads[0].target is value:
                sizes = (static_size(load.target) for load in loads if isinstance(load.target, Value))
                yield value, next((size for size in sizes if size is not None), static_size(value))


def _totals(buffers: list[Buffer]) -> Iterator[Total]:
    for lifetime in (*Lifetime, None):
        if sizes := [buffer.size for buffer in buffers if buffer.lifetime is lifetime]:
            yield Total(lifetime, len(sizes), sum(filter(None, sizes)), sizes.count(None))
