"""Enzyme's regions for automatic differentiation (AD). Its other ops are unknown."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from dfx.dialects._effects import FENCE, Effect, Memory, reads, reads_through, writes, writes_through
from dfx.dialects._flows import Flow, pairs, terminators
from dfx.dialects._row import PURE, Row, Runs, table
from dfx.ir import Op, Type, Value

AD_REGIONS = ("enzyme.autodiff_region", "enzyme.fwddiff_region")


class RegionInput(NamedTuple):
    """An argument of an AD region's body, and the operands that stand for it outside."""

    argument: Value
    activity: str
    """Such as `const`, `active` or `dup`."""
    primal: Value
    shadow: Value | None


def region_inputs(region: Op) -> list[RegionInput]:
    """How the operands of an AD region line up: each primal, followed by its shadow if it is duplicated."""
    operands = iter(region.operands)
    return [
        RegionInput(argument, activity, next(operands), next(operands) if activity.startswith("dup") else None)
        for argument, activity in zip(region.regions[0][0].arguments, _activities(region, "activity"), strict=True)
    ]


def is_reverse_mode(region: Op) -> bool:
    return region.name == "enzyme.autodiff_region"


def _activities(region: Op, attribute: str) -> list[str]:
    return [re.findall(r"enzyme_(\w+)", str(entry))[0] for entry in region.attribute(attribute)]


def _flows(op: Op) -> Iterator[Flow]:
    index = 0
    for entry in region_inputs(op):
        yield from pairs(op, index, [entry.argument])
        index += 2 if entry.shadow else 1
    for number, result in _primal_results(op).items():
        for end in terminators(op, "enzyme.yield"):
            if number < len(end.operands) and end.operand(number).type is result.type:
                yield from pairs(end, number, [result])


def _primal_results(op: Op) -> dict[int, Value]:
    """The results that are yielded values, by the yield's operand. The others are derivatives, which are new values."""
    forward = not is_reverse_mode(op)
    places, count = {}, 0
    for number, activity in enumerate(_activities(op, "ret_activity")):
        if not activity.endswith("noneed"):
            places[number] = count
            count += 1
        count += forward and activity.startswith("dup")
    if not forward:  # the gradients of the active arguments come last
        count += _activities(op, "activity").count("active")
    return {number: op.results[place] for number, place in places.items()} if count == len(op.results) else {}


def _reverse_sweep(region: Op) -> Iterator[Effect]:
    """After its body has run, reverse mode adds to the shadows of what was read, and to those that they point to."""
    for argument, _, _, shadow in region_inputs(region):
        if shadow is None:
            continue
        if _is_pointer(shadow.type):
            yield from (reads_through(shadow), writes_through(shadow))
        elif _is_pointer(argument.type):  # a batch of shadows
            yield from (reads(Memory.ANY), writes(Memory.ANY))
        if _may_hold_pointers(shadow.type):
            yield from FENCE


def _is_pointer(type: Type) -> bool:
    return type.text.startswith(("memref<", "!llvm.ptr"))


def _may_hold_pointers(type: Type) -> bool:
    """All but floats may: an aggregate, an integer that was a pointer, or what a bare pointer points to."""
    inner = type.element or type
    while inner.element and not _is_pointer(inner):
        inner = inner.element
    return not inner.text.startswith(("f", "bf", "tf"))


_REGION = Row(flows=_flows, runs=Runs.ONCE, effects=(), is_allocation_scope=True)

TABLE = table(
    "enzyme",
    ("autodiff_region", replace(_REGION, effects=_reverse_sweep)),
    ("fwddiff_region", _REGION),
    ("yield", PURE),
    others_are_plain=False,
)
