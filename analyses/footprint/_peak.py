"""The step at which a call holds most, and whose bytes those are."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from analyses.footprint._amounts import amount, guess, source_of
from analyses.footprint._held import HeldAllocation, Path
from analyses.footprint._records import Share, TimelineBuffer
from analyses.footprint._timeline import Placed, Timeline, on_devices, site_of, total
from analyses.formulas import Formula


class _Part(NamedTuple):
    buffer: TimelineBuffer
    size: Formula
    is_in_use: bool


def peak_of(timeline: Timeline) -> tuple[int | None, tuple[Share, ...]]:
    """Of the steps at which most is allocated, the one that has most of it in use."""
    if not timeline.highs:
        return None, ()
    sizes = [guess(total(on_devices(path))) for path, _ in timeline.highs]
    most = max(sizes)
    highest = (high for high, size in zip(timeline.highs, sizes, strict=True) if size == most)
    candidates = ((path, step) for path, start in highest for step in _region_from(timeline, start))
    path, step = max(candidates, key=lambda each: guess(timeline.in_use[each[1]]))
    parts = [part for held in on_devices(path) for part in _parts(timeline, held, path, step)]
    parts.sort(key=lambda part: (not part.is_in_use, -guess(part.size), part.buffer.op.index))
    shares = tuple(Share(buffer=buffer, size=amount(size), is_in_use=is_in_use) for buffer, size, is_in_use in parts)
    return step if step < len(timeline.moments) else None, shares


def _region_from(timeline: Timeline, step: int) -> Iterator[int]:
    moments = timeline.moments
    yield step
    while step + 1 < len(moments) and moments[step + 1].region is moments[step].region:
        yield (step := step + 1)


def _parts(timeline: Timeline, held: HeldAllocation, path: Path, step: int) -> Iterator[_Part]:
    """Each byte of an allocation goes to the tensor that uses it at `step`, or else to the one nearest in time."""
    site = site_of(held, path)

    def distance(each: Placed) -> tuple[bool, int, int]:
        return each.site != site, max(each.buffer.first - step, step - each.buffer.last, 0), -guess(each.tensor.size)

    own = sorted((each for each in timeline.placed if each.site[:2] == site[:2]), key=distance)
    free, rest = [(0, guess(held.size))], held.size
    for buffer, tensor, _ in own:
        taken = sum(max(min(end, tensor.end) - max(start, tensor.start), 0) for start, end in free)
        sides = (side for a, b in free for side in ((a, min(b, tensor.start)), (max(a, tensor.end), b)))
        free, is_in_use = [(start, end) for start, end in sides if start < end], buffer.first <= step <= buffer.last
        # Where the layout is dynamic, only a whole tensor has a size that can be named.
        if taken and (held.size.number is not None or (is_in_use and taken == guess(tensor.size))):
            size = tensor.size if held.size.number is None else Formula(taken)
            rest -= size
            yield _Part(buffer, size, is_in_use)
    if rest != Formula():
        op, device = held.site, held.place
        unused = TimelineBuffer(
            size=amount(rest), shape=None, op=op, source=source_of(op), device=device, first=step, last=step
        )
        yield _Part(own[0].buffer if own else unused, rest, False)
