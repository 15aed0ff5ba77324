"""Which allocation a pointer is, uses after free, and leaks, as relations."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from analyses._pointers import is_pointer
from dfx import Facts
from dfx.ir import Op, Value
from dfx.query import relation
from dfx.solver import Explanation

_Rows = Iterator[tuple[Any, ...]]
_CERTAINTY = ("certain", "possible")


def _why_pointee(facts: Facts, op: Op, *_: object) -> Explanation:
    from analyses.ownership import Ownership

    return facts.why(Ownership, op)


@relation(op="Op", pointer="Value", allocation="Value", state=("live", "freed", "unknown"), why=_why_pointee)
def pointee(facts: Facts) -> _Rows:
    """An allocation or argument that an operand of op may be as op starts, and whether it is live or freed by then.
    Where the analysis has lost track, the state is unknown and the allocation is the pointer itself.
    """
    from analyses.ownership import Ownership, pointees

    for op in filter(Ownership.applies_to, facts.explorer.ops()):
        for pointer in filter(is_pointer, op.operands):
            if (found := pointees(facts, pointer, op)) is None:
                yield op, pointer, pointer, "unknown"
            yield from ((op, pointer, site, "freed" if free else "live") for site, free in found or ())


def _why_stale_use(facts: Facts, op: Op, pointer: Value, free: Op, certainty: str) -> Explanation:
    from analyses.ownership import explain_fault, uses_after_free

    faults = (each for each in uses_after_free(facts) if (each.op, each.pointer, each.free) == (op, pointer, free))
    return explain_fault(facts, next(faults))


@relation(op="Op", pointer="Value", free="Op", certainty=_CERTAINTY, why=_why_stale_use)
def stale_use(facts: Facts) -> _Rows:
    """An op that reads, writes, frees or returns memory after free has freed it. It is certain if some input reaches
    it, and possible if the path to it may be infeasible.
    """
    from analyses.ownership import uses_after_free

    return ((each.op, each.pointer, each.free, _CERTAINTY[not each.is_certain]) for each in uses_after_free(facts))


def _why_leak(facts: Facts, value: Value, *_: str) -> Explanation:
    from analyses.ownership import explain_fault, leaks

    return explain_fault(facts, next(each for each in leaks(facts) if each.allocation is value))


@relation(value="Value", how=("never freed", "not freed on every path"), certainty=_CERTAINTY, why=_why_leak)
def leak(facts: Facts) -> _Rows:
    """A heap allocation whose last pointer can be lost before it is freed, returned or kept out of sight."""
    from analyses.ownership import leaks

    for each in leaks(facts):
        how = "never freed" if each.is_certain and not each.free else "not freed on every path"
        yield each.allocation, how, _CERTAINTY[not each.is_certain]
