"""Which inputs of one wrapper can be passed once, and what then becomes of each slot."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from functools import cache

from analyses.alias import Alias, PointsTo, alias, is_pointer, same_elements
from dfx import Facts
from dfx.dialects import AD_REGIONS
from dfx.ir import Attribute, Op, Value
from dfx.solver import ANYTHING
from rewrites._enzyme.simplify_wrappers._callees import Callee
from rewrites._obstacle import Obstacle

SLOT_LISTS = ("arg_attrs", "res_attrs")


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
            if slot not in merged and _writes(callee, slot, merged)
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


def _writes(callee: Callee, slot: int, merged: Mapping[int, int]) -> bool:
    """Whether a buffer that stays is written once the arguments in `merged` have been replaced."""
    entry = callee.function.regions[0][0]
    results = callee.results[slot]
    return any(result.owner is not entry or merged.get(result.index, result.index) != slot for result in results)


_MOST_COMPARED = 64  # more slots than that are taken to overlap, or a wide wrapper would cost quadratic time


def reduction_for(facts: Facts, callee: Callee, wrapper: Op) -> tuple[Reduction | None, list[Obstacle]]:
    """The slots that `wrapper` can do without if any are duplicates, and why its other duplicates stay."""
    if len(callee.arguments) - len(callee.unused) < 2:
        return None, []
    twins, obstacles = _first_with_same_contents(facts, callee, wrapper)
    duplicates: dict[int, list[int]] = {}
    for slot, first in twins.items():
        duplicates.setdefault(first, []).append(slot)
    merged: dict[int, int] = {}
    if len(duplicates) == len(twins):
        return None, obstacles

    attributes = _comparable_attributes((wrapper, callee.function), len(callee.arguments))
    for first, slots in duplicates.items():
        agreeing: dict[tuple[Hashable, Hashable], list[int]] = {}
        for slot in slots:
            agreeing.setdefault((_results(callee, slot, twins), attributes[slot]), []).append(slot)
        for (results, _), group in agreeing.items():
            apart = f"keeps input {group[0]} apart from its duplicate, input {first}, because their"
            if results != _results(callee, first, twins):
                obstacles.append(Obstacle(f"{apart} results differ", callee.returns[0]))
            elif group[0] != first:
                obstacles.append(Obstacle(f"{apart} attributes differ", callee.function))
            representative = _representative(facts, callee, wrapper, group)
            if isinstance(representative, Obstacle):
                obstacles.append(representative)
            else:
                merged.update((slot, representative) for slot in group if slot != representative)
    return Reduction.of(callee, merged), obstacles


def _first_with_same_contents(facts: Facts, callee: Callee, wrapper: Op) -> tuple[dict[int, int], list[Obstacle]]:
    """For each slot that is needed, the first one whose argument is sure to be equal to its own."""
    twins: dict[int, int] = {}
    obstacles = []
    places: dict[Hashable, dict[Hashable, list[int]]] = {}
    inputs = wrapper.operands
    for slot, value in enumerate(inputs):
        if slot in callee.unused:
            continue
        is_buffer = slot < callee.buffers
        memory, start = _place(facts, value) if is_buffer and is_pointer(value) else (value, None)
        neighbours = places.setdefault((is_buffer, memory), {})
        firsts = neighbours.setdefault(start, [])
        alike = (first for first in firsts if callee.arguments[first].type is callee.arguments[slot].type)
        twins[slot] = next((first for first in alike if _same_contents(facts, wrapper, inputs[first], value)), slot)
        if twins[slot] == slot:
            firsts.append(slot)
            if (other := next(iter(neighbours.values()))[0]) != slot:
                why = "they may differ in their elements, the order of those, or their type"
                obstacles.append(Obstacle(f"keeps inputs {other} and {slot} apart, because {why}", value.defining_op))
    return twins, obstacles


def _place(facts: Facts, buffer: Value) -> tuple[Hashable, Hashable]:
    """What it points into, and where. Only buffers in one place are compared, which spares comparing all pairs."""
    targets = facts[PointsTo, buffer]
    if targets is ANYTHING:
        return None, None
    return frozenset(base for base, _ in targets), frozenset(window and window.start for _, window in targets)


def _same_contents(facts: Facts, wrapper: Op, a: Value, b: Value) -> bool:
    if a is b:
        return True
    # In an AD region, two names of one buffer can have different shadows.
    return same_elements(facts, a, b) and not any(op.name in AD_REGIONS for op in wrapper.ancestors)


def _results(callee: Callee, slot: int, twins: dict[int, int]) -> Hashable:
    """What a slot returns, with arguments that are equal counting as one."""
    entry = callee.function.regions[0][0]
    results = callee.results[slot] if slot < callee.buffers else ()
    return tuple(twins[result.index] if result.owner is entry else result for result in results)


def _representative(facts: Facts, callee: Callee, wrapper: Op, group: Sequence[int]) -> int | Obstacle:
    """The slot that can stand for all of `group`. Of their writes only the last counts, and it must keep its effect."""
    writers = [slot for slot in group if callee.writes(slot)]
    if len(group) == 1 or not writers:
        return group[0]
    first, last, members = group[0], writers[-1], set(group)

    def may_be_written_by(slots: range) -> bool:
        buffer = wrapper.operands[last]
        others = (wrapper.operands[slot] for slot in slots if slot not in members and callee.writes(slot))
        return len(slots) > _MOST_COMPARED or any(_may_overlap(facts, other, buffer) for other in others)

    if _still_writes(callee, first, group) and not may_be_written_by(range(first, last)):
        return first
    if _still_writes(callee, last, group):
        return last
    # They write the old contents back, and one slot would only pass them through.
    if not may_be_written_by(range(last)):
        return first
    reason = f"keeps inputs {first} and {group[-1]} apart, because input {last} may undo an earlier write"
    return Obstacle(reason, callee.returns[0])


def _still_writes(callee: Callee, representative: int, group: Sequence[int]) -> bool:
    return _writes(callee, representative, dict.fromkeys(group, representative))


def _may_overlap(facts: Facts, a: Value, b: Value) -> bool:
    return not (is_pointer(a) and is_pointer(b)) or alias(facts, a, b).kind is not Alias.NO


def _comparable_attributes(ops: Sequence[Op], slots: int) -> list[Hashable]:
    """All that `ops` say about each slot."""
    found: list[set[Hashable]] = [set() for _ in range(slots)]
    for op in ops:
        for side in SLOT_LISTS:
            for said, entry in zip(found, slot_attributes(op, side), strict=False):
                said.update((op, side, name, attribute) for name, attribute in entry.items())
    return [frozenset(said) for said in found]


def slot_attributes(op: Op, side: str) -> list[Mapping[str, Attribute]]:
    listed = op.attributes.get(side)
    entries = listed.parts if listed and isinstance(listed.parts, tuple) else ()
    return [entry.parts if isinstance(entry.parts, Mapping) else {} for entry in entries]
