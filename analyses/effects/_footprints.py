"""Accesses in terms of bases, which is how they are compared."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import partial

from analyses._pointers import ALLOCATIONS
from analyses.alias import Base, BaseKind, OverlapIndex, PointsTo, Target, bases_of
from analyses.effects._elements import DirectEffects
from analyses.effects._summary import Access, access_order
from analyses.escape import Escape
from dfx import Facts
from dfx.dialects import AccessKind, Hazard, Memory, MemoryEffect, Role, Row
from dfx.ir import Op, Value
from dfx.solver import ANYTHING

# Each run of an op may load another pointer, so all unknown bases count as this one.
_REACHABLE = Base(BaseKind.UNKNOWN, None)
_Index = OverlapIndex[tuple[Op, Access]]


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


def footprint(facts: Facts, access: Access) -> Iterator[Target | None]:
    """What `access` may touch in any run of its op, with the windows that are the same in all; None is all memory."""
    is_whole = access.may_exceed_view or access.kind is AccessKind.FREE or access.kind in ALLOCATIONS
    if is_whole or not isinstance(access.on, Value) or (targets := facts[PointsTo, access.on]) is ANYTHING:
        yield from (base and Target(base, None) for base in bases_touched(facts, access.on))
        return
    for base, window in targets:
        if base.kind is BaseKind.UNKNOWN:
            yield Target(_REACHABLE, None)
        else:
            yield Target(base, window if window and window.is_fixed else None)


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
    for user, _ in buffer.uses:
        if user.regions:  # an AD region names its shadows through other values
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


def _index_of(facts: Facts, function: Op, kind: AccessKind) -> _Index:
    """The accesses of one kind in a function, each base's in text order."""
    known = facts.shared(_known_indexes)
    if (function, kind) not in known:
        index: _Index = OverlapIndex(facts)
        candidates = facts.shared(_candidates)[kind]
        for op in function.walk():
            for access in facts[DirectEffects, op].accesses if op.name in candidates else ():
                for base in bases_touched(facts, access.on) if access.kind is kind else ():
                    index.add(base, (op, access))
        known[function, kind] = index
    return known[function, kind]


def _candidates(facts: Facts) -> dict[AccessKind, set[str]]:
    """For each kind, the names of the ops that may have such an access."""
    return {kind: facts.explorer.names_where(partial(_may_have, kind=kind)) for kind in AccessKind}


def _may_have(row: Row, kind: AccessKind) -> bool:
    """A quick look that rules out most ops. A read or a write may bring the other with it, to a shadow."""
    if not isinstance(row.effects, list | tuple) or row.role is Role.CALL or row.calls_on_copies:
        return True
    kinds = [effect.kind if isinstance(effect, MemoryEffect) else effect for effect in row.effects]
    return bool(kinds) and (kind is not AccessKind.FREE or AccessKind.FREE in kinds or Hazard.UNKNOWN in kinds)


def _known_indexes(facts: Facts) -> dict[tuple[Op, AccessKind], _Index]:
    return {}
