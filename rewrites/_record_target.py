"""Putting the flags that describe the target where the analyses find them."""

from __future__ import annotations

from collections.abc import Mapping

from analyses.target import TARGET_FLAGS
from dfx import Facts, Plan, rewrite


@rewrite(repeat=False)
def record_target(facts: Facts, *, settings: Mapping[str, str] | None = None) -> Plan:
    """Set the module's TARGET_FLAGS to `settings`, or without any take it off again."""
    plan, module = Plan(facts.program), facts.program.module
    if settings or module.attribute(TARGET_FLAGS) is not None:
        plan.set_attribute(module, TARGET_FLAGS, dict(settings) if settings else None)
    return plan
