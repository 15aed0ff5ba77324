"""Sizes and integer ranges as relations."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache
from typing import Any

from dfx import Facts
from dfx.ir import Type, Value
from dfx.query import relation
from dfx.solver import Explanation

_LIMIT = 1 << 63


@relation(value="Value", bytes="number")
def static_size(facts: Facts) -> Iterator[tuple[Any, ...]]:
    """The size of a resource, where an op states a constant; and of the elements of a static memref or tensor."""
    from analyses import usage

    of_type = cache(_size_of_elements)
    sizes = (
        (value, of_type(value.type) if value.type.element else usage.static_size(value))
        for value in facts.program.values()
    )
    return ((value, size) for value, size in sizes if size is not None and size < _LIMIT)


def _size_of_elements(type: Type) -> int | None:
    """Each scalar takes whole bytes, and an index eight."""
    count = 1
    while type.element:
        shape = (2,) if type.text.startswith("complex<") else type.shape
        if shape is None or None in shape:
            return None
        count, type = count * math.prod(size or 0 for size in shape), type.element
    bits = 64 if type.text == "index" else type.bit_width
    return None if bits is None else count * math.ceil(bits / 8)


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
