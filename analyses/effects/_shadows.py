"""The shadows that differentiation touches along with a pointer."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from analyses._pointers import is_pointer
from analyses.alias import BaseKind, PointsTo
from analyses.effects._summary import Access, AccessKind, Memory
from dfx import Facts, ValueElement
from dfx.explorer import AD_REGIONS, FlowKind, region_inputs
from dfx.ir import Block, Op, Value
from dfx.solver import ANYTHING, PotentialValues


class _Duplicated:
    def __init__(self, facts: Facts) -> None:
        self.shadows: dict[Value, Value] = {
            entry.argument: entry.shadow
            for region in facts.explorer.ops(*AD_REGIONS)
            for entry in region_inputs(region)
            if entry.shadow and is_pointer(entry.argument)
        }
        self.blocks: dict[Block | None, bool] = {}
        """The blocks within a region that has a duplicated pointer, and whether one such region is in reverse mode."""
        regions: set[Op] = {argument.block.parent for argument in self.shadows}
        for block in facts.program.blocks() if regions else ():
            if block.parent in regions or block.parent.block in self.blocks:
                reverses = block.parent in regions and block.parent.name == "enzyme.autodiff_region"
                self.blocks[block] = reverses or self.blocks.get(block.parent.block, False)


class _Shadows(ValueElement[Any]):
    """The shadow operands of the duplicated arguments that a pointer may be derived from."""

    lattice = PotentialValues()

    def initialize(self) -> None:
        value, duplicated = self.value, self.shared(_Duplicated)
        if value.block not in duplicated.blocks:
            return
        if shadow := duplicated.shadows.get(value):
            self.join(frozenset([shadow]) if is_pointer(shadow) else ANYTHING)
            if is_pointer(shadow):  # a region further out may duplicate the shadow in turn
                self.inherit(_Shadows, shadow)
        targets = self.final(PointsTo, value)
        if targets is ANYTHING or any(base.kind is BaseKind.UNKNOWN and base.site is value for base, _ in targets):
            self.join(frozenset([Memory.REACHABLE]))  # a pointer loaded from a primal has one loaded from the shadow
        for flow in self.explorer.flows_to(value):
            for source in flow.op.operands if flow.kind is FlowKind.RESULT else [flow.source]:
                if isinstance(source, Value) and is_pointer(source):
                    self.inherit(_Shadows, source)


def shadow_accesses(facts: Facts, op: Op, accesses: Iterable[Access]) -> Iterator[Access]:
    """An access through a duplicated argument also reads and writes its shadow. A read in forward mode only reads."""
    if (reverses := facts.shared(_Duplicated).blocks.get(op.block)) is None:
        return
    for done, on, _ in accesses:
        shadows = facts[_Shadows, on] if isinstance(on, Value) else [on] if isinstance(on, Memory) else ()
        for shadow in [Memory.ANY] if shadows is ANYTHING else shadows:
            for kind in (done,) if done is AccessKind.READ and not reverses else (AccessKind.READ, AccessKind.WRITE):
                yield Access(kind, shadow, isinstance(shadow, Value))
