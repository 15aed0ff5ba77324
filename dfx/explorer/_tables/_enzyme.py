"""enzyme and enzymexla. Their other ops are unknown."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from dfx.explorer._flows import Flow, FlowKind
from dfx.explorer._semantics import PLAIN, Dialect, Role, Runs, Semantics, pairs, passes, terminators
from dfx.ir import Op, Value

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


def _activities(region: Op, attribute: str) -> list[str]:
    return [re.findall(r"enzyme_(\w+)", str(entry))[0] for entry in region.attribute(attribute)]


def _region(op: Op) -> Iterator[Flow]:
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
    forward = op.name == "enzyme.fwddiff_region"
    places, count = {}, 0
    for number, activity in enumerate(_activities(op, "ret_activity")):
        if not activity.endswith("noneed"):
            places[number] = count
            count += 1
        count += forward and activity.startswith("dup")
    if not forward:  # the gradients of the active arguments come last
        count += _activities(op, "activity").count("active")
    return {number: op.results[place] for number, place in places.items()} if count == len(op.results) else {}


DIALECTS = (
    Dialect("enzyme", {**dict.fromkeys(AD_REGIONS, Semantics(_region, Runs.ONCE)), "enzyme.yield": PLAIN}),
    Dialect(
        "enzymexla",
        {
            "enzymexla.memref2pointer": Semantics(passes(FlowKind.CAST, 0)),
            "enzymexla.pointer2memref": Semantics(passes(FlowKind.CAST, 0)),
            "enzymexla.memcpy": PLAIN,
            # The callee gets tensors with the contents of the buffers, never the buffers.
            "enzymexla.xla_wrapper": Semantics(role=Role.REFERENCE),
        },
    ),
)
