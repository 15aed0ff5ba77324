"""Affinity and the arguments of dispatches as relations."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from dfx import Facts
from dfx.ir import Op, Value
from dfx.query import relation
from dfx.solver import ANYTHING, Explanation

_Rows = Iterator[tuple[Any, ...]]
_ARGUMENT: dict[str, Any] = {"kernel": "symbol", "kind": ("operand", "offset"), "index": "number"}
_LIMIT = 1 << 63


def _why_affinity(facts: Facts, value: Value, kind: str, device: str) -> Explanation:
    from analyses.affinity import Affinity, UsedOn

    element = UsedOn if kind == "used" else Affinity
    found = facts[element, value]
    is_a_member = kind != "lives" and found is not ANYTHING and device in found
    return facts.why(element, value, frozenset([device]) if is_a_member else None)


@relation(value="Value", kind=("made", "lives", "used"), device="symbol", why=_why_affinity)
def affinity(facts: Facts) -> _Rows:
    """The devices on which a tensor or a resource is made, lives and is used. One that is out of sight is unknown."""
    from analyses.affinity import Affinity, placement_of

    for value in filter(Affinity.applies_to, facts.program.values()):
        for kind, devices in zip(("made", "lives", "used"), placement_of(facts, value), strict=True):
            yield from ((value, kind, device) for device in devices)


def _why_runs(facts: Facts, op: Op, _: str) -> Explanation:
    from analyses.affinity import RunsOn

    return facts.why(RunsOn, op)


@relation(op="Op", device="symbol", why=_why_runs)
def runs_on(facts: Facts) -> _Rows:
    """The devices on which an op runs, or a global lies."""
    from analyses import affinity

    ops: Any = affinity.RunsOn.positions(facts)
    return ((op, device) for op in ops for device in affinity.runs_on(facts, op))


def _arguments(facts: Facts) -> dict[tuple[str, str, int], list[Any]]:
    """Kernels of one name in different modules share their rows."""
    from analyses.dispatch_arguments import DispatchArguments

    found: dict[tuple[str, str, int], list[Any]] = {}
    for state in facts.states(DispatchArguments):
        _, kernel, kind, number = state.position
        found.setdefault((str(kernel), kind, number), []).append(state)
    return found


def _why_argument(facts: Facts, kernel: str, kind: str, index: int, _: int) -> Explanation:
    state = _arguments(facts)[kernel, kind, index][0]
    return facts.why(type(state), state.position)


@relation(**_ARGUMENT, number="number", why=_why_argument)
def dispatch_value(facts: Facts) -> _Rows:
    """Each number that an integer operand of a kernel, or the offset of a binding, can be. There is no row unless all
    of them are known.
    """
    for argument, states in _arguments(facts).items():
        sets = [state.answer[0] for state in states]
        if all(each is not ANYTHING and all(-_LIMIT <= number < _LIMIT for number in each) for each in sets):
            yield from ((*argument, number) for each in sets for number in sorted(each))


@relation(**_ARGUMENT, divisor="number", why=_why_argument)
def dispatch_alignment(facts: Facts) -> _Rows:
    """The greatest power of two, up to 2^62, that divides such an operand or offset at every dispatch."""
    return ((*argument, min(state.answer[1] for state in states)) for argument, states in _arguments(facts).items())
