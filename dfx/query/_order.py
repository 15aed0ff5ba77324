"""Whether one op can run after another, decided from the nesting so that no answer walks a long block."""

from __future__ import annotations

from dfx._facts import Facts
from dfx.explorer import Runs
from dfx.ir import Block, Op, Value


class Order:
    def __init__(self, facts: Facts) -> None:
        self._explorer = facts.explorer
        self._ranks: dict[Block, int] = {}

    def may_follow(self, first: Op, second: Op, value: Value) -> bool:
        """Whether a path in their function leads from `first` to `second` and does not define `value` again."""
        home, maker = value.block, value.defining_op
        around = {(op.block.parent, op.block.region): op for op in (second, *second.ancestors) if op.block}
        in_scope = (home.parent, home.region) in around
        if first.function is not second.function:
            return False
        if first.contains(second):
            return not (in_scope and (first is home.parent or first.contains(home.parent)))
        if in_scope and not home.parent.contains(first):
            return False
        for op in (first, *first.ancestors):
            if (block := op.block) is None:
                break
            goal, parent = around.get((block.parent, block.region)), block.parent
            if goal and self._leads_to(op, goal, home, maker):
                return True
            runs = self._explorer.runs(parent)
            if runs is Runs.NEVER or (in_scope and parent is home.parent):
                break
            if parent.contains(second):
                repeats = runs in (Runs.LOOP, Runs.PARALLEL, None)
                if repeats and not (parent is home.parent or parent.contains(home.parent)):
                    return True
                if runs is not Runs.AT_MOST_ONCE and not goal and op.index < second.index:
                    return True
        return False

    def _leads_to(self, start: Op, goal: Op, home: Block, maker: Op | None) -> bool:
        """The same for two ops of one region."""
        assert start.block
        assert goal.block
        ahead = maker if maker and maker.block is start.block and start.index < maker.index else None
        if start.block is goal.block and start.index < goal.index:
            return not (ahead and ahead.index < goal.index)
        if ahead or not start.block.successors:
            return False
        if goal.block is home and not (maker and goal.index <= maker.index):
            return False
        last, seen, pending = self._rank(goal.block), {home}, list(start.block.successors)
        while pending:
            block = pending.pop()
            if block is goal.block:
                return True
            if block not in seen and self._rank(block) <= last:
                seen.add(block)
                pending += block.successors
        return False

    def _rank(self, block: Block) -> int:
        """A number that no branch lowers."""
        if block not in self._ranks:
            import networkx

            blocks = block.parent.regions[block.region]
            cycles = networkx.condensation(networkx.DiGraph({each: list(each.successors) for each in blocks}))
            for rank, cycle in enumerate(networkx.topological_sort(cycles)):
                self._ranks.update(dict.fromkeys(cycles.nodes[cycle]["members"], rank))
        return self._ranks[block]
