"""Whether a buffer is scratch: made, used and freed within one iteration."""

from __future__ import annotations

from itertools import islice

from analyses._pointers import ALLOCATIONS
from analyses.effects import DirectEffects, accesses_within
from analyses.escape import Escape
from dfx import Facts
from dfx.dialects import AccessKind, Hazard, Role
from dfx.ir import Op, Value
from rewrites._enzyme.hoist_loop_allocations._sizes import Allocation
from rewrites._obstacle import Obstacle

_MOST_FREES = 8  # that are looked at; any second one keeps the buffer where it is
_USUAL_HAZARDS = {Hazard.MAY_BE_UNDEFINED}  # of any allocation or free


def paired_free(facts: Facts, allocation: Allocation, loop: Op) -> Op | Obstacle | None:
    """The one free that ends each buffer within its iteration of `loop`, or why there is none; None on the stack."""
    op, buffer = allocation.op, allocation.op.result
    if _has_tokens(op):
        return Obstacle("it is asynchronous")
    if obstacle := _does_more_than_allocate(allocation):
        return obstacle
    lifespan = facts[Escape, buffer]
    if user := lifespan.captured_by:
        return Obstacle("it is used asynchronously" if _has_tokens(user) else "it may be kept out of sight", user)
    if exit := lifespan.leaves(loop):
        return Obstacle("it outlives the iteration", exit)

    frees = list(dict(islice(accesses_within(facts, loop, buffer, AccessKind.FREE), _MOST_FREES)))
    if allocation.on_stack:
        if op.function in facts.explorer.recursive_functions:
            return Obstacle("its function is recursive, so each level would hold one on the stack")
        return Obstacle("it may be released within the iteration", frees[0]) if frees else None
    if not frees:
        return Obstacle("nothing frees it")
    for free in frees:
        if not _only_frees(facts, free):
            return Obstacle("it may be freed by an op that does more than that", free)
        if free.operand(0) is not buffer:  # that value would stay behind in the loop
            return Obstacle("it may be freed through another value", free)
    if len(frees) > 1:
        return Obstacle("it has a second free", frees[1])
    free = frees[0]
    if not facts.explorer.dominance.post_dominates(free, op):
        return Obstacle("some path avoids its free", free)
    if facts.explorer.dominance.on_cycle(buffer.block) and facts.explorer.control_flow.leads_to(op, op, avoiding=free):
        return Obstacle("a branch can allocate it again before it is freed", buffer.block.ops[-1])
    return free


def _does_more_than_allocate(allocation: Allocation) -> Obstacle | None:
    """It may also read state that no value names, such as the current device. `_nest` sees to that."""
    op, effects = allocation.op, allocation.effects
    for kind, on, _ in effects.accesses:
        if kind not in ALLOCATIONS and (kind is not AccessKind.READ or isinstance(on, Value)):
            return Obstacle("it also copies or fills, which each iteration must do anew")
    if len(op.results) > 1 or op.regions or not effects.hazards <= _USUAL_HAZARDS:
        return Obstacle("it does more than allocate")
    return None


def _only_frees(facts: Facts, op: Op) -> bool:
    row, effects = facts.explorer.row(op), facts[DirectEffects, op]
    is_plain = (
        len(op.operands) == 1
        and not op.results
        and not op.regions
        and (row.role is not Role.CALL or row.describes_callee)
    )
    return is_plain and len(effects.accesses) == 1 and effects.hazards <= _USUAL_HAZARDS


def _has_tokens(op: Op) -> bool:
    return "!gpu.async.token" in [value.type.text for value in (*op.operands, *op.results)]
