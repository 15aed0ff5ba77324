"""Accesses by the memory that they touch. Two accesses conflict if that may overlap, unless both are reads."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from analyses._cache import per_facts
from analyses._pointers import ALLOCATIONS
from analyses.alias import Base, BaseKind, PointerTarget, PointsTo, Window, bases_of
from analyses.alias._classes import OverlapIndex
from analyses.alias._windows import may_overlap
from analyses.effects._elements import DirectEffects, Effects
from analyses.effects._summary import Access, Summary, access_order
from analyses.escape import Escape
from dfx import Facts
from dfx.dialects import AccessKind, Hazard, Memory, MemoryEffect, Role, Row
from dfx.ir import Op, Value
from dfx.solver import ANYTHING

# Each run of an op may load another pointer, so all unknown bases count as this one.
_REACHABLE = Base(BaseKind.UNKNOWN, None)
_Index = OverlapIndex[tuple[Op, Access]]


_MOST_WINDOWS = 32
_ANY_WRITE = Access(AccessKind.WRITE, Memory.ANY)


def bases_touched(facts: Facts, on: object) -> Sequence[Base | None]:
    """What an access to `on` may touch in any run of its op; None is all memory."""
    if isinstance(on, Value):
        bases = bases_of(facts, on)
        if bases is None:
            return (None,)
        if len(bases) == 1 and bases[0].kind is not BaseKind.UNKNOWN:
            return bases
        return list(dict.fromkeys(_REACHABLE if base.kind is BaseKind.UNKNOWN else base for base in bases))
    if isinstance(on, Op):
        return (Base(BaseKind.GLOBAL, on),)
    if isinstance(on, Memory) and on is not Memory.ANY:
        return (_REACHABLE if on is Memory.REACHABLE else Base(BaseKind.UNKNOWN, on),)
    return (None,)


def _targets_touched(facts: Facts, access: Access) -> Iterator[PointerTarget | None]:
    """What `access` may touch in any run of its op, with the windows that are the same in all; None is all memory."""
    is_whole = access.may_exceed_view or access.kind is AccessKind.FREE or access.kind in ALLOCATIONS
    if is_whole or not isinstance(access.on, Value) or (targets := facts[PointsTo, access.on]) is ANYTHING:
        yield from (base and PointerTarget(base, None) for base in bases_touched(facts, access.on))
        return
    for base, window in targets:
        if base.kind is BaseKind.UNKNOWN:
            yield PointerTarget(_REACHABLE, None)
        else:
            yield PointerTarget(base, window if window and window.is_fixed else None)


def accesses_within(facts: Facts, op: Op, buffer: Value, kind: AccessKind) -> Iterator[tuple[Op, Access]]:
    """The accesses of one kind, by `op` or the ops in it, that may be to what `buffer` points into.

    They come one at a time and in no set order, so that looking at the first few is cheap.
    """
    if _has_one_name(facts, buffer):  # which spares indexing the whole function
        candidates = facts.shared(_candidates)[kind]
        for user in (buffer.home, *dict(buffer.uses)):
            if user.name in candidates and (user is op or op.contains(user)):
                for access in facts[DirectEffects, user].accesses:
                    if access.on is buffer and access.kind is kind:
                        yield user, access
        return
    index = _index_of(facts, buffer.function or facts.program.module, kind)
    for base in bases_touched(facts, buffer):
        for other in index.overlapping(base):
            touches = index[other]
            for number in range(bisect_left(touches, op.index, key=lambda touch: touch[0].index), len(touches)):
                if touches[number][0] is not op and not op.contains(touches[number][0]):
                    break
                yield touches[number]


def _has_one_name(facts: Facts, buffer: Value) -> bool:
    """Whether it is new memory on the heap that no other value can point into, so that only its own users touch it."""
    maker, explorer = buffer.defining_op, facts.explorer
    if not maker or explorer.flows_from(buffer) or explorer.flows_to(buffer) or explorer.role(maker) is Role.CALL:
        return False
    if any(user.regions for user, _ in buffer.uses):  # an AD region names its shadows through other values
        return False
    is_new = Access(AccessKind.ALLOCATE, buffer) in facts[DirectEffects, maker].accesses
    return is_new and not facts[Escape, buffer].captured_by


def effects_on(facts: Facts, buffer: Value, *kinds: AccessKind) -> list[tuple[Op, Access]]:
    """Each access in the function of `buffer` that may be to the memory it points into, in text order.

    Give `kinds` to list only those. The ops are the innermost ones, so a call is listed and a loop is not.
    """
    scope = buffer.function or facts.program.module
    found = {touch for kind in kinds or AccessKind for touch in accesses_within(facts, scope, buffer, kind)}
    return sorted(found, key=lambda touch: (touch[0].index, access_order(touch[1])))


@per_facts
def _index_of(facts: Facts, function: Op, kind: AccessKind) -> _Index:
    """The accesses of one kind in a function, by base and then in text order."""
    index: _Index = OverlapIndex(facts)
    candidates = facts.shared(_candidates)[kind]
    for op in function.walk():
        if op.name in candidates:
            for access in facts[DirectEffects, op].of_kind(kind):
                for base in bases_touched(facts, access.on):
                    index.add(base, (op, access))
    return index


def _candidates(facts: Facts) -> dict[AccessKind, set[str]]:
    """For each kind, the names of the ops that may have such an access."""
    return {kind: facts.explorer.names_where(partial(_may_have, kind=kind)) for kind in AccessKind}


def _may_have(row: Row, kind: AccessKind) -> bool:
    """Whether an op with `row` may have such an access. With a read or a write comes the other, of a shadow."""
    if not isinstance(row.effects, list | tuple) or row.role is Role.CALL or row.calls_on_copies:
        return True
    kinds = [effect.kind if isinstance(effect, MemoryEffect) else effect for effect in row.effects]
    return bool(kinds) and (kind is not AccessKind.FREE or AccessKind.FREE in kinds or Hazard.UNKNOWN in kinds)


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
        """The windows that `access` may touch in `base`; None stands for all of it."""
        targets = _targets_touched(self._facts, access)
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
            if access.kind is not AccessKind.READ:
                found += self._reads.find(base, access)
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
