"""Sets of machine integers, and their lattice."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from dfx.dialects import Slot
from dfx.ir import Value
from dfx.solver import Lattice

Interval = tuple[int, int]
_WIDEST = 4096  # MLIR allows sixteen million bits, whose bounds would take minutes to multiply and to print
MOST_CACHED = 4096
"""Most values have one of a few ranges, such as anything or a small constant, so pure functions of them are cached."""


class Range(NamedTuple):
    """One interval of negative numbers and one of the others, each inclusive, and None if it is empty.

    Signed and unsigned order agree within each half, so this is as exact for unsigned ops as for signed ones.
    """

    width: int
    negative: Interval | None = None
    natural: Interval | None = None

    @classmethod
    def of(cls, width: int, *spans: Interval) -> Range:
        """The least range with all the numbers of `spans`, wrapped around to `width` bits."""
        half = 1 << width - 1
        if len(spans) == 1 and 0 <= spans[0][0] <= spans[0][1] < half:  # the usual case
            return cls(width, None, spans[0])
        halves: list[Interval | None] = [None, None]
        for low, high in spans:
            if high - low >= 2 * half:
                return cls(width, (-half, -1), (0, half - 1))
            while low <= high:
                end = min(high, low | half - 1)
                start = (low + half) % (2 * half) - half
                halves[start >= 0] = _hull(halves[start >= 0], (start, start + end - low))
                low = end + 1
        return cls(width, *halves)

    @classmethod
    @lru_cache(maxsize=MOST_CACHED)
    def exactly(cls, width: int, number: int) -> Range:
        return cls.of(width, (number, number))

    @classmethod
    @lru_cache(maxsize=MOST_CACHED)
    def full(cls, width: int) -> Range:
        return cls.of(width, (0, 1 << width))

    @property
    def is_empty(self) -> bool:
        """Whether no run computes the value."""
        return not (self.negative or self.natural)

    @property
    def signed(self) -> Interval | None:
        """The least and the greatest number, read as signed."""
        _, negative, natural = self
        return (negative[0], natural[1]) if negative and natural else negative or natural

    @property
    def unsigned(self) -> Interval | None:
        spans = self.spans(signed=False)
        return (spans[0][0], spans[-1][1]) if spans else None

    @property
    def constant(self) -> int | None:
        """The only number, read as signed, if there is just one."""
        _, negative, natural = self
        bounds = None if negative and natural else negative or natural
        return bounds[0] if bounds and bounds[0] == bounds[1] else None

    def spans(self, *, signed: bool = True) -> list[Interval]:
        """The halves that are not empty, in rising order."""
        width, negative, natural = self
        if not negative:
            return [natural] if natural else []
        if signed:
            return [negative, natural] if natural else [negative]
        high = (negative[0] + (1 << width), negative[1] + (1 << width))
        return [natural, high] if natural else [high]

    def __contains__(self, number: object) -> bool:
        """Whether it has these bits, given as a signed or as an unsigned number."""
        spans = (*self.spans(), *self.spans(signed=False))
        return isinstance(number, int) and any(low <= number <= high for low, high in spans)

    @lru_cache(maxsize=MOST_CACHED)  # noqa: B019 - a range is a small value
    def __str__(self) -> str:
        if self.is_empty:
            return "nothing"
        if self == Range.full(self.width):
            return "anything"
        if self.width == 1:
            return "true" if self.negative else "false"
        spans = self.spans()
        if len(spans) == 2 and spans[0][1] + 1 == spans[1][0]:
            spans = [(spans[0][0], spans[1][1])]
        return " or ".join([self._show(*span) for span in spans])

    def _show(self, low: int, high: int) -> str:
        half = 1 << self.width - 1
        names = {-half: "min", -half + 1: "min+1", half - 2: "max-1", half - 1: "max"} if self.width > 16 else {}
        return f"{names.get(low, low)}" if low == high else f"[{names.get(low, low)}, {names.get(high, high)}]"


def width_of(node: Value | Slot) -> int:
    """The bits of an integer or an index; 0 for a type that has no range."""
    if (text := node.type.text) == "index":
        return (node.op if isinstance(node, Slot) else node.home).index_width
    return _width(text)


@lru_cache(maxsize=256)
def _width(text: str) -> int:
    width = int(match[1]) if (match := re.fullmatch(r"[su]?i(\d+)", text)) else 0
    return width if width <= _WIDEST else 0


def _hull(a: Interval | None, b: Interval | None) -> Interval | None:
    return (min(a[0], b[0]), max(a[1], b[1])) if a and b else a or b


def within(value: Range, allowed: Iterable[Interval], *, signed: bool = True) -> Range:
    """The part of `value` that lies in one of the `allowed` spans."""
    spans = value.spans(signed=signed)
    return Range.of(value.width, *[(max(a[0], b[0]), min(a[1], b[1])) for a in allowed for b in spans])


def widen(old: Range, new: Range, stops: Sequence[int] = ()) -> Range:
    """Move each bound that has moved on to the next of `stops`, or to the end of its half."""
    half = 1 << new.width - 1
    # Stopping one short of an end lets a counter that is tested after its step settle before it wraps.
    ends = (*stops, -half, -half + 1, -1, 0, 1, half - 2, half - 1)
    ends = tuple(end for end in ends if -half <= end < half)

    def stretch(before: Interval | None, after: Interval | None) -> Interval | None:
        if not before or not after:
            return after
        low = max(end for end in ends if end <= after[0]) if after[0] < before[0] else after[0]
        high = min(end for end in ends if end >= after[1]) if after[1] > before[1] else after[1]
        return low, high

    return Range(new.width, stretch(old.negative, new.negative), stretch(old.natural, new.natural))


class Ranges(Lattice[Range]):
    """The lattice of ranges of one width. Its two ends have no width, so that all widths can share them."""

    best = Range(0)
    worst = Range(0, (-1, -1), (0, 0))
    patience = 3

    def join(self, a: Range, b: Range, /) -> Range:
        if a is self.best or a.is_empty or b is self.worst:
            return b if b.negative or b.natural else self.best
        if a is b or b.is_empty or a is self.worst:
            return a
        return Range(a.width, _hull(a.negative, b.negative), _hull(a.natural, b.natural))

    def widen(self, old: Range, new: Range, /) -> Range:
        return widen(old, new) if new.width else new

    def show(self, value: Range, /) -> str:
        return "anything" if value == self.worst else str(value)
