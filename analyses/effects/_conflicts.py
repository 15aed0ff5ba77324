"""The conflict query: any two accesses but two reads conflict when their memory may overlap."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from analyses.alias import Base, BaseKind, OverlapIndex, Window
from analyses.alias._windows import may_overlap
from analyses.effects._elements import Effects
from analyses.effects._footprints import bases_touched, footprint
from analyses.effects._summary import Access, Summary
from dfx import Facts
from dfx.dialects import AccessKind, Memory
from dfx.ir import Op

_MOST_WINDOWS = 32
_ANY_WRITE = Access(AccessKind.WRITE, Memory.ANY)


class _Touched:
    """Ops by what they touch. Windows are worked out only for a base that is both in the index and searched for."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self.index: OverlapIndex[tuple[Op, Access]] = OverlapIndex(facts)
        self._windows: dict[Base, tuple[int, dict[Window | None, Op]]] = {}

    def find(self, base: Base | None, access: Access) -> Iterator[Op]:
        """The first op of each group that may touch what `access` does in `base`."""
        for group in self.index.groups(base):
            if base and group == base:
                sought = self._windows_in(base, access)
                yield from (op for had, op in self._first_by_window(base) if any(may_overlap(had, w) for w in sought))
            else:
                for other in self.index.members(group, base):
                    yield self.index[other][0][0]
                    break

    def _first_by_window(self, base: Base) -> Iterable[tuple[Window | None, Op]]:
        """Past a limit, further windows count as the whole base. That bounds the cost of a search."""
        done, firsts = self._windows.get(base) or (0, {})
        for op, access in self.index[base][done:]:
            for window in self._windows_in(base, access):
                firsts.setdefault(window if len(firsts) < _MOST_WINDOWS or window in firsts else None, op)
        self._windows[base] = len(self.index[base]), firsts
        return firsts.items()

    def _windows_in(self, base: Base, access: Access) -> list[Window | None]:
        """The windows of a view can be lost while its bases are still known."""
        targets = footprint(self._facts, access)
        return [target and target.window for target in targets if target is None or target.base == base]


def _is_constant(base: Base) -> bool:
    """Nothing may write a constant global, so reading one conflicts with nothing."""
    return base.kind is BaseKind.GLOBAL and bool(base.site.attribute("constant"))


class EffectIndex:
    """The effects of a growing set of ops of one function. A query costs the same however many there are.

    It answers for any run of each op, so also across iterations. An unknown op conflicts with every access.
    """

    def __init__(self, facts: Facts, ops: Iterable[Op] = ()) -> None:
        self._facts = facts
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
        for base, access in self._touches(effects):
            (self._reads if access.kind is AccessKind.READ else self._changes).index.add(base, (op, access))

    def conflict(self, op: Op | Summary) -> Op | None:
        """An op that was added and whose memory effects conflict with those of `op`, or with those given."""
        found: list[Op] = []
        for base, access in self._touches(op if isinstance(op, Summary) else self._facts[Effects, op]):
            found += self._changes.find(base, access)
            found += () if access.kind is AccessKind.READ else self._reads.find(base, access)
        return min(found, key=lambda other: other.index) if found else None

    def _touches(self, effects: Summary) -> list[tuple[Base | None, Access]]:
        if effects.is_unknown:
            return [(None, _ANY_WRITE)]
        return [
            (base, access)
            for access in effects.accesses
            for base in bases_touched(self._facts, access.on)
            if not (access.kind is AccessKind.READ and base and _is_constant(base))
        ]


def conflicts(facts: Facts, a: Op, b: Op) -> bool:
    """Whether the memory effects of two ops of one function conflict."""
    return EffectIndex(facts, [a]).conflict(b) is not None
