"""A donated argument that one way of a branch leaves where it is, and another replaces.

A write-back after the branch would copy the argument onto itself on the first way. So the other way writes it back.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from analyses.storage import Handles, Origins, size_of
from dfx import Facts, Plan
from dfx.dialects import FlowKind, Runs
from dfx.graphs import reachable
from dfx.ir import Op, Value
from rewrites._reuse_buffers._updates import UPDATE, first_version, write_over


def write_back_in_branches(facts: Facts, plan: Plan, replaced: Mapping[Value, Value]) -> None:
    """`replaced` has the values that `plan` already sends into the buffer of another."""
    explorer, handles = facts.explorer, facts.shared(Handles)
    for op in filter(handles.is_write_back, explorer.ops(UPDATE)):
        merge, argument = handles.root(op.operand(4)), facts[Origins, op.operand(0)]
        if explorer.runs(merge.home) is not Runs.AT_MOST_ONCE or not argument <= facts[Origins, merge]:
            continue
        if not (old := _tensor_of(facts, handles.root(op.operand(0)), merge)):
            continue
        for end, operand in _ways_into(facts, merge):
            new = end.operand(operand)
            origins = reachable(
                facts[Origins, new], lambda each: facts[Origins, replaced[each]] if each in replaced else ()
            )
            if origins.keys() - replaced.keys() <= argument:  # it lies in the argument, or a loop computes it there
                continue
            if size := size_of(explorer, new, end):
                plan.set_operand(end, operand, write_over(facts, plan, old, new, size, before=end, like=op))
                how = "writes its result into the donated argument, where the other way of the branch leaves it"
                maker = first_version(facts, new).home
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
