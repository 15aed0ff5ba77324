"""A loop that computes a fresh value on each trip writes it over the old one, if no reader of that needs the new."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator

from analyses._commands import kernel_of
from analyses.formulas import formula_of
from analyses.storage import Handles, device_of, size_of
from dfx import Facts, Plan
from dfx.dialects import FlowKind
from dfx.graphs import reachable
from dfx.ir import Op, Value
from rewrites._obstacle import Obstacle
from rewrites._reuse_buffers._updates import first_version, write_over

DISPATCH = "stream.async.dispatch"


def reuse_carried_buffers(facts: Facts, plan: Plan) -> dict[Value, Value]:
    """Gives each new value that now takes the buffer of an old one, with that one."""
    taken: set[Value] = set()
    replaced = {}
    for name, new, last in _carried(facts):
        old, op = facts.shared(Handles).root(name), new.home
        readers = [
            _beside(use.op, op) for use in facts.shared(Handles).uses_of[old] if _may_follow(facts, op, use.op, old)
        ]
        if obstacle := _obstacle(facts, name, new, readers, taken):
            plan.declined(op, f"gets a new buffer on each trip, as {obstacle.reason}", obstacle.at)
            continue
        taken.update((old, new))
        replaced[new] = old
        place, size = (
            max([last.home, *filter(None, readers)], key=lambda each: each.index),
            size_of(facts.explorer, new, op),
        )
        assert size
        following = last.block.ops[bisect_right(last.block.ops, place.index, key=lambda each: each.index)]
        reused = write_over(facts, plan, name, last, size, before=following, like=op)
        for user, operand in last.uses:
            if user.index >= following.index and facts.explorer.dominance.dominates(place, user):
                plan.set_operand(user, operand, reused)
        plan.did(op, "writes its result over that of the last trip")
    return replaced


def _carried(facts: Facts) -> Iterator[tuple[Value, Value, Value]]:
    """Each carried value, the result of a dispatch that replaces it, and that result after writes in place.

    The body of an `scf.while` has its own name for a carried value, and that is the one given.
    """
    explorer, handles = facts.explorer, facts.shared(Handles)
    for old, flow in (
        (flow.target, flow) for flow in explorer.flows if flow.kind in (FlowKind.REGION, FlowKind.BRANCH)
    ):
        if not (isinstance(old, Value) and old.defining_op is None and old.type.text.startswith("!stream.resource")):
            continue
        last = handles.root(flow.op.operand(flow.operand or 0))
        new = first_version(facts, last)
        if new.home.name == DISPATCH and new.block is last.block:
            names = (each for each in (old, *new.block.arguments) if handles.root(each) is old)
            if name := next((each for each in names if explorer.dominance.is_available(each, new.home)), None):
                yield name, new, last


def _may_follow(facts: Facts, op: Op, user: Op, old: Value) -> bool:
    return facts.explorer.control_flow.leads_to(op, user, avoiding=old)


def _beside(user: Op, op: Op) -> Op | None:
    """`user`, or the op around it, in the block of `op`."""
    return next((each for each in (user, *user.ancestors) if each.block is op.block), None)


def _obstacle(facts: Facts, name: Value, new: Value, readers: list[Op | None], taken: set[Value]) -> Obstacle | None:
    """`readers` use the old value after the new one is computed, and would have to go first."""
    explorer, handles, op = facts.explorer, facts.shared(Handles), new.home
    old = handles.root(name)
    if old in taken or new in taken:
        return Obstacle("the loop carries it twice")
    stated = (size_of(explorer, each, op) for each in (name, new))
    sizes = {formula_of(facts, size) if size else None for size in stated}
    if None in sizes or len(sizes) > 1 or old.type is not new.type:
        return Obstacle("its size may change")
    if device_of(facts, old) != device_of(facts, new):
        return Obstacle("the old value may be on another device")
    for use in handles.uses_of[old]:
        if any(flow.op is use.op for flow in explorer.flows_from(use.value)):
            return Obstacle("the old value is written or passed on", use.op)
    dependent = (
        reachable([op], lambda each: [_beside(user, op) or op for result in each.results for user, _ in result.uses])
        if readers
        else {}
    )
    for reader in readers:
        if reader is None or reader.regions or reader in dependent:
            return Obstacle("the old value is needed after the new one", reader)
    reads = [use.operand for use in handles.uses[op] if handles.root(use.value) is old]
    kernel = kernel_of(facts, op)
    if reads and not (len(reads) == 1 and kernel and kernel.can_write_over(*_bindings(facts, op, reads[0], new))):
        return Obstacle("it reads the old value while it writes the new one")
    return None


def _bindings(facts: Facts, op: Op, operand: int, result: Value) -> tuple[int, int]:
    """A kernel takes the resources among the operands, and then the results that are not tied."""
    resources = [index for index in op.segment(1) if op.operand(index).type.text.startswith("!stream.resource")]
    fresh = [each for each in op.results if not facts.explorer.flows_to(each)]
    return resources.index(operand), len(resources) + fresh.index(result)
