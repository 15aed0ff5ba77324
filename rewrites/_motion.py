"""What it takes to move an op up to an earlier `place` of its block."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable

from analyses.effects import DirectEffects
from dfx import Facts
from dfx.graphs import reachable
from dfx.ir import Op, Value


def makers_from(place: Op, values: Iterable[Value]) -> list[Op]:
    """The ops from `place` on that `values` depend on."""

    def makers(values: Iterable[Value]) -> list[Op]:
        found = (value.defining_op for value in values)
        return [each for each in found if each and each.block is place.block and each.index >= place.index]

    return list(reachable(makers(values), lambda op: makers(value for each in op.walk() for value in each.operands)))


def passes_an_assertion(facts: Facts, op: Op, place: Op) -> bool:
    """An assertion on the way may be what makes the sizes and offsets of `op` valid."""
    stops = facts.shared(_may_abort)
    return bisect_left(stops, place.index) != bisect_left(stops, op.index)


def _may_abort(facts: Facts) -> list[int]:
    return [op.index for op in facts.explorer.ops() if facts[DirectEffects, op].may_abort]
