"""What stands around each block: how deep it is, which loop runs it, and whether branches lead back to it."""

from __future__ import annotations

from collections.abc import Sequence

from dfx.dialects import Runs
from dfx.explorer._rows import Rows
from dfx.graphs import components
from dfx.ir import Block, Op


class Nesting:
    """Reached as `explorer.nesting`."""

    def __init__(self, rows: Rows) -> None:
        self._depths: dict[Block | None, int] = {None: 0}
        self._loops: dict[Block | None, Op | None] = {None: None}
        self._stages: dict[Block, list[tuple[list[Block], bool]]] = {}
        self._cyclic: dict[Block, set[Block]] = {}
        rows.check_fresh()
        for block in rows.program.blocks():
            op, runs = block.parent, rows.general(block.parent).runs
            self._depths[block] = self._depths[op.block] + 1
            outer = None if runs is Runs.NEVER else self._loops[op.block]
            self._loops[block] = op if runs is Runs.LOOP or runs is Runs.PARALLEL else outer

    def depth(self, block: Block | None) -> int:
        """The number of ops around it."""
        return self._depths[block]

    def loop_around(self, block: Block | None) -> Op | None:
        """The innermost op in its function that runs it any number of times, in turn or in parallel."""
        return self._loops[block]

    def running_order(self, region: Sequence[Block]) -> list[tuple[list[Block], bool]]:
        """The reachable blocks of a region in groups, each one block or a whole cycle, and whether it is a cycle.

        No branch leads back to an earlier group. Within a group, a block comes after those that dominate it.
        """
        if len(region) < 2:  # no branch may target an entry block
            return [(list(region), False)] if region else []
        if region[0] not in self._stages:
            self._stages[region[0]] = components(region[:1], _successors)
        return self._stages[region[0]]

    def _on_cycle(self, block: Block) -> bool:
        region = block.parent.regions[block.region]
        if len(region) > 1 and region[0] not in self._cyclic:
            cycles = (blocks for blocks, is_cycle in components(region, _successors) if is_cycle)
            self._cyclic[region[0]] = {member for blocks in cycles for member in blocks}
        return len(region) > 1 and block in self._cyclic[region[0]]


def _successors(block: Block) -> Sequence[Block]:
    return block.successors
