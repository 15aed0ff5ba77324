"""The values that a state can take. Values are immutable; a lattice orders them from best to worst."""

from __future__ import annotations

import enum
import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Set
from typing import Any, Generic, Literal, TypeVar

T = TypeVar("T")


class Lattice(ABC, Generic[T]):
    """Subclass this for a state of your own: give `best`, `worst` and `join`."""

    best: T
    worst: T
    patience: int | None = None
    """How often a value may change around a cycle before `widen` is used. None says that the lattice is finite."""

    @abstractmethod
    def join(self, a: T, b: T, /) -> T:
        """The best value that is no better than either."""

    def clamp(self, value: T, known: T, /) -> T:
        """`value`, made no worse than `known`. Where values are not totally ordered, override it with their meet."""
        return value if self.covers(known, value) else known

    def widen(self, old: T, new: T, /) -> T:
        """A value that covers `new`, chosen so that repeated widening ends."""
        return self.worst

    def narrow(self, old: T, new: T, /) -> T:
        """What to keep when `new`, which `old` covers, is found again from settled inputs after widening."""
        return new

    def is_valid(self, value: T, /) -> bool:
        """Whether `value` still says something. Whatever is worse than an invalid value must be invalid."""
        return value != self.worst

    def covers(self, a: T, b: T, /) -> bool:
        """Whether `a` is `b` or worse."""
        return self.join(a, b) == a

    def parts(self, value: T, /) -> Iterable[T]:
        """Values that join to `value` and can each have a cause of their own, such as single bits."""
        return [] if value == self.best else [value]

    def export(self, value: T, /) -> Any:
        """`value` as users get it."""
        return value

    def show(self, value: T, /) -> str:
        return str(value)


class Boolean(Lattice[bool]):
    """A claim that is assumed to hold until something refutes it; with `best=False`, the reverse."""

    def __init__(self, *, best: bool = True) -> None:
        self.best, self.worst = best, not best

    def join(self, a: bool, b: bool, /) -> bool:
        return self.best if bool(a) == bool(b) == self.best else self.worst

    def show(self, value: bool, /) -> str:
        return "true" if value else "false"


class BitInteger(Lattice[int]):
    """A set of bits, given as a width or an IntFlag. Bits are gained, or with `start_full=True` lost."""

    def __init__(self, bits: int | type[enum.IntFlag], *, start_full: bool = False) -> None:
        self._flags = None if isinstance(bits, int) else bits
        full = (1 << bits) - 1 if isinstance(bits, int) else sum(map(int, bits))
        self.best, self.worst = (full, 0) if start_full else (0, full)

    # `int.__or__` and `int.__and__` give plain ints for flags too, whose own operators are ten times slower.
    def join(self, a: int, b: int, /) -> int:
        return int.__and__(a, b) if self.best else int.__or__(a, b)

    def clamp(self, value: int, known: int, /) -> int:
        return int.__or__(value, known) if self.best else int.__and__(value, known)

    def parts(self, value: int, /) -> Iterable[int]:
        moved = value ^ self.best
        return [self.best ^ (1 << bit) for bit in range(moved.bit_length()) if moved >> bit & 1]

    def export(self, value: int, /) -> int:
        return self._flags(value) if self._flags else value

    def show(self, value: int, /) -> str:
        if self._flags is None:
            return bin(value)
        return "|".join(str(flag.name).lower() for flag in self._flags(value)) or "none"


class _Integer(Lattice[float]):
    def __init__(self, best: float, worst: float, patience: int) -> None:
        self.best, self.worst = best, worst
        if math.isinf(best) or math.isinf(worst):
            self.patience = patience


class IncreasingInteger(_Integer):
    """A number of which more is better, such as an alignment: `known` is a floor and `assumed` falls to it."""

    def __init__(self, *, best: float = math.inf, worst: float = 0, patience: int = 1000) -> None:
        super().__init__(best, worst, patience)

    def join(self, a: float, b: float, /) -> float:
        return max(min(a, b), self.worst)


class DecreasingInteger(_Integer):
    """A number of which less is better, such as a call depth: `known` is a ceiling and `assumed` rises to it."""

    def __init__(self, *, best: float = 0, worst: float = math.inf, patience: int = 1000) -> None:
        super().__init__(best, worst, patience)

    def join(self, a: float, b: float, /) -> float:
        return min(max(a, b), self.worst)


class _Anything(enum.Enum):
    ANYTHING = enum.auto()

    def __contains__(self, item: object) -> bool:
        return True

    def __repr__(self) -> str:
        return "ANYTHING"


ANYTHING: Literal[_Anything.ANYTHING] = _Anything.ANYTHING
"""The worst value of PotentialValues. It contains everything."""

_Potential = Set[Hashable] | Literal[_Anything.ANYTHING]


class PotentialValues(Lattice[_Potential]):
    """A set of at most `limit` values, past which it is ANYTHING."""

    def __init__(self, limit: int = 32) -> None:
        self._limit = limit
        self.best, self.worst = frozenset(), ANYTHING

    def join(self, a: _Potential, b: _Potential, /) -> _Potential:
        if a is ANYTHING or b is ANYTHING:
            return ANYTHING
        both = frozenset(a).union(b)
        return both if len(both) <= self._limit else ANYTHING

    def clamp(self, value: _Potential, known: _Potential, /) -> _Potential:
        if value is ANYTHING or known is ANYTHING:
            return known if value is ANYTHING else value
        return frozenset(value).intersection(known)

    def parts(self, value: _Potential, /) -> Iterable[_Potential]:
        return [value] if value is ANYTHING else [frozenset([item]) for item in sorted(value, key=str)]

    def show(self, value: _Potential, /) -> str:
        return "anything" if value is ANYTHING else "{" + ", ".join(sorted(map(str, value))) + "}"
