"""Reductions that IREE would fuse with a reader that needs more of the result than its workgroup computes."""

from __future__ import annotations

from analyses._commands import misfused_reductions
from dfx import Facts, Plan, rewrite
from rewrites._workarounds._barriers import hidden


@rewrite(repeat=False)
def separate_reductions(facts: Facts) -> Plan:
    """Put a barrier after each such reduction, so that it ends its dispatch."""
    plan, ops = Plan(facts.program), facts.program.ops()
    for op in misfused_reductions(ops):
        for result in op.results:
            guarded = hidden(facts.program, plan, result, before=ops[op.walk()[-1].index + 1])
            for user, index in result.uses:
                plan.set_operand(user, index, guarded)
        plan.did(op, "gets a barrier, as IREE may fuse it with a reader that needs all of its result")
    return plan
