"""Sizes, ranges, alignments, constants, constant expressions and reachability as relations."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from dfx import Facts
from dfx.ir import Op, Value
from dfx.query import relation
from dfx.solver import Explanation

_LIMIT = 1 << 63


@relation(value="Value", bytes="number")
def static_size(facts: Facts) -> Iterator[tuple[Any, ...]]:
    """The size of a resource, or of the elements of a memref or tensor, if it is a constant."""
    from analyses.sizes import size_of

    for value in facts.program.values():
        is_sized = value.type.shape is not None or value.type.text.startswith("!stream.resource")
        size = size_of(facts, value).number if is_sized else None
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


def _why_float(facts: Facts, value: Value, *_: object) -> Explanation:
    from analyses.float_ranges import FloatRange

    return facts.why(FloatRange, value)


@relation(value="Value", low="symbol", high="symbol", may_be_nan="number", is_whole="number", why=_why_float)
def float_range(facts: Facts) -> Iterator[tuple[Any, ...]]:
    """The bounds of a float or of its elements, as text for to_float, and 1 or 0 for whether it may be a NaN and
    whether it is always a whole number. There is no row if no run computes it.
    """
    from analyses.float_ranges import FloatRange

    for state in facts.states(FloatRange):
        low, high, may_be_nan, is_whole = state.answer
        if low <= high or may_be_nan:
            yield state.value, str(low), str(high), may_be_nan, is_whole


def _why_aligned(facts: Facts, value: Value, _: int) -> Explanation:
    from analyses.alignment import Alignment

    return facts.why(Alignment, value)


@relation(value="Value", divisor="number", why=_why_aligned)
def aligned(facts: Facts) -> Iterator[tuple[Any, ...]]:
    """The greatest power of two, up to 2^62, that divides an integer in every run."""
    from analyses.alignment import Alignment

    return ((state.value, state.answer) for state in facts.states(Alignment))


def _why_constant(facts: Facts, value: Value, number: int) -> Explanation:
    from analyses.constants import Constant

    return facts.why(Constant, value)


@relation(value="Value", number="number", why=_why_constant)
def always(facts: Facts) -> Iterator[tuple[Any, ...]]:
    """The number that an integer is in every run that computes it, read as signed, if it fits in 64 bits. True is 1."""
    from analyses.constants import Constant

    numbers = ((state.value, state.answer) for state in facts.states(Constant))
    return ((value, int(number)) for value, number in numbers if isinstance(number, int) and -_LIMIT <= number < _LIMIT)


def _why_load_time(facts: Facts, value: Value, *parameter: str) -> Explanation:
    from analyses.load_time import LoadTime

    return facts.why(LoadTime, value, frozenset(parameter) or None)


@relation(value="Value", why=_why_load_time)
def constant_expression(facts: Facts) -> Iterator[tuple[Any, ...]]:
    """The values that can be computed when the module loads."""
    from analyses.load_time import LoadTime

    return ((state.value,) for state in facts.states(LoadTime) if state.answer.is_finite)


@relation(value="Value", parameter="symbol", why=_why_load_time)
def needs_parameter(facts: Facts) -> Iterator[tuple[Any, ...]]:
    """The named parameters, each as scope::key, that a constant expression is computed from."""
    from analyses.load_time import LoadTime

    return ((state.value, name) for state in facts.states(LoadTime) if state.answer.is_finite for name in state.answer)


def _why_dead(facts: Facts, op: Op) -> Explanation:
    from analyses.constants import Reachable

    return facts.why(Reachable, op)


@relation(op="Op", why=_why_dead)
def never_runs(facts: Facts) -> Iterator[tuple[Any, ...]]:
    """The ops that no run gets to, because of constant conditions or because nothing leads to them."""
    from analyses.constants import Reachable

    ops = [op for op in facts.explorer.ops() if op.function not in (None, op)]
    return ((op,) for op, state in zip(ops, facts.states(Reachable, ops), strict=True) if not state.answer)
