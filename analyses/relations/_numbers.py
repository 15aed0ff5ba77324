"""Sizes and integer ranges as relations."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from dfx import Facts
from dfx.ir import Value
from dfx.query import relation
from dfx.solver import Explanation

_LIMIT = 1 << 63


@relation(value="Value", bytes="number")
def static_size(facts: Facts) -> Iterator[tuple[Any, ...]]:
    """The size of a resource, where an op states a constant; and of the elements of a static memref or tensor."""
    from analyses import usage

    for value in facts.program.values():
        size = value.type.byte_size if value.type.shape is not None else usage.static_size(value)
        if size is not None and size < _LIMIT:
            yield value, size


def _why_range(facts: Facts, value: Value, *_: int) -> Explanation:
    from analyses.ranges import IntegerRange

    return facts.why(IntegerRange, value)


@relation(value="Value", low="number", high="number", why=_why_range)
def ranges(facts: Facts) -> Iterator[tuple[Any, ...]]:
    """The least and the greatest that an integer can be, read as signed. There is no row if no run computes it, or if
    the bounds do not fit in 64 bits.
    """
    from analyses.ranges import IntegerRange

    for state in facts.states(IntegerRange):
        if (bounds := state.answer.signed) and bounds[0] >= -_LIMIT and bounds[1] < _LIMIT:
            yield state.value, *bounds
