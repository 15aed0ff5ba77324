"""Tries a function on many inputs in the interpreter, within a budget."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from dfx._facts import Facts
from dfx.interpreter import Outcome, Unsupported
from dfx.interpreter._outcome import OUT_OF_FUEL
from dfx.ir import Op
from dfx.validation._coverage import Coverage
from dfx.validation._inputs import Arguments, Inputs, entry_points, shrink

_MOST_TRIALS = 400
_FUEL, _MOST_FUEL = 10_000, 1_000_000
"""The ops of one run. The larger is for a function of which no run has ended with less."""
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
    spent, last, too_long = 0, None, None
    share = max(min(1.0, _FUNCTIONS_IN_FULL / len(programs[0].shared(entry_points))), _LEAST_SHARE)
    for arguments in islice(_distinct(name, Inputs(function, *programs), coverage), int(share * _MOST_TRIALS)):
        if trial := _try(name, attempt, arguments, _FUEL, coverage):
            if trial.fault:
                return _shrunk(arguments, trial.fault, attempt, _FUEL)
            last = trial.outcome
            if too_long is None and last.trap == OUT_OF_FUEL:
                too_long = arguments
        spent += trial.outcome.fuel_used if trial else _FUEL
        spent += sum(len(each) for each in arguments if isinstance(each, list))
        if spent > share * _BUDGET:
            break
    if (
        too_long is not None
        and name not in coverage.runs
        and (trial := _try(name, attempt, too_long, _MOST_FUEL, coverage))
    ):
        if trial.fault:
            return too_long, trial.fault
        last = trial.outcome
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
