"""What becomes of each slot of a function."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from rewrites._simplify_wrappers._callees import Callee


class Reduction(NamedTuple):
    """Wrappers with equal reductions can share one function."""

    representatives: tuple[int | None, ...]
    """For each slot: itself if it stays, the slot that it is merged into, or None if it is unused."""

    @classmethod
    def of(cls, callee: Callee, merged: Mapping[int, int]) -> Reduction:
        """Merge each key of `merged` into its value, and drop the slots that are unused before or after that."""
        representatives = [merged.get(slot, slot) for slot in range(len(callee.arguments))]
        needed = {
            representatives[slot]
            for slot in range(callee.buffers)
            if slot not in merged and writes(callee, slot, merged)
        }
        for slot, uses in enumerate(callee.uses):
            if any(
                not callee.is_return(op) or (index not in merged and index != representatives[slot])
                for op, index in uses
            ):
                needed.add(representatives[slot])
        return cls(tuple(representative if representative in needed else None for representative in representatives))

    @property
    def kept(self) -> list[int]:
        return [slot for slot, representative in enumerate(self.representatives) if representative == slot]

    @property
    def changes_anything(self) -> bool:
        return len(self.kept) < len(self.representatives)

    def __str__(self) -> str:
        return ", ".join(
            f"drops the unused input {slot}"
            if representative is None
            else f"merges input {slot} into input {representative}"
            for slot, representative in enumerate(self.representatives)
            if representative != slot
        )


def writes(callee: Callee, slot: int, merged: Mapping[int, int]) -> bool:
    """Whether a buffer that stays is written once the arguments in `merged` have been replaced."""
    entry = callee.function.regions[0][0]
    results = callee.results[slot]
    return any(result.owner is not entry or merged.get(result.index, result.index) != slot for result in results)
