"""Lattices that are made of a type or of other lattices, and that nest: `Map(Value, Product(Flat(int), Boolean()))`."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeVar

from dfx.solver import _trie
from dfx.solver._collections import PersistentMap, PersistentSet
from dfx.solver._lattices import ANYTHING, Lattice, _Anything

K = TypeVar("K")
T = TypeVar("T")


class _Nothing(enum.Enum):
    NOTHING = enum.auto()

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
