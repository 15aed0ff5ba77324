"""A write-back has to reach the caller's buffer. So there it is the old value that gets the copy."""

from __future__ import annotations

from analyses.formulas import formula_of
from analyses.storage import Arguments, Handles, OperandAccess, Overwrite, declared_type, later_uses, size_of
from dfx import Facts, InputError
from dfx.dialects import FlowKind, Node
from dfx.graphs import reachable
from dfx.ir import Op, Value
from rewrites._place_copies._copying import EXECUTE, EXPORT, Copier


def belongs_in_argument(facts: Facts, overwrite: Overwrite) -> bool:
    """Whether it is a write-back, or a write that spares one: a copy for it would have to be copied back."""
    op = overwrite.op
    if facts.shared(Handles).is_write_back(op):
        return True
    if overwrite.reads or (op, overwrite.write.operand) not in facts.shared(_ties_before_self_copies):
        return False
    on_cycle = facts.explorer.dominance.on_cycle
    if any(each.name == EXECUTE or (each.block and on_cycle(each.block)) for each in (op, *op.ancestors)):
        return False
    return all(_can_be_saved_once(facts, holder, op) for holder in overwrite.holders)


def _can_be_saved_once(facts: Facts, holder: object, write: Op) -> bool:
    """Whether all that read it after `write` could read a copy that is made before, outside any loop."""
    explorer, kept = facts.explorer, facts.shared(Arguments).kept
    if not isinstance(holder, Value) or holder.function is not write.function or holder in kept:
        return False
    uses = later_uses(facts, holder, write)
    return bool(uses) and all(
        use.op is not write
        and explorer.dominance.is_available(use.value, write)
        and not explorer.nesting.loop_around(use.value.block)
        for use in uses
    )


def _ties_before_self_copies(facts: Facts) -> set[tuple[Op, int | None]]:
    """The operands through which a buffer passes on its way to a write-back that has nothing to move."""
    flows_to = facts.explorer.flows_to
    sources: list[Node] = [op.operand(4) for op in facts.shared(Handles).self_copies]
    nodes = reachable(sources, lambda node: [flow.source for flow in flows_to(node)])
    return {(flow.op, flow.operand) for node in nodes for flow in flows_to(node) if flow.kind is FlowKind.TIE}


def save_old_values(facts: Facts, copier: Copier, overwrite: Overwrite) -> None:
    write, plan = overwrite.write, copier.plan
    uses = [use for each in overwrite.holders if isinstance(each, Value) for use in later_uses(facts, each, write.op)]
    copies: dict[tuple[Value, Op], Value] = {}
    for use in (*uses, *overwrite.reads):
        op, operand = _last_name_before(facts, write.op, use.op, use.operand)
        if (op, operand) not in copier.copied:
            copier.copied.add((op, operand))
            value = op.operand(operand)
            place = _latest_place(facts, value, write.op, op)
            if (value, place) not in copies:
                copies[value, place] = _copy(facts, copier, value, place, write)
                plan.did(write.op, "needs a copy of the old value, which is read afterwards", use.op)
            plan.set_operand(op, operand, copies[value, place])


def _last_name_before(facts: Facts, write: Op, op: Op, operand: int) -> tuple[Op, int]:
    """Go back from a use, through its buffer's names after `write`, to the op that takes an earlier name."""
    root = facts.shared(Handles).root(op.operand(operand))
    while (value := op.operand(operand)) is not root and not _is_earlier(facts, value, write):
        flows = [flow for flow in facts.explorer.flows_to(value) if flow.operand is not None]
        op, operand = flows[0].op, flows[0].operand or 0
    return op, operand


def _is_earlier(facts: Facts, value: Value, op: Op) -> bool:
    """An execution region sees only the resources that it captures, so those around it count by the region."""
    is_outside = op.parent is not None and op.parent.name == EXECUTE and value.block is not op.block
    return facts.explorer.dominance.is_available(value, op.parent if is_outside and op.parent else op)


def _latest_place(facts: Facts, value: Value, write: Op, user: Op) -> Op:
    """The last op before which a copy of `value` is in time for `write`, and on every way to `user`."""
    dominance, block = facts.explorer.dominance, value.block
    for op in (write, *write.ancestors):
        is_beside = op.block is not None and (op.block.parent, op.block.region) == (block.parent, block.region)
        if is_beside and (op is user or dominance.dominates(op, user)):
            return op
    after = [op for op in block.ops if op.index > value.home.index]
    return next((op for op in after if op.regions or op is user or op is write), after[-1])


def _copy(facts: Facts, copier: Copier, value: Value, place: Op, write: OperandAccess) -> Value:
    if value.type.text.startswith("!stream.resource"):
        return copier.copy(_ready_name(facts, value, place, write), place, type=value.type)
    if value.home.name == EXPORT:
        return copier.copy_export(value.home, place)
    # The program returns the argument's own buffer view, which may hold more than the result that is written into it.
    if value in facts.shared(Arguments).lent and (
        type := declared_type(facts, value.home, value.index, is_result=False)
    ):
        return copier.copy_view(value, type, place)
    message = (
        "this overwrites a buffer view that is used afterwards, and whose type is not known; export a copy instead"
    )
    raise InputError(message, write.op.source or write.op.location)


def _ready_name(facts: Facts, value: Value, place: Op, write: OperandAccess) -> Value:
    """An argument is sure to be ready only as the write-back has it, which is after the wait for it."""
    handles, target = facts.shared(Handles), write.value
    if handles.root(value) not in facts.shared(Arguments).lent or handles.root(target) is not handles.root(value):
        return value
    if place.parent is not target.home and target.home.name == EXECUTE and target.defining_op is None:
        target = target.home.operand(target.index)
    if not facts.explorer.dominance.is_available(target, place):
        return value
    sizes = [size_of(facts.explorer, each, place) for each in (value, target)]
    is_as_large = len({formula_of(facts, size) if size else object() for size in sizes}) == 1
    return target if is_as_large else value
