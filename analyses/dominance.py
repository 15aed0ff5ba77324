"""Dominance as an analysis, for `dfx analyze` and `dfx why`. Code asks `facts.explorer.dominance` directly.

if facts[BlockDominance, block]:
    print(block, "runs whenever its function does")
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from dfx import BlockElement, Facts
from dfx.dialects import Runs
from dfx.explorer import Dominance
from dfx.ir import Block
from dfx.solver import Boolean, Explanation, Step

__all__ = ["BlockDominance"]


class BlockDominance(BlockElement[bool]):
    """Whether a block post-dominates the entry of its function."""

    name = "dominance"
    lattice = Boolean()

    def initialize(self) -> None:
        function = self.block.function
        self.join(function is not None and self.explorer.dominance.post_dominates(self.block, function.regions[0][0]))

    @classmethod
    def positions(cls, facts: Facts) -> Iterable[Hashable]:
        return [block for block in facts.program.blocks() if block.function]

    @classmethod
    def describe(cls, facts: Facts, key: Block) -> dict[str, Any]:
        dominance = facts.explorer.dominance
        return {
            "dominator": _label(dominance.immediate_dominator(key)),
            "post_dominator": _label(dominance.immediate_post_dominator(key)),
            "reachable": dominance.is_reachable(key),
            "on_cycle": dominance.on_cycle(key),
            "always_runs": facts[cls, key],
        }

    @classmethod
    def explain(cls, solver: Facts, key: Block, part: Any = None) -> Explanation:
        always, dominance = solver[cls, key], solver.explorer.dominance
        if not dominance.is_reachable(key):
            return Explanation(f"{key} never runs", (Step("no branch leads to it, or to a block around it"),))
        headline = f"{key} {'is on every path' if always else 'is not on every path'} through its function"
        cycle = [Step("branches can lead back to it", key.ops[-1], key)] if dominance.on_cycle(key) else []
        return Explanation(headline, (*cycle, *_way_back(solver, dominance, key)))


def _label(block: Block | None) -> str | None:
    return f"block {block.index} at line {block.location.line}" if block else None


def _way_back(facts: Facts, dominance: Dominance, block: Block) -> Iterator[Step]:
    """The dominators of `block`, nearest first, with the op that can avoid it at each."""
    while above := dominance.immediate_dominator(block):
        if dominance.post_dominates(block, above):
            yield Step(f"it follows {_label(above)} on every path", above.ops[-1] if block.index else block.parent)
        elif block.index == 0 and facts.explorer.runs(block.parent) is not Runs.ONCE:
            yield Step(f"it comes after {_label(above)}, in a region that may not run", block.parent)
        else:
            yield Step(f"it comes after {_label(above)}, from where a path avoids it", above.ops[-1])
        block = above
    yield Step("that is the entry", block.parent, block)
