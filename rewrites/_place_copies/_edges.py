"""Copying on the way into a loop, a branch's result or a callee, so that the other ways in need no copy."""

from __future__ import annotations

from collections.abc import Collection

from analyses.storage import Handles, Overwrite, sharers_along
from dfx import Facts
from dfx.explorer import Edge, EdgeKind, Point
from dfx.ir import Block, Op, Value
from rewrites._place_copies._copying import CLONE, Copier

Use = tuple[Op, int]
_DEEPEST = 16


def edges_to_copy_on(facts: Facts, copier: Copier, overwrite: Overwrite) -> list[Use] | None:
    """The operands by which the written buffer comes to be shared; None if the write itself should get the copy."""
    if overwrite.reads:
        return None
    return _sources_of_sharing(facts, copier, overwrite.write.value, overwrite.op, set(overwrite.holders), set())


def _sources_of_sharing(
    facts: Facts, copier: Copier, value: Value, user: Op, others: Collection[object], seen: set[Value]
) -> list[Use] | None:
    handles = facts.shared(Handles)
    merge = handles.root(value)
    edges = _edges_into(facts, merge)
    if not edges or merge in seen or merge in others or len(seen) > _DEEPEST:
        return None
    back = [edge for edge in edges if _is_back_edge(facts, edge)]
    if not back and not _runs_with(merge, user) and _depth(facts, merge.block) >= _depth(facts, user.block):
        return None  # the write may not run at all
    uses: list[Use] = []
    explained: set[object] = set()
    sharers = {edge: sharers_along(facts, edge, merge) for edge in edges}
    at_entry = {each for edge in edges if edge not in back for each in sharers[edge]}
    for edge in edges:
        brought = set(sharers[edge]).intersection(others)
        if edge in back:  # these may only have come round the loop; the next round sees if they are still there
            brought -= at_entry
        senders: dict[object, Use] = {flow.target: (flow.op, flow.operand or 0) for flow in edge.flows}
        explained |= brought
        # Of two values that start as one, only one needs the copy.
        brought = {each for each in brought if senders.get(each) not in copier.copied}
        if not brought:
            continue
        if merge not in senders or _depth(facts, senders[merge][0].block) > _depth(facts, user.block):
            return None
        op, operand = senders[merge]
        source = op.operand(operand)
        if source.home.name == CLONE and len(source.uses) == 1:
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
    block = op.parent.block if op.parent and op.parent.name == "stream.async.execute" else op.block
    return block is value.block


def _depth(facts: Facts, block: Block | None) -> int:
    """How many loops of its function stand around a block. All the cycles of one region count as one."""
    explorer, depth = facts.explorer, 0
    while block and block.parent.function:
        depth += explorer.dominance.on_cycle(block) + (explorer.nesting.loop_around(block) is block.parent)
        block = block.parent.block
    return depth
