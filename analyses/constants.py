"""Which values are constants, and which code can run. Each answer sharpens the other.

    facts[Constant, value]     # a Python value; ANYTHING if it varies, NOTHING if no run computes it
    facts[Reachable, block]    # False if no run gets there
    constant_of(facts, value)  # an integer's number, or None

This is sparse conditional constant propagation (Wegman and Zadeck, 1991), across calls and private globals. All calls
of a function share one answer, as do all loads of a global. What is loaded from memory is no constant. Of tensors
and vectors, only splats are folded.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

from analyses._folding import folded, folded_operands
from analyses._paths import COPIES, PathConditions, Way
from analyses.ranges import Range, range_of, width_of
from dfx import BlockElement, Facts, ProgramElement, ValueElement
from dfx.dialects import Apply, Expression, Slot, values_in
from dfx.explorer import Explorer, Segment
from dfx.ir import Block, Op, Value
from dfx.solver import ANYTHING, NOTHING, Boolean, Explanation, Flat, Step

__all__ = ["Constant", "Reachable", "constant_of"]


def constant_of(facts: Facts, value: Value) -> int | None:
    """The number that `facts[Constant, value]` has for an integer. In code that never runs it may give one too.

    Literals and arithmetic are folded directly. Only a value that is passed from elsewhere needs the solver.
    """
    known = facts.shared(_known_numbers)
    pending, entered = [value], set()
    while value not in known:
        current = pending.pop()
        if current in known:
            continue
        expression = facts.explorer.expression(current) if width_of(current) else None
        if isinstance(expression, int):
            known[current] = _wrapped(expression, width_of(current))
        elif expression is None or _is_dimension(expression):
            known[current] = _solved_number(facts, current)
        elif current in entered:
            known[current] = _folded_integer(facts, expression, current, known)
        else:
            entered.add(current)
            pending += (current, *values_in(expression))
    return known[value]


def _known_numbers(facts: Facts) -> dict[Value, int | None]:
    return {}


def _wrapped(number: int, width: int) -> int | None:
    return number & 1 if width == 1 else Range.exactly(width, number).constant


def _is_dimension(expression: Expression) -> bool:
    """A dimension may depend on a size operand that the expression does not list."""
    return isinstance(expression, Apply) and expression.function == "dim"


def _solved_number(facts: Facts, value: Value) -> int | None:
    op = value.home
    row = facts.explorer.row(op)
    may_be_known = not value.defining_op or row.flows or row.role or row.computes or folded_operands(facts, value)
    found = facts[Constant, value] if may_be_known and width_of(value) else None
    return int(found) if isinstance(found, int) else None


def _folded_integer(facts: Facts, expression: Expression, result: Value, known: dict[Value, int | None]) -> int | None:
    width = width_of(result)
    found = range_of(facts, expression, result.home, width=width, given=lambda each: _as_range(known.get(each), each))
    return None if found.constant is None else _wrapped(found.constant, width)


def _as_range(constant: object, value: Value) -> Range:
    width = width_of(value)
    if constant is NOTHING:
        return Range(width)
    return Range.exactly(width, constant) if isinstance(constant, int) else Range.full(width)


def _evaluated(element: ProgramElement[Any], expression: Expression, op: Op, width: int) -> Any:
    """Evaluate an integer expression with the arithmetic of the range analysis."""
    if isinstance(expression, int):
        return bool(expression & 1) if width == 1 else _wrapped(expression, width)
    inputs = []

    def given(value: Value) -> Range:
        inputs.append(constant := element.ask(Constant, value))
        return _as_range(constant, value)

    found = range_of(element.facts, expression, op, width=width, given=given)
    if NOTHING in inputs:
        return NOTHING
    if (number := found.constant) is None:
        return NOTHING if found.is_empty and _is_dimension(expression) else ANYTHING
    return bool(number) if width == 1 else number


def _can_be_taken(element: ProgramElement[Any], way: Way) -> bool:
    """This asks for every input, even if the first decides, so that the solver sees all dependencies at once."""
    is_open = way.source is None or element.ask(Reachable, way.source)
    for condition in way.conditions:
        truth = _evaluated(element, condition, way.op, 1)
        is_open = is_open and (truth is ANYTHING or truth is True)
    return is_open


class _MayBe(NamedTuple):
    """A cause whose words are put together only for `why`, as finding the name of a value is slow."""

    source: object

    def __str__(self) -> str:
        return f"may be {self.source}"


def _unless_nan(literal: Any) -> Any:
    """A NaN is not equal to itself, so no lattice can hold it."""
    return ANYTHING if isinstance(literal, float) and math.isnan(literal) else literal


def _initial_value(slot: Slot) -> Any:
    initial, width = slot.op.attribute("initial_value"), width_of(slot)
    if width and isinstance(initial, int):
        return bool(initial) if width == 1 else _wrapped(initial, width)
    return _unless_nan(initial) if isinstance(initial, float) and slot.type.bit_width else ANYTHING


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
        for way in self.shared(PathConditions).into(self.position):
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
            for way in facts.shared(PathConditions).into(pending.pop()):  # type: ignore[arg-type]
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


class Constant(ValueElement[object]):
    """The one value that a value always has. Integers are read as signed, and an i1 is a bool."""

    name = "constants"
    lattice = Flat()

    def update(self) -> None:
        node, explorer = self.position, self.explorer
        if isinstance(node, Slot):
            runs, found = True, None
        else:
            runs, found = self.ask(Reachable, explorer.control_flow.segment(node)), self._computed(explorer, node)
        for value, because, op in self._passed() if found is None else (found,):
            self.join(value if runs else NOTHING, because, op)

    @classmethod
    def claim_holds(cls, facts: Facts, value: Value, held: Mapping[Value, Any]) -> bool | None:
        if (constant := facts[cls, value]) is ANYTHING or not isinstance(held[value], int | float):
            return None
        # A run holds true as -1. The texts tell -0.0 from 0.0, and take one NaN for another.
        return repr(-constant if isinstance(constant, bool) else constant) == repr(held[value])

    def _computed(self, explorer: Explorer, value: Value) -> tuple[Any, str, Op] | None:
        op, expression = value.home, explorer.expression(value)
        if expression is not None and (width := width_of(value)):
            because = "is a constant" if isinstance(expression, int) else "is computed by"
            return _evaluated(self, expression, op, width), because, op
        if isinstance(expression, Apply) and expression.function == "select":
            condition, *choices = (self.ask(Constant, each) for each in expression.operands)
            chosen = choices[not condition] if isinstance(condition, bool) else self.lattice.join(*choices)
            return NOTHING if condition is NOTHING else chosen, "is selected by", op
        row = explorer.row(op)
        if value.defining_op and row.constant:
            return _unless_nan(op.attribute(row.constant, ANYTHING)), "is a constant", op
        if operands := [self.ask(Constant, operand) for operand in folded_operands(self.facts, value)]:
            is_pending = any(each is NOTHING for each in operands)
            return NOTHING if is_pending else folded(self.facts, value, operands), "is computed by", op
        return None

    def _passed(self) -> list[tuple[Any, str, Op]]:
        node, explorer = self.value, self.explorer
        flows, home = explorer.flows_to(node), node.op if isinstance(node, Slot) else node.home
        for entry in explorer.entries_at(node):
            return [(ANYTHING, f"comes from {entry.kind.value}", entry.op)]
        found: list[tuple[Any, Any, Op]] = []
        if isinstance(node, Slot) and self.shared(PathConditions).may_load_initial_value(node):
            found.append((_initial_value(node), "may have its initial value", home))
        if not (flows or found) or any(flow.kind not in COPIES or flow.source.type is not node.type for flow in flows):
            return [(ANYTHING, "is not known to be a constant", home)]
        for flow in flows:
            value = self.ask(Constant, flow.source)
            if _can_be_taken(self, self.shared(PathConditions).of(flow)):
                found.append((value, _MayBe(flow.source), flow.op))
        return found

    @classmethod
    def explain(cls, facts: Facts, key: Any, part: Any = None) -> Explanation:
        """The steps leave out why the code is reachable."""
        if facts[cls, key] is NOTHING and isinstance(key, Value) and not facts[Reachable, key.block]:
            return Explanation(f"no run computes {key}", facts.why(Reachable, key.block).steps)
        found = super().explain(facts, key, part)
        return Explanation(
            found.headline, tuple(step for step in found.steps if not isinstance(step.position, Segment))
        )

    @classmethod
    def describe(cls, facts: Facts, key: Any) -> dict[str, Any]:
        found = facts[cls, key]
        if found is ANYTHING or found is NOTHING:
            return {"runs": found is ANYTHING, "constant": None}
        text = str(found).lower() if isinstance(found, bool) else found if isinstance(found, int) else str(found)[:80]
        return {"runs": True, "constant": text}
