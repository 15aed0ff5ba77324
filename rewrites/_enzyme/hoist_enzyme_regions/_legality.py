"""When an op whose inputs exist before a region may run there.

It must run as often as it did, on the same memory, and stop the program only where it would have stopped anyway.
Outside it is no longer differentiated, so it must also make nothing that needs a shadow.
"""

from __future__ import annotations

from analyses.activity import active_merge, active_writer, is_active
from analyses.alias import BaseKind, bases_of, is_pointer
from analyses.effects import AccessKind, Effects, Summary
from analyses.escape import Escape
from dfx import Facts
from dfx.ir import Block, Op, Value
from rewrites._enzyme.hoist_enzyme_regions._body import Body
from rewrites._obstacle import Obstacle


def block_obstacle(facts: Facts, block: Block) -> Obstacle | None:
    """Why `block` gives up no op at all: what runs on some paths only would then run on every one."""
    dominance = facts.explorer.dominance
    if block.index == 0 or dominance.post_dominates(block, block.parent.regions[0][0]):
        return None
    above = dominance.immediate_dominator(block)
    return Obstacle("a path through the region avoids its block", above.ops[-1] if above else None)


def is_pure(effects: Summary) -> bool:
    """Whether only its results show that an op ran. Such an op passes anything, and once is as good as often."""
    return not effects.accesses and not effects.hazards


def effect_obstacle(facts: Facts, effects: Summary, body: Body) -> Obstacle | None:
    """Why an op with these effects cannot leave `body`, or None if it can."""
    if effects.is_unknown:
        return Obstacle("its effects are unknown")
    if effects.of_kind(AccessKind.ALLOCATE_AUTOMATIC):
        return Obstacle("it allocates on the stack, and the region is the scope that releases that", body.region)
    if effects.accesses and body.back_branch:
        return Obstacle("it has effects, and a branch may run it again", body.back_branch)
    obstacle = memory_obstacle(facts, effects, body) or control_obstacle(effects, body)
    return obstacle or shadow_obstacle(facts, effects, body)


def memory_obstacle(facts: Facts, effects: Summary, body: Body) -> Obstacle | None:
    """Only two reads commute. An access through a duplicated argument counts as one to its shadow, too."""
    if (other := body.earlier.conflict(effects)) is None:
        return None
    if facts[Effects, other].is_unknown:
        return Obstacle("it accesses memory after an op whose effects are unknown", other)
    return Obstacle("it may access the same memory as an earlier op that stays, and not both only read", other)


def control_obstacle(effects: Summary, body: Body) -> Obstacle | None:
    """An op that may stop the program can be all that guards a later one, and decides which effects happen."""
    earlier = body.earlier
    if earlier.first_exit and not effects.is_safe_to_speculate:
        return Obstacle("it is not safe to speculate, and an earlier op may abort or never end", earlier.first_exit)
    if effects.may_not_terminate and (other := earlier.first_effect or body.first_hazard):
        return Obstacle("it may never end, and an earlier op that stays has an effect or may trap", other)
    if effects.may_abort and earlier.first_effect:
        return Obstacle("it may abort, and an earlier op that stays has an effect", earlier.first_effect)
    return None


def shadow_obstacle(facts: Facts, effects: Summary, body: Body) -> Obstacle | None:
    """A buffer that is made in the region gets a shadow. One that is made before it is a capture, and gets none."""
    region = body.region
    for _, buffer, _ in effects.of_kind(AccessKind.ALLOCATE):
        if not isinstance(buffer, Value):
            return Obstacle("it allocates memory that cannot be followed, and that may need a shadow")
        if escape := facts[Escape, buffer].leaves(region):
            return Obstacle("its buffer may outlive the region, and so may the shadow of it", escape)
        if is_active(facts, buffer, region):
            return _receives_active_data(facts, buffer, region)
        if merge := active_merge(facts, buffer, region):
            return Obstacle("its buffer may stand in for an active one, and then needs a shadow", merge)
    return None


def made_buffer_obstacle(facts: Facts, op: Op, region: Op) -> Obstacle | None:
    """An op can make a buffer without allocating, as out of a tensor. That buffer needs its shadow just the same."""
    for buffer in () if any(map(is_pointer, op.operands)) else filter(is_pointer, op.results):
        bases = bases_of(facts, buffer)
        if (bases is None or (BaseKind.UNKNOWN, buffer) in bases) and is_active(facts, buffer, region):
            return _receives_active_data(facts, buffer, region)
    return None


def _receives_active_data(facts: Facts, buffer: Value, region: Op) -> Obstacle:
    return Obstacle("its buffer receives active data", active_writer(facts, buffer, region))
