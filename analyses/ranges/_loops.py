"""The bounds of counted loops, whichever way each op spells them."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import islice
from typing import NamedTuple

from analyses.ranges import _affine
from analyses.ranges._arithmetic import BINARY
from analyses.ranges._range import INDEX_WIDTH, Range
from dfx.ir import Op, Value

_DYNAMIC = -(1 << 63)


class Counter(NamedTuple):
    """One induction variable. It runs from `lower` up to but not including `upper`, and does not wrap around."""

    lower: Range
    upper: Range
    step: Range
    signed: bool = True

    @property
    def values(self) -> Range:
        lower, upper = self.lower.spans(signed=self.signed), self.upper.spans(signed=self.signed)
        if not lower or not upper:
            return Range(self.lower.width)
        first, last, step = lower[0][0], upper[-1][1] - 1, self.step.constant
        if first == lower[-1][1] and step is not None and step > 0:
            last -= (last - first) % step
        return Range.of(self.lower.width, (first, last))

    @property
    def starts(self) -> bool:
        """Whether it certainly takes a first value."""
        lower, upper = self.lower.spans(signed=self.signed), self.upper.spans(signed=self.signed)
        return bool(lower and upper) and lower[-1][1] < upper[0][0]


class Bounds(NamedTuple):
    """The operands that bound a loop, and its counters given their ranges. They are its body's first arguments."""

    operands: Sequence[Value]
    dimensions: int
    counters: Callable[[Sequence[Range]], list[Counter]]


def bounds_of(loop: Op) -> Bounds | None:
    read = _READERS.get(loop.name)
    return read(loop) if read else None


def _for(loop: Op) -> Bounds:
    signed = not loop.attribute("unsignedCmp")
    return Bounds(loop.operands[:3], 1, lambda ranges: [Counter(ranges[0], ranges[1], ranges[2], signed)])


def _parallel(loop: Op) -> Bounds:
    count = len(loop.segment(0))
    return Bounds(loop.operands[: 3 * count], count, lambda ranges: _columns(ranges, count))


def _forall(loop: Op) -> Bounds:
    static = [number for part in ("LowerBound", "UpperBound", "Step") for number in loop.attribute(f"static{part}")]

    def counters(ranges: Sequence[Range]) -> list[Counter]:
        dynamic = iter(ranges)
        return _columns([next(dynamic) if n == _DYNAMIC else _constant(n) for n in static], len(static) // 3)

    return Bounds(loop.operands[: static.count(_DYNAMIC)], len(static) // 3, counters)


def _affine_for(loop: Op) -> Bounds:
    lower, upper = (str(loop.attribute(f"{side}BoundMap")) for side in ("lower", "upper"))
    split, step = len(loop.segment(0)), _constant(loop.attribute("step"))

    def counters(ranges: Sequence[Range]) -> list[Counter]:
        return [_between(_affine.evaluate(lower, ranges[:split]), _affine.evaluate(upper, ranges[split:]), step)]

    return Bounds(loop.operands[: loop.segment(1).stop], 1, counters)


def _affine_parallel(loop: Op) -> Bounds:
    lower, upper = (str(loop.attribute(f"{side}BoundsMap")) for side in ("lower", "upper"))
    split, steps = _affine.operand_count(lower), loop.attribute("steps")

    def groups(side: str, results: list[Range]) -> list[list[Range]]:
        listed = str(loop.attribute(f"{side}BoundsGroups")).partition(":")[0]
        sizes, rest = [int(size) for size in re.findall(r"\d+", listed)], iter(results)
        return [list(islice(rest, sizes[number % len(sizes)])) for number in range(len(steps))]  # a splat lists one

    def counters(ranges: Sequence[Range]) -> list[Counter]:
        lowers = groups("lower", _affine.evaluate(lower, ranges[:split]))
        uppers = groups("upper", _affine.evaluate(upper, ranges[split:]))
        return list(map(_between, lowers, uppers, map(_constant, steps)))

    return Bounds(loop.operands, len(steps), counters)


def _between(lower: list[Range], upper: list[Range], step: Range) -> Counter:
    anything = [Range.full(INDEX_WIDTH)]
    return Counter(reduce(BINARY["maxsi"], lower or anything), reduce(BINARY["minsi"], upper or anything), step)


def _columns(ranges: Sequence[Range], count: int) -> list[Counter]:
    return [Counter(ranges[number], ranges[count + number], ranges[2 * count + number]) for number in range(count)]


def _constant(number: int) -> Range:
    return Range.of(INDEX_WIDTH, (number, number))


_READERS = {
    "scf.for": _for,
    "scf.parallel": _parallel,
    "scf.forall": _forall,
    "affine.for": _affine_for,
    "affine.parallel": _affine_parallel,
}
