"""Placing slices so that those in use at the same time do not overlap: first fit, tried in several orders."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from analyses.commands import Piece

_RETRIES = 24
_EFFORT = 3_000_000
"""How many pairs of slices one layout may compare beyond its first try."""


class Space(NamedTuple):
    """A buffer that is there anyway, and whose bytes are free when they are not `used`."""

    size: int
    used: Sequence[Piece]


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
    by_size = sorted(range(len(spaces)), key=lambda number: spaces[number].size)
    places, top = {}, 0
    for number in order:
        own = slices[number]
        size = max(piece.end for piece in own)
        for space in (*(each for each in by_size if spaces[each].size >= size), None):
            offset = _lowest_offset(own, used[space], alignment)
            if space is None or offset + size <= spaces[space].size:
                break
        places[number] = space, offset
        used[space] += [Piece(piece.start + offset, piece.end + offset, piece.first, piece.last) for piece in own]
        top = max(top, offset + size) if space is None else top
    return Layout(-(-top // alignment) * alignment, places)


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
