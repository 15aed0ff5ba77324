"""Give each write in place a buffer that nobody else needs.

Every round asks the sharing analysis which writes may destroy something, and adds a copy for each. So where a copy goes
is a matter of cost alone: the last round, which finds nothing, is the proof.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator

from analyses.sizes import size_of
from analyses.storage import (
    Arguments,
    ByteAccess,
    Handles,
    Held,
    Origins,
    Overwrite,
    declared_type,
    holders,
    is_handle,
    later_uses,
    origins_of,
    overwrites,
    shared_results,
    sharers,
)
from dfx import Facts, InputError, Plan, rewrite
from dfx.dialects import FlowKind, Node, Role, Slot, stream
from dfx.explorer import Edge, EdgeKind, Point
from dfx.graphs import reachable
from dfx.ir import Block, Op, Value
from rewrites._stream.copier import CHEAPER_TO_MAKE, Copier, copy_range, is_in_region

_Use = tuple[Op, int]
_MOST_MERGES = 16
"""How many merges back a copy is moved."""


class _Round:
    """Whether the plan for these facts adds copies. One that only tidies up leaves the proof standing."""

    def __init__(self, facts: Facts) -> None:
        self.adds_copies = False


@rewrite(repeat=lambda facts: facts.shared(_Round).adds_copies)
def place_copies(facts: Facts) -> Plan:
    """Copy before each write in place that would destroy a value, a global or an argument that is still needed."""
    plan = Plan(facts.program)
    copier, others = Copier(facts, plan), []
    _keep_donated_views_from_escaping(facts, copier)
    for overwrite in () if plan else overwrites(facts):
        if _belongs_in_argument(facts, overwrite):
            _save_old_values(facts, copier, overwrite)
        else:
            others.append(overwrite)
    if not plan:
        _give_globals_their_own(facts, copier)
    if not plan:  # the copies above may make some of these needless
        for overwrite in _first_of_each_chain(facts, others):
            _copy_for(facts, copier, overwrite)
    if not plan:
        _give_results_their_own(facts, copier)
    facts.shared(_Round).adds_copies = bool(plan)
    if not plan:
        _tidy(facts, plan)
    return plan


def _keep_donated_views_from_escaping(facts: Facts, copier: Copier) -> None:
    """What keeps the buffer view of a donated tensor, such as a list, would see the result that is written over it."""
    explorer, donated = facts.explorer, facts.shared(Arguments).donated
    for view, _, op in explorer.exits if donated else ():
        if explorer.role(op) in (Role.CALL, Role.RETURN) or view not in op.operands or not is_handle(view):
            continue
        assert isinstance(view, Value)
        arguments = sorted((each for each in donated if each in facts[Origins, view]), key=lambda each: each.index)
        if not arguments or not (type := declared_type(facts, arguments[0].home, arguments[0].index, is_result=False)):
            continue
        export = stream.Export.match(view.defining_op)
        if export or view in donated:
            copy = copier.copy_export(export, export.op) if export else copier.copy_view(view, type, op)
            copier.plan.set_operand(op, op.operands.index(view), copy)
            copier.plan.did(op, f"gets a copy, as it may keep argument {arguments[0].index}, which is donated")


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
    write, uses = overwrite.write, _edges_to_copy_on(facts, copier, overwrite)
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
        export = stream.Export.match(view.defining_op)
        copy = copier.copy_export(export, export.op) if export else copier.copy_view(view, type, end)
        copier.plan.set_operand(end, operand, copy)
        copier.plan.did(end, f"gets a copy of result {operand}, as that {reason}")


def _give_globals_their_own(facts: Facts, copier: Copier) -> None:
    """A global that changes shares no buffer with another or with a caller, or each later write would need a copy.

    Each of the steps may make the next needless, so it gets a round of its own.
    """
    if not any(map(_is_mutable, facts.shared(Handles).globals)):
        return
    _copy_stores(facts, copier, also_held=False)
    for export in () if copier.plan else facts.explorer.ops(stream.Export.name):
        if any(_is_state_at(facts, export.result, end) for end in _returns(facts, export.result)):
            copier.copy_operand(export, 0, keeps_lifetimes_apart=True)
            copier.plan.did(export, "gets a copy, as a later call may change the global that it is the value of")
    if not copier.plan:
        _copy_stores(facts, copier, also_held=True)
    if not copier.plan:
        _copy_exported_slices(facts, copier.plan)


def _copy_exported_slices(facts: Facts, plan: Plan) -> None:
    """A slice passes its lifetime on to its source. All of a global would then be copied, to become external."""
    origins = (origin for each in stream.Export.all(facts.explorer) for origin in origins_of(facts, each.resource))
    for origin in dict.fromkeys(each for each in origins if isinstance(each, Value)):
        part = stream.Slice.match(origin.defining_op)
        if not (part and stream.lifetime_of(part.source) == stream.lifetime_of(origin) == "*"):
            continue
        if any(isinstance(each, Slot) and _is_mutable(each) for each in origins_of(facts, part.source)):
            plan.replace_uses(origin, copy_range(plan, part.bindings[0], part.result_size, part.op))
            plan.erase(part.op)
            plan.did(part.op, "becomes a copy into a new buffer, so that its global can stay where it is")


def _copy_stores(facts: Facts, copier: Copier, *, also_held: bool) -> None:
    """With `also_held`, a buffer that a caller may still hold counts as shared."""
    lent = facts.shared(Arguments).lent
    for slot in facts.shared(Handles).globals:
        if not stream.is_resource(slot):  # a buffer view, which the model keeps for what it is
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


# Copying on the way into a loop, a branch's result or a callee, so that the other ways in need no copy


def _edges_to_copy_on(facts: Facts, copier: Copier, overwrite: Overwrite) -> list[_Use] | None:
    """The operands by which the written buffer comes to be shared; None if the write itself should get the copy."""
    if overwrite.reads:
        return None
    return _sources_of_sharing(facts, copier, overwrite.write.value, overwrite.op, set(overwrite.holders), set())


def _sources_of_sharing(
    facts: Facts, copier: Copier, value: Value, user: Op, others: Collection[object], seen: set[Value]
) -> list[_Use] | None:
    """The operands that bring `value` together with `others`, if it is a merge and its edges explain all of them."""
    handles = facts.shared(Handles)
    merge = handles.root(value)
    edges = _edges_into(facts, merge)
    if not edges or merge in seen or merge in others or len(seen) > _MOST_MERGES:
        return None
    back = [edge for edge in edges if _is_back_edge(facts, edge)]
    if not back and not _runs_with(merge, user) and _depth(facts, merge.block) >= _depth(facts, user.block):
        return None  # the write may not run at all
    uses: list[_Use] = []
    explained: set[object] = set()
    shared = {edge: sharers(facts, merge, edge) for edge in edges}
    at_entry = {each for edge in edges if edge not in back for each in shared[edge]}
    for edge in edges:
        brought = set(shared[edge]).intersection(others)
        if edge in back:  # these may only have come round the loop; the next round sees if they are still there
            brought -= at_entry
        senders: dict[object, _Use] = {flow.target: (flow.op, flow.operand or 0) for flow in edge.flows}
        explained |= brought
        # Of two values that start as one, only one needs the copy.
        brought = {each for each in brought if senders.get(each) not in copier.copied}
        if not brought:
            continue
        if merge not in senders or _depth(facts, senders[merge][0].block) > _depth(facts, user.block):
            return None
        op, operand = senders[merge]
        source = op.operand(operand)
        if source.home.name == stream.Clone.name and len(source.uses) == 1:
            return None  # an earlier round tried that
        further = _sources_of_sharing(facts, copier, source, op, brought, seen | {merge})
        uses += [(op, operand)] if further is None else further
    return uses if explained.issuperset(others) else None


def _edges_into(facts: Facts, merge: Value) -> list[Edge]:
    explorer = facts.explorer
    graph = explorer.control_flow
    if merge.defining_op:
        return list(graph.place(Point.after(merge.home))[0].predecessors) if merge.home.regions else []
    if merge.home is merge.function and merge.block.index == 0:
        calls = () if explorer.is_open(merge.home) else explorer.calls_to(merge.home)
        return [edge for call in calls for edge in graph.call_edges(call) if edge.kind is EdgeKind.CALL]
    return list(graph.segment(merge.block).predecessors)


def _is_back_edge(facts: Facts, edge: Edge) -> bool:
    return edge.target.is_first and facts.explorer.dominance.dominates(edge.target.block, edge.source.block)


def _runs_with(value: Value, op: Op) -> bool:
    block = op.parent.block if op.parent and is_in_region(op) else op.block
    return block is value.block


def _depth(facts: Facts, block: Block | None) -> int:
    """How many loops of its function stand around a block. All the cycles of one region count as one."""
    explorer, depth = facts.explorer, 0
    while block and block.parent.function:
        depth += explorer.dominance.on_cycle(block) + (explorer.nesting.loop_around(block) is block.parent)
        block = block.parent.block
    return depth


# A write-back has to reach the caller's buffer, so there it is the old value that gets the copy.


def _belongs_in_argument(facts: Facts, overwrite: Overwrite) -> bool:
    """Whether it is a write-back, or a write that spares one: a copy for it would have to be copied back."""
    op = overwrite.op
    if facts.shared(Handles).is_write_back(op):
        return True
    if overwrite.reads or (op, overwrite.write.operand) not in facts.shared(_ties_before_self_copies):
        return False
    on_cycle = facts.explorer.dominance.on_cycle
    if any(
        each.name == stream.AsyncExecute.name or (each.block and on_cycle(each.block)) for each in (op, *op.ancestors)
    ):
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
    sources: list[Node] = [stream.Update(op).source for op in facts.shared(Handles).self_copies]
    nodes = reachable(sources, lambda node: [flow.source for flow in flows_to(node)])
    return {(flow.op, flow.operand) for node in nodes for flow in flows_to(node) if flow.kind is FlowKind.TIE}


def _save_old_values(facts: Facts, copier: Copier, overwrite: Overwrite) -> None:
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
    is_outside = is_in_region(op) and value.block is not op.block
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


def _copy(facts: Facts, copier: Copier, value: Value, place: Op, write: ByteAccess) -> Value:
    if stream.is_resource(value):
        return copier.copy(_ready_name(facts, value, place, write), place, type=value.type)
    if export := stream.Export.match(value.defining_op):
        return copier.copy_export(export, place)
    # The program returns the argument's own buffer view, which may hold more than the result that is written into it.
    is_argument = value in facts.shared(Arguments).lent
    if is_argument and (type := declared_type(facts, value.home, value.index, is_result=False)):
        return copier.copy_view(value, type, place)
    problem = "this overwrites a buffer view that is used afterwards, and whose type is not known"
    raise InputError(f"{problem}; export a copy instead", write.op.source or write.op.location)


def _ready_name(facts: Facts, value: Value, place: Op, write: ByteAccess) -> Value:
    """An argument is sure to be ready only as the write-back has it, which is after the wait for it."""
    handles, target = facts.shared(Handles), write.value
    if handles.root(value) not in facts.shared(Arguments).lent or handles.root(target) is not handles.root(value):
        return value
    if place.parent is not target.home and target.home.name == stream.AsyncExecute.name and target.defining_op is None:
        target = target.home.operand(target.index)
    is_available = facts.explorer.dominance.is_available(target, place)
    return target if is_available and size_of(facts, value) == size_of(facts, target) else value


# Tidying up


@rewrite(repeat=False)
def tidy_copies(facts: Facts) -> Plan:
    """Do only the tidying that `place_copies` ends with. That is enough after a step that makes nothing share."""
    plan = Plan(facts.program)
    _tidy(facts, plan)
    return plan


@rewrite(repeat=False)
def copy_every_write(facts: Facts) -> Plan:
    """Give each write in place a copy, be it needed or not, unless the model asks for it to go into an argument."""
    copier, handles = Copier(facts, Plan(facts.program)), facts.shared(Handles)
    for op, writes in handles.writes.items():
        for write in () if handles.is_write_back(op) else writes:
            copier.copy_operand(op, write.operand)
    return copier.plan


@rewrite(repeat=False)
def fill_allocations(facts: Facts) -> Plan:
    """Give memory that would be left as it is an unlikely pattern, to show which results depend on it."""
    plan = Plan(facts.program)
    for each in stream.AsyncAlloca.all(facts.explorer):
        pattern = plan.constant(0x5A, facts.program.type("i8"), before=each.op)
        operands, device = [pattern, each.result_size], {"affinity": each.affinity}
        filled = plan.create(stream.Splat.name, operands, [each.result.type], device, before=each.op)
        plan.replace_uses(each.result, filled.result)
        plan.erase(each.op)
    return plan


def _tidy(facts: Facts, plan: Plan) -> None:
    """Erase the copies that nothing uses.

    Once lifetimes are known, transfers within a device become clones. Once the order is final, the ties that no longer
    hold go, and so do the write-backs that have nothing to move.
    """
    explorer = facts.explorer
    unused: set[Op] = set()
    for op in reversed(explorer.ops(stream.Cast.name, stream.Clone.name, stream.Transfer.name, *CHEAPER_TO_MAKE)):
        if all(user in unused for user, _ in op.result.uses):
            unused.add(op)
            plan.erase(op)
    if regions := explorer.ops(stream.AsyncExecute.name):
        for op in regions:
            _untie_copies(facts, plan, op)
        for op in sorted(facts.shared(Handles).self_copies, key=lambda op: -op.index):
            plan.replace_uses(op.result, stream.Update(op).source)
            plan.erase(op)
            plan.did(op, "is dropped, as the value already lies in the argument")
    elif not any(stream.lifetime_of(value) == "*" for value in facts.program.values()):
        clones = {}
        for transfer in stream.Transfer.all(explorer):
            op, (start, end) = transfer.op, transfer.affinities
            if (
                op not in unused
                and start == end
                and "staging" not in map(stream.lifetime_of, (transfer.source, op.result))
            ):
                clones[op] = plan.create(
                    stream.Clone.name, op.operands, [op.result.type], {"affinity": start}, before=op
                )
        for op, clone in clones.items():  # only now, as one may be the source of another
            plan.did(op, "stays within its device, and becomes a clone")
            plan.replace_uses(op.result, clone.result)
            plan.erase(op)


def _untie_copies(facts: Facts, plan: Plan, region: Op) -> None:
    """A result that is now computed in a copy must lose its tie, or IREE would make that copy in the original."""

    def is_new(value: Value) -> bool:
        return all(isinstance(origin, Value) and region.contains(origin.home) for origin in facts[Origins, value])

    ties = list(region.attribute("tied_operands", ()))
    yielded = region.regions[0][0].ops[-1].operands
    kept = [-1 if tie < 0 or is_new(value) else tie for tie, value in zip(ties, yielded, strict=False)]
    if kept != ties:
        listed = ", ".join(f"{tie} : index" for tie in kept)
        plan.set_attribute(region, "tied_operands", facts.program.attribute(f"[{listed}]"))
