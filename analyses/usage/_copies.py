"""The copies that a program will run, and why. Before scheduling, IREE's own passes are run to see which they leave."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Literal, NamedTuple

from analyses.formulas import formula_of
from analyses.sizes import size_of
from analyses.usage._bits import DECLARED, Lifetime, is_resource
from analyses.usage._groups import StorageGroups
from analyses.usage._rules import READ_ONLY_TIES
from dfx import Facts, InputError
from dfx.dialects import Flow, FlowKind, Node, stream
from dfx.explorer import Explorer
from dfx.graphs import shortest_path
from dfx.ir import Op, Value
from dfx.solver import Step
from dfx.toolchain import CompileError, after_elision

if TYPE_CHECKING:
    from analyses.footprint import CopyCommand

WHOLE_COPIES = (stream.Cast.name, stream.Clone.name, stream.Transfer.name)
_COPYING = (stream.Clone.name, stream.Transfer.name, stream.Slice.name, stream.Update.name, stream.Copy.name)
COPYING_OPS = (stream.Cast.name, *_COPYING, stream.CmdCopy.name)
_WRITING = (stream.Fill.name, stream.Dispatch.name, "stream.tensor.")
_PURPOSES = {
    Lifetime.EXTERNAL: "be shared with code outside the module",
    Lifetime.STAGING: "be used by the host",
    Lifetime.VARIABLE: "be kept in a global that changes",
    Lifetime.CONSTANT: "serve as a constant",
    Lifetime.TRANSIENT: "serve as scratch memory",
}

Lifetimes = Callable[[Node], Lifetime | None]


class Move(NamedTuple):
    """A copy, before its cause is known."""

    op: Op
    """The op of the user's program at which it is reported."""
    kind: str
    """The name of the op that does the copying."""
    source: Value
    target: Node
    lifetimes: tuple[Lifetime | None, Lifetime | None]
    size: int | None
    as_left: tuple[Facts, Op] | None = None
    """The program that IREE's passes leave, and the copy in it."""


class Left(NamedTuple):
    moves: list[Move]
    remade: list[Value]
    """The results of the copies that IREE replaces by computing their source again."""
    failure: str | None = None
    """Why IREE could not be asked. `moves` then has all that may copy."""


def left_by_iree(facts: Facts) -> Left:
    if commands := stream.CmdCopy.all(facts.explorer):
        return Left([_of_command(facts, command) for command in commands], [])
    if not (candidates := facts.shared(_candidates)):
        return Left([], [])
    try:
        program, originals = after_elision(facts.program)
    except CompileError as error:
        return Left(candidates, [], "took too long" if "signal" in error.message else "failed on this program")
    left = Facts(program)
    moves = [_mapped(facts, _of_op(left, op)._replace(as_left=(left, op)), originals) for op in program.ops(*_COPYING)]
    return Left(sorted(moves, key=lambda move: move.op.index), list(_remade(originals, {move.op for move in moves})))


def changing_lifetime(facts: Facts, lifetime: Lifetimes) -> Iterator[Move]:
    """The copies that these lifetimes call for, which no clean-up removes."""
    for move in facts.shared(_candidates):
        lifetimes = lifetime(move.source), lifetime(move.target)
        if move.kind in WHOLE_COPIES and (lifetimes[0] is not lifetimes[1] or None in lifetimes):
            yield move._replace(lifetimes=lifetimes)


def _candidates(facts: Facts) -> list[Move]:
    """The ops that copy, the places where refinement adds a transfer, and the writes that may yet be given a clone."""
    explorer = facts.explorer
    found = [_of_op(facts, op) for op in explorer.ops(stream.Cast.name, *_COPYING)]
    writes = (flow for flow in explorer.flows if flow.op.name.startswith(_WRITING))
    for flow in (*facts.shared(StorageGroups).cuts, *(each for each in writes if _may_be_shared(each.source))):
        assert isinstance(flow.source, Value)
        size = size_of(facts, flow.source).number
        found.append(Move(flow.op, stream.Transfer.name, flow.source, flow.target, (None, None), size))
    return found


def _may_be_shared(node: Node) -> bool:
    if not isinstance(node, Value) or stream.lifetime_of(node) != "*":
        return False
    return len(node.uses) > 1 or node.defining_op is None


def _of_op(facts: Facts, op: Op) -> Move:
    part = stream.Update.match(op) or stream.Copy.match(op)
    source = part.source if part else op.operand(0)
    if isinstance(part, stream.Copy):
        size = formula_of(facts, part.length)
    else:
        size = size_of(facts, source if part else op.result)
    return Move(op, op.name, source, op.result, (_declared(source), _declared(op.result)), size.number)


def _of_command(facts: Facts, copy: stream.CmdCopy) -> Move:
    source, target = (each.home.operand(each.index) for each in (copy.source, copy.target))
    lifetimes = _declared(source), _declared(target)
    return Move(copy.op, copy.name, source, target, lifetimes, formula_of(facts, copy.length).number)


