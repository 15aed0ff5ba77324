"""A dynamic size may be valid only where the allocation stood. Where that would not have run, it gets a size of 0."""

from __future__ import annotations

import enum
import math
from collections.abc import Iterator, Sequence

from analyses.effects import Effects
from analyses.ranges import IntegerRange, is_not_negative, runs_at_least_once
from dfx import Facts, Plan
from dfx.explorer import Runs
from dfx.ir import Block, Op, Value
from rewrites._obstacle import Obstacle

_FEW_ELEMENTS = 1 << 24
_EQUAL, _SIGNED_LESS, _UNSIGNED_LESS = 0, 2, 6  # predicates of arith.cmpi


class Risk(enum.Enum):
    """What could be wrong with the sizes of an allocation if it ran where it would not have."""

    NONE = enum.auto()
    HUGE = enum.auto()
    """They are not negative, but a condition or an assertion may be all that bounds them."""
    NEGATIVE = enum.auto()


def risk_of(facts: Facts, allocation: Op) -> Risk:
    sizes = _dynamic_sizes(allocation)
    if not all(is_not_negative(facts, size) for size in sizes):
        return Risk.NEGATIVE
    bounds = [facts[IntegerRange, size].signed for size in sizes if not _is_size_of_existing_data(size)]
    largest = math.prod(bound[1] for bound in bounds if bound)  # a size without bounds is never computed
    return Risk.NONE if largest <= _FEW_ELEMENTS else Risk.HUGE


def guard_inputs(facts: Facts, op: Op, risk: Risk) -> Sequence[Value] | Obstacle | None:
    """The values that tell whether `op` is reached once the op around it starts; None if no guard is needed."""
    block = op.block
    assert block
    around = block.parent
    if risk is Risk.NONE:
        return None
    if (stop := _stops(facts, block).get(block)) and stop.index < op.index:
        return Obstacle("its size may be valid only after an op that may not come back", stop)
    if block.index and (branch := _can_miss(facts, block)):
        return Obstacle("its size may be valid only on one side of a branch", branch)
    if _always_entered(facts, block) or (risk is Risk.HUGE and facts.explorer.runs(around) is Runs.LOOP):
        return None
    if around.name == "scf.for":
        return around.operands[:2]
    if around.name == "affine.for":
        return around.operands[: around.segment(1).stop]
    if around.name == "scf.if":
        return around.operands
    return Obstacle("its size may be valid only when the region runs, which cannot be told beforehand", around)


def _dynamic_sizes(allocation: Op) -> Sequence[Value]:
    return allocation.operands[: (allocation.result.type.shape or ()).count(None)]


def _dims_of(buffer: Value) -> Iterator[Op]:
    names = [buffer]
    for name in names:
        names += [op.result for op, _ in name.uses if op.name == "memref.cast"]
        yield from (op for op, _ in name.uses if op.name == "memref.dim")


def _is_size_of_existing_data(size: Value) -> bool:
    return size.defining_op is not None and size.defining_op.name in ("memref.dim", "tensor.dim")


def _always_entered(facts: Facts, block: Block) -> bool:
    around = block.parent
    if around.name == "scf.while":
        return block.region == 0
    return facts.explorer.runs(around) is Runs.ONCE or runs_at_least_once(facts, around)


def _can_miss(facts: Facts, block: Block) -> Op | None:
    """An op by which a run of the region may never get to `block`."""
    region, dominance = block.parent.regions[block.region], facts.explorer.dominance
    if not dominance.post_dominates(block, region[0]):
        return region[0].ops[-1]
    return next((stop for other, stop in _stops(facts, block).items() if not dominance.dominates(block, other)), None)


def _known_stops(facts: Facts) -> dict[Block, dict[Block, Op]]:
    return {}


