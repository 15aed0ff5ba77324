"""The effects of an op as a value, and their lattice."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from dfx.dialects import AccessKind, Hazard, Memory, Slot
from dfx.ir import Op, Value
from dfx.solver import Lattice

_MOST_OF_A_KIND = 64


class Access(NamedTuple):
    kind: AccessKind
    on: Value | Op | Slot | Memory
    """A pointer, a global's Op, in a function's summary one of its results, or unnamed memory."""
    may_exceed_view: bool = False
    """Whether it may touch any part of what `on` points into, not only the bytes that `on` covers."""

    @property
    def subject(self) -> str:
        return f"@{self.on.symbol}" if isinstance(self.on, Op) else str(self.on)

    def __str__(self) -> str:
        exceeds = self.may_exceed_view and self.kind in (AccessKind.READ, AccessKind.WRITE)
        return f"{self.kind} {'through ' if exceeds and isinstance(self.on, Value) else ''}{self.subject}"


class Summary(NamedTuple):
    """What one run of an op may do."""

    accesses: frozenset[Access] = frozenset()
    hazards: frozenset[Hazard] = frozenset()

    @property
    def is_unknown(self) -> bool:
        return Hazard.UNKNOWN in self.hazards

    @property
    def may_abort(self) -> bool:
        return Hazard.MAY_ABORT in self.hazards

    @property
    def may_not_terminate(self) -> bool:
        return Hazard.MAY_NOT_TERMINATE in self.hazards

    @property
    def is_safe_to_speculate(self) -> bool:
        """Whether it may run where it would not have. An allocation of a fixed size may."""
        return not self.hazards

    def of_kind(self, kind: AccessKind) -> list[Access]:
        found = [access for access in self.accesses if access.kind is kind]
        return in_order(found) if len(found) > 1 else found

    def __str__(self) -> str:
        return ", ".join(map(str, (*in_order(self.accesses), *sorted(self.hazards)))) or "none"


NOTHING = Summary()


def in_order(accesses: Iterable[Access]) -> list[Access]:
    return sorted(accesses, key=access_order)


def access_order(access: Access) -> tuple[str, tuple[int, ...], bool]:
    """A sort key, so that output does not depend on the order of a set."""
    return access.kind, _place(access.on), access.may_exceed_view


def _place(on: Value | Op | Slot | Memory) -> tuple[int, ...]:
    if isinstance(on, Value):
        return (0, on.home.index, on.block.region, on.block.index, on.index)
    if isinstance(on, Memory):
        return (3, list(Memory).index(on))
    return (1, on.index) if isinstance(on, Op) else (2, on.number)


def summary(accesses: Iterable[Access], hazards: Iterable[Hazard] = ()) -> Summary:
    """A Summary in its normal form: too many accesses of a kind become one, of any memory."""
    found = frozenset(accesses)
    if len(found) > 1:
        wide = {access.kind for access in found if access.on is Memory.ANY}
        if len(found) > _MOST_OF_A_KIND:
            wide.update(kind for kind, n in Counter(access.kind for access in found).items() if n > _MOST_OF_A_KIND)
        if wide:
            kept = (access for access in found if access.kind not in wide)
            found = frozenset([*kept, *(Access(kind, Memory.ANY) for kind in wide)])
    return Summary(found, frozenset(hazards))


class Summaries(Lattice[Summary]):
    best = NOTHING
    worst = summary((Access(kind, Memory.ANY) for kind in AccessKind), Hazard)

    def join(self, a: Summary, b: Summary, /) -> Summary:
        if a is NOTHING or b is NOTHING:
            return b if a is NOTHING else a
        news = [new for new in b.accesses - a.accesses if Access(new.kind, Memory.ANY) not in a.accesses]
        return summary(a.accesses.union(news), a.hazards | b.hazards) if news or b.hazards - a.hazards else a

    def parts(self, value: Summary, /) -> Iterable[Summary]:
        """The gravest first, which is the one that `why` explains unless it is told another."""
        hazards = [summary((), [hazard]) for hazard in Hazard if hazard in value.hazards]
        accesses = [summary([access]) for access in in_order(value.accesses)[::-1]]
        grave = len(value.hazards - {Hazard.MAY_BE_UNDEFINED})
        return [*hazards[:grave], *accesses, *hazards[grave:]]
