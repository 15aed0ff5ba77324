"""Faults, and the judgement whether some input reaches one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from analyses.ownership._states import State
from analyses.ownership._worlds import DOUBTFUL, Span, World
from analyses.ranges import IntegerRange, Range, width_of
from dfx import Facts
from dfx.ir import Op, Value


@dataclass(frozen=True, kw_only=True)
class Fault:
    """A use after free, or a leak."""

    op: Op
    """The op that uses the memory; for a leak, the one at which the last pointer to it is lost."""
    pointer: Value
    """The operand of `op`; for a leak, the allocation."""
    allocation: Value
    """Where the memory is allocated, or comes into the function."""
    free: Op | None
    """The op that freed it; for a leak, one that frees it on another path, if there is any."""
    is_certain: bool
    """Whether some input reaches it. Otherwise the path to it may be infeasible."""
    is_leak: bool = False


def is_certain(facts: Facts, state: State, faulty: Sequence[World], total: int, cause: Op) -> bool:
    """Whether one of the `faulty` worlds, out of `total`, can happen. `cause` is the free or the allocation."""
    dominates = facts.explorer.dominance.dominates
    if any(not (edge.target.ops and dominates(edge.target.ops[0], cause)) for edge in state.guards):
        return False
    return len(faulty) == total or any(DOUBTFUL not in world and _callers_allow(facts, world) for world in faulty)


def _callers_allow(facts: Facts, world: World) -> bool:
    """Of the callers of a private function, only the range that they pass for each single parameter is known."""
    narrowed = []
    for name, value in world.items():
        is_parameter = isinstance(name, Value) and name.defining_op is None and name.home is name.function
        if is_parameter and name.block.index == 0 and isinstance(value, Span | int) and width_of(name):
            explorer, passed = facts.explorer, facts[IntegerRange, name]
            is_closed = explorer.calls_to(name.home) and not explorer.is_open(name.home)
            if is_closed and (value[:2] if isinstance(value, Span) else (value, value)) != passed.signed:
                narrowed.append(passed)
    return len(narrowed) <= 1 and all(passed == Range.full(passed.width) for passed in narrowed)
