"""Lattices, which order the immutable values of a state from best to worst, and a check of their laws.

Those that are built from a type or from other lattices nest: `Map(Value, Product(Flat(int), Boolean()))`.
"""

from __future__ import annotations

import enum
import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping, Set
from functools import reduce
from itertools import product
from typing import Any, Generic, Literal, TypeVar

from dfx.solver import _trie
from dfx.solver._collections import PersistentMap, PersistentSet

T = TypeVar("T")


class Lattice(ABC, Generic[T]):
    """Subclass this for a state of your own: give `best`, `worst` and `join`."""

    best: T
    worst: T
    patience: int | None = None
    """How often a value may change around a cycle before `widen` is used. None says that the lattice is finite."""
    is_exact = True
    """Set this to False if `join` only covers both values, and may give up more than it must, as a widening does."""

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


class _Number(Lattice[float]):
    def __init__(self, best: float, worst: float, patience: int) -> None:
        self.best, self.worst = best, worst
        if math.isinf(best) or math.isinf(worst):
            self.patience = patience


class IncreasingInteger(_Number):
    """A number of which more is better, such as an alignment: `known` is a floor and `assumed` falls to it."""

    def __init__(self, *, best: float = math.inf, worst: float = 0, patience: int = 1000) -> None:
        super().__init__(best, worst, patience)

    def join(self, a: float, b: float, /) -> float:
        return max(min(a, b), self.worst)


class DecreasingInteger(_Number):
    """A number of which less is better, such as a call depth: `known` is a ceiling and `assumed` rises to it."""

    def __init__(self, *, best: float = 0, worst: float = math.inf, patience: int = 1000) -> None:
        super().__init__(best, worst, patience)

    def join(self, a: float, b: float, /) -> float:
        return min(max(a, b), self.worst)


class _Anything(enum.Enum):
    ANYTHING = enum.auto()

    def __contains__(self, item: object) -> bool:
        return True

    def __bool__(self) -> bool:
        raise TypeError("ANYTHING is neither true nor false; test for it with `is ANYTHING`")

    def __repr__(self) -> str:
        return "ANYTHING"


ANYTHING: Literal[_Anything.ANYTHING] = _Anything.ANYTHING
"""The worst value of PotentialValues. It contains everything."""

_Potential = Set[Hashable] | Literal[_Anything.ANYTHING]


