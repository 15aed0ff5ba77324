"""An independent check of a layout. It knows nothing of lifetimes: it runs the region, and labels bytes by their owner.

A byte is lost when another buffer writes its place. No command may read a lost byte, and none may be lost at the end if
its buffer is needed afterwards. Dynamic sizes are tried at several values. This holds for the commands one after the
other; waves are formed later from the places themselves, and `order_overwrites` orders the regions.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from analyses.commands import BufferKind, CommandRegion, RegionBuffer, Touch
from analyses.formulas import Formula

_SAMPLES = ((1, 0), (3, 4), (64, 1), (5003, 8))
"""The value of the first variable, and the step to each further one."""
_Span = tuple[int, int]


class _Owned(NamedTuple):
    start: int
    end: int
    owner: RegionBuffer


class Placement(NamedTuple):
    allocation: Any
    """None is the slab."""
    offset: Formula


def first_clash(
    region: CommandRegion,
    places: Mapping[RegionBuffer, Placement],
    sizes: Mapping[Hashable, Formula],
    rounded: Mapping[Formula, Formula],
    greatest: Mapping[Formula, Sequence[Formula]],
    alignment: int,
) -> str | None:
    """What is wrong, if anything.

    The variables in `rounded` stand for a size rounded up to `alignment`, and those in `greatest` for a maximum.
    """
    variables = list({variable: None for buffer in region.buffers for variable in buffer.size.variables})
    for first, step in _SAMPLES if variables else _SAMPLES[:1]:
        known = {variable: Formula(first + step * number) for number, variable in enumerate(variables)}
        if any(buffer.size.substitute(known).constant < 0 for buffer in region.buffers):
            continue  # no call has such dimensions
        for name, size in rounded.items():
            known[name.variables.pop()] = Formula(-(-size.substitute(known).constant // alignment) * alignment)
        for name, choices in greatest.items():
            known[name.variables.pop()] = Formula(max(each.substitute(known).constant for each in choices))
        if clash := _run(region, places, sizes, known):
            return clash
    return None


def _run(
    region: CommandRegion,
    places: Mapping[RegionBuffer, Placement],
    sizes: Mapping[Hashable, Formula],
    known: Mapping[object, Formula],
) -> str | None:
    def span(buffer: RegionBuffer, touch: Touch | None = None) -> _Span:
        base = places[buffer].offset.substitute(known).constant
        if touch and _is_static(touch):
            return base + touch.start.constant, base + touch.start.constant + touch.length.constant
        return base, base + max(buffer.size.substitute(known).constant, 0)

    owners: dict[Hashable, list[_Owned]] = {allocation: [] for allocation in sizes}
    lost: dict[RegionBuffer, list[_Span]] = {buffer: [] for buffer in places}

    def claim(buffer: RegionBuffer, bytes: _Span) -> None:
        """Label these bytes. Whoever had them loses them."""
        labels, (start, end) = owners[places[buffer].allocation], bytes
        met = slice(
            bisect_right(labels, start, key=attrgetter("end")), bisect_left(labels, end, key=attrgetter("start"))
        )
        rest = [_Owned(start, end, buffer)]
        for label in labels[met]:
            if label.owner is not buffer:
                lost[label.owner] += _common([label[:2]], bytes)
            rest += (_Owned(*part, label.owner) for part in _without([label[:2]], bytes))
        labels[met] = sorted(rest, key=attrgetter("start"))

    for buffer in places:
        if buffer.kind is BufferKind.GIVEN and span(buffer)[0] < span(buffer)[1]:
            claim(buffer, span(buffer))
    for command in region.commands:
        spans = [(touch, span(touch.buffer, touch)) for touch in command.touches if touch.buffer in places]
        for touch, (start, end) in spans:
            if start < end > sizes[places[touch.buffer].allocation].substitute(known).constant:
                return f"{command.op.name} reaches past the end of its allocation"
            if touch.writes and start < end:
                claim(touch.buffer, (start, end))
        for touch, bytes in spans:
            buffer, allocation = touch.buffer, places[touch.buffer].allocation
            rivals = [
                theirs
                for each, theirs in spans
                if each.buffer is not buffer and places[each.buffer].allocation is allocation
            ]
            if (touch.writes and _common(rivals, bytes)) or (touch.reads and _common(lost[buffer], bytes)):
                return f"{command.op.name} uses bytes that another buffer overwrites"
            if not touch.reads and (_is_static(touch) or touch.length == buffer.size):
                lost[buffer] = _without(lost[buffer], bytes)
    if any(lost[buffer] for buffer in places if buffer.is_needed_afterwards):
        return "a buffer that is needed after the region is overwritten"
    return None


def _is_static(touch: Touch) -> bool:
    return None not in (touch.start.number, touch.length.number, touch.buffer.size.number)


def _common(spans: list[_Span], other: _Span) -> list[_Span]:
    return [(low, high) for start, end in spans if (low := max(start, other[0])) < (high := min(end, other[1]))]


def _without(spans: list[_Span], other: _Span) -> list[_Span]:
    parts = (part for start, end in spans for part in ((start, min(end, other[0])), (max(start, other[1]), end)))
    return [(start, end) for start, end in parts if start < end]
