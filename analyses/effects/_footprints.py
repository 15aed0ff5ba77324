"""Accesses in terms of bases, which is how they are compared."""

from __future__ import annotations

from collections.abc import Iterator

from analyses.alias import Base, BaseKind, PointsTo, Target
from analyses.alias._sharing import sharing
from analyses.effects._elements import DirectEffects
from analyses.effects._own import ALLOCATIONS
from analyses.effects._summary import Access, AccessKind, Memory, access_order
from dfx import Facts
from dfx.ir import Op, Value
from dfx.solver import ANYTHING

_REACHABLE = Base(BaseKind.UNKNOWN, None)
_Table = dict[object, dict[AccessKind, list[tuple[Op, Access]]]]


def footprint(facts: Facts, access: Access) -> Iterator[Target | None]:
    """What `access` may touch in any run of its op; None is all memory."""
    on = access.on
    if isinstance(on, Op):
        yield Target(Base(BaseKind.GLOBAL, on), None)
    elif on is Memory.REACHABLE:
        yield Target(_REACHABLE, None)
    elif not isinstance(on, Value) or (targets := facts[PointsTo, on]) is ANYTHING:
        yield None
    else:
        is_whole = access.strays or access.kind is AccessKind.FREE or access.kind in ALLOCATIONS
        for base, window in targets:
            if base.kind is BaseKind.UNKNOWN:  # each run may give another pointer, so windows say nothing
                yield Target(_REACHABLE, None)
            else:
                yield Target(base, window if window and window.is_fixed and not is_whole else None)


class _Touches:
    """The ops of each function by what they touch: a base, a label that such a base bears, or None for anything."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._tables: dict[Op, _Table] = {}

    def within(self, scope: Op) -> _Table:
        if scope not in self._tables:
            table: _Table = {}
            for state in self._facts.states(DirectEffects, scope.walk()):
                for access in state.answer.accesses:
                    for target in footprint(self._facts, access):
                        for key in (target.base, *sharing(self._facts, target.base).labels) if target else (None,):
                            table.setdefault(key, {}).setdefault(access.kind, []).append((state.op, access))
            self._tables[scope] = table
        return self._tables[scope]


def effects_on(facts: Facts, buffer: Value, *kinds: AccessKind) -> list[tuple[Op, Access]]:
    """Each access in the function of `buffer` that may be to the memory it points into, in text order.

    Give `kinds` to list only those. The ops are the innermost ones, so a call is listed and a loop is not.
    """
    table = facts.shared(_Touches).within(buffer.function or facts.program.module)
    keys: list[object] = [None]
    for target in footprint(facts, Access(AccessKind.READ, buffer)):
        keys += (target.base, *sharing(facts, target.base).wanted) if target else table
    found = {touch for key in keys for kind in kinds or AccessKind for touch in table.get(key, {}).get(kind, ())}
    return sorted(found, key=lambda touch: (touch[0].index, access_order(touch[1])))
