"""The two elements of constant propagation."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any

from analyses._paths import Paths, Way
from analyses.constants._floats import folded, is_foldable
from analyses.ranges import Range, range_of, width_of
from dfx import BlockElement, Facts, ProgramElement, ValueElement
from dfx.dialects import Apply, Expression, FlowKind, Slot, values_in
from dfx.explorer import Segment
from dfx.ir import Block, Op, Value
from dfx.solver import ANYTHING, NOTHING, Boolean, Explanation, Flat, Step

_COPIES = (FlowKind.SELECT, FlowKind.BRANCH, FlowKind.REGION, FlowKind.CALL, FlowKind.RETURN, FlowKind.RESULT)


def _evaluated(element: ProgramElement[Any], expression: Expression, op: Op, width: int) -> Any:
    """An integer expression, with the arithmetic of the range analysis."""
    inputs = {value: element.ask(Constant, value) for value in values_in(expression) if width_of(value)}
    if any(found is NOTHING for found in inputs.values()):
        return NOTHING

    def given(value: Value) -> Range:
        found = inputs[value] if value in inputs else element.ask(Constant, value)
        if found is NOTHING:
            return Range.of(width_of(value))
        return Range.of(width_of(value), (found, found)) if isinstance(found, int) else Range.full(width_of(value))

    found = range_of(element.facts, expression, op, width=width, given=given)
    is_size = isinstance(expression, Apply) and expression.function == "dim"  # which may wait for a size operand
    if found.constant is None:
        return NOTHING if found.is_empty and is_size else ANYTHING
    return bool(found.constant) if width == 1 else found.constant


def _can_be_taken(element: ProgramElement[Any], way: Way) -> bool:
    """All is asked even where the first answer decides, so that the solver sees every dependency from the start."""
    truths = [_evaluated(element, condition, way.op, 1) for condition in way.conditions]
    runs = way.source is None or element.ask(Reachable, way.source)
    return runs and all(truth is ANYTHING or truth is True for truth in truths)


class Reachable(BlockElement[bool]):
    """Whether a block, or an op, can run."""

    lattice = Boolean(best=False)

    @classmethod
    def positions(cls, facts: Facts) -> Iterable[Hashable]:
        return [block for block in facts.program.blocks() if block.function]

    @classmethod
    def locate(cls, facts: Facts, key: Any) -> Hashable:
        if isinstance(key, Segment):
            return key
        super().locate(facts, key.block if isinstance(key, Op) else key)
        return facts.explorer.control_flow.segment(key)

    @property
    def block(self) -> Block:
        block: Block = self.position.block
        return block

    @property
    def subject(self) -> str:
        return f"the code at line {self.position.location.line}"

    def update(self) -> None:
        for way in self.shared(Paths).into(self.position):
            if _can_be_taken(self, way):
                self.join(True, "is reached from" if way.source else "starts a function that anyone may call", way.op)

    @classmethod
    def explain(cls, facts: Facts, key: Any, part: Any = None) -> Explanation:
        """For code that never runs: the way back to a condition that is never true, and why that is."""
        if facts[cls, key]:
            return Explanation(f"{key} can run", super().explain(facts, key).steps)
        steps: list[Step] = []
        pending, seen = [cls.locate(facts, key)], set()
        while pending and not steps:
            for way in facts.shared(Paths).into(pending.pop()):  # type: ignore[arg-type]
                if way.source and facts[cls, way.source]:
                    steps.append(Step("the way there is never taken", way.op))
                    deciding = (value for condition in way.conditions for value in values_in(condition))
                    steps += [
                        step for value in deciding if width_of(value) for step in facts.why(Constant, value).steps
                    ]
                elif way.source not in seen:
                    seen.add(way.source)
                    pending.append(way.source)
        return Explanation(f"{key} never runs", tuple(steps) or (Step("no branch or call leads there"),))


class Constant(ValueElement[Any]):
    """The one value that a value always has. Integers are read as signed, and an i1 is a bool."""

    name = "constants"
    lattice = Flat()

    def update(self) -> None:
        node, paths = self.value, self.shared(Paths)
        runs = isinstance(node, Slot) or self.ask(Reachable, paths.segment_of(node))
        found = None if isinstance(node, Slot) else self._computed(node)
        for value, because, op in self._passed() if found is None else [found]:
            self.join(value if runs else NOTHING, because, op)

    def _computed(self, value: Value) -> tuple[Any, str, Op] | None:
        op, row = value.home, self.explorer.row(value.home)
        expression = self.explorer.expression(value)
        if isinstance(expression, Apply) and expression.function == "select" and not width_of(value):
            condition, *choices = (self.ask(Constant, each) for each in expression.operands)
            chosen = choices[not condition] if isinstance(condition, bool) else self.lattice.join(*choices)
            return NOTHING if condition is NOTHING else chosen, "is selected by", op
        if expression is not None and width_of(value):
            because = "is a constant" if isinstance(expression, int) else "is computed by"
            return _evaluated(self, expression, op, width_of(value)), because, op
        if value.defining_op and row.constant:
            return op.attribute(row.constant, ANYTHING), "is a constant", op
        if value.defining_op and is_foldable(op):
            operands = [self.ask(Constant, operand) for operand in op.operands]
            return NOTHING if any(each is NOTHING for each in operands) else folded(op, operands), "is computed by", op
        return None

    def _passed(self) -> list[tuple[Any, str, Op]]:
        node, explorer = self.value, self.explorer
        flows, home = explorer.flows_to(node), node.op if isinstance(node, Slot) else node.home
        for entry in explorer.entries_at(node):
            return [(ANYTHING, f"comes from {entry.kind.value}", entry.op)]
        # A global also has an initial value, which is no flow.
        if not flows or any(flow.kind not in _COPIES or flow.source.type is not node.type for flow in flows):
            return [(ANYTHING, "is not known to be a constant", home)]
        arriving = [
            (flow, self.ask(Constant, flow.source), _can_be_taken(self, self.shared(Paths).of(flow))) for flow in flows
        ]
        return [(value, f"may be {flow.source}", flow.op) for flow, value, is_taken in arriving if is_taken]

    @classmethod
    def explain(cls, facts: Facts, key: Any, part: Any = None) -> Explanation:
        """That the code runs at all goes without saying."""
        if facts[cls, key] is NOTHING and isinstance(key, Value) and not facts[Reachable, key.block]:
            return Explanation(f"no run computes {key}", facts.why(Reachable, key.block).steps)
        found = super().explain(facts, key, part)
        return Explanation(
            found.headline, tuple(step for step in found.steps if not isinstance(step.position, Segment))
        )

    @classmethod
    def describe(cls, facts: Facts, key: Any) -> dict[str, Any]:
        found = facts[cls, key]
        is_known = found is not ANYTHING and found is not NOTHING
        text = str(found).lower() if isinstance(found, bool) else found if isinstance(found, int) else str(found)[:80]
        return {"runs": found is not NOTHING, "constant": text if is_known else None}
