"""How far out of its nest a pair can go."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from analyses.effects import EffectIndex, Summary
from dfx import Facts
from dfx.dialects import AD_REGIONS, AccessKind, Runs, values_in
from dfx.ir import Op, Value
from rewrites._enzyme.hoist_loop_allocations._guards import Risk, guard_condition, risk_of
from rewrites._enzyme.hoist_loop_allocations._sizes import Allocation
from rewrites._obstacle import Obstacle

_SIZE_VARIES = Obstacle("its size or layout is computed inside the loop")


class Destination(NamedTuple):
    loop: Op | None
    """The outermost loop that the pair leaves."""
    obstacle: Obstacle | None
    """What keeps it in the loops further out, if there are any."""


_IN_NO_LOOP = Destination(None, None)


class _Position(NamedTuple):
    """All that the rest of the way out depends on, so that the pairs of a nest can share the work."""

    beside: Op
    """The allocation, or the op around it that it has just left."""
    home: Op | None
    """The innermost op that holds the definition of one of its operands."""
    guard_input: Value | None
    """The innermost of the values that its guard needs so far."""
    risk: Risk
    on_stack: bool
    state_read: Summary | None
    """What it depends on besides its operands, such as the current device."""


class Nest:
    def __init__(self, facts: Facts) -> None:
        self._facts, self._explorer = facts, facts.explorer
        self._destinations: dict[_Position, Destination] = {}

    def destination(self, allocation: Allocation, *, of_fixed_size: bool = False) -> Destination:
        op = allocation.op
        operand = _innermost(op.operands) if op.operands and not of_fixed_size else None
        home = operand.block.parent if operand else None
        risk = Risk.NONE if of_fixed_size else risk_of(self._facts, allocation)
        reads = allocation.effects.of_kind(AccessKind.READ)
        found = self._follow(
            _Position(op, home, None, risk, allocation.on_stack, Summary(frozenset(reads)) if reads else None)
        )
        if operand and found.obstacle is _SIZE_VARIES:
            return Destination(found.loop, _SIZE_VARIES._replace(at=operand.defining_op or home))
        return found

    def _follow(self, position: _Position) -> Destination:
        way: list[_Position] = []
        while not (found := self._destinations.get(position)):
            step = self._step(position) if self._explorer.nesting.loop_around(position.beside.block) else None
            if not isinstance(step, _Position):
                found = Destination(None, step) if step else _IN_NO_LOOP
                break
            way.append(position := step)
        for position in reversed(way):
            self._destinations[position], left = found, position.beside
            if not found.loop and self._explorer.runs(left) is Runs.LOOP:  # leaving a condition alone gains nothing
                found = Destination(left, found.obstacle)
        return found

    def _step(self, position: _Position) -> _Position | Obstacle:
        """Leave one more op."""
        op, around = position.beside, position.beside.parent
        assert around
        if obstacle := self._region_obstacle(around, position):
            return obstacle
        if around is position.home:
            return _SIZE_VARIES
        if (needed := position.guard_input) and needed.block.parent is around:
            reason = "whether its size is valid may depend on a value from inside the loop"
            return Obstacle(reason, needed.defining_op or around)
        condition = guard_condition(self._facts, op, position.risk)
        if isinstance(condition, Obstacle):
            return condition
        if condition is not None:
            needed = _innermost(filter(None, (*values_in(condition), needed)))
        return _Position(around, position.home, needed, *position[3:])

    def _region_obstacle(self, around: Op, position: _Position) -> Obstacle | None:
        row = self._explorer.row(around)
        if row.runs is Runs.PARALLEL:
            return Obstacle("iterations that may run at the same time cannot share it", around)
        if around.name in AD_REGIONS:
            return Obstacle("it would lose its shadow outside the AD region", around)
        if row.runs is None or around.is_isolated:
            return Obstacle("it is in a region that may treat it in any way", around)
        if position.on_stack and row.is_allocation_scope and row.runs is not Runs.LOOP:
            return Obstacle("its scope already releases it in each iteration", around)
        if position.state_read and EffectIndex(self._facts, [around]).conflict(position.state_read):
            return Obstacle(
                f"it depends on {min(access.subject for access in position.state_read.accesses)}, which may change",
                around,
            )
        return None


def _innermost(values: Iterable[Value]) -> Value | None:
    """All are in scope at one op, so the ops around their definitions are nested in one another."""
    return max(values, key=lambda value: value.block.parent.index, default=None)
