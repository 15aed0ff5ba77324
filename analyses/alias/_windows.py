"""The bytes that a value covers within its memory, and whether two such windows overlap."""

from __future__ import annotations

import enum
import math
from collections import Counter
from typing import NamedTuple

from analyses.formulas import Formula
from dfx.ir import Type

Term = int | Formula
"""An offset, a size or a stride. A variable is an index value, a Type for its width, or a part of a descriptor."""

_UNBOUNDED = 1 << 62
_MOST_STEPS = 2000


def plain(term: Term) -> Term:
    """`term`, as an int if it has no variables. Windows hold numbers in that form."""
    return term if isinstance(term, int) or term.number is None else term.number


def is_fixed(term: Term) -> bool:
    """Whether `term` is the same number wherever and whenever it is read."""
    return isinstance(term, int) or all(isinstance(name, Type) for _, names in term.terms for name in names)


def _in_units(term: Term, unit: Term) -> int | None:
    """`term / unit`, where `unit` is 1 or one variable, if that is a number."""
    if isinstance(term := plain(term), int):
        return term if term == 0 or unit == 1 else None
    count, _ = term.terms[0]
    return count if unit * count == term else None


def _shown(*terms: Term) -> str:
    return ", ".join(str(term) if isinstance(term, int) else "?" for term in terms)


class Alias(enum.StrEnum):
    NO = "no"
    """No byte is in both."""
    MAY = "may"
    PARTIAL = "partial"
    """Some byte is in both, and some byte is in only one."""
    MUST = "must"
    """The same bytes, in whatever order; for pointers, the same address."""


class Window(NamedTuple):
    """The bytes that a value covers. Sizes count elements, and all else bytes. A Formula is a dynamic number."""

    origin: Term
    """Where the descriptor's own pointer is, from which `reinterpret_cast` counts."""
    start: Term
    sizes: tuple[Term, ...] = ()
    strides: tuple[Term, ...] = ()
    width: Term | None = None
    """The width of an element; None for a bare pointer, which has no extent."""

    @property
    def is_fixed(self) -> bool:
        """Whether its place does not depend on any value."""
        return all(map(is_fixed, (self.origin, self.start, *self.strides)))

    def __str__(self) -> str:
        if self.width is None:
            return f"at byte {_shown(self.start)}"
        return f"at byte {_shown(self.start)}, sizes [{_shown(*self.sizes)}], byte strides [{_shown(*self.strides)}]"


_Axes = list[tuple[Term, Term]]
"""Strides with their sizes."""


def compare(a: Window | None, b: Window | None) -> Alias:
    """How two windows on the same memory overlap. None is an unknown window."""
    if a is None or b is None:
        return Alias.MAY
    if a is b:
        return Alias.MUST
    if a.width is None or b.width is None:
        return Alias.MUST if a.width is b.width and a.start == b.start else Alias.MAY
    (first, first_axes), (second, second_axes) = _normal_form(a, a.width), _normal_form(b, b.width)
    if first == second and Counter(first_axes) == Counter(second_axes):
        return Alias.MUST
    if 0 in a.sizes or 0 in b.sizes:
        return Alias.NO
    # Elements whose width the target decides are compared in whole elements.
    unit = a.width if a.width == b.width and not isinstance(a.width, int) else 1
    distance = _in_units(second - first, unit)
    left, right = _numbers(a, unit), _numbers(b, unit)
    if distance is None or left is None or right is None:
        return Alias.MAY
    meet = _solvable([*left, *((-stride, size) for stride, size in right)], _in_units(b.start - a.start, unit))
    if meet is False:
        return Alias.NO
    if meet and all(size < _UNBOUNDED for _, size in (*left, *right)):
        # Only a window that covers no byte twice has one normal form.
        differ = distance != 0 or _span(left) != _span(right) or (_is_nested(left) and _is_nested(right))
        return Alias.PARTIAL if differ else Alias.MAY
    return Alias.MAY


def may_overlap(a: Window | None, b: Window | None) -> bool:
    return compare(a, b) is not Alias.NO


