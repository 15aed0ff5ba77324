"""How far out of its nest a pair can go."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from dfx import Facts
from dfx.explorer import AD_REGIONS, Runs
from dfx.ir import Block, Op, Value
from rewrites._hoist_loop_allocations._guards import Risk, guard_inputs, risk_of
from rewrites._obstacle import Obstacle

_SEQUENTIAL_LOOPS = ("scf.for", "scf.while", "affine.for")
_TRANSPARENT = ("scf.if", "scf.index_switch", "scf.execute_region", "affine.if", "memref.alloca_scope")
_SIZE_VARIES = Obstacle("its size or layout is computed inside the loop")


class Destination(NamedTuple):
    loop: Op | None
    """The outermost loop that the pair leaves."""
    obstacle: Obstacle | None
    """What keeps it in the loops further out, if there are any."""


class _Climber(NamedTuple):
    """All that the rest of a climb depends on, so that the pairs of a nest can share their way up."""

    beside: Op
    """The allocation, or the op around it that it has just left."""
    home: Op | None
    """The innermost op that holds the definition of one of its operands."""
    guard_input: Value | None
    """The innermost of the values that its guard needs so far."""
    risk: Risk


class Nest:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._destinations: dict[_Climber, Destination] = {}
        self._loops: dict[Block | None, Op | None] = {None: None}
        for block in facts.program.blocks():
            op = block.parent
            runs = facts.explorer.runs(op)
            outer = None if runs is Runs.NEVER else self._loops[op.block]
            self._loops[block] = op if runs in (Runs.LOOP, Runs.PARALLEL) else outer

    def loop_around(self, op: Op) -> Op | None:
        """The innermost loop, be it sequential or parallel."""
        return self._loops[op.block]

    def destination(self, allocation: Op) -> Destination:
        operand = _innermost(allocation.operands)
        home = operand.block.parent if operand else None
        found = self._climb(_Climber(allocation, home, None, risk_of(self._facts, allocation)))
        if operand and found.obstacle is _SIZE_VARIES:
            return Destination(found.loop, _SIZE_VARIES._replace(at=operand.defining_op or home))
        return found

    def _climb(self, climber: _Climber) -> Destination:
        way: list[tuple[_Climber, Op]] = []
        while climber not in self._destinations:
            step = self._step(climber) if self.loop_around(climber.beside) else None
            if isinstance(step, _Climber):
                way.append((climber, step.beside))
                climber = step
            else:
                self._destinations[climber] = Destination(None, step)
        found = self._destinations[climber]
        for climber, left in reversed(way):
            if not found.loop and left.name in _SEQUENTIAL_LOOPS:  # leaving a condition alone would gain nothing
                found = Destination(left, found.obstacle)
            self._destinations[climber] = found
        return found

    def _step(self, climber: _Climber) -> _Climber | Obstacle:
        """Leave one more op."""
        op, home, guard_input, risk = climber
        around = op.parent
        assert around
        if self._facts.explorer.runs(around) is Runs.PARALLEL:
            return Obstacle("iterations that may run at the same time cannot share it", around)
        if around.name in AD_REGIONS:
            return Obstacle("it would lose its shadow outside the AD region", around)
        if around.name not in (*_SEQUENTIAL_LOOPS, *_TRANSPARENT):
            return Obstacle("it is in a region that may treat it in any way", around)
        if around is home:
            return _SIZE_VARIES
        if guard_input and guard_input.block.parent is around:
            reason = "whether its size is valid may depend on a value from inside the loop"
            return Obstacle(reason, guard_input.defining_op or around)
        inputs = guard_inputs(self._facts, op, risk)
        if isinstance(inputs, Obstacle):
            return inputs
        return _Climber(around, home, _innermost(filter(None, (*(inputs or ()), guard_input))), risk)


def _innermost(values: Iterable[Value]) -> Value | None:
    """All are in scope at one op, so the ops around their definitions are nested in one another."""
    return max(values, key=lambda value: value.block.parent.index, default=None)
