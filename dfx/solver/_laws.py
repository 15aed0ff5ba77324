"""The laws that the solver relies on, as a check for any lattice."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import product
from typing import TypeVar

from dfx.solver._lattices import Lattice

T = TypeVar("T")


def check_laws(lattice: Lattice[T], samples: Iterable[T]) -> None:
    """Raise AssertionError, naming the law and the values, if `lattice` breaks one on any three of `samples`."""
    for a, b, c in product([*samples, lattice.best, lattice.worst], repeat=3):
        for law, holds in _laws(lattice, a, b, c):
            if not holds:
                raise AssertionError(f"{type(lattice).__name__} breaks the law '{law}' for a={a!r}, b={b!r}, c={c!r}")


def _laws(lattice: Lattice[T], a: T, b: T, c: T) -> Iterator[tuple[str, bool]]:
    join, clamp, covers = lattice.join, lattice.clamp, lattice.covers
    both = join(a, b)
    yield "join(a, a) == a", join(a, a) == a
    yield "join(a, b) == join(b, a)", both == join(b, a)
    yield "join(join(a, b), c) == join(a, join(b, c))", join(both, c) == join(a, join(b, c))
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
