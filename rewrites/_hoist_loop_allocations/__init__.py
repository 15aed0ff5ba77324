"""Allocate a scratch buffer once for a whole loop nest, not once in each iteration.

Hoisting makes all iterations share one buffer. That cannot be observed when:

1. nothing derived from the buffer outlives its iteration, and exactly one plain free ends it (`_pairs`);
2. the iterations run one after the other, and the allocation means the same before the loop (`_nest`);
3. a size that is only valid where the allocation stood is not used where it would not have run (`_guards`).
"""

from __future__ import annotations

from dfx import Facts, InputError, Plan, rewrite
from dfx.ir import Op
from rewrites._hoist_loop_allocations._guards import Guards
from rewrites._hoist_loop_allocations._nest import Nest
from rewrites._hoist_loop_allocations._pairs import ALLOCATIONS, paired_free
from rewrites._obstacle import Obstacle


@rewrite(repeat=False)
def hoist_loop_allocations(facts: Facts, *, max_hoisted_bytes: int = 0) -> Plan:
    """Lift each allocation and its one deallocation out of the sequential loops around them."""
    if max_hoisted_bytes < 0:
        raise InputError(f"max-hoisted-bytes must be a number of bytes, or 0 for no limit, not {max_hoisted_bytes}")
    plan, nest = Plan(facts.program), Nest(facts)
    guards = Guards(facts, plan)
    frees: list[tuple[Op, Op]] = []
    for allocation in facts.explorer.ops(*ALLOCATIONS):
        if not (innermost := nest.loop_around(allocation)):
            if allocation.block and facts.explorer.dominance.on_cycle(allocation.block):
                plan.declined(allocation, "stays, because its loop is made of branches", allocation.block.ops[-1])
            continue
        size = allocation.result.type.byte_span
        subject = "of unknown size" if size is None else f"of {size} bytes"
        free = _over_budget(size, max_hoisted_bytes) or paired_free(facts, allocation, innermost)
        if isinstance(free, Obstacle):
            plan.declined(allocation, f"{subject} stays, because {free.reason}", free.at)
            continue
        loop, obstacle = nest.destination(allocation)
        if loop:
            how = "is guarded by a size of 0, and " if guards.protect(allocation, loop) else ""
            plan.move(allocation, before=loop)
            frees.append((free, loop))
            plan.did(allocation, f"{subject} {how}moves with its free out of the loop", loop)
        if obstacle:
            verdict = "moves no further" if loop else "stays"
            plan.declined(allocation, f"{subject} {verdict}, because {obstacle.reason}", obstacle.at)
    guards.keep_affine_symbols()
    # Each goes directly after its loop, so the last goes first.
    for free, loop in sorted(frees, key=lambda move: -move[0].index):
        plan.move(free, after=loop)
    return plan


def _over_budget(size: int | None, budget: int) -> Obstacle | None:
    """Hoisted buffers are all alive at once, which can raise peak memory."""
    if budget and (size is None or size > budget):
        return Obstacle(f"it {'may be' if size is None else 'is'} over the budget of {budget} bytes")
    return None
