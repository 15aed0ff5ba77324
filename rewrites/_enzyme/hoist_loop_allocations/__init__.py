"""Allocate a scratch buffer once for a whole loop nest, not once in each iteration.

Hoisting makes all iterations share one buffer. That cannot be observed when:

1. nothing derived from the buffer outlives its iteration, and exactly one plain free ends it, or none if it is on the
   stack;
2. the iterations run one after the other, and the allocation means the same before the loop;
3. a size that is only valid where the allocation stood is not used where it would not have run;
4. a size that changes within the loop is replaced by a bound that holds for every iteration.

`_legality` checks the first two, and `_sizes` sees to the others.
"""

from __future__ import annotations

from analyses.alias import is_pointer
from analyses.effects import DirectEffects
from dfx import Facts, InputError, Plan, rewrite
from dfx.dialects import AccessKind, Role
from dfx.ir import Op
from rewrites._enzyme.hoist_loop_allocations._legality import Nest, paired_free
from rewrites._enzyme.hoist_loop_allocations._sizes import (
    ALLOCATIONS,
    Candidate,
    SizeGuards,
    allocate_bound,
    bound_of,
    keep_affine_symbols,
    may_allocate,
)
from rewrites._obstacle import Obstacle


@rewrite(repeat=False)
def hoist_loop_allocations(facts: Facts, *, max_hoisted_bytes: int = 0) -> Plan:
    """Lift each allocation and its one deallocation out of the sequential loops around them."""
    if max_hoisted_bytes < 0:
        raise InputError(f"max-hoisted-bytes must be a number of bytes, or 0 for no limit, not {max_hoisted_bytes}")
    plan, nest = Plan(facts.program), Nest(facts)
    guards = SizeGuards(facts, plan)
    frees: list[tuple[Op, Op]] = []
    resized: list[Candidate] = []
    for op in facts.explorer.ops_where(may_allocate):
        innermost = facts.explorer.nesting.loop_around(op.block)
        on_cycle = not innermost and op.block and facts.explorer.dominance.on_cycle(op.block)
        if not (innermost or on_cycle) or not (allocation := _allocation(facts, op)):
            continue
        if not innermost:
            plan.declined(op, "stays, because its loop is made of branches", op.result.block.ops[-1])
            continue
        size = op.result.type.byte_span
        free = paired_free(facts, allocation, innermost)
        loop, obstacle = (None, free) if isinstance(free, Obstacle) else nest.destination(allocation)
        bound = bound_of(facts, allocation) if obstacle and not isinstance(free, Obstacle) else None
        if bound and (further := nest.destination(allocation, of_fixed_size=True)).loop not in (None, loop):
            (loop, obstacle), size = further, bound.bytes
        else:
            bound = None
        if over := _over_budget(size, max_hoisted_bytes):
            loop, obstacle = None, over
        subject = f"of at most {size} bytes" if bound else "of unknown size" if size is None else f"of {size} bytes"
        if loop:
            is_guarded = not bound and bool(allocation.size_operands) and guards.protect(allocation, loop)
            if bound:
                allocate_bound(facts, plan, allocation, bound, loop, free)
            if bound or (is_guarded and loop.parent is not loop.function):
                resized.append(allocation)
            plan.move(op, before=loop)
            how = "is guarded by a size of 0, and " if is_guarded else ""
            plan.did(op, f"{subject} {how}moves {'with its free ' if free else ''}out of the loop", loop)
            if isinstance(free, Op):
                frees.append((free, loop))
        if obstacle:
            verdict = "moves no further" if loop else "stays"
            plan.declined(op, f"{subject} {verdict}, because {obstacle.reason}", obstacle.at)
    keep_affine_symbols(facts, plan, resized)
    # Each goes directly after its loop, so the last goes first.
    for free, loop in sorted(frees, key=lambda move: -move[0].index):
        plan.move(free, after=loop)
    return plan


def _allocation(facts: Facts, op: Op) -> Candidate | None:
    """None unless `op` itself allocates its result. A call of a function that allocates does not."""
    row = facts.explorer.row(op)
    if not (op.results and is_pointer(buffer := op.result)) or (row.role is Role.CALL and not row.describes_callee):
        return None
    effects = facts[DirectEffects, op]
    for kind, on, _ in effects.accesses:
        if on is buffer and kind in ALLOCATIONS:
            sizes = list(row.size_operands(op)) if row.size_operands else None
            return Candidate(op, effects, kind is AccessKind.ALLOCATE_AUTOMATIC, sizes)
    return None


def _over_budget(size: int | None, budget: int) -> Obstacle | None:
    """Hoisted buffers are all alive at once, which can raise peak memory."""
    if budget and (size is None or size > budget):
        return Obstacle(f"it {'may be' if size is None else 'is'} over the budget of {budget} bytes")
    return None
