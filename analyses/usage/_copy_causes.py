"""Why a copy is there. This only explains: whether it stays was read from IREE."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from analyses.usage._bits import Lifetime, is_resource
from analyses.usage._copies import CAST, COMMAND, SLICE, WHOLE_COPIES, Move
from analyses.usage._groups import Storage
from analyses.usage._reach import reached
from analyses.usage._rules import READ_ONLY_TIES
from analyses.usage._sizes import static_size
from dfx import Facts, InputError
from dfx.dialects import Flow, FlowKind, Node
from dfx.ir import Op, Value
from dfx.solver import Step

if TYPE_CHECKING:
    from analyses.footprint import CopyCommand

_NEEDS = {
    Lifetime.EXTERNAL: "it is shared with code outside the module",
    Lifetime.VARIABLE: "it is kept in a global that changes",
    Lifetime.CONSTANT: "it is wanted as a constant",
    Lifetime.TRANSIENT: "it is wanted as scratch memory",
}


class CopyCauses:
    """Get it as `facts.shared(CopyCauses)`."""

    def __init__(self, facts: Facts) -> None:
        self._facts, self._explorer = facts, facts.explorer

    def cause(self, move: Move) -> str:
        (have, want), (start, end) = move.lifetimes, move.devices
        if move.op in self._commands:
            return self._commands[move.op].cause
        if have is None or want is None:
            return "the budget ran out before its lifetimes were solved"
        if want is Lifetime.STAGING:
            return "the host reads or writes it"
        if have is Lifetime.STAGING:
            return "it comes from the host"
        if start != end and start and end:
            return "it moves to another device"
        if start != end:
            return (
                f"IREE could not tell which device {'a value that a loop carries' if _is_carried(move) else 'it'} is on"
            )
        if move.kind == COMMAND:
            return "it was scheduled as a copy"
        if move.kind == SLICE:
            return "it takes a part out of a larger buffer"
        if move.kind not in WHOLE_COPIES:
            is_whole = (
                isinstance(move.target, Value) and move.size is not None and static_size(move.target) == move.size
            )
            return "a result is written back into other storage" if is_whole else "it updates a part of a buffer"
        if have is want:
            return self._of_clone(move)
        is_scratch = want is Lifetime.TRANSIENT or have is Lifetime.CONSTANT
        is_written = self._facts.shared(Storage).group_of(move.target).written
        return f"{'it is written in place' if is_written and is_scratch else _NEEDS[want]}, and its source is {have}"

    def _of_clone(self, move: Move) -> str:
        if _is_carried(move):
            return "IREE keeps the copy of a value that a loop carries"
        if move.source.defining_op is None:
            return "its source is an argument that whoever passed it may use again"
        if move.target not in self._writers:
            return "its source is written in place or handed out"
        if move.lifetimes[0] is Lifetime.CONSTANT:
            return "it is written in place or handed out, and its source is constant"
        if move.source in self._borrowed:
            return "it is written in place or handed out, and its source may be the caller's buffer"
        return "it is written in place or handed out, and its source may be used again"

    def steps(self, move: Move) -> Iterator[Step]:
        """The ops that its cause speaks of."""
        if command := self._commands.get(move.op):
            yield Step(f"times that it runs in a call: {command.times}")
            yield from [Step(f"to remove it: {command.remedy}")] * bool(command.remedy)
        if move.op.source:
            yield Step(f"it comes from {move.op.source}")
        if move.kind not in WHOLE_COPIES:
            return
        for name, node in (("the copy", move.target), ("its source", move.source)):
            if node in self._writers:
                yield Step(f"{name} is written in place or handed out", self._writes[_last(self._writers, node)])
        if move.source in self._borrowed and isinstance(origin := _last(self._borrowed, move.source), Value):
            yield Step("its source may be the caller's buffer, which is not donated", origin.home)
        if later := next((user for user, _ in move.source.uses if user.index > move.op.index), None):
            yield Step("its source is used again", later)

    @cached_property
    def _commands(self) -> dict[Op, CopyCommand]:
        if not self._explorer.ops(COMMAND):
            return {}
        from analyses.footprint import footprints

        try:
            return {copy.op: copy for footprint in footprints(self._facts) for copy in footprint.copies}
        except InputError:  # scratch memory is not laid out yet
            return {}

    @cached_property
    def _flows(self) -> list[Flow]:
        return [flow for flow in self._explorer.flows if is_resource(flow.source) and is_resource(flow.target)]

    @cached_property
    def _writes(self) -> dict[Node, Op]:
        ties = (flow for flow in self._flows if flow.kind is FlowKind.TIE and flow.op.dialect != "scf")
        found: dict[Node, Op] = {way.node: way.op for way in self._explorer.exits}
        found |= {op.operand(0): op for op in self._explorer.ops("stream.tensor.export")}
        return found | {tie.source: tie.op for tie in ties if tie.op.name not in (CAST, *READ_ONLY_TIES)}

    @cached_property
    def _writers(self) -> dict[Node, Node | None]:
        return reached(self._writes, ((flow.target, flow.source) for flow in self._flows))

    @cached_property
    def _borrowed(self) -> dict[Node, Node | None]:
        imported = (op.result for op in self._explorer.ops("stream.tensor.import") if "consume" not in op.attributes)
        unseen = (entry.node for entry in self._explorer.entries)
        return reached((*imported, *unseen), ((flow.source, flow.target) for flow in self._flows))


def _is_carried(move: Move) -> bool:
    return move.source.defining_op is None and move.source.home is not move.source.function


def _last(links: dict[Node, Node | None], node: Node) -> Node:
    while (following := links[node]) is not None:
        node = following
    return node