def _declared(value: Value) -> Lifetime | None:
    return DECLARED.get(value.type.text)


def _mapped(facts: Facts, move: Move, originals: dict[Op, Op]) -> Move:
    """A copy that IREE left, at the user's op: the one that it comes from, or else one next to it."""
    near = (move.op, *(user for user, _ in move.op.result.uses), move.source.home)
    op = next(
        (each for op in near if (each := originals.get(op)) and _resources(each)), facts.shared(_candidates)[0].op
    )
    if op.name == move.kind or (op.name in WHOLE_COPIES and move.kind in WHOLE_COPIES):
        return move._replace(op=op, source=_of_op(facts, op).source, target=op.result)
    values = sorted(_resources(op), key=lambda value: size_of(facts, value).number != move.size)
    passed = ((value, flow.target) for value in values for flow in facts.explorer.flows_from(value) if flow.op is op)
    source, target = next(passed, (values[0], values[0]))
    return move._replace(op=op, source=source, target=target)


def _resources(op: Op) -> list[Value]:
    return list(filter(is_resource, (*op.operands, *op.results)))


def _remade(originals: dict[Op, Op], copying: set[Op]) -> Iterator[Value]:
    counts = Counter(original for op, original in originals.items() if original.name == op.name)
    for original, count in counts.items():
        if len(original.results) == 1 and original.name not in WHOLE_COPIES and is_resource(original.result):
            users = [user for user, _ in original.result.uses if user.name in WHOLE_COPIES and user not in copying]
            yield from (user.result for user in users[: count - 1])


# Causes


def cause_text(facts: Facts, move: Move) -> str:
    if move.kind == stream.CmdCopy.name:
        command = facts.shared(_commands).get(move.op)
        return command.cause if command else "it was scheduled as a copy"
    if None in move.lifetimes:
        return "the budget ran out before its lifetimes were solved"
    from analyses._copy_causes import cause_before_scheduling

    is_on_host = [lifetime is Lifetime.STAGING for lifetime in move.lifetimes]
    facts, op = move.as_left or (facts, move.op)
    source, target = (_of_op(facts, op).source, op.result) if move.as_left else (move.source, move.target)
    return cause_before_scheduling(facts, op, source, target if isinstance(target, Value) else source, is_on_host).text


def steps_behind(facts: Facts, move: Move) -> Iterator[Step]:
    """What keeps IREE from removing a copy, and the ops that its cause speaks of."""
    if command := facts.shared(_commands).get(move.op):
        yield Step(f"times that it runs in a call: {command.times}")
        if command.remedy:
            yield Step(f"to remove it: {command.remedy}")
    if move.op.source:
        yield Step(f"it comes from {move.op.source}")
    if move.kind not in WHOLE_COPIES:
        return
    explorer, (have, want) = facts.explorer, move.lifetimes
    if have and want and have is not want:
        yield Step(f"its source is {have}, and it is {want} in order to {_PURPOSES[want]}")
    if move.as_left and (transfer := stream.Transfer.match(move.as_left[1])) and transfer.affinities.count(None) == 1:
        is_carried = move.source.defining_op is None and move.source.home is not move.source.function
        yield Step(f"IREE could not tell which device {'a value that a loop carries' if is_carried else 'it'} is on")
    for name, node in (("the copy", move.target), ("its source", move.source)):
        onward = shortest_path(node, lambda each: _ends(explorer.flows_from(each), 1), partial(_taker, explorer))
        if onward:
            yield Step(f"{name} is written in place or handed out", _taker(explorer, onward[-1]))
    start: Node = move.source
    back = shortest_path(start, lambda each: _ends(explorer.flows_to(each), 0), partial(_is_borrowed, explorer))
    if back and isinstance(origin := back[-1], Value):
        yield Step("its source may be the caller's buffer, which is not donated", origin.home)
    if later := next((user for user, _ in move.source.uses if user.index > move.op.index), None):
        yield Step("its source is used again", later)


def _ends(flows: Iterable[Flow], end: Literal[0, 1]) -> list[Node]:
    return [flow[end] for flow in flows if is_resource(flow[end])]


def _taker(explorer: Explorer, node: Node) -> Op | None:
    """An op that writes a resource in place, or hands it to code out of sight."""
    for _, _, kind, op, _ in explorer.flows_from(node):
        if op.name == stream.Export.name or (kind is FlowKind.TIE and op.name not in READ_ONLY_TIES):
            return op
    return next((boundary.op for boundary in explorer.exits_at(node)), None)


def _is_borrowed(explorer: Explorer, node: Node) -> bool:
    imported = stream.Import.match(node.defining_op) if isinstance(node, Value) else None
    return not imported.is_donated if imported else bool(explorer.entries_at(node))


def _commands(facts: Facts) -> dict[Op, CopyCommand]:
    if not facts.explorer.ops(stream.CmdCopy.name):
        return {}
    from analyses.footprint import footprints

    try:
        return {copy.op: copy for footprint in footprints(facts) for copy in footprint.copies}
    except InputError:  # scratch memory is not laid out yet
        return {}