def is_inside(inner: Window | None, outer: Window) -> bool:
    """Whether every byte of `inner` is surely one of `outer`."""
    if inner is None or inner.width is None or outer.width is None or 0 in outer.sizes:
        return False
    if compare(inner, outer) is Alias.MUST:
        return True
    small, large = _numbers(inner, 1), _numbers(outer, 1)
    (start, _), (outer_start, outer_axes) = _normal_form(inner, inner.width), _normal_form(outer, outer.width)
    gap = plain(start - outer_start)
    if small is None or large is None or not isinstance(gap, int) or not all(isinstance(n, int) for n in outer.sizes):
        return False
    is_dense = len(outer_axes) == 1 and outer_axes[0][0] == 1
    return is_dense and gap >= 0 and gap + _span(small) <= _span(large)


def in_same_order(a: Window | None, b: Window | None) -> bool:
    """Whether equal indices name equal addresses."""
    if a is None or b is None or (a.start, a.sizes, a.width) != (b.start, b.sizes, b.width):
        return False
    return all(size == 1 or first == second for size, first, second in zip(a.sizes, a.strides, b.strides, strict=True))


def _normal_form(window: Window, width: Term) -> tuple[Term, _Axes]:
    """The lowest address and the fewest axes that give the same bytes."""
    start, axes = window.start, []
    for stride, size in ((1, width), *zip(window.strides, window.sizes, strict=True)):
        if isinstance(stride, int) and stride < 0:
            start, stride = start + stride * (size - 1), -stride
        if size != 1 and not (stride == 0 and isinstance(size, int) and size > 0):
            axes.append((stride, size))
    while pair := _adjoining(axes):
        inner, outer = pair
        axes[inner] = (axes[inner][0], plain(axes[inner][1] * axes[outer][1]))
        del axes[outer]
    return start, axes


def _adjoining(axes: _Axes) -> tuple[int, int] | None:
    for inner, (stride, size) in enumerate(axes):
        for outer, (next_stride, _) in enumerate(axes):
            if inner != outer and stride * size == next_stride:
                return inner, outer
    return None


def _numbers(window: Window, unit: Term) -> list[tuple[int, int]] | None:
    """The axes as plain numbers, the element's own included. A dynamic size becomes a huge one."""
    width = None if window.width is None else _in_units(window.width, unit)
    if width is None:
        return None
    axes = [(1, width)]
    for stride, size in zip(window.strides, window.sizes, strict=True):
        if size != 1:
            if (step := _in_units(stride, unit)) is None:
                return None
            axes.append((step, size if isinstance(size, int) and size > 0 else _UNBOUNDED))
    return axes


def _span(axes: list[tuple[int, int]]) -> int:
    return sum(abs(stride) * (size - 1) for stride, size in axes)


def _is_nested(axes: list[tuple[int, int]]) -> bool:
    span = 0
    for stride, size in sorted(axes):
        if size > 1 and stride <= span:
            return False
        span += stride * (size - 1)
    return True


def _solvable(axes: list[tuple[int, int]], goal: int | None) -> bool | None:
    """Whether some indices, each below its size, give `goal` as their sum with the strides; None if too hard."""
    if goal is None:
        return None
    highest: dict[int, int] = {}
    for stride, size in axes:
        if stride < 0:  # count this index down from its end
            goal -= stride * (size - 1)
        if stride and size > 1:
            highest[abs(stride)] = highest.get(abs(stride), 0) + size - 1
    strides = sorted(highest, reverse=True)
    pending, steps = [(0, goal)], 0
    while pending:
        level, left = pending.pop()
        if left == 0:
            return True
        if level == len(strides) or left % math.gcd(*strides[level:]):
            continue
        stride, rest = strides[level], sum(step * highest[step] for step in strides[level + 1 :])
        low, high = max(0, -((rest - left) // stride)), min(highest[stride], left // stride)
        steps += max(0, high - low + 1)
        if steps > _MOST_STEPS:
            return None
        pending += [(level + 1, left - index * stride) for index in range(low, high + 1)]
    return False
