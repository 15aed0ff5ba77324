"""Tries a function on many inputs in the interpreter, within a budget."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from dfx._facts import Facts
from dfx.interpreter import Outcome, Unsupported, run
from dfx.interpreter._outcome import OUT_OF_FUEL
from dfx.ir import Op
from dfx.validation._coverage import Coverage
from dfx.validation._inputs import Arguments, Inputs, entry_points, shrink

_MOST_TRIALS = 400
_FUEL, _LONG_FUEL, _MOST_FUEL = 10_000, 200_000, 1_000_000
"""The ops of one run. A few that need more get the second, or the third if no run has ended yet."""
_LONG_TRIALS = 3
_BUDGET = 200_000
"""Of ops and argument elements, for all the runs of one function."""
_FUNCTIONS_IN_FULL, _LEAST_SHARE = 10, 0.05
"""The functions of a program with more than these share the trials and the budget."""


class Trial(NamedTuple):
    outcome: Outcome
    is_checked: bool
    fault: str | None = None


Attempt = Callable[[Arguments, int], Trial]
"""Runs the function on these arguments, with this much fuel."""


def first_fault(
    name: str, function: Op, programs: list[Facts], attempt: Attempt, coverage: Coverage
) -> tuple[Arguments, str] | None:
    """The simplest arguments found on which an attempt shows a fault, and that fault."""
    spent, last, too_long = 0, None, list[Arguments]()
    share = max(min(1.0, _FUNCTIONS_IN_FULL / len(programs[0].shared(entry_points))), _LEAST_SHARE)
    for arguments in islice(_distinct(name, Inputs(function, *programs), coverage), int(share * _MOST_TRIALS)):
        if trial := _try(name, attempt, arguments, _FUEL, coverage):
            if trial.fault:
                return _shrunk(arguments, trial.fault, attempt, _FUEL)
            if (last := trial.outcome).trap == OUT_OF_FUEL:
                too_long.append(arguments)
        spent += trial.outcome.fuel_used if trial else _FUEL
        spent += sum(len(each) for each in arguments if isinstance(each, list))
        if spent > share * _BUDGET:
            break
    coverage.too_long += len(too_long)
    too_long.sort(key=lambda arguments: sum(abs(each) for each in arguments if isinstance(each, int)))
    for arguments in too_long[: _LONG_TRIALS if share == 1 else int(name not in coverage.runs)]:
        fuel = _LONG_FUEL if name in coverage.runs else _MOST_FUEL
        if trial := _try(name, attempt, arguments, fuel, coverage):
            if trial.fault:
                return arguments, trial.fault
            if (last := trial.outcome).trap == OUT_OF_FUEL:
                break
            coverage.too_long -= 1
    if last and name not in coverage.runs:
        ending = "is too long" if last.trap == OUT_OF_FUEL else f"is undefined ({last.trap or 'poison'})"
        coverage.could_not(name, f"no input that was tried gives a defined run; the last {ending}")
    return None


def _try(name: str, attempt: Attempt, arguments: Arguments, fuel: int, coverage: Coverage) -> Trial | None:
    try:
        trial = attempt(arguments, fuel)
    except Unsupported as error:
        coverage.could_not(name, _cannot_run(error))
        return None
    if trial.is_checked:
        coverage.runs[name] += 1
    return trial


def _distinct(name: str, inputs: Inputs, coverage: Coverage) -> Iterator[Arguments]:
    seen = set()
    try:
        for arguments in islice(inputs, _MOST_TRIALS):
            if (key := (repr(arguments), len(set(map(id, arguments))))) not in seen:
                seen.add(key)
                yield arguments
    except Unsupported as error:
        coverage.could_not(name, _cannot_run(error))


def _cannot_run(error: Unsupported) -> str:
    return f"the interpreter cannot run {error.message}" + (f" at {error.location}" if error.location else "")


def _shrunk(arguments: Arguments, fault: str, attempt: Attempt, fuel: int) -> tuple[Arguments, str]:
    faults = [fault]

    def fails(candidate: Arguments) -> bool:
        try:
            found = attempt(candidate, fuel).fault
        except Unsupported:
            return False
        if found:
            faults.append(found)
        return bool(found)

    return shrink(arguments, fails), faults[-1]


def earlier_calls(facts: Facts) -> list[tuple[Op, Arguments]]:
    """Defined calls of some public functions, which leave the globals in another state than the first."""
    found: list[tuple[Op, Arguments]] = []
    for function in facts.shared(entry_points)[:_FUNCTIONS_IN_FULL]:
        with suppress(Unsupported):
            for arguments in islice(Inputs(function, facts), _LONG_TRIALS):
                outcome = run(facts, function, arguments, after=found, fuel=_FUEL // 2)
                if outcome.trap is None and outcome.is_defined and outcome.globals:
                    found.append((function, arguments))
    return found
