"""Reductions that IREE would fuse with a reader that needs more of the result than its workgroup computes."""

from __future__ import annotations

from collections.abc import Collection

from analyses._commands import is_reduction
from dfx import Facts, Location, Plan, rewrite
from rewrites._workarounds._barriers import hidden


@rewrite(repeat=False)
def separate_reductions(facts: Facts, *, sources: Collection[Location | None] = ()) -> Plan:
    """Put a barrier after each reduction that comes from one of `sources`, so that it ends its dispatch."""
    plan = Plan(facts.program)
    for op in facts.explorer.ops():
        if op.source not in sources or not is_reduction(op):
            continue
        following = facts.program.ops()[op.walk()[-1].index + 1]
        for result in op.results:
            if readers := [use for use in result.uses if use[0].name != "util.global.store"]:
                guarded = hidden(facts.program, plan, result, following)
                for user, index in readers:
                    plan.set_operand(user, index, guarded)
                plan.did(op, "gets a barrier, as IREE would fuse it with a reader that needs all of its result")
    return plan
