"""The conflict query: any two accesses but two reads conflict when their memory may overlap."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from analyses.alias import Base, BaseKind, Target, Window
from analyses.alias._sharing import sharing
from analyses.alias._windows import may_overlap
from analyses.effects._elements import Effects
from analyses.effects._footprints import footprint
from analyses.effects._summary import AccessKind, Summary
from dfx import Facts
from dfx.ir import Op

_MOST_WINDOWS = 32


class _Touched:
    """The first op to touch each thing. Its size per base and label is bounded, and so is the cost of a search."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._first: Op | None = None
        self._everything: Op | None = None
        self._windows: dict[Base, dict[Window | None, Op]] = {}
        self._bearers: dict[Hashable, dict[Base, Op]] = {}

    def add(self, target: Target | None, op: Op) -> None:
        self._first = self._first or op
        if target is None:
            self._everything = self._everything or op
            return
        windows = self._windows.setdefault(target.base, {})
        windows.setdefault(target.window if len(windows) < _MOST_WINDOWS or target.window in windows else None, op)
        for label in sharing(self._facts, target.base).labels:
            bearers = self._bearers.setdefault(label, {})
            if len(bearers) < 2:  # one of any two differs from the base that is searched for
                bearers.setdefault(target.base, op)

    def find(self, target: Target | None) -> list[Op | None]:
        if target is None:
            return [self._first]
        found = [self._everything]
        found += [op for window, op in self._windows.get(target.base, {}).items() if may_overlap(window, target.window)]
        for label in sharing(self._facts, target.base).wanted:
            found += [op for base, op in self._bearers.get(label, {}).items() if base != target.base]
        return found


def _is_constant(base: Base) -> bool:
    """Nothing may write a constant global, so reading one conflicts with nothing."""
    return base.kind is BaseKind.GLOBAL and bool(base.site.attribute("constant"))


def _known_touches(facts: Facts) -> dict[Summary, list[tuple[bool, Target | None]]]:
    """In a nest, one op meets the index of each level."""
    return {}


class EffectIndex:
    """The effects of a growing set of ops of one function. A query costs the same however many there are.

    It answers for any run of each op, so also across iterations. An unknown op conflicts with every access.
    """

    def __init__(self, facts: Facts, ops: Iterable[Op] = ()) -> None:
        self._facts = facts
        self._known = facts.shared(_known_touches)
        self._reads, self._changes = _Touched(facts), _Touched(facts)
        self.first_exit: Op | None = None
        """The first op added that may abort or never end, and so keep later ops from running."""
        self.first_effect: Op | None = None
        """The first op added that does either, or accesses memory."""
        for op in ops:
            self.add(op)

    def add(self, op: Op, effects: Summary | None = None) -> None:
        """Add `op` with all its effects, or with only those given."""
        effects = effects or self._facts[Effects, op]
        exits = effects.may_abort or effects.may_not_terminate
        self.first_exit = self.first_exit or (op if exits else None)
        self.first_effect = self.first_effect or (op if exits or effects.accesses else None)
        for reads, target in self._touches(effects):
            (self._reads if reads else self._changes).add(target, op)

    def conflict(self, op: Op | Summary) -> Op | None:
        """An op that was added and whose memory effects conflict with those of `op`, or with those given."""
        found: list[Op | None] = []
        for reads, target in self._touches(op if isinstance(op, Summary) else self._facts[Effects, op]):
            found += self._changes.find(target)
            found += () if reads else self._reads.find(target)
        return min(filter(None, found), key=lambda other: other.index, default=None)

    def _touches(self, effects: Summary) -> list[tuple[bool, Target | None]]:
        if effects.is_unknown:
            return [(False, None)]
        if effects not in self._known:
            self._known[effects] = [
                (access.kind is AccessKind.READ, target)
                for access in effects.accesses
                for target in footprint(self._facts, access)
                if not (access.kind is AccessKind.READ and target and _is_constant(target.base))
            ]
        return self._known[effects]


def conflicts(facts: Facts, a: Op, b: Op) -> bool:
    """Whether the memory effects of two ops of one function conflict."""
    return EffectIndex(facts, [a]).conflict(b) is not None
