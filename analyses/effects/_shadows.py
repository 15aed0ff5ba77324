"""The shadows that differentiation touches along with a pointer."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from analyses._pointers import is_pointer
from analyses.alias import BaseKind, bases_of
from analyses.effects._summary import Access
from dfx import Facts, ValueElement
from dfx.dialects import AD_REGIONS, AccessKind, FlowKind, Memory, is_reverse_mode, region_inputs
from dfx.ir import Block, Op, Value
from dfx.solver import ANYTHING, PotentialValues


class _Duplicated:
    def __init__(self, facts: Facts) -> None:
        inputs = [entry for region in facts.explorer.ops(*AD_REGIONS) for entry in region_inputs(region)]
        self.shadows = {entry.argument: entry.shadow for entry in inputs if entry.shadow and is_pointer(entry.argument)}
        self.blocks: dict[Block | None, bool] = {}
        """The blocks within a region that may duplicate a pointer, and whether one such region is in reverse mode."""
        regions = {entry.argument.home for entry in inputs if entry.shadow and not _is_float(entry.argument)}
        for block in facts.program.blocks() if regions else ():
            if block.parent in regions or block.parent.block in self.blocks:
                reverses = block.parent in regions and is_reverse_mode(block.parent)
                self.blocks[block] = reverses or self.blocks.get(block.parent.block, False)


def _is_float(value: Value) -> bool:
    """Any other value may be a pointer or hold one, as an aggregate or an integer does."""
    number = value.type.element or value.type
    return not is_pointer(value) and number.text.startswith(("f", "bf", "tf", "complex"))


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
        if (bases := bases_of(self.facts, value)) is None or (BaseKind.UNKNOWN, value) in bases:
            self.join(frozenset([Memory.REACHABLE]))  # a pointer loaded from a primal has one loaded from the shadow
        for flow in self.explorer.flows_to(value):
            for source in flow.op.operands if flow.kind is FlowKind.RESULT else [flow.source]:
                if isinstance(source, Value) and is_pointer(source):
                    self.inherit(_Shadows, source)


def shadow_accesses(facts: Facts, op: Op, accesses: Iterable[Access]) -> Sequence[Access]:
    """An access through a duplicated argument also reads and writes its shadow. A read in forward mode only reads."""
    if (reverses := facts.shared(_Duplicated).blocks.get(op.block)) is None:
        return ()
    found = []
    for done, on, _ in accesses:
        shadows: Any = facts[_Shadows, on] if isinstance(on, Value) else [on] * (on in (Memory.REACHABLE, Memory.ANY))
        for shadow in [Memory.ANY] if shadows is ANYTHING else shadows:
            for kind in (done,) if done is AccessKind.READ and not reverses else (AccessKind.READ, AccessKind.WRITE):
                found.append(Access(kind, shadow, isinstance(shadow, Value)))
    return found
