"""Compiles a generated program under a random budget, and checks its results and its real peak."""

import random
from math import inf

import dfx.device
import rewrites
from dfx.pipeline import CompileError
from tests.oracles.axis_programs import BOUND, AxisProgram
from tests.oracles.execution import execute
from tests.oracles.trials import NOT_COMPILED, TARGETS, by_dfx


def budget_trial(seed, target="vmvx"):
    """What goes wrong, or None; and the number of loops that the budget took.

    A budget that is refused is raised to the least peak that the refusal names, which must then be kept.
    """
    program, (flags, drivers), remarks = AxisProgram(seed), TARGETS[target], []
    budget = _budget(program, seed)
    try:
        try:
            module = by_dfx(program.text, flags, max_peak=budget, on_remark=remarks.append)
        except dfx.device.BudgetError as error:
            if error.least is None:
                raise
            remarks.clear()
            module = by_dfx(program.text, flags, max_peak=(budget := error.least), on_remark=remarks.append)
    except CompileError as error:
        return f"{NOT_COMPILED}: {error}", 0
    loops = sum(" is computed in " in each and "chunks" in each for each in remarks)
    return _fault(seed, module, drivers, budget), loops


def rewrite_trial(seed, target="vmvx"):
    """The same for the two rewrites alone, with chunks as `dfx opt` makes them. It is several times quicker."""
    program, (flags, drivers) = AxisProgram(seed), TARGETS[target]
    rewritten = dfx.parse(program.text)
    rewrites.fold_views(rewritten)
    loops = sum(
        "is computed in" in each.message for each in rewrites.chunk_tensors(rewritten, max_peak=_budget(program, seed))
    )
    try:
        module = by_dfx(rewritten.text(), flags)
    except CompileError as error:
        return f"{NOT_COMPILED}: {error}", loops
    return _fault(seed, module, drivers), loops


def _budget(program, seed):
    return int(max(each.array.nbytes for each in program.earlier) * random.Random(seed).uniform(0.1, 1.5))


def _fault(seed, module, drivers, budget=inf):
    extents = (BOUND, 1, 7) if AxisProgram(seed).is_dynamic else (BOUND,)
    calls = [AxisProgram(seed, extent).call for extent in extents]
    for driver in drivers:
        outcome = execute(module, calls, driver)
        if outcome.fault:
            return f"on {driver}, {outcome.fault}"
        if driver == "local-sync" and outcome.peak > budget:
            return f"the peak is {outcome.peak:,}, and the budget {budget:,}"
    return None
