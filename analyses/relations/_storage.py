"""Storage, timepoints and globals as relations: the facts that `dfx compile` relies on."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from analyses.relations._phase import has_async_ops, has_stream_ops
from dfx import Facts
from dfx.dialects import Node, Slot
from dfx.ir import Op, Value
from dfx.query import relation
from dfx.solver import Explanation

_Rows = Iterator[tuple[Any, ...]]
_HOLDERS = ("outside", "read_only", "parameter", "for_caller")


def _why_origin(facts: Facts, value: Value, origin: Node) -> Explanation:
    from analyses.storage import Origins

    return facts.why(Origins, value, frozenset([origin]))


@relation(value="Value", origin="Value", why=_why_origin, precondition=has_stream_ops)
def origin(facts: Facts) -> _Rows:
    """The allocations, arguments and globals whose storage a buffer may have, whatever has been written to it."""
    from analyses.storage import Origins

    return ((state.value, each) for state in facts.states(Origins) for each in state.answer)


@relation(op="Op", value="Value", kind=("read", "write"), offset="number", length="number", precondition=has_stream_ops)
def access(facts: Facts) -> _Rows:
    """The bytes of a buffer that an op reads, and that it writes or frees. What is not a constant is -1."""
    from analyses.storage import byte_accesses

    for op in facts.explorer.ops():
        for each in byte_accesses(facts, op) or ():
            bounds = [-1 if part is None or part.number is None else part.number for part in (each.start, each.length)]
            yield from (
                (op, each.value, kind, *bounds)
                for kind, is_so in (("read", each.reads), ("write", each.writes))
                if is_so
            )


def _sharing(facts: Facts) -> _Rows:
    from analyses.storage import Handles, Sharing, sharers

    handles = facts.shared(Handles)
    for op, uses in list(handles.uses.items()):
        for use in uses if Sharing.is_reached(facts, op) else ():
            root = handles.root(use.value)
            yield from ((op, use.value, each) for each in sharers(facts, root, op) if each is not root)


def _why_shared(facts: Facts, op: Op, value: Value, holder: object) -> Explanation:
    from analyses.storage import Handles, Held, Sharing

    holder = Held[holder.upper()] if isinstance(holder, str) else holder
    return facts.why(Sharing, op, {facts.shared(Handles).root(value): frozenset([holder])})


@relation(op="Op", value="Value", other="Value", why=_why_shared, precondition=has_stream_ops)
def shares(facts: Facts) -> _Rows:
    """When an op uses a buffer, the other live values and the globals that may be the same buffer."""
    return (row for row in _sharing(facts) if isinstance(row[2], Value | Slot))


@relation(op="Op", value="Value", holder=_HOLDERS, why=_why_shared, precondition=has_stream_ops)
def held(facts: Facts) -> _Rows:
    """When an op uses a buffer, whether that is shared with code outside, read_only, a parameter, or for_caller."""
    return ((op, value, str(each)) for op, value, each in _sharing(facts) if not isinstance(each, Value | Slot))


@relation(op="Op", value="Value", reason="symbol", precondition=has_async_ops)
def overwrite(facts: Facts) -> _Rows:
    """The writes in place and the frees that may destroy contents which are still needed."""
    from analyses.storage import overwrites

    return ((each.op, each.write.value, f"the buffer {each.reason}") for each in overwrites(facts))


@relation(buffer="Value", start="number", end="number", first="Op", last="Op", precondition=has_stream_ops)
def live_range(facts: Facts) -> _Rows:
    """In a region of commands, the bytes of a buffer of static size that are in use from one command through another.
    A slice of scratch is named by its offset, and the region's own op stands for before and after it.
    """
    from analyses.commands import read_region
    from dfx.dialects import stream

    for op in facts.explorer.ops(stream.CmdExecute.name):
        steps = [*op.regions[0][0].ops[:-1], op]
        for buffer in read_region(facts, op).buffers:
            for start, end, first, last in buffer.pieces(len(steps) - 1) if buffer.size.number is not None else ():
                yield buffer.offset or buffer.argument, start, end, steps[first], steps[last]


def _why_reached(facts: Facts, timepoint: Value) -> Explanation:
    from analyses.timepoints import Reached

    return facts.why(Reached, timepoint)


@relation(timepoint="Value", why=_why_reached, precondition=has_stream_ops)
def already_reached(facts: Facts) -> _Rows:
    """The timepoints that are always reached as soon as they are defined."""
    from analyses.timepoints import Reached

    return ((state.value,) for state in facts.states(Reached) if state.answer)


def _why_covered(facts: Facts, timepoint: Value, earlier: Value) -> Explanation:
    from analyses.timepoints import Covered

    return facts.why(Covered, timepoint, frozenset([earlier]))


@relation(timepoint="Value", earlier="Value", needs=["timepoint"], why=_why_covered, precondition=has_stream_ops)
def covers(facts: Facts, bound: dict[str, Any]) -> _Rows:
    """The timepoints that are sure to be reached once a timepoint is."""
    from analyses.timepoints import Covered

    if isinstance(timepoint := bound["timepoint"], Value) and Covered.applies_to(timepoint):
        covered = facts[Covered, timepoint]  # which is infinite if the budget ran out, and then proves nothing
        yield from ((timepoint, each) for each in (covered if covered.is_finite else [timepoint]))


def _why_pending(facts: Facts, op: Op, storage: Node, work: object) -> Explanation:
    from analyses.timepoints import PendingWork

    return facts.why(PendingWork, op, {storage: frozenset([work])})


@relation(op="Op", storage="Value", timepoint="Value", needs=["op"], why=_why_pending, precondition=has_stream_ops)
def pending(facts: Facts, bound: dict[str, Any]) -> _Rows:
    """Before an op, the timepoints of the work that may still use storage, which is named by its origin."""
    from analyses.timepoints import PendingWork

    if isinstance(op := bound["op"], Op) and PendingWork.applies_to(op):
        pairs = ((storage, work) for storage, found in facts[PendingWork, op].items() for work in found)
        yield from ((op, *pair) for pair in pairs if all(isinstance(each, Value | Slot) for each in pair))


@relation(op="Op", action="symbol", precondition=has_stream_ops)
def race(facts: Facts) -> _Rows:
    """The ops that overwrite, free or hand back storage without waiting for all the work that uses it."""
    from analyses.timepoints import races

    return ((each.op, each.action) for each in races(facts))


def _why_global(facts: Facts, op: Op, symbol: str, kind: str) -> Explanation:
    from analyses.globals import GlobalAccesses

    found = (
        each for each in facts[GlobalAccesses, op] if (each.symbol or "*", each.is_store) == (symbol, kind == "store")
    )
    return facts.why(GlobalAccesses, op, frozenset(found))


@relation(op="Op", name="symbol", kind=("load", "store"), why=_why_global)
def global_access(facts: Facts) -> _Rows:
    """The globals that an op or a function may load and store, with its regions and callees. The name * is any."""
    from analyses.globals import GlobalAccesses

    for state in facts.states(GlobalAccesses):
        yield from ((state.op, each.symbol or "*", "store" if each.is_store else "load") for each in state.answer)
