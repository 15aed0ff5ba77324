"""Whether a buffer is made, used and freed within one iteration, and how far out of its nest it can go."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from analyses.effects import DirectEffects, EffectIndex, Summary, accesses_within
from analyses.escape import Escape
from dfx import Facts
from dfx.dialects import AD_REGIONS, AccessKind, Hazard, Role, Runs, values_in
from dfx.ir import Op, Value
from rewrites._enzyme.hoist_loop_allocations._sizes import ALLOCATIONS, Candidate, Risk, guard_condition, risk_of
from rewrites._obstacle import Obstacle

_MOST_FREES = 8  # that are looked at; any second one keeps the buffer where it is
_USUAL_HAZARDS = {Hazard.MAY_BE_UNDEFINED}  # of any allocation or free


def paired_free(facts: Facts, allocation: Candidate, loop: Op) -> Op | Obstacle | None:
    """The one free that ends each buffer within its iteration of `loop`, or why there is none; None on the stack."""
    op, buffer = allocation.op, allocation.op.result
    if _has_tokens(op):
        return Obstacle("it is asynchronous")
    if obstacle := _does_more_than_allocate(allocation):
        return obstacle
    lifespan = facts[Escape, buffer]
    if user := lifespan.captured_by:
        return Obstacle("it is used asynchronously" if _has_tokens(user) else "it may be kept out of sight", user)
    if exit := lifespan.leaves(loop):
        return Obstacle("it outlives the iteration", exit)

    frees = list(dict(islice(accesses_within(facts, loop, buffer, AccessKind.FREE), _MOST_FREES)))
    if allocation.on_stack:
        if op.function in facts.explorer.recursive_functions:
            return Obstacle("its function is recursive, so each level would hold one on the stack")
        return Obstacle("it may be released within the iteration", frees[0]) if frees else None
    if not frees:
        return Obstacle("nothing frees it")
    for free in frees:
        if not _only_frees(facts, free):
            return Obstacle("it may be freed by an op that does more than that", free)
        if free.operand(0) is not buffer:  # that value would stay behind in the loop
            return Obstacle("it may be freed through another value", free)
    if len(frees) > 1:
        return Obstacle("it has a second free", frees[1])
    free = frees[0]
    if not facts.explorer.dominance.post_dominates(free, op):
        return Obstacle("some path avoids its free", free)
    if facts.explorer.dominance.on_cycle(buffer.block) and facts.explorer.control_flow.leads_to(op, op, avoiding=free):
        return Obstacle("a branch can allocate it again before it is freed", buffer.block.ops[-1])
    return free


def _does_more_than_allocate(allocation: Candidate) -> Obstacle | None:
    """It may read state that no value names, such as the current device, which `Nest` checks."""
    op, effects = allocation.op, allocation.effects
    for kind, on, _ in effects.accesses:
        if kind not in ALLOCATIONS and (kind is not AccessKind.READ or isinstance(on, Value)):
            return Obstacle("it also copies or fills, which each iteration must do anew")
    if len(op.results) > 1 or op.regions or not effects.hazards <= _USUAL_HAZARDS:
        return Obstacle("it does more than allocate")
    return None


def _only_frees(facts: Facts, op: Op) -> bool:
    row, effects = facts.explorer.row(op), facts[DirectEffects, op]
    if len(op.operands) != 1 or op.results or op.regions or (row.role is Role.CALL and not row.describes_callee):
        return False
    return len(effects.accesses) == 1 and effects.hazards <= _USUAL_HAZARDS


def _has_tokens(op: Op) -> bool:
    return "!gpu.async.token" in [value.type.text for value in (*op.operands, *op.results)]


_SIZE_VARIES = Obstacle("its size or layout is computed inside the loop")


class Destination(NamedTuple):
    loop: Op | None
    """The outermost loop that the pair leaves."""
    obstacle: Obstacle | None
    """What keeps it in the loops further out, if there are any."""


_IN_NO_LOOP = Destination(None, None)


class _Ascent(NamedTuple):
    """How far an allocation has got. The rest of its way depends on nothing else, so allocations share the work."""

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
        self._destinations: dict[_Ascent, Destination] = {}

    def destination(self, allocation: Candidate, *, of_fixed_size: bool = False) -> Destination:
        op = allocation.op
        operand = _innermost(op.operands) if op.operands and not of_fixed_size else None
        home = operand.block.parent if operand else None
        risk = Risk.NONE if of_fixed_size else risk_of(self._facts, allocation)
        reads = allocation.effects.of_kind(AccessKind.READ)
        found = self._follow(
            _Ascent(op, home, None, risk, allocation.on_stack, Summary(frozenset(reads)) if reads else None)
        )
        if operand and found.obstacle is _SIZE_VARIES:
            return Destination(found.loop, _SIZE_VARIES._replace(at=operand.defining_op or home))
        return found

    def _follow(self, position: _Ascent) -> Destination:
        way: list[_Ascent] = []
        while not (found := self._destinations.get(position)):
            step = self._step(position) if self._explorer.nesting.loop_around(position.beside.block) else None
            if not isinstance(step, _Ascent):
                found = Destination(None, step) if step else _IN_NO_LOOP
                break
            way.append(position := step)
        for position in reversed(way):
            self._destinations[position], left = found, position.beside
            if not found.loop and self._explorer.runs(left) is Runs.LOOP:  # leaving a condition alone gains nothing
                found = Destination(left, found.obstacle)
        return found

    def _step(self, position: _Ascent) -> _Ascent | Obstacle:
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
        return _Ascent(around, position.home, needed, *position[3:])

    def _region_obstacle(self, around: Op, position: _Ascent) -> Obstacle | None:
        row = self._explorer.row(around)
        if row.runs is Runs.PARALLEL:
            return Obstacle("iterations that may run at the same time cannot share it", around)
        if around.name in AD_REGIONS:
            return Obstacle("it would lose its shadow outside the AD region", around)
        if row.runs is None or around.is_isolated:
            return Obstacle("it is in a region whose meaning is not known", around)
        if position.on_stack and row.is_allocation_scope and row.runs is not Runs.LOOP:
            return Obstacle("its scope already releases it in each iteration", around)
        if position.state_read and EffectIndex(self._facts, [around]).conflict(position.state_read):
            state = min(access.subject for access in position.state_read.accesses)
            return Obstacle(f"it depends on {state}, which may change", around)
        return None


def _innermost(values: Iterable[Value]) -> Value | None:
    """All are in scope at one op, so the ops around their definitions are nested in one another."""
    return max(values, key=lambda value: value.block.parent.index, default=None)
