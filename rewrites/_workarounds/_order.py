"""Keep the accesses of each global, and work around control flow, in order while IREE forms execution regions.

IREE puts a region where its last op was, and then sorts the block by the uses of values alone. An op that waits for the
region drops behind later ones, whatever globals it touches. So the accesses are numbered before, and put back
afterwards.

IREE also fails if it puts into one region both what a loop or a select takes and what uses its result. It ends regions
at a barrier, so one is put there, and taken out afterwards.

And IREE sinks a clone to its users, also into or past a loop that overwrites its source. Passing the clone through a
barrier keeps it in place.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from operator import attrgetter

from analyses.globals import GlobalAccess, GlobalAccesses, direct_accesses
from dfx import Facts, Plan, rewrite
from dfx.dialects import FlowKind, Role, stream
from dfx.graphs import components
from dfx.ir import Block, EditError, Op

_BARRIER, _NUMBER, _PIN = stream.Barrier.name, "dfx.order", "dfx.pin"
_index = attrgetter("index")


@rewrite(repeat=False)
def number_accesses(facts: Facts) -> Plan:
    """Record the order of the accesses, and end regions where IREE must not join them."""
    plan, own = Plan(facts.program), _accessors(facts)
    for op in own:
        plan.set_attribute(op, _NUMBER, op.index)
    for earlier in _order_in_blocks(facts, own).values():
        # One region must not both make what is stored and use what is loaded later. IREE ends regions at a barrier.
        for store in dict.fromkeys(
            op for ops in earlier.values() for op in ops if facts.explorer.role(op) is Role.STORE
        ):
            plan.create(_BARRIER, after=store)
            plan.did(store, "ends an execution region, as IREE may put a later load ahead of it")
    passing = (flow.op for flow in facts.explorer.flows if flow.kind in (FlowKind.REGION, FlowKind.SELECT))
    for op in dict.fromkeys(passing):
        if op.results and any(_is_used_past(each.home, op) for each in op.operands):
            plan.create(_BARRIER, before=op)
            plan.did(op, "ends an execution region, as IREE may put its operands and its users into one")
    for clone in facts.explorer.ops(stream.Clone.name):
        wait = stream.Await.match(clone.operand(0).defining_op)
        if wait and wait.awaited.home.name == stream.Transients.name:
            plan.create(_BARRIER, before=clone)
            plan.did(clone, "starts an execution region, as IREE may put it into the one that it waits for")
        if _is_used_past_control_flow(clone):
            pin = plan.create(_BARRIER, clone.results, [clone.result.type], {_PIN: True}, after=clone)
            for user, index in clone.result.uses:
                plan.set_operand(user, index, pin.result)
            plan.did(clone, "is pinned, as IREE may sink it past a write to its source")
    return plan


def _is_used_past_control_flow(op: Op) -> bool:
    block, users = op.result.block, [user for user, _ in op.result.uses]
    if any(user.block is not block for user in users):
        return True
    start, end = (bisect_left(block.ops, each.index, key=_index) for each in (op, max(users, key=_index, default=op)))
    return any(each.regions for each in block.ops[start:end])


def _is_used_past(maker: Op, op: Op) -> bool:
    """Whether `maker` is device work in the block of `op`, and later device work there uses one of its results.

    A clone counts as later, as IREE may sink it.
    """
    uses = (use for result in maker.results for use in result.uses)
    users = (user for user, _ in uses if user.index > op.index or user.name == stream.Clone.name)
    return _is_work_beside(maker, op) and any(_is_work_beside(user, op) for user in users)


def _is_work_beside(work: Op, op: Op) -> bool:
    return work.name.startswith("stream.async.") and work.block is op.block


@rewrite(repeat=False)
def restore_order(facts: Facts) -> Plan:
    """Put the accesses back in their order, and take out what `number_accesses` added."""
    plan = Plan(facts.program)
    own = [op for op in _accessors(facts) if op.attribute(_NUMBER) is not None]
    for block, earlier in _order_in_blocks(facts, sorted(own, key=lambda op: op.attribute(_NUMBER))).items():
        if late := next((first for op, ops in earlier.items() for first in ops if first.index > op.index), None):
            plan.did(late, "is put back ahead of a later access to its global")
            for op in _sorted(block, earlier):
                plan.move(op, before=block.ops[-1])
    for op in own:
        plan.set_attribute(op, _NUMBER, None)
    for op in facts.explorer.ops(_BARRIER):
        if op.attribute(_PIN):
            plan.replace_uses(op.result, op.operand(0))
        if op.attribute(_PIN) or not op.operands:
            plan.erase(op)
    return plan


def _accessors(facts: Facts) -> list[Op]:
    """The loads and stores of globals that may change, and the calls that lead to one or out of sight."""
    ops = (op for op in GlobalAccesses.positions(facts) if isinstance(op, Op) and not op.regions)
    return [op for op in ops if _changing(facts, op)]


def _changing(facts: Facts, op: Op) -> list[GlobalAccess]:
    """An immutable global changes too, while the initializers run."""
    return [each for each in facts[GlobalAccesses, op] if each.may_change or each.symbol in facts.shared(_stored)]


def _stored(facts: Facts) -> set[str | None]:
    return {access.symbol for access in facts.shared(direct_accesses).values() if access.is_store}


def _order_in_blocks(facts: Facts, accessors: Iterable[Op]) -> dict[Block, dict[Op, list[Op]]]:
    """For each op, those of its block that must come before it, if `accessors` are to run in this order."""
    in_block = defaultdict[Block, dict[Op, None]](dict)
    for op in accessors:
        for outer in (op, *op.ancestors):
            if outer.block and outer is not op.function and outer.function:
                in_block[outer.block][outer] = None
    return {block: dict(_conflicts(facts, ops)) for block, ops in in_block.items()}


def _conflicts(facts: Facts, ops: Iterable[Op]) -> Iterator[tuple[Op, list[Op]]]:
    """Each op with the last store to each of its globals; and if it stores, with the loads since then."""
    writer, readers = defaultdict[str | None, list[Op]](list), defaultdict[str | None, list[Op]](list)
    for op in ops:
        accesses, earlier = _changing(facts, op), []
        stored = {each.symbol for each in accesses if each.is_store}
        for symbol in sorted({each.symbol for each in accesses}, key=str):
            earlier += writer[symbol]
            if symbol in stored:
                earlier += readers.pop(symbol, ())
                writer[symbol] = [op]
            else:
                readers[symbol].append(op)
        yield op, earlier


def _sorted(block: Block, earlier: dict[Op, list[Op]]) -> list[Op]:
    """Its ops but the terminator, each as late as it is now or as the ops that need it allow."""

    def needs(op: Op) -> list[Op]:
        makers = (operand.defining_op for each in op.walk() for operand in each.operands)
        return [*(each for each in makers if each and each.block is block), *earlier.get(op, ())]

    if cycle := next((members for members, is_cycle in components(block.ops, needs) if is_cycle), None):
        raise EditError(
            "IREE formed an execution region across a store to a global that it depends on", cycle[0].location
        )
    placed: dict[Op, None] = {}
    pending = list(reversed(block.ops[:-1]))
    while pending:
        if missing := [each for each in needs(pending[-1]) if each not in placed]:
            pending += sorted(missing, key=lambda each: -each.index)
        else:
            placed[pending.pop()] = None
    return list(placed)
