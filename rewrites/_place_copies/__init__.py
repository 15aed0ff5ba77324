"""Give each write in place a buffer that nobody else needs.

Every round asks the sharing analysis which writes may destroy something, and adds a copy for each. So where a copy goes
is a matter of cost alone: the last round, which finds nothing, is the proof.
"""

from __future__ import annotations

from collections.abc import Iterator

from analyses.storage import Arguments, Handles, Held, Overwrite, holders, overwrites, shared_results
from dfx import Facts, Plan, rewrite
from dfx.dialects import FlowKind, Slot
from dfx.ir import Op, Value
from rewrites._place_copies._copying import EXPORT, Copier, tidy
from rewrites._place_copies._edges import edges_to_copy_on
from rewrites._place_copies._write_backs import belongs_in_argument, save_old_values


@rewrite
def place_copies(facts: Facts) -> Plan:
    """Copy before each write in place that would destroy a value, a global or an argument that is still needed."""
    plan = Plan(facts.program)
    copier, others = Copier(facts, plan), []
    for overwrite in overwrites(facts):
        if belongs_in_argument(facts, overwrite):
            save_old_values(facts, copier, overwrite)
        else:
            others.append(overwrite)
    if not plan:
        _give_globals_their_own(facts, copier)
    if not plan:  # the copies above may make some of these needless
        for overwrite in _first_of_each_chain(facts, others):
            _copy_for(facts, copier, overwrite)
    if not plan:
        _give_results_their_own(facts, copier)
    if not plan:
        tidy(facts, plan)
    return plan


def _first_of_each_chain(facts: Facts, found: list[Overwrite]) -> Iterator[Overwrite]:
    """Leave out a write to the result of an earlier one that harms the same holders: that one's copy serves both."""
    harmed: dict[Value, set[object]] = {}
    for overwrite in found:
        write, harms = overwrite.write, set[object](overwrite.holders)
        if overwrite.reads or not harms <= harmed.get(facts.shared(Handles).root(write.value), set()):
            yield overwrite
        for flow in facts.shared(Handles).flows.get(write.op, ()):
            if flow.operand == write.operand and isinstance(flow.target, Value):
                harmed[flow.target] = harms


def _copy_for(facts: Facts, copier: Copier, overwrite: Overwrite) -> None:
    write, uses = overwrite.write, edges_to_copy_on(facts, copier, overwrite)
    remedy = ""
    if (argument := overwrite.argument) is not None and len(overwrite.holders) == 1:
        remedy = f"; to write in place, donate it or pass --donate={argument}"
    for op, operand in [(write.op, write.operand)] if uses is None else uses:
        if copier.copy_operand(op, operand):
            whose = "its buffer" if op is write.op else "the buffer of a later write"
            copier.plan.did(op, f"gets a copy, as {whose} {overwrite.reason}{remedy}", overwrite.witness)


def _give_results_their_own(facts: Facts, copier: Copier) -> None:
    """A caller cannot see which results share a buffer, and may donate any of them to a later call."""
    for end, operand, type, reason, _ in shared_results(facts):
        view = end.operand(operand)
        copy = (
            copier.copy_export(view.home, view.home) if view.home.name == EXPORT else copier.copy_view(view, type, end)
        )
        copier.plan.set_operand(end, operand, copy)
        copier.plan.did(end, f"gets a copy of result {operand}, as that {reason}")


def _give_globals_their_own(facts: Facts, copier: Copier) -> None:
    """A global that changes shares no buffer with another or with a caller, or each later write would need a copy.

    Each of the three steps may make the next needless, so it gets a round of its own.
    """
    if not any(map(_is_mutable, facts.shared(Handles).globals)):
        return
    _copy_stores(facts, copier, also_held=False)
    for export in () if copier.plan else facts.explorer.ops(EXPORT):
        if any(_is_state_at(facts, export.result, end) for end in _returns(facts, export.result)):
            copier.copy_operand(export, 0, keeps_lifetimes_apart=True)
            copier.plan.did(export, "gets a copy, as a later call may change the global that it is the value of")
    if not copier.plan:
        _copy_stores(facts, copier, also_held=True)


def _copy_stores(facts: Facts, copier: Copier, *, also_held: bool) -> None:
    """With `also_held`, a buffer that a caller may still hold counts as shared."""
    lent = facts.shared(Arguments).lent
    for slot in facts.shared(Handles).globals:
        if not slot.type.text.startswith("!stream.resource"):  # a buffer view, which the model keeps for what it is
            continue
        for store in facts.explorer.flows_to(slot):
            others = [each for each in holders(facts, store.op.operand(0), store.op) if each != slot]
            others = [each for each in others if not _is_replaced_after(facts, each, store.op)]
            is_state = any(isinstance(each, Slot) and _is_mutable(each) for each in others)
            is_foreign = any(
                isinstance(each, Slot) or each in lent or (also_held and isinstance(each, Held)) for each in others
            )
            if (is_state or (_is_mutable(slot) and is_foreign)) and copier.copy_operand(store.op, 0):
                copier.plan.did(store.op, "gets a copy, as a global that changes needs a buffer of its own")


def _is_replaced_after(facts: Facts, holder: object, op: Op) -> bool:
    """Whether it is a global that gets another value later in the block, as when two are swapped."""
    stores = facts.explorer.flows_to(holder) if isinstance(holder, Slot) else ()
    return any(store.op.block is op.block and store.op.index > op.index for store in stores)


def _is_mutable(slot: Slot) -> bool:
    return bool(slot.op.attribute("is_mutable"))


def _returns(facts: Facts, view: Value) -> list[Op]:
    return [flow.op for flow in facts.explorer.flows_from(view) if flow.kind is FlowKind.RETURN]


def _is_state_at(facts: Facts, value: Value, op: Op) -> bool:
    return any(isinstance(each, Slot) and _is_mutable(each) for each in holders(facts, value, op))
