"""A donated argument that one way of a branch leaves where it is, and another replaces.

A write-back after the branch would copy the argument onto itself on the first way. So the other way writes it back.
"""

from __future__ import annotations

from analyses.storage import Handles, Origins, size_of
from dfx import Facts, Plan
from dfx.dialects import FlowKind, Runs
from dfx.ir import Op, Value
from rewrites._reuse_buffers._updates import UPDATE, first_version, write_over


def write_back_in_branches(facts: Facts, plan: Plan) -> None:
    explorer, handles = facts.explorer, facts.shared(Handles)
    for op in filter(handles.is_write_back, explorer.ops(UPDATE)):
        merge, argument = handles.root(op.operand(4)), facts[Origins, op.operand(0)]
        if explorer.runs(merge.home) is not Runs.AT_MOST_ONCE or not argument <= facts[Origins, merge]:
            continue
        old = _tensor_of(facts, handles.root(op.operand(0)), merge)
        for flow in explorer.flows_to(merge) if old else ():
            new = flow.op.operand(flow.operand or 0)
            maker, size = first_version(facts, new).home, size_of(explorer, new, flow.op)
            if old and size and maker.name == "stream.async.dispatch" and maker.block is flow.op.block:
                last = maker.block.ops[-2] if maker.block else maker
                plan.set_operand(
                    flow.op, flow.operand or 0, write_over(facts, plan, old, new, size, after=last, like=op)
                )
                plan.did(
                    maker, "writes its result into the donated argument, where the other way of the branch leaves it"
                )


def _tensor_of(facts: Facts, argument: Value, merge: Value) -> Value | None:
    """A name of the argument that has the type of `merge`, and that its branches can use."""
    casts: list[Op] = [flow.op for flow in facts.explorer.flows if flow.kind is FlowKind.CAST]
    names = (
        op.result for op in casts if op.result.type is merge.type and facts.shared(Handles).root(op.result) is argument
    )
    return next((name for name in names if facts.explorer.dominance.is_available(name, merge.home)), None)
