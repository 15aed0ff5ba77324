"""The body of one AD region, as far as it has been walked."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from analyses.effects import EffectIndex, Effects, Summary
from dfx import Facts
from dfx.ir import Block, Op


class Body:
    """What stays in `region` and can run before the op that is being placed."""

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
        """On a cycle every op can run before every other, and none that has effects leaves."""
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
