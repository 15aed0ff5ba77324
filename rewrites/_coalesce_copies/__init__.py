"""Remove copies between commands, by giving a slice of scratch memory the place of the copy's other side.

That is legal if the two never need different contents at the same time. A result is then computed where it belongs, a
part of a buffer is read or updated where it lies, and an elementwise result can take the place of its dead operand.
"""

from __future__ import annotations

from analyses._commands import Region
from analyses.formulas import Formula
from dfx import Facts, Plan, rewrite
from rewrites._coalesce_copies._bindings import Variants
from rewrites._coalesce_copies._merging import Merger
from rewrites._commands import Arithmetic, bypass, captured_size, point, regions, reorder, restate_lifetimes


@rewrite(repeat=False, needs="order-overwrites")
def coalesce_copies(facts: Facts, *, in_place: bool = True) -> Plan:
    """Compute results where they are copied to, and use parts of buffers where they lie."""
    facts = facts.with_executables()
    plan = Plan(facts.program)
    variants = Variants(facts, plan)
    for region in regions(facts, plan):
        merger = Merger(facts, plan, region, in_place=in_place)
        merger.remove_copies()
        merger.reuse_operands()
        if merger.moved or merger.dropped:
            _write(facts, plan, region, merger, variants)
    return plan


def _write(facts: Facts, plan: Plan, region: Region, merger: Merger, variants: Variants) -> None:
    operands = {command: list(command.op.operands) for command in region.commands}
    arithmetic = Arithmetic(facts, plan, region.op)
    for touch in merger.moved:
        if touch.command not in merger.dropped:
            buffer = touch.buffer
            offset = arithmetic.value(touch.start + Formula(buffer.offset or 0))
            for index, value in point(plan, touch, buffer.argument, captured_size(region, buffer), offset).items():
                operands[touch.command][index] = value
    for command in merger.dropped:
        plan.erase(command.op)
    reorder(plan, region)
    restate_lifetimes(facts, plan, region)
    for command, pairs in merger.shared_bindings.items():
        if pairs:
            variants.merge(command.op, pairs, operands[command])
    if not region.commands:
        bypass(facts, plan, region.op)
