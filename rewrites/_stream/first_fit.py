"""Placing slices so that those in use at the same time do not overlap: first fit, tried in several orders."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from analyses.commands import Piece

_RETRIES = 24
_MOST_MISSES = 64
"""A space counts as full once this many slices in a row have found no room in it."""
_EFFORT = 3_000_000
"""How many pairs of slices one layout may compare beyond its first try."""


class Space(NamedTuple):
    """A buffer that is there anyway, and whose bytes are free when they are not `used`."""

    size: int
    used: Sequence[Piece]
    end: int
    """The position after the last."""


class Layout(NamedTuple):
    size: int
    """Of the slab."""
    places: dict[int, tuple[int | None, int]]
    """For each slice, the number of its space or None for the slab, and its offset."""


def lay_out(slices: Sequence[Sequence[Piece]], spaces: Sequence[Space], alignment: int, bound: int) -> Layout:
    """The smallest layout found. None can be below `bound`."""
    best: Layout | None = None
    tries = 1 + _EFFORT // (len(slices) ** 2 + 1)
    for layout in _attempts(slices, spaces, alignment):
        best = layout if best is None or layout.size < best.size else best
        if best.size <= bound or (tries := tries - 1) < -2:
            break
    assert best
    return best


def _attempts(slices: Sequence[Sequence[Piece]], spaces: Sequence[Space], alignment: int) -> Iterator[Layout]:
    sizes = [max(piece.end for piece in each) for each in slices]
    firsts = [min(piece.first for piece in each) for each in slices]
    lengths = [max(piece.last for piece in each) - first + 1 for each, first in zip(slices, firsts, strict=True)]
    keys: list[Callable[[int], object]] = [
        lambda n: (-sizes[n], firsts[n]),
        lambda n: -sizes[n] * lengths[n],
        lambda n: (firsts[n], -sizes[n]),
        lambda n: (-lengths[n], -sizes[n]),
        lambda n: (-firsts[n] - lengths[n], -sizes[n]),
    ]
    orders = [sorted(range(len(slices)), key=key) for key in keys]  # type: ignore[arg-type]
    for _ in range(_RETRIES):
        for order in orders:
            yield (layout := _first_fit(order, slices, spaces, alignment))
            # The slice that ends highest gets an earlier choice next time.
            highest = max(order, key=lambda n: (layout.places[n][0] is None, layout.places[n][1] + sizes[n]))
            order.remove(highest)
            order.insert(0, highest)


def _first_fit(
    order: Sequence[int], slices: Sequence[Sequence[Piece]], spaces: Sequence[Space], alignment: int
) -> Layout:
    used: dict[int | None, list[Piece]] = {number: list(space.used) for number, space in enumerate(spaces)}
    used[None] = []
    windows = [_free_window(space) for space in spaces]
    chances = {n: _MOST_MISSES for n in sorted(range(len(spaces)), key=lambda n: spaces[n].size) if windows[n]}
    places, top = {}, 0
    for number in order:
        own = slices[number]
        size, first, last = (
            max(each.end for each in own),
            min(each.first for each in own),
            max(each.last for each in own),
        )
        fitting = [n for n in chances if first in windows[n] and last in windows[n] and spaces[n].size >= size]
        for space in (*fitting, None):
            offset = _lowest_offset(own, used[space], alignment)
            if space is None or offset + size <= spaces[space].size:
                break
            chances[space] -= 1
            if not chances[space]:
                del chances[space]
        if space is None:
            top = max(top, offset + size)
        else:
            chances[space] = _MOST_MISSES
        places[number] = space, offset
        used[space] += [Piece(piece.start + offset, piece.end + offset, piece.first, piece.last) for piece in own]
    return Layout(-(-top // alignment) * alignment, places)


def _free_window(space: Space) -> range:
    """The positions outside which none of its bytes are free."""
    first, last = 0, space.end - 1
    for piece in sorted(piece for piece in space.used if piece.end - piece.start == space.size):
        first = max(first, piece.last + 1) if piece.first <= first else first
        last = min(last, piece.first - 1) if piece.last >= last else last
    return range(first, last + 1)


def _lowest_offset(own: Sequence[Piece], used: Sequence[Piece], alignment: int) -> int:
    forbidden = sorted(
        (other_start - end, other_end - start)
        for start, end, first, last in own
        for other_start, other_end, other_first, other_last in used
        if other_first <= last and first <= other_last
    )
    offset = 0
    for low, high in forbidden:
        if offset <= low:
            break
        offset = max(offset, -(-high // alignment) * alignment)
    return offset
