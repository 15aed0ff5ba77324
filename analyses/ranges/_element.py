"""The elements that hold ranges, and the questions that they answer.

False means "not proved", which is also the answer about code that never runs.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from analyses.ranges._arithmetic import PREDICATES, TRUE, evaluate, integers_in
from analyses.ranges._range import Range, Ranges, widen, width_of
from analyses.ranges._rules import Equation, Position, RangeEquations, Tested, width_at
from dfx import Facts, InCall, InputError, ValueElement
from dfx.dialects import Apply, Expression, Slot, Unless
from dfx.explorer import Segment
from dfx.ir import Op, Value
from dfx.solver import Explanation, Step

_MOST_SHOWN = 4
_MOST_SEARCHED = 48  # positions, for the constants to widen to
_MOST_THRESHOLDS = 6


class IntegerRange(ValueElement[Range]):
    """The Range of each integer and index value."""

    name = "ranges"
    lattice = Ranges()
    most_ops_per_call = 64
    _was_widened = False

    @staticmethod
    def _equations(facts: Facts) -> RangeEquations:
        return RangeEquations(facts, partial(IntegerRange.key_of_source, facts), in_place=True)

    def initialize(self) -> None:
        if isinstance(self.value, Segment):
            self.know(TRUE)  # so once it is reached, it does not ask all ways in again as each of them opens

    def update(self) -> None:
        rule, kind = self.shared(self._equations)[self.position], type(self)
        runs = rule.segment is None or self.ask(kind, rule.segment).negative
        known = {}
        for source in (*rule.gates, *rule.inputs):
            known[source] = self.ask(kind, source)
        if runs:
            self.join(rule.compute(known.__getitem__))

    @classmethod
    def claim_holds(cls, facts: Facts, value: Value, held: Mapping[Value, Any]) -> bool | None:
        return held[value] in facts[cls, value] if isinstance(held[value], int) else None

    def widen(self, old: Range, new: Range) -> Range:
        if not new.width:
            return new
        self._was_widened = True
        return widen(old, new, list(self._thresholds()))

    def _thresholds(self) -> Iterator[int]:
        """The numbers at and next to the nearest constants that the position is computed from or tested against."""
        equations, positions, found = self.shared(self._equations), [self.position], 0
        for position in positions:
            plain = position.position if isinstance(position, InCall) else position
            number = self.explorer.expression(plain) if isinstance(plain, Value) else None
            number = plain.test.other if isinstance(plain, Tested) else number
            if isinstance(number, int) and found < _MOST_THRESHOLDS:
                found += 1
                yield from (number - 1, number, number + 1)
            fresh = (source for source in equations[position].inputs[:_MOST_SEARCHED] if source not in positions)
            positions += list(fresh)[: _MOST_SEARCHED - len(positions)]

    @property
    def answer(self) -> Range:
        if self.assumed.width:
            return self.assumed
        return Range(width_at(self.position)) if self.assumed.is_empty else Range.full(width_at(self.position))

    @classmethod
    def applies_to(cls, value: Value) -> bool:
        return bool(width_of(value))

    @classmethod
    def locate(cls, facts: Facts, key: Any) -> Any:
        if isinstance(key, (Tested, Segment, InCall)):
            return key
        position: Any = super().locate(facts, key)
        if not width_of(position):
            problem = f"ranges is about integers of up to 4096 bits, and {key} has the type {key.type}"
            raise InputError(problem, getattr(key, "location", None))
        return position

    @classmethod
    def describe(cls, facts: Facts, key: Value) -> dict[str, Any]:
        found = facts[cls, key]
        low, high = found.signed or (None, None)
        return {"type": key.type.text, "range": str(found), "min": low, "max": high}

    @classmethod
    def explain(cls, solver: Facts, key: Position, part: Any = None) -> Explanation:
        """Each step goes on to the input that has the most values."""
        headline, equations = f"{cls.locate(solver, key)} is {solver[cls, key]}", solver.shared(cls._equations)
        steps: dict[Position, Step] = {}
        position: Position | None = key
        while position is not None:
            element, rule = solver.state(cls, position), equations[position]
            if element.cut_short:
                return Explanation(headline, (*steps.values(), Step("the budget ran out before it was solved")))
            if rule.segment and solver[cls, rule.segment].is_empty:
                return Explanation(headline, (*steps.values(), Step(f"{position} is in code that never runs", rule.at)))
            inputs = {source: solver[cls, source] for source in cls._counting(solver, position, rule)}
            shown = [f"{source} ({found})" for source, found in inputs.items()]
            if len(shown) > _MOST_SHOWN:
                shown[_MOST_SHOWN:] = [f"{len(shown) - _MOST_SHOWN} more"]
            text = f"{position} is {element.answer}, {rule.because} {', '.join(shown)}".rstrip()
            if element._was_widened:
                text += ", and widened on a cycle"
            steps[position] = Step(text, rule.at, position)
            sizes = {source: _size(found) for source, found in inputs.items() if source not in steps}
            position = max(sizes, key=sizes.__getitem__, default=None)
        return Explanation(headline, tuple(steps.values()))

    @classmethod
    def _counting(cls, facts: Facts, position: Position, rule: Equation) -> list[Position]:
        """The inputs of a position, without those that reach a merge on a dead path."""
        if rule.because == "passed from" and isinstance(position, Value | Slot):
            return list(facts.shared(cls._equations).passed(position, lambda source: facts[cls, source]))
        return list(rule.inputs)


class MovableRange(IntegerRange):
    """The range that a value would have anywhere that its inputs are available."""

    @staticmethod
    def _equations(facts: Facts) -> RangeEquations:
        return RangeEquations(facts, partial(MovableRange.key_of_source, facts), in_place=False)

    @classmethod
    def shortcut(cls, facts: Facts, key: Any) -> Range | None:
        number = facts.explorer.expression(cls.locate(facts, key)) if isinstance(key, Value) else None
        return Range.exactly(width_of(key), number) if isinstance(number, int) else None


def _size(found: Range) -> int:
    return sum(high - low + 1 for low, high in found.spans())


_DIVISIONS = ("divsi", "remsi", "floordivsi", "ceildivsi", "divui", "remui", "ceildivui")


def range_of(
    facts: Facts, expression: Expression, op: Op, *, width: int = 0, given: Callable[[Value], Range] | None = None
) -> Range:
    """The range of an expression from the row of `op`.

    `given` replaces IntegerRange for the values in it. `width` is that of the result, where its values do not tell.
    """
    if not width:
        values = integers_in(facts.explorer, expression)
        width = 1 if _is_truth(expression) else width_of(values[-1]) if values else op.index_width
    return evaluate(
        facts.explorer, expression, width, given or (lambda value: facts[IntegerRange, value]), op.index_width
    )


def is_proved(facts: Facts, condition: Expression, op: Op) -> bool:
    return evaluate(facts.explorer, condition, 1, lambda value: facts[MovableRange, value], op.index_width) == TRUE


def is_not_negative(facts: Facts, value: Value) -> bool:
    """Whether `value` is an integer whose sign bit is never set."""
    found = facts[MovableRange, value] if width_of(value) else Range(0)
    return not found.is_empty and not found.negative


def division_cannot_trap(facts: Facts, op: Op) -> bool:
    """Whether `op` is a scalar integer division or remainder that neither divides by zero nor overflows."""
    expression = facts.explorer.expression(op.result) if len(op.results) == 1 and width_of(op.result) else None
    if not (isinstance(expression, Apply) and expression.function in _DIVISIONS):
        return False
    effects = facts.explorer.row(op).effects_of(op)
    return effects is not None and all(
        isinstance(effect, Unless) and is_proved(facts, effect.condition, op) for effect in effects
    )


def _is_truth(expression: Expression) -> bool:
    while isinstance(expression, Apply) and expression.function in ("not", "andi", "ori", "xori"):
        expression = expression.operands[0]
    return isinstance(expression, Apply) and expression.function in PREDICATES
