"""The dynamic sizes of a hoisted allocation.

A size may be valid only where the allocation stood. It then gets a guard: a select that makes it 0 if the allocation
would not have run. A size that changes in the loop but stays small is replaced by its bound, and users get a view.
"""

from __future__ import annotations

import enum
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from analyses.effects import DirectEffects, Summary, first_exit
from analyses.ranges import IntegerRange, is_not_negative, range_of, runs_at_least_once
from dfx import Facts, Plan
from dfx.dialects import AccessKind, Apply, Expression, FlowKind, MemoryEffect, Row, Runs, fold
from dfx.graphs import reachable
from dfx.ir import Block, Op, Type, Value
from rewrites._obstacle import Obstacle

ALLOCATIONS = (AccessKind.ALLOCATE, AccessKind.ALLOCATE_AUTOMATIC)
_SMALL_ON_THE_STACK, _SMALL_FOR_A_FRAME, _SMALL_ON_THE_HEAP = 64 << 10, 256 << 10, 1 << 20
_DYNAMIC = -(1 << 63)


class Candidate(NamedTuple):
    """An allocation in a loop."""

    op: Op
    effects: Summary
    on_stack: bool
    size_operands: Sequence[int] | None
    """None if its row does not say which operands are sizes."""

    @property
    def sizes(self) -> list[Value]:
        return [self.op.operand(index) for index in self.size_operands] if self.size_operands else []


