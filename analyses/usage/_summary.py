"""A program's memory at a glance: its buffers by lifetime, and the copies between them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from analyses.sizes import size_of
from analyses.usage._bits import Lifetime, is_resource
from analyses.usage._copies import (
    COPYING_OPS,
    WHOLE_COPIES,
    Lifetimes,
    Move,
    cause_text,
    changing_lifetime,
    left_by_iree,
    steps_behind,
)
from analyses.usage._groups import StorageGroups
from analyses.usage._rules import NO_STORAGE
from dfx import Facts
from dfx.dialects import FlowKind, Node, Slot, stream
from dfx.explorer import Explorer
from dfx.ir import Op, Program, Value
from dfx.solver import Explanation

UNKNOWN = "unknown whether it stays, as IREE's passes "
"""How the cause starts when IREE could not be asked."""
_LARGEST = 5


class RemainingCopy(NamedTuple):
    """Bytes that move from one buffer to another."""

    op: Op
    """The clone, transfer, cast, slice, update or copy command; or the op that IREE gives a copy."""
    source: Value
    target: Node
    source_lifetime: Lifetime | None
    target_lifetime: Lifetime | None
    size: int | None
    cause: str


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


class UsageSummary(NamedTuple):
    totals: tuple[Total, ...]
    """One for each lifetime that occurs."""
    buffers: tuple[Buffer, ...]
    """The largest first, and those of dynamic size last."""
    copies: tuple[RemainingCopy, ...]
    """Those that IREE leaves, in text order. If its passes fail, all that may stay; each cause starts `unknown`."""


def static_size(value: Value) -> int | None:
    """`size_of(facts, value).number` for a resource, for code that has no facts at hand."""
    return size_of(Facts(value.home.program), value).number if is_resource(value) else None


def summary_of(facts: Facts, kind: Any, as_iree: Any) -> UsageSummary:
    """`kind` is the usage element that decides the lifetimes, and `as_iree` the one that decides them as IREE does."""
    lifetime, left = _lifetimes(facts, kind), facts.shared(left_by_iree)
    moves = _moves(facts, kind, as_iree)
    copies = [_copy(facts, move) for move in moves]
    made = [(value, value.home, size) for value, size in _origins(facts)]
    made += ((value, value.home, size_of(facts, value).number) for value in left.remade)
    buffers = [Buffer(value, op, lifetime(value), size) for value, op, size in made]
    copied = {move.target: move for move in moves if move.kind in (*WHOLE_COPIES, stream.Slice.name)}
    buffers += (Buffer(move.target, move.op, move.lifetimes[1], move.size) for move in copied.values())
    buffers.sort(key=lambda buffer: (1 if buffer.size is None else -buffer.size, buffer.op.index))
    return UsageSummary(tuple(_totals(buffers)), tuple(buffers), tuple(copies))


def why_copy(facts: Facts, op: Op, kind: Any, as_iree: Any) -> Explanation | None:
    if not op.name.startswith(COPYING_OPS) and not any(cut.op is op for cut in facts.shared(StorageGroups).cuts):
        return None
    for move in _moves(facts, kind, as_iree):
        if move.op is op:
            size = "" if move.size is None else f" of {move.size:,} bytes"
            headline = f"{op} is a copy{size}: {_copy(facts, move).cause}"
            return Explanation(headline, tuple(steps_behind(facts, move)))
    return None


def _lifetimes(facts: Facts, kind: Any) -> Lifetimes:
    storage = facts.shared(StorageGroups)
    states = dict(zip(storage.groups, facts.states(kind, storage.groups), strict=True))
    return lambda node: states[storage.group_of(node)].lifetime


def _moves(facts: Facts, kind: Any, as_iree: Any) -> list[Move]:
    """What IREE leaves, and the copies that only dfx's refinement by `kind` calls for."""
    left, lifetime = facts.shared(left_by_iree), _lifetimes(facts, kind)
    if left.failure:
        solved = (move._replace(lifetimes=(lifetime(move.source), lifetime(move.target))) for move in left.moves)
        return [
            move
            for move in solved
            if move.op.name != stream.Cast.name or len(set(move.lifetimes)) > 1 or None in move.lifetimes
        ]
    # IREE's passes have judged the changes between its own lifetimes, but they never copy a constant that is written.
    decided = {
        move.op
        for move in changing_lifetime(facts, _lifetimes(facts, as_iree))
        if None not in move.lifetimes and (move.op.name in WHOLE_COPIES or move.lifetimes[0] is not Lifetime.CONSTANT)
    }
    decided.update(move.op for move in left.moves)
    added = [move for move in changing_lifetime(facts, lifetime) if move.op not in decided]
    return sorted((*left.moves, *added), key=lambda move: move.op.index)


