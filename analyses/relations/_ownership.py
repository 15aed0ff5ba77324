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
    """An op that reads, writes, frees or returns memory after free has freed it, or has ended its scope. It is certain
    if some input reaches it, and possible if the path to it may be infeasible.
    """
    from analyses.ownership import uses_after_free

    return ((each.op, each.pointer, each.free, _CERTAINTY[not each.is_certain]) for each in uses_after_free(facts))


def _why_invalid_free(facts: Facts, op: Op, pointer: Value, storage: str, certainty: str) -> Explanation:
    from analyses.ownership import explain_fault, invalid_frees

    faults = (each for each in invalid_frees(facts) if (each.op, each.pointer, each.storage) == (op, pointer, storage))
    return explain_fault(facts, next(faults))


@relation(op="Op", pointer="Value", storage=("global", "stack"), certainty=_CERTAINTY, why=_why_invalid_free)
def invalid_free(facts: Facts) -> _Rows:
    """An op that frees memory which is not on the heap."""
    from analyses.ownership import invalid_frees

    return ((each.op, each.pointer, each.storage, _CERTAINTY[not each.is_certain]) for each in invalid_frees(facts))


@relation(op="Op", value="Value", reason="symbol")
def ownership_limit(facts: Facts) -> _Rows:
    """Where the ownership analysis has lost track of a value, so that a fault which involves it is never certain."""
    from analyses.ownership import limits_reached

    return ((op, value, f"ownership lost track of it, as {reason}") for op, value, reason in limits_reached(facts))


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
