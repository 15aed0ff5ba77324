"""Which bytes of a buffer are in use at which commands."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import NamedTuple

from analyses._commands._region import Buffer, BufferKind, Touch
from analyses.formulas import TYPICAL_DIMENSION, Formula


class Piece(NamedTuple):
    """A range of a buffer that is in use from one position through another. -1 is before the region."""

    start: int
    end: int
    first: int
    last: int


def weight(size: Formula) -> int:
    """Its value, or a guess."""
    return sum(factor * TYPICAL_DIMENSION ** len(variables) for factor, variables in size.terms)


def pieces(buffer: Buffer, end: int) -> list[Piece]:
    """`end` is the position after the last. A buffer of dynamic size is not divided, and its pieces have its weight."""
    size = weight(buffer.size)
    touches = sorted(buffer.touches, key=lambda touch: (touch.command.position, not touch.reads))
    ranges = [_range(touch) for touch in touches]
    cuts = sorted({0, size}.union(*filter(None, ranges)))
    lives: list[list[list[int]]] = [[] for _ in cuts[1:]]
    if buffer.kind is BufferKind.GIVEN:
        lives = [[[-1, -1]] for _ in lives]
    for touch, bounds in zip(touches, ranges, strict=True):
        position = touch.command.position
        replaces = not touch.reads and (bounds is not None or touch.is_whole)
        low, high = (bisect_left(cuts, bound) for bound in bounds or (0, size))
        for intervals in lives[low:high]:
            if not intervals or (replaces and intervals[-1][1] < position):
                intervals.append([position, position])
            intervals[-1][1] = position
    if buffer.is_needed_afterwards:
        for intervals in filter(None, lives):
            intervals[-1][1] = end
    found: list[Piece] = []
    latest: dict[tuple[int, int], int] = {}
    for (start, stop), intervals in zip(pairwise(cuts), lives, strict=True):
        for first, last in intervals:
            if (index := latest.get((first, last))) is not None and found[index].end == start:
                found[index] = found[index]._replace(end=stop)
            else:
                latest[first, last] = len(found)
                found.append(Piece(start, stop, first, last))
    return found


def _range(touch: Touch) -> tuple[int, int] | None:
    start, length, size = touch.start.number, touch.length.number, touch.buffer.size.number
    if start is None or length is None or size is None or not 0 <= start <= start + length <= size:
        return None
    return start, start + length


def live_bytes(used: Iterable[Piece], end: int) -> list[int]:
    """The bytes in use at each position before `end`."""
    changes = [0] * (end + 2)
    for piece in used:
        changes[max(piece.first, 0)] += piece.end - piece.start
        changes[piece.last + 1] -= piece.end - piece.start
    return list(accumulate(changes[:end]))
