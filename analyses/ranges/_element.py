"""The element that holds a range, and its explanation."""

from __future__ import annotations

from typing import Any

from analyses.ranges._conditions import Tested
from analyses.ranges._range import Range, Ranges, widen, width_of
from analyses.ranges._rules import Position, Rules, width_at
from analyses.ranges._schedule import Schedule
from dfx import Facts, InputError, ValueElement
from dfx.ir import Value
from dfx.solver import Explanation, Step

_MOST_CHANGES = 40  # of a position on a cycle that is not its head; past that it widens too, to bound the work
_MOST_SHOWN = 4


class IntegerRange(ValueElement[Range]):
    """The Range of each integer and index value."""

    name = "ranges"
    lattice = Ranges()
    _times_spared = 0
    _was_widened = False

    @staticmethod
    def _schedule(facts: Facts) -> Schedule:
        return Schedule(Rules(facts, in_place=True))

    def initialize(self) -> None:
        schedule = self.shared(self._schedule)
        self._rule, self.widens = schedule.rules[self.position], schedule[self.position].on_cycle
        if self._rule.compute is None:
            for source in self._rule.inputs:
                self.inherit(type(self), source)

    def update(self) -> None:
        if compute := self._rule.compute:
            self.join(compute(*[self.ask(type(self), source) for source in self._rule.inputs]))

    def rank(self) -> Any:
        return self.shared(self._schedule)[self.position].rank

    def widen(self, old: Range, new: Range) -> Range:
        turn = self.shared(self._schedule)[self.position]
        if not new.width or (not turn.is_head and self._times_spared < _MOST_CHANGES):
            self._times_spared += 1
            return new
        self._was_widened = True
        return widen(old, new, turn.stops)

    @property
    def answer(self) -> Range:
        if self.assumed.width:
            return self.assumed
        return Range(width_at(self.position)) if self.assumed.is_empty else Range.full(width_at(self.position))

    @classmethod
    def applies_to(cls, value: Value) -> bool:
        return bool(width_of(value.type))

    @classmethod
    def locate(cls, facts: Facts, key: Any) -> Any:
        position: Any = key if isinstance(key, Tested) else super().locate(facts, key)
        if not width_at(position):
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
        headline, rules = f"{cls.locate(solver, key)} is {solver[cls, key]}", solver.shared(cls._schedule).rules
        steps: dict[Position, Step] = {}
        position: Position | None = key
        while position is not None:
            element, rule = solver.state(cls, position), rules[position]
            if element.cut_short:
                return Explanation(headline, (*steps.values(), Step("the budget ran out before it was solved")))
            inputs = {source: solver[cls, source] for source in rule.inputs}
            shown = [f"{source} ({found})" for source, found in inputs.items()]
            shown[_MOST_SHOWN:] = [f"{len(shown) - _MOST_SHOWN} more"] * (len(shown) > _MOST_SHOWN)
            text = f"{position} is {element.answer}, {rule.because} {', '.join(shown)}".rstrip()
            steps[position] = Step(text + ", and widened on a cycle" * element._was_widened, rule.at, position)
            sizes = {source: _size(found) for source, found in inputs.items() if source not in steps}
            position = max(sizes, key=sizes.__getitem__, default=None)
        return Explanation(headline, tuple(steps.values()))


class MovableRange(IntegerRange):
    """The range that a value would have anywhere that its inputs are available."""

    @staticmethod
    def _schedule(facts: Facts) -> Schedule:
        return Schedule(Rules(facts, in_place=False))


def _size(found: Range) -> int:
    return sum(high - low + 1 for low, high in found.spans())