def _copy(facts: Facts, move: Move) -> RemainingCopy:
    failure = facts.shared(left_by_iree).failure
    cause = UNKNOWN + failure if failure else cause_text(facts, move)
    return RemainingCopy(move.op, move.source, move.target, *move.lifetimes, move.size, cause)


def _origins(facts: Facts) -> Iterator[tuple[Value, int | None]]:
    """The values, copies aside, that are not another value under a new name; each with its size."""
    explorer = facts.explorer
    imports = stream.Import.all(explorer)
    first_imports = {_imported(explorer, each.buffer): each.op for each in reversed(imports)}
    repeated = {each.op for each in imports}.difference(first_imports.values())
    for value in filter(is_resource, explorer.program.values()):
        op = value.defining_op
        if op and (op in repeated or op.name in (*WHOLE_COPIES, stream.Slice.name, *NO_STORAGE)):
            continue
        sources = [flow.source for flow in explorer.flows_to(value) if is_resource(flow.source)]
        if not sources or explorer.entries_at(value):
            yield value, size_of(facts, value).number
        elif all(isinstance(source, Slot) and not explorer.flows_to(source) for source in sources):
            # Each call of a declaration gives a buffer, but all loads of a global that nothing stores to give one.
            slot = sources[0]
            loads = explorer.flows_from(slot) if isinstance(slot, Slot) and slot.role == "global" else ()
            if not loads or loads[0].target is value:
                sizes = (size_of(facts, load.target).number for load in loads if isinstance(load.target, Value))
                yield value, next((size for size in sizes if size is not None), size_of(facts, value).number)


def _imported(explorer: Explorer, buffer: Value) -> Node:
    """The buffer view that `buffer` is all of, or else itself."""
    views = (flow for flow in explorer.flows_to(buffer) if flow.kind is FlowKind.VIEW and explorer.row(flow.op).view)
    return next((flow.source for flow in views), buffer)


def _totals(buffers: list[Buffer]) -> Iterator[Total]:
    for lifetime in (*Lifetime, None):
        if sizes := [buffer.size for buffer in buffers if buffer.lifetime is lifetime]:
            yield Total(lifetime, len(sizes), sum(filter(None, sizes)), sizes.count(None))


# The tables that `dfx analyze usage` opens with


def overview_of(summary: UsageSummary, program: Program) -> dict[str, list[dict[str, Any]] | str]:
    totals = [
        {"lifetime": lifetime, "buffers": buffers, "static bytes": f"{size:,}", "of dynamic size": dynamic or None}
        for lifetime, buffers, size, dynamic in summary.totals
    ]
    largest = [
        {**_name(buffer.value, buffer.op, program), "bytes": _bytes(buffer.size), "lifetime": buffer.lifetime}
        | {"op": buffer.op.name, "source": _source(buffer.op)}
        for buffer in summary.buffers[:_LARGEST]
        if buffer.size is not None
    ]
    copies = [
        {**_name(copy.target, copy.op, program), "bytes": _bytes(copy.size)}
        | {"from": copy.source_lifetime, "to": copy.target_lifetime, "source": _source(copy.op), "cause": copy.cause}
        for copy in summary.copies
    ]
    unknown = next(
        (copy.cause.removeprefix(UNKNOWN) for copy in summary.copies if copy.cause.startswith(UNKNOWN)), None
    )
    return {
        "Buffers": totals,
        **({"Largest buffers": largest} if largest else {}),
        "Copies that will remain": f"unknown, as IREE's passes {unknown}" if unknown else copies,
    }


def _name(node: Node, op: Op, program: Program) -> dict[str, Any]:
    """As `dfx why` takes it."""
    if isinstance(node, Value):
        return {"function": program.function_name(node.function), "value": program.spelling(node)}
    return {"function": program.function_name(op.function), "value": str(node)}


def _source(op: Op) -> str | None:
    return str(op.source) if op.source else None


def _bytes(size: int | None) -> str:
    return "dynamic" if size is None else f"{size:,}"
