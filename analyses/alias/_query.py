"""Whether two values alias.

They are first compared as exact views of one other value, their anchor, and then by their points-to sets. So two halves
of a selected buffer are disjoint, although their points-to sets overlap.
"""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

from analyses._pointers import require_pointer
from analyses.alias._classes import may_be_the_same, separator_between
from analyses.alias._points_to import PointerTarget, PointsTo, in_order, translate
from analyses.alias._sources import VIEWS, Base, BaseKind, Sources
from analyses.alias._views import own_window, viewed
from analyses.alias._windows import Alias, Window, compare, in_same_order
from analyses.escape import Escape
from dfx import Facts, ValueElement
from dfx.dialects import Flow, FlowKind
from dfx.ir import Value
from dfx.solver import ANYTHING, NOTHING, Flat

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


_DIFFERENT_FUNCTIONS = Verdict(Alias.MAY, ("they are in different functions",))


def alias(facts: Facts, a: Value, b: Value) -> Verdict:
    """Whether two values of one function share memory, at any point where both can be used."""
    if a.type.text.startswith("!stream.resource") and b.type.text.startswith("!stream.resource"):
        from analyses.alias._resources import resource_alias

        return _DIFFERENT_FUNCTIONS if a.function is not b.function else Verdict(*resource_alias(facts, a, b))
    return _alias_of_pointers(facts, require_pointer("alias", a), require_pointer("alias", b))


def _alias_of_pointers(facts: Facts, a: Value, b: Value) -> Verdict:
    first, second = _anchored(facts, a), _anchored(facts, b)
    if a.function is not b.function:
        return _DIFFERENT_FUNCTIONS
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
    """The allocation that `later` points into, if it is made after `earlier` is defined. They then cannot alias."""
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
    # With one base, both point into its latest allocation. With several, a loop may have carried an older one.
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
    first, second = _anchored(facts, a), _anchored(facts, b)
    if first.anchor is second.anchor and in_same_order(first.window, second.window):
        return True
    left, right = facts[PointsTo, a], facts[PointsTo, b]
    if left is ANYTHING or right is ANYTHING or len({target.base for target in (*left, *right)}) != 1:
        return False
    return all(in_same_order(one.window, other.window) for one in left for other in right)


class _Listed(tuple[PointerTarget, ...]):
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


class _Anchored(NamedTuple):
    anchor: Value
    window: Window


class _Anchor(ValueElement[Any]):
    """A value with one source has its anchor. The source dominates it, so both mean the same run of the anchor."""

    lattice = Flat(_Anchored)

    @classmethod
    def shortcut(cls, facts: Facts, key: Any) -> _Anchored | None:
        cls.locate(facts, key)
        _, base = facts.shared(Sources).of(key)
        return _itself(key) if base else None

    def initialize(self) -> None:
        flows, base = self.shared(Sources).of(self.value)
        flows = [flow for flow in flows if flow.source is not self.value]
        if base or len({flow.source for flow in flows}) != 1:
            self.join(_itself(self.value))
        elif flows[0].kind is FlowKind.RESULT:
            self._follow_call(flows[0])
        elif flows[0].kind in VIEWS:
            self.inherit(_Anchor, flows[0].source, partial(self._moved, partial(viewed, self.explorer, self.value)))
        else:
            self.inherit(_Anchor, flows[0].source)

    def _follow_call(self, flow: Flow) -> None:
        returned = self.final(PointsTo, flow.source)
        base, window = next(iter(returned)) if returned is not ANYTHING and len(returned) == 1 else (None, None)
        if base and base.kind is BaseKind.ARGUMENT:
            move = partial(translate, window, base.site, result=self.value)
            self.inherit(_Anchor, flow.op.operand(base.site.index), partial(self._moved, move))
        else:
            self.join(_itself(self.value))

    def _moved(self, move: Any, source: Any) -> Any:
        if source is NOTHING or source is ANYTHING:
            return source
        window = move(source.window)
        return _Anchored(source.anchor, window) if window else _itself(self.value)


def _itself(value: Value) -> _Anchored:
    return _Anchored(value, own_window(value))


def _anchored(facts: Facts, value: Value) -> _Anchored:
    found = facts[_Anchor, value]
    return found if isinstance(found, _Anchored) else _itself(value)
