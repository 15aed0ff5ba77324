"""The memory plans that the page can switch between, and the report on each."""

from __future__ import annotations

import argparse
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from dfx._errors import DfxError
from dfx.cli._progress import progress
from dfx.device import MemoryReport
from dfx.device._memory import with_saving
from dfx.device._models import Model
from dfx.device._tables import byte_text
from dfx.dialects import Dialect
from dfx.pipeline import FlagError


class MemoryPlan(NamedTuple):
    name: str
    """What the page's address calls it."""
    label: str
    """What its button says."""
    compiler: str
    options: Mapping[str, Any] = {}
    """More keywords for `with_saving`."""


_IREE, _DFX = MemoryPlan("iree", "iree-compile", "iree"), MemoryPlan("dfx", "dfx compile", "dfx")


def plans_for(args: argparse.Namespace) -> tuple[list[MemoryPlan], MemoryPlan]:
    """The plans in the order of their buttons, and the one that the page opens with."""
    if args.budget_peak is not None:
        label = f"--max-peak={byte_text(args.budget_peak).replace(' ', '')}"
        budgeted = MemoryPlan("budget", label, "dfx", {"budget_peak": args.budget_peak})
        return [_IREE, _DFX, budgeted], budgeted
    return [_IREE, _DFX], _DFX if args.compiler == "dfx" else _IREE


def reports(
    args: argparse.Namespace,
    model: Model,
    dialects: Sequence[Dialect],
    cpu_seconds: int | None = None,
    *,
    is_large: bool = False,
) -> list[tuple[MemoryPlan, MemoryReport | DfxError]]:
    """Each plan with its report, or with why there is none.

    `cpu_seconds` is for IR, whose page is of use without a timeline. Otherwise a failure of the plan that the page
    opens with is raised; and so it is if the user gave shapes, donations or a budget, since the mistake may be theirs.
    With `is_large`, only that plan is made.
    """
    plans, first = plans_for(args)
    is_needed = cpu_seconds is None or args.shape or args.donate or args.budget_peak is not None
    found: dict[str, MemoryReport | DfxError] = {}
    if is_large:
        advice = "It was not tried, as this program is large. Ask for it with --compiler={}."
        found = {each.name: DfxError(advice.format(each.compiler)) for each in plans if each is not first}
    for plan in plans:
        if plan.name not in found:
            given = model, plan.compiler, args.flags, dict(args.shape), args.donate, progress
            # With IREE's plan comes dfx's, for which the model then need not be lowered again.
            wants_saving = plan is _IREE and _DFX.name not in found
            try:
                found[plan.name], saving = with_saving(
                    *given,
                    dialects=dialects,
                    bound=args.bound,
                    cpu_seconds=cpu_seconds,
                    wants_saving=wants_saving,
                    **plan.options,
                )
                if saving is not None:
                    found[_DFX.name] = saving
            except FlagError:
                raise
            except DfxError as error:
                found[plan.name] = error
                if cpu_seconds and plan is first and "signal" in error.message:  # the limit ended one of IREE's tools
                    untried = DfxError("It was not tried, as IREE's passes take too long on this program.")
                    found = {each.name: untried for each in plans} | found
        if isinstance(failure := found[plan.name], DfxError) and plan is first and is_needed:
            raise failure
    return [(plan, found[plan.name]) for plan in plans]
