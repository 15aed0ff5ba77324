"""A program's memory at a glance: its buffers by lifetime, and the copies between them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from analyses.usage._bits import Lifetime, is_resource
from analyses.usage._copies import (
    CAST,
    COPYING_OPS,
    SLICE,
    WHOLE_COPIES,
    Lifetimes,
    Move,
    changing_lifetime,
    left_by_iree,
)
from analyses.usage._copy_causes import CopyCauses
from analyses.usage._groups import Storage
from analyses.usage._sizes import static_size
from dfx import Facts
from dfx.dialects import Node, Slot
from dfx.explorer import Explorer
from dfx.ir import Op, Value
from dfx.solver import Explanation

UNKNOWN = "unknown whether it stays, as IREE's passes "
"""How the cause starts when IREE could not be asked."""
_IMPORT = "stream.tensor.import"
_NO_STORAGE = ("util.null", "ub.poison")


class Copy(NamedTuple):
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


class UsageTotals(NamedTuple):
    totals: tuple[Total, ...]
    """One for each lifetime that occurs."""
    buffers: tuple[Buffer, ...]
    """The largest first, and those of dynamic size last."""
    copies: tuple[Copy, ...]
    """Those that IREE leaves, in text order. If its passes fail, all that may stay; each cause starts `unknown`."""


def summary_of(facts: Facts, kind: Any, as_iree: Any) -> UsageTotals:
    """`kind` is the usage element that decides the lifetimes, and `as_iree` the one that decides them as IREE does."""
    lifetime, left = _lifetimes(facts, kind), facts.shared(left_by_iree)
    moves = _moves(facts, kind, as_iree)
    copies = [_copy(facts, move) for move in moves]
    made = [(value, value.home, size) for value, size in _origins(facts.explorer)]
    made += ((value, value.home, static_size(value)) for value in left.remade)
    buffers = [Buffer(value, op, lifetime(value), size) for value, op, size in made]
    copied = {move.target: move for move in moves if move.kind in (*WHOLE_COPIES, SLICE)}
    buffers += (Buffer(move.target, move.op, move.lifetimes[1], move.size) for move in copied.values())
    buffers.sort(key=lambda buffer: (1 if buffer.size is None else -buffer.size, buffer.op.index))
    return UsageTotals(tuple(_totals(buffers)), tuple(buffers), tuple(copies))


def why_copy(facts: Facts, op: Op, kind: Any, as_iree: Any) -> Explanation | None:
    if not op.name.startswith(COPYING_OPS) and not any(cut.op is op for cut in facts.shared(Storage).cuts):
        return None
    for move in _moves(facts, kind, as_iree):
        if move.op is op:
            size = "" if move.size is None else f" of {move.size:,} bytes"
            headline = f"{op} is a copy{size}: {_copy(facts, move).cause}"
            return Explanation(headline, tuple(facts.shared(CopyCauses).steps(move)))
    return None


def _lifetimes(facts: Facts, kind: Any) -> Lifetimes:
    storage = facts.shared(Storage)
    states = dict(zip(storage.groups, facts.states(kind, storage.groups), strict=True))
    return lambda node: states[storage.group_of(node)].lifetime


def _moves(facts: Facts, kind: Any, as_iree: Any) -> list[Move]:
    """What IREE leaves, and the copies that only dfx's refinement by `kind` calls for."""
    left, lifetime = facts.shared(left_by_iree), _lifetimes(facts, kind)
    if left.failure:
        solved = (move._replace(lifetimes=(lifetime(move.source), lifetime(move.target))) for move in left.moves)
        return [
            move for move in solved if move.op.name != CAST or len(set(move.lifetimes)) > 1 or None in move.lifetimes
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


def _copy(facts: Facts, move: Move) -> Copy:
    failure = facts.shared(left_by_iree).failure
    cause = UNKNOWN + failure if failure else facts.shared(CopyCauses).cause(move)
    return Copy(move.op, move.source, move.target, *move.lifetimes, move.size, cause)


def _origins(explorer: Explorer) -> Iterator[tuple[Value, int | None]]:
    """The values, copies aside, that are not another value under a new name; each with its size."""

    @cache
    def is_fed(slot: Slot) -> bool:
        return bool(explorer.flows_to(slot))

    first_imports = {_imported(op): op for op in reversed(explorer.ops(_IMPORT))}
    for value in filter(is_resource, explorer.program.values()):
        op = value.defining_op
        if op and op.name in (*WHOLE_COPIES, SLICE, *_NO_STORAGE):
            continue
        if op and op.name == _IMPORT and first_imports[_imported(op)] is not op:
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


def _imported(op: Op) -> Value:
    handle = op.operand(0)
    return handle.home.operand(0) if handle.home.name == "hal.buffer_view.buffer" else handle


def _totals(buffers: list[Buffer]) -> Iterator[Total]:
    for lifetime in (*Lifetime, None):
        if sizes := [buffer.size for buffer in buffers if buffer.lifetime is lifetime]:
            yield Total(lifetime, len(sizes), sum(filter(None, sizes)), sizes.count(None))