class _NegativeZero(float):
    """-0.0 in a set that also has 0.0. Python takes those two for one member."""

    def __eq__(self, other: object) -> bool:
        return _same(-0.0, float(other) if isinstance(other, float) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = float.__hash__


def _have_both_zeros(*sets: Set[Hashable]) -> bool:
    return {"0.0", "-0.0"} <= {repr(item) for members in sets for item in members if isinstance(item, float)}


class PotentialValues(Lattice[_Potential]):
    """A set of at most `limit` values, past which it is ANYTHING."""

    def __init__(self, limit: int = 32) -> None:
        self._limit = limit
        self.best, self.worst = frozenset(), ANYTHING

    def join(self, a: _Potential, b: _Potential, /) -> _Potential:
        if a is ANYTHING or b is ANYTHING:
            return ANYTHING
        both = frozenset(a).union(b)
        if 0.0 in a and 0.0 in b and _have_both_zeros(a, b):
            both = both - {0.0, _NegativeZero(-0.0)} | {0.0, _NegativeZero(-0.0)}
        return both if len(both) <= self._limit else ANYTHING

    def clamp(self, value: _Potential, known: _Potential, /) -> _Potential:
        if value is ANYTHING or known is ANYTHING:
            return known if value is ANYTHING else value
        return frozenset(value).intersection(known)

    def parts(self, value: _Potential, /) -> Iterable[_Potential]:
        return [value] if value is ANYTHING else [frozenset([item]) for item in sorted(value, key=str)]

    def show(self, value: _Potential, /) -> str:
        return "anything" if value is ANYTHING else "{" + ", ".join(sorted(map(str, value))) + "}"


K = TypeVar("K")


class _Nothing(enum.Enum):
    NOTHING = enum.auto()

    def __bool__(self) -> bool:
        raise TypeError("NOTHING is neither true nor false; test for it with `is NOTHING`")

    def __repr__(self) -> str:
        return "NOTHING"


NOTHING: Literal[_Nothing.NOTHING] = _Nothing.NOTHING
"""The best value of Flat: no value has been seen."""


class Flat(Lattice[T | _Nothing | _Anything]):
    """NOTHING, one value of `type`, or ANYTHING: the lattice of constant propagation."""

    def __init__(self, type: type[T] = object) -> None:  # type: ignore[assignment]
        self.type = type
        self.best, self.worst = NOTHING, ANYTHING

    def join(self, a: Any, b: Any, /) -> Any:
        return b if a is NOTHING else a if b is NOTHING or _same(a, b) else ANYTHING

    def clamp(self, value: Any, known: Any, /) -> Any:
        return known if value is ANYTHING else value if known is ANYTHING or _same(value, known) else NOTHING

    def covers(self, a: Any, b: Any, /) -> bool:
        return a is ANYTHING or b is NOTHING or _same(a, b)

    def show(self, value: Any, /) -> str:
        return "nothing" if value is NOTHING else "anything" if value is ANYTHING else str(value)


def _same(a: object, b: object) -> bool:
    """0.0 and -0.0 are different constants, and a NaN is one."""
    return repr(a) == repr(b) if isinstance(a, float) or isinstance(b, float) else a is b or a == b


class SetOf(Lattice[PersistentSet[K]]):
    """Sets of `type`, joined by union. There must be finitely many candidates, such as the values of a program."""

    def __init__(self, type: type[K] = object) -> None:  # type: ignore[assignment]
        self.type = type
        self.best, self.worst = PersistentSet(_trie.EMPTY, True), PersistentSet(_trie.EMPTY, False)

    def join(self, a: Iterable[K], b: Iterable[K], /) -> PersistentSet[K]:
        if a is self.best and type(b) is PersistentSet:
            return b
        return (a if type(a) is PersistentSet else self.best | a) | b

    def clamp(self, value: Iterable[K], known: Iterable[K], /) -> PersistentSet[K]:
        return self.join(self.best, value) & known

    def parts(self, value: PersistentSet[K], /) -> Iterable[PersistentSet[K]]:
        return [self.best | [item] for item in sorted(value, key=str)] if value.is_finite else [value]

    def show(self, value: PersistentSet[K], /) -> str:
        if value.is_finite:
            return "{" + ", ".join(sorted(map(str, value))) + "}"
        return f"everything but {self.show(~value)}" if ~value else "everything"


class Map(Lattice[PersistentMap[K, T]]):
    """A value of the lattice `values` for each key of `type`. `best` has the best for all keys, `worst` the worst."""

    def __init__(self, type: type[K], values: Lattice[T]) -> None:
        self.type, self.values, self.patience = type, values, values.patience
        self.best, self.worst = PersistentMap(_trie.EMPTY, values.best), PersistentMap(_trie.EMPTY, values.worst)

    def join(self, a: Mapping[K, T], b: Mapping[K, T], /) -> PersistentMap[K, T]:
        return self._of(b) if a is self.best else self._of(a)._merged(self._of(b), self.values.join)

    def clamp(self, value: Mapping[K, T], known: Mapping[K, T], /) -> PersistentMap[K, T]:
        return self._of(value)._merged(self._of(known), self.values.clamp)

    def widen(self, old: PersistentMap[K, T], new: PersistentMap[K, T], /) -> PersistentMap[K, T]:
        return old._merged(new, lambda a, b: _widened(self.values, a, b))

    def narrow(self, old: PersistentMap[K, T], new: PersistentMap[K, T], /) -> PersistentMap[K, T]:
        return old._merged(new, self.values.narrow)

    def parts(self, value: PersistentMap[K, T], /) -> Iterable[PersistentMap[K, T]]:
        if value.default != self.values.best:
            return [value]
        return [self.best.set(key, part) for key in sorted(value, key=str) for part in self.values.parts(value[key])]

    def show(self, value: PersistentMap[K, T], /) -> str:
        entries = sorted(f"{key}: {self.values.show(each)}" for key, each in value.items())
        others = [] if value.default == self.values.best else [f"others: {self.values.show(value.default)}"]
        return "{" + ", ".join((*entries, *others)) + "}"

    def _of(self, value: Mapping[K, T]) -> PersistentMap[K, T]:
        return value if isinstance(value, PersistentMap) else self.best | value


class Product(Lattice[tuple[Any, ...]]):
    """Tuples with a value of each of `factors`."""

    def __init__(self, *factors: Lattice[Any]) -> None:
        self.factors = factors
        self.best, self.worst = tuple(each.best for each in factors), tuple(each.worst for each in factors)
        self.patience = min((each.patience for each in factors if each.patience is not None), default=None)

    def join(self, a: tuple[Any, ...], b: tuple[Any, ...], /) -> tuple[Any, ...]:
        return tuple(each.join(x, y) for each, x, y in zip(self.factors, a, b, strict=True))

    def clamp(self, value: tuple[Any, ...], known: tuple[Any, ...], /) -> tuple[Any, ...]:
        return tuple(each.clamp(x, y) for each, x, y in zip(self.factors, value, known, strict=True))

    def widen(self, old: tuple[Any, ...], new: tuple[Any, ...], /) -> tuple[Any, ...]:
        return tuple(map(_widened, self.factors, old, new))

    def narrow(self, old: tuple[Any, ...], new: tuple[Any, ...], /) -> tuple[Any, ...]:
        return tuple(each.narrow(x, y) for each, x, y in zip(self.factors, old, new, strict=True))

    def parts(self, value: tuple[Any, ...], /) -> Iterable[tuple[Any, ...]]:
        return [
            (*self.best[:place], part, *self.best[place + 1 :])
            for place, factor in enumerate(self.factors)
            for part in factor.parts(value[place])
        ]

    def export(self, value: tuple[Any, ...], /) -> tuple[Any, ...]:
        return tuple(each.export(x) for each, x in zip(self.factors, value, strict=True))

    def show(self, value: tuple[Any, ...], /) -> str:
        return "(" + ", ".join(each.show(x) for each, x in zip(self.factors, value, strict=True)) + ")"


def _widened(lattice: Lattice[T], old: T, new: T) -> T:
    """Only a part that is still moving, in an infinite lattice, is widened."""
    return new if lattice.patience is None or old == new else lattice.widen(old, new)


class Dual(Lattice[T]):
    """`original` upside down, for what holds on all paths: `Dual(SetOf(...))` starts at everything and intersects."""

    def __init__(self, original: Lattice[T]) -> None:
        self.original, self.patience = original, original.patience
        self.best, self.worst = original.worst, original.best

    def join(self, a: T, b: T, /) -> T:
        return self.original.clamp(a, b)

    def clamp(self, value: T, known: T, /) -> T:
        return self.original.join(value, known)

    def export(self, value: T, /) -> Any:
        return self.original.export(value)

    def show(self, value: T, /) -> str:
        return self.original.show(value)


def check_laws(lattice: Lattice[T], samples: Iterable[T]) -> None:
    """Raise AssertionError, naming the law and the values, if `lattice` breaks one on any three of `samples`."""
    for a, b, c in product([*samples, lattice.best, lattice.worst], repeat=3):
        for law, holds in _laws(lattice, a, b, c):
            if not holds:
                values = f"a={lattice.show(a)}, b={lattice.show(b)}, c={lattice.show(c)}"
                raise AssertionError(f"{type(lattice).__name__} breaks the law '{law}' for {values}")


def _laws(lattice: Lattice[T], a: T, b: T, c: T) -> Iterator[tuple[str, bool]]:
    join, clamp, covers = lattice.join, lattice.clamp, lattice.covers
    both = join(a, b)
    yield "join(a, a) == a", join(a, a) == a
    if lattice.is_exact:
        yield "join(a, b) == join(b, a)", both == join(b, a)
        yield "join(join(a, b), c) == join(a, join(b, c))", join(both, c) == join(a, join(b, c))
    yield "join(a, b) covers a and b", covers(both, a) and covers(both, b)
    yield "join(a, best) == a", join(a, lattice.best) == a
    yield "join(a, worst) == worst", join(a, lattice.worst) == lattice.worst
    yield "b covers clamp(a, b)", covers(b, clamp(a, b))
    yield "clamp(a, join(a, b)) == a", clamp(a, both) == a
    yield "clamp(join(a, b), c) covers clamp(a, c)", covers(clamp(both, c), clamp(a, c))
    yield "widen(a, join(a, b)) covers join(a, b)", covers(lattice.widen(a, both), both)
    narrowed = lattice.narrow(both, a)
    yield "narrow(join(a, b), a) lies between the two", covers(both, narrowed) and covers(narrowed, a)
    yield "join(a, b) is invalid if a is", lattice.is_valid(a) or not lattice.is_valid(both)
    yield "the parts of a join to a", reduce(join, lattice.parts(a), lattice.best) == a
