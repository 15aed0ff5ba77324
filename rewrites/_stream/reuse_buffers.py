"""Send new values into storage that is there already, while the IR has value semantics.

Writing a whole new value over an old one gives the new value, so these edits are always legal. Each is made only where
`coalesce_copies` can be expected to drop the copy again, and to compute the value in place. Run `place_copies` next.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Mapping

from analyses.formulas import Formula, formula_of
from analyses.kernels import kernel_of
from analyses.sizes import size_operand
from analyses.storage import Handles, Origins, device_of, later_uses
from dfx import Facts, Plan, rewrite
from dfx.dialects import FlowKind, Runs, stream
from dfx.graphs import reachable
from dfx.ir import Op, Value
from rewrites._obstacle import Obstacle


@rewrite(repeat=False, needs="place-copies")
def reuse_buffers(facts: Facts, *, in_place: bool = True) -> Plan:
    """Compute a loop's new values over its old ones, and a donated argument's new value in that argument."""
    if in_place:
        facts = facts.with_executables()
    plan = Plan(facts.program)
    replaced = _reuse_carried_buffers(facts, plan)
    _write_back_in_branches(facts, plan, replaced)
    _put_back_by_update(facts, plan)
    return plan


def _write_over(plan: Plan, old: Value, new: Value, size: Value, *, before: Op, like: Op) -> Value:
    """`new`, in the storage of `old`."""
    operands = [old, size, plan.constant(0, size.type, before=before), size, new, size]
    attributes = {"affinity": like.attribute("affinity")}
    return plan.create(stream.Update.name, operands, [old.type], attributes, before=before, like=like).result


# A loop that computes a fresh value on each trip writes it over the old one, if no reader of that needs the new.


def _reuse_carried_buffers(facts: Facts, plan: Plan) -> dict[Value, Value]:
    """Returns each new value that now takes the buffer of an old one, with that one."""
    taken: set[Value] = set()
    replaced = {}
    for name, new, last in _carried(facts):
        old, op = facts.shared(Handles).root(name), new.home
        readers = [_beside(use.op, op) for use in later_uses(facts, old, op)]
        if obstacle := _obstacle(facts, name, new, readers, taken):
            plan.declined(op, f"gets a new buffer on each trip, as {obstacle.reason}", obstacle.at)
            continue
        taken.update((old, new))
        replaced[new] = old
        place, size = (
            max([last.home, *filter(None, readers)], key=lambda each: each.index),
            size_operand(facts, new, op),
        )
        assert size
        following = last.block.ops[bisect_right(last.block.ops, place.index, key=lambda each: each.index)]
        reused = _write_over(plan, name, last, size, before=following, like=op)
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
    for source, old, kind, _, _ in explorer.flows:
        if kind not in (FlowKind.REGION, FlowKind.BRANCH) or not (isinstance(source, Value) and isinstance(old, Value)):
            continue
        if old.defining_op or not stream.is_resource(old):
            continue
        last = handles.root(source)
        new = handles.first_version(last)
        if new.home.name == stream.Dispatch.name and new.block is last.block:
            names = (each for each in (old, *new.block.arguments) if handles.root(each) is old)
            if name := next((each for each in names if explorer.dominance.is_available(each, new.home)), None):
                yield name, new, last


def _beside(user: Op, op: Op) -> Op | None:
    """`user`, or the op around it, in the block of `op`."""
    return next((each for each in (user, *user.ancestors) if each.block is op.block), None)


def _obstacle(facts: Facts, name: Value, new: Value, readers: list[Op | None], taken: set[Value]) -> Obstacle | None:
    """`readers` use the old value after the new one is computed, and would have to go first."""
    explorer, handles, op = facts.explorer, facts.shared(Handles), new.home
    old = handles.root(name)
    if old in taken or new in taken:
        return Obstacle("the loop carries it twice")
    stated = (size_operand(facts, each, op) for each in (name, new))
    sizes = {formula_of(facts, size) if size else None for size in stated}
    if None in sizes or len(sizes) > 1 or old.type is not new.type:
        return Obstacle("its size may change")
    if device_of(facts, old) != device_of(facts, new):
        return Obstacle("the old value may be on another device")
    for use in handles.uses_of[old]:
        if any(flow.op is use.op for flow in explorer.flows_from(use.value)):
            return Obstacle("the old value is written or passed on", use.op)

    def users(maker: Op) -> list[Op]:
        return [_beside(user, op) or op for result in maker.results for user, _ in result.uses]

    dependent = reachable([op], users) if readers else {}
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
    bindings = stream.bindings_of(op)
    fresh = [each for each in op.results if not facts.explorer.flows_to(each)]
    return bindings[operand].number, len(bindings) + fresh.index(result)


# One way of a branch leaves a donated argument where it is, and another replaces it. A write-back after the branch
# would copy the argument onto itself on the first way, so the other way writes it back.


def _write_back_in_branches(facts: Facts, plan: Plan, replaced: Mapping[Value, Value]) -> None:
    """`replaced` has the values that `plan` already sends into the buffer of another."""
    explorer, handles = facts.explorer, facts.shared(Handles)
    for op in filter(handles.is_write_back, explorer.ops(stream.Update.name)):
        update = stream.Update(op)
        merge, argument = handles.root(update.source), facts[Origins, update.target]
        if explorer.runs(merge.home) is not Runs.AT_MOST_ONCE or not argument <= facts[Origins, merge]:
            continue
        if not (old := _tensor_of(facts, handles.root(update.target), merge)):
            continue
        for end, operand in _ways_into(facts, merge):
            new = end.operand(operand)
            origins = reachable(
                facts[Origins, new], lambda each: facts[Origins, replaced[each]] if each in replaced else ()
            )
            if origins.keys() - replaced.keys() <= argument:  # it lies in the argument, or a loop computes it there
                continue
            if size := size_operand(facts, new, end):
                plan.set_operand(end, operand, _write_over(plan, old, new, size, before=end, like=op))
                how = "writes its result into the donated argument, where the other way of the branch leaves it"
                maker = handles.first_version(new).home
                plan.did(maker if end.block and end.block.parent.contains(maker) else end, how)


def _ways_into(facts: Facts, merge: Value) -> Iterator[tuple[Op, int]]:
    """The yields that bring a buffer to `merge`, also from branches within branches."""
    merges = [merge]
    while merges:
        for flow in facts.explorer.flows_to(merges.pop()):
            value = facts.shared(Handles).root(flow.op.operand(flow.operand or 0))
            is_own_branch = value.home.block is flow.op.block and facts.explorer.runs(value.home) is Runs.AT_MOST_ONCE
            if is_own_branch and len(value.uses) == 1:
                merges.append(value)
            else:
                yield flow.op, flow.operand or 0


def _tensor_of(facts: Facts, argument: Value, merge: Value) -> Value | None:
    """A name of the argument that has the type of `merge`, and that its branches can use."""
    casts: list[Op] = [flow.op for flow in facts.explorer.flows if flow.kind is FlowKind.CAST]
    names = (
        op.result for op in casts if op.result.type is merge.type and facts.shared(Handles).root(op.result) is argument
    )
    return next((name for name in names if facts.explorer.dominance.is_available(name, merge.home)), None)


# One layer of a stacked tensor is taken out, changed, and put back by a scatter, as in `cache.at[3].set(...)`.


def _put_back_by_update(facts: Facts, plan: Plan) -> None:
    """As an update, the scatter is a copy that can be seen to undo the slice."""
    handles = facts.shared(Handles)
    for op in reversed(facts.explorer.ops(stream.Dispatch.name)):
        if op.attribute("tied_operands") != (1,):
            continue
        dispatch = stream.Dispatch(op)
        if not len(dispatch.arguments) == len(dispatch.argument_sizes) == 2:
            continue
        (part, whole), (part_size, whole_size) = dispatch.arguments, dispatch.argument_sizes
        taken, kernel = stream.Slice.match(handles.first_version(part).defining_op), kernel_of(facts, op)
        if not (taken and kernel and handles.root(taken.source) is handles.root(whole)):
            continue
        layer = kernel.replaced_layer()
        if layer is None or any(formula_of(facts, offset) != Formula(0) for offset in dispatch.argument_offsets):
            continue
        if formula_of(facts, taken.source_offset) == Formula(layer) * formula_of(facts, part_size):
            operands = [whole, whole_size, taken.source_offset, taken.source_end, part, part_size]
            update = plan.create(stream.Update.name, operands, [whole.type], {"affinity": dispatch.affinity}, before=op)
            plan.replace_uses(op.result, update.result)
            plan.erase(op)
            plan.did(op, "only puts a layer back where it was taken from, and becomes an update")
