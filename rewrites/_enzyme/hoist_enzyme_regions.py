"""Move what does not depend on active arguments out of Enzyme's AD regions, so that it is not differentiated.

An op whose inputs exist before a region may run there if it runs as often as it did, on the same memory, and stops the
program only where it would have stopped anyway. Outside it is no longer differentiated, so it must also make nothing
that needs a shadow.

One walk through a nest, in the order in which its ops run, gives each op its final place: just before the outermost
region that it may leave. The ops that leave a region keep their order, so an op passes exactly those that run
before it and stay.

An op that is not pure is checked once for each region that it leaves. The interpreter does not check reverse mode with
duplicated buffers; only `make test-peers` does, by comparing Enzyme's gradients.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from analyses.activity import active_merge, active_writer, is_active
from analyses.alias import BaseKind, bases_of, is_pointer
from analyses.effects import AccessKind, DirectEffects, EffectIndex, Effects, Summary
from analyses.escape import Escape
from dfx import Facts, Plan, rewrite
from dfx.dialects import AD_REGIONS, region_inputs
from dfx.ir import Block, Op, Value
from rewrites._obstacle import Obstacle


def _has_nested_regions(facts: Facts) -> bool:
    """What leaves an inner region can free an op around it, such as a loop, to leave the outer one in another round."""
    regions = facts.explorer.ops(*AD_REGIONS)
    return any(outer.contains(inner) for outer, inner in pairwise(regions))


@rewrite(repeat=_has_nested_regions)
def hoist_enzyme_regions(facts: Facts) -> Plan:
    """Move work that does not depend on active arguments out of autodiff_region and fwddiff_region."""
    hoisting = _Hoisting(facts)
    for region in facts.explorer.ops(*AD_REGIONS):
        if region not in hoisting.entered:
            hoisting.plan_nest(region)
    return hoisting.plan


class _Hoisting:
    """`around` lists the bodies that an op stands in, outermost first. Its depth is how many of them it stays in."""

    def __init__(self, facts: Facts) -> None:
        self.facts, self.plan = facts, Plan(facts.program)
        self.entered: set[Op] = set()
        self._primals: dict[Value, Value] = {}
        """What each const argument stands for. Nothing maps the other way: a capture never becomes an argument."""
        self._depths: dict[Value, int] = {}
        """Where the values of the current nest end up. Any other value is at depth 0."""

    def plan_nest(self, outermost: Op) -> None:
        """A region under another op, such as a loop, is a nest of its own: what leaves it stays under that op."""
        self._depths = {}
        walks = [self._plan_region(outermost, ())]
        while walks:
            if nested := next(walks[-1], None):
                walks.append(self._plan_region(*nested))
            else:
                walks.pop()

    def _plan_region(self, region: Op, outer: Sequence[_RegionBody]) -> Iterator[tuple[Op, Sequence[_RegionBody]]]:
        """Plan `region`. This yields each AD region directly in it, which the caller plans before it resumes."""
        body = _RegionBody(self.facts, region)
        around = (*outer, body)
        self._enter(region, len(around))
        for op in self._candidates(body, len(around)):
            depth = self._place(op, around)
            if op.name in AD_REGIONS:
                yield op, around[:depth]
            elif depth:
                around[depth - 1].keep(op, self.facts[Effects, op])
        if outer and body.lost_effects:  # the facts about the whole region still count what has left it
            for effects, op in (*body.kept.items(), (self.facts[DirectEffects, region], region)):
                outer[-1].keep(op, effects)
        elif outer:
            outer[-1].keep(region, self.facts[Effects, region])

    def _enter(self, region: Op, depth: int) -> None:
        self.entered.add(region)
        self._depths.update((argument, depth) for block in region.regions[0] for argument in block.arguments)
        for argument, activity, primal, _ in region_inputs(region):
            if activity.startswith("const") and argument.type is primal.type:
                self._primals[argument] = self._primals.get(primal, primal)

    def _candidates(self, body: _RegionBody, depth: int) -> Iterator[Op]:
        """The ops that may leave, in running order. Every other op that can run is kept in `body` in its turn."""
        blocks = body.region.regions[0]
        groups = self.facts.explorer.nesting.running_order(blocks)
        for group, is_cycle in groups:
            body.enter(group, is_cycle=is_cycle)
            for block in group:
                if obstacle := _block_obstacle(self.facts, block):
                    self._decline_all(block, obstacle, depth)
                    body.keep_all(block.ops)
                else:
                    yield from block.ops[:-1]
                    body.keep_all(block.ops[-1:])
        reached = {block for group, _ in groups for block in group}
        for block in blocks:
            if block not in reached:
                self._decline_all(block, Obstacle("no branch leads to its block"), depth)

    def _decline_all(self, block: Block, obstacle: Obstacle, depth: int) -> None:
        for op in block.ops[:-1]:
            self._depths.update(dict.fromkeys(op.results, depth))
            self._decline(op, obstacle)

    def _decline(self, op: Op, obstacle: Obstacle) -> None:
        self.plan.declined(op, f"stays, because {obstacle.reason}", obstacle.at)

    def _place(self, op: Op, around: Sequence[_RegionBody]) -> int:
        depth, obstacle = self._deepest_input(op, len(around))
        for level in range(len(around), depth, -1) if any(map(is_pointer, op.results)) else ():
            if found := _made_buffer_obstacle(self.facts, op, around[level - 1].region):
                depth, obstacle = level, found
                break
        if depth < len(around) and not _is_pure(effects := self.facts[Effects, op]):
            for level in range(len(around), depth, -1):
                if found := _effect_obstacle(self.facts, effects, around[level - 1]):
                    depth, obstacle = level, found
                    break
                around[level - 1].lost_effects = True
        self._depths.update(dict.fromkeys(op.results, depth))
        if depth < len(around):
            self._move(op, around, depth)
        elif obstacle:
            self._decline(op, obstacle)
        return depth

    def _deepest_input(self, op: Op, limit: int) -> tuple[int, Obstacle | None]:
        """An op goes no further out than its operands, nor than the values that its regions capture."""
        deepest = 0
        for user in op.walk() if op.regions else (op,):
            for operand in user.operands:
                value = self._primals.get(operand, operand)
                deepest = max(deepest, self._depths.get(value, 0))
                if deepest == limit:
                    return deepest, _needs(value, "uses" if user is op else "holds an op that uses")
        return deepest, None

    def _move(self, op: Op, around: Sequence[_RegionBody], depth: int) -> None:
        for user in op.walk() if op.regions else (op,):
            for index, operand in enumerate(user.operands):
                if operand in self._primals and self._depths.get(operand, 0) > depth:
                    self.plan.set_operand(user, index, self._primals[operand])
        region, count = around[depth].region, len(around) - depth
        self.plan.move(op, before=region)
        self.plan.did(op, "moves out of its region" if count == 1 else f"moves out of {count} nested regions", region)


def _needs(value: Value, verb: str) -> Obstacle:
    if value.defining_op:
        return Obstacle(f"it {verb} the result of an op that stays", value.defining_op)
    if value.block.index:
        return Obstacle(f"it {verb} a block argument that a branch supplies", value.block.parent)
    return Obstacle(f"it {verb} an active argument of the region", value.block.parent)


class _RegionBody:
    """The ops that stay in `region` and can run before the op that is being placed."""

    def __init__(self, facts: Facts, region: Op) -> None:
        self._facts, self.region = facts, region
        self.kept: dict[Summary, Op] = {}
        """The first op kept with each summary; a second one holds back nothing more."""
        self.earlier = EffectIndex(facts)
        self.first_hazard: Op | None = None
        """The first op kept that is not safe to speculate."""
        self.back_branch: Op | None = None
        """While the walk is on a cycle of blocks, a branch that closes it."""
        self.lost_effects = False
        """Whether an op that is not pure has left."""

    def enter(self, blocks: Sequence[Block], *, is_cycle: bool) -> None:
        """Start on a group of blocks. On a cycle every op can run before every other, so all are kept first."""
        closing = (block.ops[-1] for block in reversed(blocks) if blocks[0] in block.successors)
        self.back_branch = next(closing) if is_cycle else None
        if self.back_branch:
            self.keep_all([self.back_branch, *(op for block in blocks for op in block.ops)])

    def keep(self, op: Op, effects: Summary) -> None:
        if (effects.accesses or effects.hazards) and effects not in self.kept:
            self.kept[effects] = op
            self.earlier.add(op, effects)
            self.first_hazard = self.first_hazard or (op if effects.hazards else None)

    def keep_all(self, ops: Iterable[Op]) -> None:
        for op in ops:
            self.keep(op, self._facts[Effects, op])


def _block_obstacle(facts: Facts, block: Block) -> Obstacle | None:
    """Why no op may leave `block`: one that runs on some paths only would then run on every path."""
    dominance = facts.explorer.dominance
    if block.index == 0 or dominance.post_dominates(block, block.parent.regions[0][0]):
        return None
    above = dominance.immediate_dominator(block)
    return Obstacle("a path through the region avoids its block", above.ops[-1] if above else None)


def _is_pure(effects: Summary) -> bool:
    """Whether only its results show that an op ran. Such an op passes anything, and once is as good as often."""
    return not effects.accesses and not effects.hazards


def _effect_obstacle(facts: Facts, effects: Summary, body: _RegionBody) -> Obstacle | None:
    """Why an op with these effects cannot leave `body`, or None if it can."""
    if effects.is_unknown:
        return Obstacle("its effects are unknown")
    if effects.of_kind(AccessKind.ALLOCATE_AUTOMATIC):
        return Obstacle("it allocates on the stack, and the region is the scope that releases that", body.region)
    if effects.accesses and body.back_branch:
        return Obstacle("it has effects, and a branch may run it again", body.back_branch)
    obstacle = _memory_obstacle(facts, effects, body) or _control_obstacle(effects, body)
    return obstacle or _shadow_obstacle(facts, effects, body)


def _memory_obstacle(facts: Facts, effects: Summary, body: _RegionBody) -> Obstacle | None:
    """Only two reads commute. An access through a duplicated argument counts as one to its shadow, too."""
    if (other := body.earlier.conflict(effects)) is None:
        return None
    if facts[Effects, other].is_unknown:
        return Obstacle("it accesses memory after an op whose effects are unknown", other)
    return Obstacle("it may access the same memory as an earlier op that stays, and one of them changes it", other)


def _control_obstacle(effects: Summary, body: _RegionBody) -> Obstacle | None:
    """An op that may stop the program can be all that guards a later one, and decides which effects happen."""
    earlier = body.earlier
    if earlier.first_exit and not effects.is_safe_to_speculate:
        return Obstacle("it is not safe to speculate, and an earlier op may abort or never end", earlier.first_exit)
    if effects.may_not_terminate and (other := earlier.first_effect or body.first_hazard):
        return Obstacle("it may never end, and an earlier op that stays has an effect or may trap", other)
    if effects.may_abort and earlier.first_effect:
        return Obstacle("it may abort, and an earlier op that stays has an effect", earlier.first_effect)
    return None


def _shadow_obstacle(facts: Facts, effects: Summary, body: _RegionBody) -> Obstacle | None:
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


def _made_buffer_obstacle(facts: Facts, op: Op, region: Op) -> Obstacle | None:
    """An op can make a buffer without allocating, as out of a tensor. That buffer needs its shadow just the same."""
    for buffer in () if any(map(is_pointer, op.operands)) else filter(is_pointer, op.results):
        bases = bases_of(facts, buffer)
        if (bases is None or (BaseKind.UNKNOWN, buffer) in bases) and is_active(facts, buffer, region):
            return _receives_active_data(facts, buffer, region)
    return None


def _receives_active_data(facts: Facts, buffer: Value, region: Op) -> Obstacle:
    return Obstacle("its buffer receives active data", active_writer(facts, buffer, region))
