"""An independent check of a layout. It knows nothing of lifetimes: it runs the region, and labels bytes by their owner.

A byte is lost when another buffer writes its place. No command may read a lost byte, and none may be lost at the end if
its buffer is needed afterwards. Dynamic sizes are tried at several values. This holds for the commands one after the
other; waves are formed later from the places themselves, and `order_overwrites` orders the regions.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from analyses.commands import BufferKind, CommandRegion, RegionBuffer, Touch
from analyses.formulas import Formula

_SAMPLES = ((1, 0), (3, 4), (64, 1))
"""The value of the first variable, and the step to each further one."""
_Span = tuple[int, int]


class Placement(NamedTuple):
    allocation: Any
    """None is the slab."""
    offset: Formula


def first_clash(
    region: CommandRegion,
    places: Mapping[RegionBuffer, Placement],
    sizes: Mapping[Hashable, Formula],
    rounded: Mapping[Formula, Formula],
    alignment: int,
) -> str | None:
    """What is wrong, if anything. `rounded` gives the variables that stand for a size rounded up to `alignment`."""
    variables = list({variable: None for buffer in region.buffers for variable in buffer.size.variables})
    for first, step in _SAMPLES if variables else _SAMPLES[:1]:
        known = {variable: Formula(first + step * number) for number, variable in enumerate(variables)}
        for name, size in rounded.items():
            known[name.variables.pop()] = Formula(-(-size.substitute(known).constant // alignment) * alignment)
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

    held: dict[Hashable, dict[RegionBuffer, list[_Span]]] = {allocation: {} for allocation in sizes}
    lost: dict[RegionBuffer, list[_Span]] = {buffer: [] for buffer in places}
    for buffer, place in places.items():
        if buffer.kind is BufferKind.GIVEN:
            held[place.allocation][buffer] = [span(buffer)]
    for command in region.commands:
        spans = [(touch, span(touch.buffer, touch)) for touch in command.touches if touch.buffer in places]
        for touch, bytes in spans:
            buffer, allocation = touch.buffer, places[touch.buffer].allocation
            if bytes[0] < bytes[1] > sizes[allocation].substitute(known).constant:
                return f"{command.op.name} reaches past the end of its allocation"
            for other in [each for each in held[allocation] if each is not buffer and touch.writes]:
                lost[other] += _common(held[allocation][other], bytes)
                held[allocation][other] = _without(held[allocation][other], bytes)
                if not held[allocation][other]:
                    del held[allocation][other]
        for touch, bytes in spans:
            replaces = not touch.reads and (_is_static(touch) or touch.length == touch.buffer.size)
            rivals = [
                theirs
                for each, theirs in spans
                if each.buffer is not touch.buffer
                and touch.writes
                and places[each.buffer].allocation is places[touch.buffer].allocation
            ]
            if _common(rivals, bytes) or (touch.reads and _common(lost[touch.buffer], bytes)):
                return f"{command.op.name} uses bytes that another buffer overwrites"
            if replaces:
                lost[touch.buffer] = _without(lost[touch.buffer], bytes)
            if touch.writes:
                own = held[places[touch.buffer].allocation]
                own[touch.buffer] = [*_without(own.get(touch.buffer, []), bytes), bytes]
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
