"""A dynamic size may be valid only where the allocation stood. Where that would not have run, it gets a size of 0."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from typing import Any

from analyses.effects import first_exit
from analyses.ranges import IntegerRange, is_not_negative, runs_at_least_once
from dfx import Facts, Plan
from dfx.dialects import Expression, Runs, fold
from dfx.ir import Block, Op, Type, Value
from rewrites._enzyme.hoist_loop_allocations._sizes import Allocation, dimension_read, stack_allowance
from rewrites._obstacle import Obstacle

_FEW_ELEMENTS = 1 << 24
_PREDICATES = {"eq": 0, "ne": 1, "slt": 2, "sle": 3, "sgt": 4, "sge": 5, "ult": 6}  # of arith.cmpi
_ARITHMETIC = ("addi", "subi", "muli", "andi", "minsi", "maxsi")  # which cannot trap, and so can run anywhere


class Risk(enum.IntEnum):
    """What could be wrong with the sizes of an allocation if it ran where it would not have."""

    NONE = enum.auto()
    HUGE = enum.auto()
    """They are not negative, but a condition or an assertion may be all that bounds them."""
    NEGATIVE = enum.auto()
    UNGUARDABLE = enum.auto()
    """It may overflow the stack whatever its operands are, or it is not known which of them are sizes."""


def risk_of(facts: Facts, allocation: Allocation) -> Risk:
    sizes = allocation.sizes
    if allocation.size_operands is None and allocation.op.operands:
        return Risk.UNGUARDABLE
    if allocation.on_stack:
        span = allocation.op.result.type.byte_span
        if span is not None and span <= stack_allowance(facts, allocation):
            return Risk.NONE
        return Risk.NEGATIVE if sizes else Risk.UNGUARDABLE
    if not sizes:
        return Risk.NONE
    if not all(is_not_negative(facts, size) for size in sizes):
        return Risk.NEGATIVE
    # The size of data that exists is not too large, and one without bounds is never computed.
    bounds = [facts[IntegerRange, size].signed for size in sizes if dimension_read(facts, size) is None]
    return Risk.NONE if math.prod(bound[1] for bound in bounds if bound) <= _FEW_ELEMENTS else Risk.HUGE


def guard_condition(facts: Facts, op: Op, risk: Risk) -> Expression | Obstacle | None:
    """What tells whether `op` is reached once the op around it starts; None if no guard is needed."""
    block = op.block
    assert block
    around = block.parent
    if risk is Risk.NONE:
        return None
    if (stop := first_exit(facts, block)) and stop.index < op.index:
        return Obstacle("its size may be valid only after an op that may not come back", stop)
    if block.index and (branch := _can_miss(facts, block)):
        return Obstacle("its size may be valid only on one side of a branch", branch)
    ways = facts.explorer.control_flow.segment(around).successors
    entries = [way for way in ways if way.target.block is around.regions[block.region][0]]
    is_always_entered = len(entries) == len(ways) or runs_at_least_once(facts, around)
    if is_always_entered or (risk is Risk.HUGE and facts.explorer.runs(around) is Runs.LOOP):
        return None
    if risk is Risk.UNGUARDABLE:
        return Obstacle("it may be too large to allocate when the region does not run", around)
    if len(entries) == 1 and (condition := entries[0].condition) is not None and _can_be_written(condition):
        return condition
    return Obstacle("its size may be valid only when the region runs, which cannot be told beforehand", around)


def _can_be_written(condition: Expression) -> bool:
    known = ("not", *_PREDICATES, *_ARITHMETIC)
    return fold(condition, lambda _: True, lambda function, operands: function in known and all(operands))


def _can_miss(facts: Facts, block: Block) -> Op | None:
    """An op by which a run of the region may never get to `block`."""
    region, dominance = block.parent.regions[block.region], facts.explorer.dominance
    if not dominance.post_dominates(block, region[0]):
        return region[0].ops[-1]
    stops = facts.shared(_known_stops)
    if region[0] not in stops:
        stops[region[0]] = [stop for other in region if (stop := first_exit(facts, other))]
    return next((stop for stop in stops[region[0]] if stop.block and not dominance.dominates(block, stop.block)), None)


def _known_stops(facts: Facts) -> dict[Block, list[Op]]:
    return {}


class Guards:
    """Writes the guards that `guard_condition` calls for. Allocations that leave one loop share them."""

    def __init__(self, facts: Facts, plan: Plan) -> None:
        self._facts, self._plan = facts, plan
        self._reached: dict[tuple[Block | None, Op, Risk], Value | None] = {}

    def protect(self, allocation: Allocation, loop: Op) -> bool:
        """Make `allocation` safe to run just before `loop`, and tell whether that took a guard."""
        risk = risk_of(self._facts, allocation)
        reached = None if risk is Risk.NONE else self._whether_reached(allocation.op, loop, risk)
        zeros: dict[Type, Value] = {}
        for index, size in zip(allocation.size_operands or (), allocation.sizes, strict=True) if reached else ():
            zero = zeros.get(size.type) or zeros.setdefault(size.type, self._number(loop, 0, size.type))
            self._plan.set_operand(allocation.op, index, self._create(loop, "select", [reached, size, zero], size.type))
        return reached is not None

    def _whether_reached(self, op: Op, loop: Op, risk: Risk) -> Value | None:
        """An i1 that says whether `loop` will get to `op`; None if it need not be asked."""
        self._reached[loop.block, loop, risk] = None
        way = []
        while (op.block, loop, risk) not in self._reached:
            way.append(op)
            op = next(op.ancestors)
        reached = self._reached[op.block, loop, risk]
        for inner in reversed(way):
            condition = guard_condition(self._facts, inner, risk)
            assert not isinstance(condition, Obstacle)
            if condition is not None:
                entered = self._written(condition, loop)
                reached = self._create(loop, "andi", [reached, entered], entered.type) if reached else entered
            self._reached[inner.block, loop, risk] = reached
        return reached

    def _written(self, condition: Expression, loop: Op) -> Value:
        """A condition as arith ops before `loop`."""
        truth, index = self._facts.program.type("i1"), self._facts.program.type("index")

        def apply(function: str, operands: list[Any]) -> Value:
            if function == "not":
                function, operands = "eq", [self._value(loop, operands[0], truth), 0]
            type = next((each.type for each in operands if isinstance(each, Value)), index)
            values = [self._value(loop, each, type) for each in operands]
            if function in _PREDICATES:
                return self._create(loop, "cmpi", values, truth, predicate=_PREDICATES[function])
            return self._create(loop, function, values, type)

        return self._value(loop, fold(condition, lambda leaf: leaf, apply), truth)

    def _value(self, loop: Op, operand: Any, type: Type) -> Value:
        return operand if isinstance(operand, Value) else self._number(loop, operand, type)

    def _number(self, loop: Op, number: int, type: Type) -> Value:
        return self._create(loop, "constant", [], type, value=self._facts.program.attribute(f"{number} : {type}"))

    def _create(self, loop: Op, name: str, operands: Sequence[Any], type: Type, **attributes: object) -> Value:
        return self._plan.create(f"arith.{name}", operands, [type], attributes, before=loop).result
