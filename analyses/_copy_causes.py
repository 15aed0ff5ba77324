"""Why a copy is there, and what removes it. `dfx analyze usage` and `dfx memory` both ask here."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from analyses.formulas import formula_of
from analyses.storage import Arguments, Handles, is_handle, is_state
from dfx import Facts
from dfx.dialects import Node, Slot, stream
from dfx.graphs import reachable
from dfx.ir import Op, Value

USE_DFX = "compile with `dfx compile`"
_SPLIT_LAYERS = "keep one array for each layer"


class Side(NamedTuple):
    """The source or the target of a copy."""

    value: Value
    is_whole: bool
    """Whether the copy covers all of the tensor."""
    is_on_host: bool = False
    device: str | None = None
    argument: Value | None = None
    """The parameter of a public function whose buffer it is."""
    weight: str | None = None
    """The constant, parameter or state that it is, in words."""

    @property
    def name(self) -> str | None:
        return f"argument {self.argument.index}" if self.argument else self.weight


class Copying(NamedTuple):
    """What decides the cause of a copy, in terms that hold both before and after scheduling."""

    op: Op
    source: Side
    target: Side
    is_new: bool
    """Whether the target is a new tensor, and not one that held something."""
    is_changed: bool = False
    """Whether a later op writes into the new tensor. One that does so past a merge need not be counted."""
    is_source_overwritten: bool = False
    is_put_back: bool = False
    """Whether the source was once copied out of the same part of the target."""


class Cause(NamedTuple):
    text: str
    remedy: str | None = None


def cause_of(facts: Facts, copy: Copying) -> Cause:
    source, target = copy.source, copy.target
    if target.is_on_host:
        return Cause("the host reads or writes it")
    if source.is_on_host:
        return Cause("it comes from the host")
    if source.device and target.device and source.device != target.device:
        return Cause(f"it moves between the devices {source.device} and {target.device}")
    if copy.is_new:
        return _of_new_tensor(facts, copy)
    name = target.name or "a larger tensor"
    if copy.is_put_back and not target.is_whole:
        return Cause(f"a part that was copied out of {name} is put back", _SPLIT_LAYERS)
    if not target.is_whole:
        return Cause(f"it updates a part of {name}")
    if is_carried(facts, target.value) and not target.argument:
        return Cause("a loop's new value is put in the place of its old one")
    return Cause(f"a result is written back into {target.name or 'other storage'}")


def _of_new_tensor(facts: Facts, copy: Copying) -> Cause:
    source, name = copy.source, copy.source.name
    is_changed = copy.is_changed or facts.shared(Handles).root(copy.target.value) in facts.shared(_written_past_merges)
    if not source.is_whole:
        return Cause(f"it takes a part out of {name or 'a larger tensor'}", _SPLIT_LAYERS if is_changed else None)
    if is_carried(facts, source.value) and _is_in_loop(facts, copy.op):
        return Cause("a value that the loop carries is copied on each trip", USE_DFX)
    if source.argument in facts.shared(Arguments).donated:
        if is_changed:
            return Cause(f"{name} is donated, but updated in a copy", USE_DFX)
        if copy.is_source_overwritten:
            return Cause(f"{name} is overwritten while its old value is still needed")
        return Cause(f"{name} is updated in place, and then copied", USE_DFX)
    if source.argument and is_changed:
        remedy = f"donate it, or give `dfx compile` --donate={source.argument.index}"
        return Cause(f"{name} is not donated, so it is updated in a copy", remedy)
    if name:
        return Cause(f"{name} is {'updated in' if is_changed else 'passed on as'} a copy")
    if is_changed:
        return Cause("a value is updated in a copy, as it may be needed afterwards")
    if copy.is_source_overwritten:
        return Cause("a value is overwritten while its old contents are still needed")
    return Cause("a value is wanted in a buffer of its own: as a result, as state, or for a loop to update")


def affinity_text(affinity: object) -> str | None:
    """The devices that an affinity names: `@gpu0`, or `@a, @b`."""
    return ", ".join(re.findall(r"@[\w$.-]+", str(affinity or ""))) or None


def is_carried(facts: Facts, value: Value) -> bool:
    """Whether it names the buffer that a loop hands from one trip to the next."""
    root, explorer = facts.shared(Handles).root(value), facts.explorer
    heads_a_loop = explorer.dominance.on_cycle(root.block) or explorer.nesting.loop_around(root.block) is root.home
    return root.defining_op is None and heads_a_loop


def _is_in_loop(facts: Facts, op: Op) -> bool:
    explorer, blocks = facts.explorer, [each.block for each in (op, *op.ancestors) if each.block]
    return explorer.nesting.loop_around(blocks[0]) is not None or any(map(explorer.dominance.on_cycle, blocks))


def _written_past_merges(facts: Facts) -> Collection[Node]:
    """The buffers that go on, through a branch, a loop or a call, to one that is written."""
    handles = facts.shared(Handles)

    def sources(node: Node) -> list[Node]:
        is_global = not isinstance(node, Value) and node.role == "global"
        return [] if is_global else [flow.source for flow in facts.explorer.flows_to(node) if is_handle(flow.source)]

    writes = (write for op, own in handles.writes.items() if op.name != stream.Dealloca.name for write in own)
    merges = (root for write in writes if (root := handles.root(write.value)).home not in handles.writes)
    return reachable((source for merge in merges for source in sources(merge)), sources).keys()


# Before scheduling


def cause_before_scheduling(facts: Facts, op: Op, source: Value, target: Value, is_on_host: Sequence[bool]) -> Cause:
    """The cause of a `stream.async` op that copies, or of the copy that an operand of `op` will get."""
    handles, transfer = facts.shared(Handles), stream.Transfer.match(op)
    devices = [affinity_text(each) for each in (transfer.affinities if transfer else (None, None))]
    read = _named(facts, Side(source, op.name != stream.Slice.name, is_on_host[0], devices[0]))
    written = Side(target, True, is_on_host[1], devices[1])
    part = stream.Update.match(op) or stream.Copy.match(op)
    if part and part.source is source:
        length = formula_of(facts, part.length if isinstance(part, stream.Copy) else part.source_size)
        written = _named(facts, Side(part.target, length == formula_of(facts, part.target_size), is_on_host[1]))
        taken = stream.Slice.match(handles.first_version(source).defining_op)
        is_put_back = taken is not None and handles.first_version(taken.source) is handles.first_version(target)
        return cause_of(facts, Copying(op, read, written, is_new=False, is_put_back=is_put_back))
    is_changed = op in handles.writes or any(use.writes for use in handles.uses_of.get(handles.root(target), ()))
    is_overwritten = facts.shared(_last_writes).get(handles.first_version(source), -1) > op.index
    return cause_of(facts, Copying(op, read, written, True, is_changed, is_overwritten))


def _named(facts: Facts, side: Side) -> Side:
    first = facts.shared(Handles).first_version(side.value)
    if first in facts.shared(Arguments).lent:
        return side._replace(argument=first)
    for slot, *_ in facts.explorer.flows_to(first):
        if isinstance(slot, Slot) and slot.role == "global":
            return side._replace(weight=f"the {'state' if is_state(slot) else 'constant'} {slot}")
    return side._replace(weight="a constant") if first.home.name == stream.AsyncConstant.name else side


def _last_writes(facts: Facts) -> dict[Value, int]:
    """For the first version of each buffer, the index of the last op that writes it."""
    handles = facts.shared(Handles)
    ops = sorted(handles.writes, key=lambda op: op.index)
    return {handles.first_version(write.value): op.index for op in ops for write in handles.writes[op]}
