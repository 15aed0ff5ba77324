"""A state: what is known and what is assumed, in one lattice."""

from __future__ import annotations

from typing import Generic, TypeVar

from dfx.solver._lattices import Lattice

T = TypeVar("T")


class State(Generic[T]):
    """`assumed` starts at the best value and moves towards `known`, the worst that is possible."""

    lattice: Lattice[T]
    assumed: T
    known: T

    def __init__(self, lattice: Lattice[T]) -> None:
        self.lattice, self.assumed, self.known = lattice, lattice.best, lattice.worst

    @property
    def is_valid(self) -> bool:
        return self.lattice.is_valid(self.assumed)

    @property
    def is_at_fixpoint(self) -> bool:
        """Whether `assumed` has met `known`, so that it cannot move again."""
        return self.assumed == self.known

    def join(self, value: T) -> None:
        """Give up assuming anything better than `value`."""
        lattice = self.lattice
        value = lattice.join(self.assumed, value)
        self.assumed = value if self.known is lattice.worst else lattice.clamp(value, self.known)

    def know(self, value: T) -> None:
        """State as proven that the answer is no worse than `value`."""
        self.known = self.lattice.clamp(self.lattice.join(self.lattice.best, value), self.known)
        self.assumed = self.lattice.clamp(self.assumed, self.known)

    def indicate_optimistic_fixpoint(self) -> None:
        """Take what is assumed as known."""
        self.know(self.assumed)

    def indicate_pessimistic_fixpoint(self) -> None:
        """Assume no more than what is known."""
        self.join(self.known)

    def __str__(self) -> str:
        return self.lattice.show(self.assumed)
