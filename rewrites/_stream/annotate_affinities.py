"""Write the affinity analysis into the IR, in the attributes that IREE's pass of the same name uses.

| Attribute | On | Holds |
| --- | --- | --- |
| `stream.affinities` | An op that runs on a device, or a global | Its devices |
| `stream.affinities.operands`, `.results` | Any op | For each tensor or resource, where it lives |
| The same with `.usage` | Any op | For each, all the known devices on which it is made, lives or is used |

The attributes change no behaviour. They have no word for an unknown device, so a list that would need one is empty, and
a remark says so.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

from analyses.affinity import UNKNOWN_DEVICE, Affinity, RunsOn, placement_of, runs_on
from dfx import Facts, Plan, rewrite
from dfx.ir import Op, Value

_PREFIX = "stream.affinities"
_DIMENSIONS_LAST: dict[str, Callable[[Op], Sequence[object]]] = {
    "hal.tensor.import": lambda op: op.segment(1),
    "stream.tensor.sizeof": lambda op: op.operands,
}
"""The ops whose syntax ends in optional dimensions in braces. If they have none, IREE reads attributes as those."""


@rewrite(repeat=False)
def annotate_affinities(facts: Facts) -> Plan:
    """Say on each op on which devices it runs, and where its operands and results live and are used."""
    plan, attribute = Plan(facts.program), cache(facts.program.attribute)
    with_devices = set(RunsOn.positions(facts))

    @cache
    def lists(value: Value) -> tuple[str, str]:
        made, lives, used = placement_of(facts, value)
        if UNKNOWN_DEVICE in lives:
            plan.declined(value.home, f"has no list of devices for {value}, as code out of sight may decide them")
        return _listed(_if_known(lives)), _listed(sorted({*made, *lives, *used} - {UNKNOWN_DEVICE}))

    def annotations(op: Op) -> Iterator[tuple[str, str]]:
        if op in with_devices and (devices := _if_known(runs_on(facts, op))):
            yield _PREFIX, _listed(devices)
        for side, values in (("operands", op.operands), ("results", op.results)):
            if found := [lists(value) for value in values if Affinity.applies_to(value)]:
                yield f"{_PREFIX}.{side}", _listed(lives for lives, _ in found)
                yield f"{_PREFIX}.{side}.usage", _listed(usage for _, usage in found)

    for op in facts.explorer.ops():
        if op.name in _DIMENSIONS_LAST and not _DIMENSIONS_LAST[op.name](op):
            plan.declined(op, "is not annotated, as IREE could not read its text back")
            continue
        for name, text in annotations(op):
            plan.set_attribute(op, name, attribute(text))
    return plan


def _if_known(devices: Sequence[str]) -> Sequence[str]:
    return () if UNKNOWN_DEVICE in devices else devices


def _listed(texts: Iterable[str]) -> str:
    return f"[{', '.join(texts)}]"