def stack_allowance(facts: Facts, allocation: Candidate) -> int:
    """The bytes that a buffer may add to a stack frame in runs that would not have allocated them."""
    sharing = facts.shared(_stack_buffers_in_loops)[allocation.op.function]
    return min(_SMALL_ON_THE_STACK, _SMALL_FOR_A_FRAME // max(1, sharing))


def _stack_buffers_in_loops(facts: Facts) -> Counter[Op | None]:
    explorer = facts.explorer
    return Counter(
        op.function
        for op in explorer.ops_where(may_allocate)
        if explorer.nesting.loop_around(op.block) and facts[DirectEffects, op].of_kind(AccessKind.ALLOCATE_AUTOMATIC)
    )


def may_allocate(row: Row) -> bool:
    if callable(row.effects) or row.specialize:
        return True
    return any(isinstance(effect, MemoryEffect) and effect.kind in ALLOCATIONS for effect in row.effects or ())


def dimension_read(facts: Facts, value: Value) -> Expression | None:
    """The axis, if `value` is the size of one axis of a memref or a tensor."""
    expression = facts.explorer.expression(value)
    return expression.operands[1] if isinstance(expression, Apply) and expression.function == "dim" else None


def keep_affine_symbols(facts: Facts, plan: Plan, resized: Sequence[Candidate]) -> None:
    """The size of an axis of an allocation is an affine symbol if the size that it was given is one.

    A guard or a view may not be a symbol, so the users of such a size get the original one. The last allocation goes
    first, because its size may be read from an earlier one.
    """

    def casts(value: Value) -> list[Value]:
        targets = (flow.target for flow in facts.explorer.flows_from(value) if flow.kind is FlowKind.CAST)
        return [target for target in targets if isinstance(target, Value) and target.type.element]

    for allocation in reversed(resized):
        axes = (axis for axis, size in enumerate(allocation.op.result.type.shape or ()) if size is None)
        sizes = dict(zip(axes, allocation.sizes, strict=False))
        users = (op for name in reachable([allocation.op.result], casts) for op, _ in name.uses)
        for result in (result for op in users for result in op.results):
            axis = dimension_read(facts, result)
            if axis is not None and (number := range_of(facts, axis, result.home).constant) in sizes:
                plan.replace_uses(result, sizes[number])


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


def risk_of(facts: Facts, allocation: Candidate) -> Risk:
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
    # A dimension of an existing buffer is not too large, and a size with an empty range is never computed.
    bounds = [facts[IntegerRange, size].signed for size in sizes if dimension_read(facts, size) is None]
    return Risk.NONE if math.prod(bound[1] for bound in bounds if bound) <= _FEW_ELEMENTS else Risk.HUGE


def guard_condition(facts: Facts, op: Op, risk: Risk) -> Expression | Obstacle | None:
    """The condition under which `op` runs once its parent starts; None if no guard is needed."""
    block = op.block
    assert block
    around = block.parent
    if risk is Risk.NONE:
        return None
    if (stop := first_exit(facts, block)) and stop.index < op.index:
        return Obstacle("its size may be valid only after an op that may abort or never end", stop)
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
    return Obstacle(
        "its size may be valid only when the region runs, and that cannot be tested before the loop", around
    )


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


class SizeGuards:
    """Writes the guards that `guard_condition` calls for. Allocations that leave one loop share them."""

    def __init__(self, facts: Facts, plan: Plan) -> None:
        self._facts, self._plan = facts, plan
        self._reached: dict[tuple[Block | None, Op, Risk], Value | None] = {}

    def protect(self, allocation: Candidate, loop: Op) -> bool:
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


class Bound(NamedTuple):
    sizes: Sequence[int]
    """The greatest value of each dynamic size."""
    bytes: int


def bound_of(facts: Facts, allocation: Candidate) -> Bound | None:
    """The greatest sizes of a small memref that has no layout and no other operands. Negative sizes are invalid."""
    type = allocation.op.result.type
    shape, width = type.shape, type.element and type.element.byte_size
    is_dense = "strided<" not in type.text and "affine_map<" not in type.text
    if not (shape and width and is_dense):
        return None
    if not 0 < shape.count(None) == len(allocation.sizes) == len(allocation.op.operands):
        return None
    ranges = [facts[IntegerRange, size].natural for size in allocation.sizes]
    if not all(ranges):
        return None
    greatest = [span[1] for span in ranges if span]
    total = width * math.prod(greatest) * math.prod(size for size in shape if size is not None)
    small = stack_allowance(facts, allocation) if allocation.on_stack else _SMALL_ON_THE_HEAP
    return Bound(greatest, total) if 0 < total <= small else None


def allocate_bound(facts: Facts, plan: Plan, allocation: Candidate, bound: Bound, loop: Op, free: object) -> None:
    """Give the allocation the greatest sizes, and its users a view with the real ones, made where it stood."""
    op, index = allocation.op, facts.program.type("index")
    buffer, shape = op.result, op.result.type.shape or ()

    def constant(number: int, before: Op) -> Value:
        value = facts.program.attribute(f"{number} : index")
        return plan.create("arith.constant", [], [index], {"value": value}, before=before, like=op).result

    dynamic = iter(allocation.sizes)
    sizes = [next(dynamic) if size is None else size for size in shape]
    strides: list[int | Value] = [1]
    for size in sizes[:0:-1]:
        if isinstance(size, int) and isinstance(strides[0], int):
            strides.insert(0, size * strides[0])
        else:
            factors = [constant(each, op) if isinstance(each, int) else each for each in (size, strides[0])]
            strides.insert(0, plan.create("arith.muli", factors, [index], before=op).result)
    values = [[each for each in numbers if isinstance(each, Value)] for numbers in (sizes, strides)]
    attributes = {
        "static_offsets": _array(facts, "i64", [0]),
        "static_sizes": _array(facts, "i64", sizes),
        "static_strides": _array(facts, "i64", strides),
        "operandSegmentSizes": _array(facts, "i32", [1, 0, *map(len, values)]),
    }
    view = plan.create(
        "memref.reinterpret_cast", [buffer, *values[0], *values[1]], [buffer.type], attributes, before=op
    )
    for user, operand in buffer.uses:
        if user is not free:
            plan.set_operand(user, operand, view.result)
    for operand, size in zip(allocation.size_operands or (), bound.sizes, strict=True):
        plan.set_operand(op, operand, constant(size, loop))


def _array(facts: Facts, type: str, numbers: Sequence[int | Value]) -> object:
    listed = ", ".join(str(each if isinstance(each, int) else _DYNAMIC) for each in numbers)
    return facts.program.attribute(f"array<{type}: {listed}>")
