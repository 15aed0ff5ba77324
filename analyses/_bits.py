"""Sets of small numbers, such as the results of a function or the levels of a nest, as the bits of an int."""

from __future__ import annotations

from dfx.solver import Lattice


class BitSets(Lattice[int]):
    """Unlike `BitInteger` it has no width: -1 is every bit, however many there may be."""

    best, worst = 0, -1

    def join(self, a: int, b: int, /) -> int:
        return a | b

    def parts(self, value: int, /) -> list[int]:
        return [value] if value < 0 else [1 << bit for bit in range(value.bit_length()) if value >> bit & 1]
