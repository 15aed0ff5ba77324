"""Liveness as relations."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from dfx import Facts
from dfx.explorer import Point
from dfx.ir import Op, Value
from dfx.query import relation
from dfx.solver import Explanation


def _why_value(facts: Facts, op: Op, value: Value) -> Explanation:
    from analyses.liveness import LiveValues

    return facts.why(LiveValues, Point.after(op), LiveValues.lattice.best | [value])


def _why_buffer(facts: Facts, op: Op, buffer: Value) -> Explanation:
    from analyses.liveness import LiveBuffers

    lattice, point = LiveBuffers.lattice, Point.after(op)
    part = next(iter(lattice.parts(lattice.best | {buffer: facts[LiveBuffers, point][buffer]})))
    return facts.why(LiveBuffers, point, part)


@relation(op="Op", value="Value", why=_why_value)
def live_after(facts: Facts) -> Iterator[tuple[Any, ...]]:
    """The values that some path from just after an op uses."""
    from analyses.liveness import LiveValues

    ops: Iterable[Any] = LiveValues.positions(facts)
    return ((op, value) for op in ops for value in facts[LiveValues, Point.after(op)])


@relation(op="Op", buffer="Value", why=_why_buffer)
def buffer_live_after(facts: Facts) -> Iterator[tuple[Any, ...]]:
    """The same for the storage of memrefs and stream resources, named by its first value. Globals are left out."""
    from analyses.liveness import LiveBuffers

    ops: Iterable[Any] = LiveBuffers.positions(facts)
    pairs = ((op, each) for op in ops for each in facts[LiveBuffers, Point.after(op)])
    return (pair for pair in pairs if isinstance(pair[1], Value))


@relation(buffer="Value", op="Op")
def last_use(facts: Facts) -> Iterator[tuple[Any, ...]]:
    """The ops at which a buffer dies. There are none for one that code out of sight can reach."""
    from analyses.liveness import buffers_of, last_uses

    buffers = (value for value in facts.program.values() if value in (buffers_of(facts, value) or ()))
    return ((buffer, op) for buffer in buffers for op in last_uses(facts, buffer) or ())
