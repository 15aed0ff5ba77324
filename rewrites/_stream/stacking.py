"""Placing slices whose sizes cannot be compared, such as `batch * length` and `batch * length * length` bytes.

Which of two such slices is larger is known only at run time. So only their order is settled here. Each slice rests on
the earlier ones that are in use together with it: its offset is the greatest of their ends, which the program computes.
No two slices that are in use together can then overlap, whatever the sizes are.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from operator import add, le, mul
from typing import NamedTuple

from analyses.commands import Piece, live_bytes
from rewrites._stream.first_fit import lay_out

Amount = tuple[int, ...]
"""A number of bytes, as a count of each unit. No unit is negative."""
Height = frozenset[Amount]
"""The greatest of these amounts."""
_MOST_AMOUNTS = 8
"""In one height. A longer one is rounded up to a single amount."""


class Slice(NamedTuple):
    unit: int
    """The number of the unit of which its size is a multiple."""
    size: int
    """In units."""
    offset: int
    """Its place, in units, in a layout of only the slices with that unit."""
    times: Sequence[tuple[int, int]]
    """The first and last position of each stretch in which it is in use."""


class Stack(NamedTuple):
    offsets: dict[int, Height]
    """By the number of the slice."""
    top: Height


def evaluated(height: Height, units: Sequence[int]) -> int:
    return max(sum(map(mul, amount, units)) for amount in height)


def lowest_stack(slices: Sequence[Slice], apart: Amount, samples: Sequence[Sequence[int]]) -> Stack:
    """The best one found for these sample values of the units.

    It is never higher than `apart`, the sum of the layouts for each unit, whatever values the units have.
    """
    stacks = (_stack(slices, order, len(apart)) for order in _orders(slices, samples))
    safe = (stack for stack in stacks if all(_is_within(amount, apart) for amount in stack.top))
    scales = [max(evaluated(frozenset([apart]), units), 1) for units in samples]
    return min(safe, key=lambda stack: sum(evaluated(stack.top, a) / b for a, b in zip(samples, scales, strict=True)))


def _orders(slices: Sequence[Slice], samples: Sequence[Sequence[int]]) -> Iterator[list[int]]:
    numbers = range(len(slices))
    # These two keep the order of the layout for each unit, so their stacks are within the sum of those layouts.
    yield sorted(numbers, key=lambda n: (slices[n].unit, slices[n].offset))
    yield sorted(numbers, key=lambda n: (-slices[n].unit, slices[n].offset))
    for units in samples:
        pieces = [[Piece(0, each.size * units[each.unit], *time) for time in each.times] for each in slices]
        places = lay_out(pieces, [], 1, max(live_bytes(chain(*pieces), _end(slices)))).places
        yield sorted(numbers, key=lambda n: places[n][1])


def _end(slices: Sequence[Slice]) -> int:
    return 1 + max(last for each in slices for _, last in each.times)


def _stack(slices: Sequence[Slice], order: Iterable[int], units: int) -> Stack:
    skyline, offsets = [frozenset([(0,) * units])] * _end(slices), {}
    for number in order:
        unit, count, _, times = slices[number]
        size = [count if each == unit else 0 for each in range(units)]
        offsets[number] = _highest(height for first, last in times for height in skyline[first : last + 1])
        end = frozenset(tuple(map(add, amount, size)) for amount in offsets[number])
        for first, last in times:
            skyline[first : last + 1] = [end] * (last + 1 - first)
    return Stack(offsets, _highest(skyline))


def _highest(heights: Iterable[Height]) -> Height:
    amounts = frozenset().union(*set(heights))
    kept = [one for one in amounts if not any(one != other and _is_within(one, other) for other in amounts)]
    return frozenset(kept if len(kept) <= _MOST_AMOUNTS else [tuple(map(max, *kept))])


def _is_within(amount: Amount, other: Amount) -> bool:
    return all(map(le, amount, other))
