"""The ways in which a memref or pointer can be a view of another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from dfx.dialects._expressions import Expression
from dfx.ir import Op, Value


@dataclass(frozen=True, slots=True)
class Whole:
    """The same elements as `source`, at the same indices."""

    source: Value


@dataclass(frozen=True, slots=True)
class Offset:
    """It starts `bytes` after `source` does, and has the layout that its own type gives."""

    source: Value
    bytes: Expression = 0
    from_base: bool = False
    """Count from the pointer in the descriptor of `source`, and not from its first element."""


@dataclass(frozen=True, slots=True)
class Slice:
    """It starts at the indices `offsets` of `source`, and each of its axes runs along one of the source's."""

    source: Value
    offsets: Sequence[Expression]
    axes: Sequence[tuple[int, Expression | None, Expression]]
    """For each axis: the source's axis, the size (None for the source's), and the step along it."""


@dataclass(frozen=True, slots=True)
class Collapse:
    """Each of its axes runs through a group of adjoining axes of `source`."""

    source: Value
    groups: Sequence[Sequence[int]]


@dataclass(frozen=True, slots=True)
class Strided:
    """A new layout, in elements, over the pointer in the descriptor of `source`."""

    source: Value
    offset: Expression
    sizes: Sequence[Expression]
    strides: Sequence[Expression]


View = Whole | Offset | Slice | Collapse | Strided


def unchanged(op: Op, result: Value) -> View:
    return Whole(op.operand(result.index))
