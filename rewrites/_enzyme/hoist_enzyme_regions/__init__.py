"""Move what does not depend on active arguments out of Enzyme's AD regions, so that it is not differentiated.

One walk through a nest, in the order in which its ops run, gives each op its final place: just before the outermost
region that it may leave. The ops that leave a region keep their order, so an op passes exactly those that run
before it and stay. `_legality` says when it may.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

from analyses.alias import is_pointer
from analyses.effects import DirectEffects, Effects
from dfx import Facts, Plan, rewrite
from dfx.dialects import AD_REGIONS, region_inputs
from dfx.ir import Block, Op, Value
from rewrites._enzyme.hoist_enzyme_regions._body import Body
from rewrites._enzyme.hoist_enzyme_regions._legality import (
    block_obstacle,
    effect_obstacle,
    is_pure,
    made_buffer_obstacle,
)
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

    def _plan_region(self, region: Op, outer: Sequence[Body]) -> Iterator[tuple[Op, Sequence[Body]]]:
        """Pauses at each region directly within, to have it planned in the place that it was given."""
        body = Body(self.facts, region)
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

    def _candidates(self, body: Body, depth: int) -> Iterator[Op]:
        """The ops of the blocks that may give up ops. All else that can run is kept in `body` as its turn comes."""
        blocks = body.region.regions[0]
        groups = self.facts.explorer.nesting.running_order(blocks)
        for group, is_cycle in groups:
            body.enter(group, is_cycle=is_cycle)
            for block in group:
                if obstacle := block_obstacle(self.facts, block):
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

    def _place(self, op: Op, around: Sequence[Body]) -> int:
        depth, obstacle = self._deepest_input(op, len(around))
        for level in range(len(around), depth, -1) if any(map(is_pointer, op.results)) else ():
            if found := made_buffer_obstacle(self.facts, op, around[level - 1].region):
                depth, obstacle = level, found
                break
        if depth < len(around) and not is_pure(effects := self.facts[Effects, op]):
            for level in range(len(around), depth, -1):
                if found := effect_obstacle(self.facts, effects, around[level - 1]):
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

    def _move(self, op: Op, around: Sequence[Body], depth: int) -> None:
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