def _stops(facts: Facts, block: Block) -> dict[Block, Op]:
    """For the blocks in the region of `block` that have one, the first op that may abort or never end."""
    known, region = facts.shared(_known_stops), block.parent.regions[block.region]
    if region[0] not in known:
        stops = known[region[0]] = {}
        for other in region:
            for op in other.ops:
                if (effects := facts[Effects, op]).may_abort or effects.may_not_terminate:
                    stops[other] = op
                    break
    return known[region[0]]


class Guards:
    """Writes the guards that `guard_inputs` calls for. Allocations that leave one loop share them."""

    def __init__(self, facts: Facts, plan: Plan) -> None:
        self._facts, self._plan = facts, plan
        self._reached: dict[tuple[Block | None, Op, Risk], Value | None] = {}
        self._guarded_in_nests: list[Op] = []

    def protect(self, allocation: Op, loop: Op) -> bool:
        """Make `allocation` safe to run just before `loop`, and tell whether that took a guard."""
        risk = risk_of(self._facts, allocation)
        reached = None if risk is Risk.NONE else self._whether_reached(allocation, loop, risk)
        if reached:
            zero = self._create(loop, "arith.constant", [], "index", value=self._facts.program.attribute("0 : index"))
            for index, size in enumerate(_dynamic_sizes(allocation)):
                guarded = self._create(loop, "arith.select", [reached, size, zero], "index")
                self._plan.set_operand(allocation, index, guarded)
            if loop.parent is not loop.function:
                self._guarded_in_nests.append(allocation)
        return reached is not None

    def keep_affine_symbols(self) -> None:
        """A `memref.dim` is an affine symbol if the size is one, and a guard within a nest may be none.

        So its users get the size itself. The last goes first, because its size may be an earlier one's `memref.dim`.
        """
        for allocation in reversed(self._guarded_in_nests):
            shape = allocation.result.type.shape or ()
            axes = (axis for axis, size in enumerate(shape) if size is None)
            sizes = dict(zip(axes, _dynamic_sizes(allocation), strict=True))
            for dim in _dims_of(allocation.result):
                if (axis := self._facts[IntegerRange, dim.operand(1)].constant) in sizes:
                    self._plan.replace_uses(dim.result, sizes[axis])

    def _whether_reached(self, op: Op, loop: Op, risk: Risk) -> Value | None:
        """An i1 that says whether `loop` will get to `op`; None if it need not be asked."""
        self._reached[loop.block, loop, risk] = None
        way = []
        while (op.block, loop, risk) not in self._reached:
            way.append(op)
            op = next(op.ancestors)
        reached = self._reached[op.block, loop, risk]
        for inner in reversed(way):
            if entered := self._whether_entered(inner, loop, risk):
                reached = self._create(loop, "arith.andi", [reached, entered], "i1") if reached else entered
            self._reached[inner.block, loop, risk] = reached
        return reached

    def _whether_entered(self, op: Op, loop: Op, risk: Risk) -> Value | None:
        inputs, block = guard_inputs(self._facts, op, risk), op.block
        assert block
        assert not isinstance(inputs, Obstacle)
        around = block.parent
        if inputs is None:
            return None
        if around.name == "scf.if":
            if block.region == 0:
                return inputs[0]
            false = self._create(loop, "arith.constant", [], "i1", value=False)
            return self._create(loop, "arith.cmpi", [inputs[0], false], "i1", predicate=_EQUAL)
        if around.name == "affine.for":
            maps, split = around.attributes, len(around.segment(0))
            lower = self._create(loop, "affine.max", inputs[:split], "index", map=maps["lowerBoundMap"])
            inputs = [lower, self._create(loop, "affine.min", inputs[split:], "index", map=maps["upperBoundMap"])]
        less = _UNSIGNED_LESS if around.attribute("unsignedCmp") else _SIGNED_LESS
        return self._create(loop, "arith.cmpi", inputs, "i1", predicate=less)

    def _create(self, loop: Op, name: str, operands: Sequence[Value], type: str, **attributes: object) -> Value:
        return self._plan.create(name, operands, [self._facts.program.type(type)], attributes, before=loop).result
