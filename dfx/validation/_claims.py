"""Holds the answers of an analysis against runs of the program."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from dfx._elements import ProgramElement, ValueElement
from dfx._facts import Facts
from dfx.interpreter import Observer, View, run
from dfx.interpreter._floats import plain
from dfx.ir import Op, Value
from dfx.validation._coverage import Coverage, ValidationError, counted
from dfx.validation._inputs import Arguments, entry_points, parameters_of, shown, shown_call
from dfx.validation._trials import Trial, first_fault


def validate_analysis(facts: Facts, kind: type[ProgramElement[Any]]) -> str:
    """Test its laws, monotonicity and order, as `facts.validate` does. If it has `claim_holds`, test that in runs."""
    tried = facts.validate(kind)
    if not issubclass(kind, ValueElement) or "claim_holds" not in {name for each in _own(kind) for name in vars(each)}:
        return tried
    coverage, watcher = Coverage(), _Watcher(facts, kind)
    for function in entry_points(facts):
        name = facts.program.function_name(function)
        if found := first_fault(name, function, [facts], partial(watcher.attempt, function), coverage):
            arguments, fault = found
            call = shown_call(name, parameters_of(function), arguments)
            message = f"{kind.name} is wrong: {fault}\n  in the run of {call}"
            raise ValidationError(message, watcher.wrong.location if watcher.wrong else None)
    return f"{tried}; {counted(watcher.claims, 'claim')} in {coverage}"


def _own(kind: type) -> list[type]:
    return [each for each in kind.__mro__ if each is not ValueElement]


class _Held(Mapping[Value, Any]):
    """What the values of a call hold, without derivatives and shadows."""

    def __init__(self, values: Mapping[Value, Any]) -> None:
        self._values = values

    def __getitem__(self, value: Value) -> Any:
        return plain(self._values[value])

    def __iter__(self) -> Iterator[Value]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


class _Watcher(Observer):
    def __init__(self, facts: Facts, kind: type[ValueElement[Any]]) -> None:
        self._facts, self._kind = facts, kind
        self._values = set(kind.positions(facts))
        self.claims = 0
        self.wrong: Value | None = None

    def attempt(self, function: Op, arguments: Arguments, fuel: int) -> Trial:
        """An analysis may assume that there is no undefined behaviour, so a run that ends in some shows no fault."""
        self._fault: str | None = None
        self._is_watching = True
        outcome = run(self._facts, function, arguments, fuel=fuel, observer=self)
        is_checked = outcome.trap == "out of fuel" or outcome._replace(has_poison=False).is_defined
        return Trial(outcome, is_checked, self._fault if is_checked else None)

    def poisoned(self, op: Op) -> None:
        """Any claim is true of poison, and of all that follows from it."""
        self._is_watching = False

    def defined(self, value: Value, values: Mapping[Value, Any]) -> None:
        if not self._is_watching or value not in self._values:
            return
        held = _Held(values)
        if (holds := self._kind.claim_holds(self._facts, value, held)) is None:
            return
        self.claims += 1
        if not holds:
            content = held[value]
            actual = (
                f"at byte {content.offset} of {content.buffer.origin}" if isinstance(content, View) else shown(content)
            )
            self._fault = f"it says {self._facts.state(self._kind, value)} for {value.name}, which is {actual}"
            self.wrong, self._is_watching = value, False
