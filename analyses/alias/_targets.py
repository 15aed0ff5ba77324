"""The memory that a value may point into, and the lattice of sets of it."""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from analyses.alias._windows import Window
from dfx.ir import Op, Value
from dfx.solver import ANYTHING, Lattice

MOST_BASES = 16
_MOST_WINDOWS = 4


class BaseKind(enum.StrEnum):
    ALLOCATION = "allocation"
    """Made by this run of the function, or by a callee that gave it to nobody else."""
    ARGUMENT = "argument"
    GLOBAL = "global"
    UNKNOWN = "unknown"
    """Loaded, or from out of sight: any memory but allocations that were never captured."""


class Base(NamedTuple):
    """Memory as one function sees it."""

    kind: BaseKind
    site: Any
    """The Value that first names it in the function; for a global, its Op; for state that nothing names, a Memory."""

    @property
    def op(self) -> Op:
        """Where it comes from."""
        site: Op | Value = self.site
        return site if isinstance(site, Op) else site.home

    def __str__(self) -> str:
        return f"{self.kind} @{self.site.symbol}" if isinstance(self.site, Op) else f"{self.kind} {self.site}"


class Target(NamedTuple):
    base: Base
    window: Window | None
    """Counted from the base's own pointer. None is anywhere in it."""

    def __str__(self) -> str:
        return f"{self.base} {self.window or 'anywhere'}"


def in_order(targets: Iterable[Target]) -> list[Target]:
    """Sets iterate by address, and what we print should not."""
    return sorted(targets, key=lambda t: (t.base.op.index, t.base.site.index, t.base.kind, str(t.window)))


def target_set(targets: Iterable[Target]) -> Any:
    """A set in its normal form: too many windows on a base widen to all of it, and too many bases to ANYTHING."""
    found = set(targets)
    if len(found) > 1:
        counts = Counter(base for base, _ in found)
        if len(counts) > MOST_BASES:
            return ANYTHING
        wide = {base for base, window in found if window is None or counts[base] > _MOST_WINDOWS}
        found = {Target(target.base, None) if target.base in wide else target for target in found}
    return frozenset(found)


class Targets(Lattice[Any]):
    """Sets of Targets. The caps make it finite, so a pointer that a loop advances ends up anywhere."""

    best, worst = frozenset(), ANYTHING

    def join(self, a: Any, b: Any, /) -> Any:
        if a is ANYTHING or b is ANYTHING:
            return ANYTHING
        if a is self.best or a is b:
            return b
        return a if b is self.best or b <= a else target_set((*a, *b))

    def parts(self, value: Any, /) -> Iterable[Any]:
        return [value] if value is ANYTHING else [frozenset([target]) for target in in_order(value)]

    def show(self, value: Any, /) -> str:
        return "anything" if value is ANYTHING else "; ".join(map(str, in_order(value))) or "nothing"
