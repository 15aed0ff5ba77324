"""Numbers for the dimensions that `--shape` leaves open, since a size that is a formula cannot be drawn."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from io import BytesIO
from typing import NamedTuple

from analyses.footprint import Amount, Argument, Footprint, footprints
from analyses.formulas import TYPICAL_DIMENSION
from dfx._facts import Facts
from dfx.dialects import Dialect
from dfx.ir import Op, Program, parse
from rewrites._stream.settings import bind_shapes

Shapes = Mapping[int, Sequence[int]]
_LARGER, _SMALLER = (128, 1024, 8192, 131072), (16, 8, 4, 2, 1)


class StandIn(NamedTuple):
    dimension: int
    shapes: Shapes
    """Of the arguments that it completes."""
    footprint: Footprint
    original: Callable[[Op], Op | None]
    """From an op of `footprint`, which is about a copy of the program, to the op of the program itself."""


def given_shape(argument: Argument, shapes: Shapes) -> Sequence[int] | None:
    """What `--shape` says of an argument. It may be meant for the argument of that index in another function."""
    declared, shape = dimensions_of(argument), shapes.get(argument.index)
    if shape is None or len(shape) != len(declared):
        return None
    return shape if all(a in (None, b) for a, b in zip(declared, shape, strict=True)) else None


def dimensions_of(argument: Argument) -> list[int | None]:
    """None stands for a dynamic one."""
    found: list[int | None] = []
    for each in (argument.shape or "").split("x"):
        if each != "?" and not each.isdigit():  # the element type, which may have an x of its own
            break
        found.append(None if each == "?" else int(each))
    return found


def has_negative_size(footprint: Footprint) -> bool:
    """As when a slice starts beyond the end of its tensor. No real call has such shapes."""
    return any((each.number or 0) < 0 for each in _amounts(footprint))


def has_formula(footprint: Footprint) -> bool:
    return any(each.formula for each in _amounts(footprint))


def _amounts(footprint: Footprint) -> Iterator[Amount]:
    yield from (footprint.peak, footprint.copied)
    yield from (each.size for each in footprint.allocations)
    yield from (each.size for each in footprint.buffers)
    yield from (amount for each in footprint.copies for amount in (each.size, each.times))


class StandIns:
    """Binds dimensions in copies of a scheduled program, so that the IR on the page keeps its own."""

    def __init__(self, program: Program, given: Shapes, dialects: Sequence[Dialect]) -> None:
        self._program, self._given, self._dialects = program, given, dialects
        self._bound: dict[str, tuple[list[Footprint], dict[Op, Op]]] = {}

    def of(self, footprint: Footprint) -> StandIn | None:
        """With the first value at which no size is negative, something is allocated, and the declared bounds hold."""

        def is_too_small(found: Footprint) -> bool:
            return has_negative_size(found) or (found.peak.number == 0 and footprint.peak.number is None)

        def is_too_large(found: Footprint) -> bool:
            return footprint.peak.most is not None and (found.peak.number or 0) > footprint.peak.most

        typical = self._with(footprint, TYPICAL_DIMENSION)
        if typical is None or not (is_too_small(typical.footprint) or is_too_large(typical.footprint)):
            return typical
        for dimension in _SMALLER if is_too_large(typical.footprint) else (*_LARGER, *_SMALLER):
            other = self._with(footprint, dimension)
            if other and not is_too_small(other.footprint) and not is_too_large(other.footprint):
                return other
        return None

    def _with(self, footprint: Footprint, dimension: int) -> StandIn | None:
        shapes = {
            each.index: [dimension if size is None else size for size in dimensions_of(each)]
            for each in footprint.arguments
            if None in dimensions_of(each) and given_shape(each, self._given) is None
        }
        if not shapes:
            return None
        if (key := str(shapes)) not in self._bound:
            self._bound[key] = self._bind(shapes)
        bound, originals = self._bound[key]
        own = next(each for each in bound if each.function == footprint.function)
        return StandIn(dimension, shapes, own, originals.get)

    def _bind(self, shapes: Shapes) -> tuple[list[Footprint], dict[Op, Op]]:
        self._program._document.write(file := BytesIO(), bytecode=True)
        copy = parse(file.getvalue(), self._program.name, allow_unregistered=True)
        bind_shapes(copy, Facts(copy, dialects=self._dialects), shapes=shapes)
        bound = footprints(Facts(copy, dialects=self._dialects).with_executables())
        # Binding only adds constants.
        ours, theirs = ([op for op in each.ops() if op.name != "arith.constant"] for each in (copy, self._program))
        return bound, dict(zip(ours, theirs, strict=True))
