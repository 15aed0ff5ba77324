"""The copies that a program will run. Before scheduling, IREE's own passes are run to see which they leave."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from analyses.usage._bits import DECLARED, Lifetime, is_resource
from analyses.usage._groups import Storage
from analyses.usage._sizes import static_size
from dfx import Facts
from dfx.dialects import Node
from dfx.ir import Op, Value
from dfx.toolchain import CompileError, after_elision

CAST, CLONE, TRANSFER = WHOLE_COPIES = ("stream.async.cast", "stream.async.clone", "stream.async.transfer")
SLICE, UPDATE, RANGE_COPY = ("stream.async.slice", "stream.async.update", "stream.async.copy")
COMMAND = "stream.cmd.copy"
_COPYING = (CLONE, TRANSFER, SLICE, UPDATE, RANGE_COPY)
COPYING_OPS = (CAST, *_COPYING, COMMAND)
_WRITING = ("stream.async.fill", "stream.async.dispatch", "stream.tensor.")

Lifetimes = Callable[[Node], Lifetime | None]


class Move(NamedTuple):
    """A copy, before its cause is known."""

    op: Op
    kind: str
    """The name of the op that does the copying."""
    source: Value
    target: Node
    lifetimes: tuple[Lifetime | None, Lifetime | None]
    size: int | None
    devices: tuple[object, object] = (None, None)


class Left(NamedTuple):
    moves: list[Move]
    remade: list[Value]
    """The results of the copies that IREE replaces by computing their source again."""
    failure: str | None = None
    """Why IREE could not be asked. `moves` then has all that may copy."""


def left_by_iree(facts: Facts) -> Left:
    explorer = facts.explorer
    if commands := explorer.ops(COMMAND):
        return Left([_command(op) for op in commands], [])
    if not (candidates := list(_candidates(facts))):
        return Left([], [])
    try:
        left = dict(after_elision(facts.program))
    except CompileError as error:
        return Left(candidates, [], "took too long" if "signal" in error.message else "failed on this program")
    moves = sorted((_mapped(facts, op, left) for op in left if op.name in _COPYING), key=lambda move: move.op.index)
    return Left(moves, list(_remade(left, {move.op for move in moves})))


def changing_lifetime(facts: Facts, lifetime: Lifetimes) -> Iterator[Move]:
    """The copies that these lifetimes call for, which no clean-up removes."""
    for move in _candidates(facts):
        lifetimes = lifetime(move.source), lifetime(move.target)
        if move.kind in WHOLE_COPIES and (lifetimes[0] is not lifetimes[1] or None in lifetimes):
            yield move._replace(lifetimes=lifetimes)


def _candidates(facts: Facts) -> Iterator[Move]:
    """The ops that copy, the places where refinement adds a transfer, and the writes that may yet be given a clone."""
    explorer = facts.explorer
    yield from map(_move, sorted(explorer.ops(CAST, *_COPYING), key=lambda op: op.index))
    writes = (
        flow
        for flow in explorer.flows
        if flow.op.name.startswith(_WRITING) and flow.source.type.text == "!stream.resource<*>"
    )
    for flow in (*facts.shared(Storage).cuts, *(each for each in writes if _is_shared(each.source))):
        assert isinstance(flow.source, Value)
        yield Move(flow.op, TRANSFER, flow.source, flow.target, (None, None), static_size(flow.source))


def _is_shared(node: Node) -> bool:
    return isinstance(node, Value) and (len(node.uses) > 1 or node.defining_op is None)


def _move(op: Op) -> Move:
    source = op.operand(4 if op.name in (UPDATE, RANGE_COPY) else 0)
    size = _number(op.operands[-1]) if op.name in (UPDATE, RANGE_COPY) else static_size(op.result)
    devices = op.attribute("source_affinity"), op.attribute("target_affinity")
    return Move(op, op.name, source, op.result, (_declared(source), _declared(op.result)), size, devices)


def _command(op: Op) -> Move:
    source, target = (each.home.operand(each.index) for each in op.operands if is_resource(each))
    return Move(op, COMMAND, source, target, (_declared(source), _declared(target)), _number(op.operands[-1]))


def _declared(value: Value) -> Lifetime | None:
    return DECLARED.get(value.type.text)


def _number(value: Value) -> int | None:
    number = value.home.attribute("value") if value.home.name == "arith.constant" else None
    return number if isinstance(number, int) else None


def _mapped(facts: Facts, copy: Op, originals: dict[Op, Op | None]) -> Move:
    """A copy that IREE left, at the user's op: the one that it comes from, or else one next to it."""
    move = _move(copy)
    near = (copy, *(user for user, _ in copy.result.uses), move.source.home)
    op = next((each for op in near if (each := originals[op]) and _resources(each)), None)
    if op is None:
        op = next(_candidates(facts)).op
    if op.name == move.kind or (op.name in WHOLE_COPIES and move.kind in WHOLE_COPIES):
        return move._replace(op=op, source=_move(op).source, target=op.result)
    values = sorted(_resources(op), key=lambda value: static_size(value) != move.size)
    passed = ((value, flow.target) for value in values for flow in facts.explorer.flows_from(value) if flow.op is op)
    source, target = next(passed, (values[0], values[0]))
    return move._replace(op=op, source=source, target=target)


def _resources(op: Op) -> list[Value]:
    return list(filter(is_resource, (*op.operands, *op.results)))


def _remade(originals: dict[Op, Op | None], copying: set[Op]) -> Iterator[Value]:
    counts = Counter(original for op, original in originals.items() if original and original.name == op.name)
    for original, count in counts.items():
        if len(original.results) == 1 and original.name not in WHOLE_COPIES and is_resource(original.result):
            users = [user for user, _ in original.result.uses if user.name in WHOLE_COPIES and user not in copying]
            yield from (user.result for user in users[: count - 1])
