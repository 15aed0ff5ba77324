"""What becomes of each slot of a function."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache

from rewrites._enzyme.simplify_wrappers._callees import Callee


class Reduction:
    """Wrappers with equal reductions can share one function."""

    def __init__(self, representatives: tuple[int | None, ...]) -> None:
        self.representatives = representatives
        """For each slot: itself if it stays, the slot that it is merged into, or None if it is unused."""
        self.kept = [slot for slot, representative in enumerate(representatives) if representative == slot]
        self.changes_anything = len(self.kept) < len(representatives)
        self.description = ", ".join(
            f"drops the unused input {slot}"
            if representative is None
            else f"merges input {slot} into input {representative}"
            for slot, representative in enumerate(representatives)
            if representative != slot
        )

    @staticmethod
    def of(callee: Callee, merged: Mapping[int, int]) -> Reduction:
        """Merge each key of `merged` into its value, and drop the slots that are unused before or after that."""
        if not merged:
            return _interned(tuple([None if slot in callee.unused else slot for slot in range(len(callee.arguments))]))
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
        return _interned(tuple(each if each in needed else None for each in representatives))


_interned = cache(Reduction)
"""Equal reductions are one object."""


def writes(callee: Callee, slot: int, merged: Mapping[int, int]) -> bool:
    """Whether a buffer that stays is written once the arguments in `merged` have been replaced."""
    entry = callee.function.regions[0][0]
    results = callee.results[slot]
    return any(result.owner is not entry or merged.get(result.index, result.index) != slot for result in results)
