"""The answers about two values."""

from __future__ import annotations

from typing import NamedTuple

from analyses._pointers import require_pointer
from analyses.alias._anchors import anchored
from analyses.alias._classes import may_be_the_same
from analyses.alias._distinct import separator_between
from analyses.alias._points_to import PointsTo
from analyses.alias._targets import Base, BaseKind, Target, in_order
from analyses.alias._windows import Alias, compare, in_same_order
from analyses.escape import Escape
from dfx import Facts
from dfx.ir import Value
from dfx.solver import ANYTHING

_WORDS = {
    Alias.NO: "they cover different bytes of",
    Alias.MAY: "they may overlap in",
    Alias.PARTIAL: "they share some but not all of their bytes in",
    Alias.MUST: "they are the same bytes of",
}


class Verdict(NamedTuple):
    kind: Alias
    parts: tuple[object, ...]
    """The words of `reason`. Finding the names of values takes time, so that waits until it is read."""

    @property
    def reason(self) -> str:
        return " ".join(map(str, self.parts))

    def __str__(self) -> str:
        return f"{self.kind} ({self.reason})"


def alias(facts: Facts, a: Value, b: Value) -> Verdict:
    """How two values of one function lie to each other, at any point where both can be used."""
    first, second = anchored(facts, require_pointer("alias", a)), anchored(facts, require_pointer("alias", b))
    if a.function is not b.function:
        return Verdict(Alias.MAY, ("they are in different functions",))
    if first.anchor is second.anchor and (kind := compare(first.window, second.window)) is not Alias.MAY:
        return Verdict(kind, (_WORDS[kind], first.anchor))
    verdict = _by_targets(facts, a, b)
    if verdict.kind is Alias.MAY:
        if separator := separator_between(facts, a, b):
            return Verdict(Alias.NO, ("they are promised to be distinct by", separator))
        for earlier, later in ((a, b), (b, a)):
            if base := _allocated_since(facts, earlier, later):
                return Verdict(Alias.NO, (later, "points into", base, "which is made after", earlier, "is defined"))
    return verdict


def _allocated_since(facts: Facts, earlier: Value, later: Value) -> Base | None:
    """The one base of `later`, if its latest execution is younger than `earlier`, which may hold an older one."""
    targets = facts[PointsTo, later]
    bases = set() if targets is ANYTHING else {target.base for target in targets}
    base = bases.pop() if len(bases) == 1 else None
    is_fresh = base and base.kind is BaseKind.ALLOCATION and facts.explorer.dominance.is_available(earlier, base.op)
    return base if is_fresh else None


def _by_targets(facts: Facts, a: Value, b: Value) -> Verdict:
    left, right = facts[PointsTo, a], facts[PointsTo, b]
    for value, targets in ((a, left), (b, right)):
        if targets is ANYTHING or not targets:
            return Verdict(Alias.MAY, (value, "may point anywhere"))
    left, right = in_order(left), in_order(right)
    bases = list(dict.fromkeys(target.base for target in (*left, *right)))
    # A value with one base has its latest execution. With several, a loop may have carried an earlier one to it.
    is_latest = len(bases) == 1
    kinds = set()
    for one, window in left:
        for other, other_window in right:
            if one != other:
                if may_be_the_same(facts, one, other):
                    return Verdict(Alias.MAY, _why_shared(facts, one, other))
                continue
            kind = compare(window, other_window) if is_latest or one.kind is not BaseKind.UNKNOWN else Alias.MAY
            kinds.add(kind)
            if kind is Alias.MAY or len(kinds) > 1 or (kind is not Alias.NO and not is_latest):
                return Verdict(Alias.MAY, ("both may point into", one))
    if is_latest:
        return Verdict(kind := kinds.pop(), (_WORDS[kind], bases[0]))
    return Verdict(Alias.NO, (a, "points into", _Listed(left), "and", b, "into", _Listed(right)))


def same_elements(facts: Facts, a: Value, b: Value) -> bool:
    """Whether both have the same shape and element type, with the same element at every index."""
    if alias(facts, a, b).kind is not Alias.MUST or a.type.element is not b.type.element:
        return False
    first, second = anchored(facts, a), anchored(facts, b)
    if first.anchor is second.anchor and in_same_order(first.window, second.window):
        return True
    left, right = facts[PointsTo, a], facts[PointsTo, b]
    if left is ANYTHING or right is ANYTHING or len({target.base for target in (*left, *right)}) != 1:
        return False
    return all(in_same_order(one.window, other.window) for one in left for other in right)


class _Listed(tuple[Target, ...]):
    def __str__(self) -> str:
        return " or ".join(dict.fromkeys(str(target.base) for target in self))


def _why_shared(facts: Facts, one: Base, other: Base) -> tuple[object, ...]:
    if other.kind is BaseKind.UNKNOWN:
        one, other = other, one
    if one.kind is not BaseKind.UNKNOWN:
        return ("a caller may make", one, "and", other, "the same memory")
    if other.kind is BaseKind.ALLOCATION:
        return (one, "may be", other, "after its capture by", facts[Escape, other.site].captured_by)
    return (one, "may be", other)
