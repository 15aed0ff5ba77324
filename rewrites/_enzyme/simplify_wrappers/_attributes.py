"""The attributes of slots, on wrappers and on functions."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence

from dfx.ir import Attribute, Op, Program
from rewrites._enzyme.simplify_wrappers._reduction import Reduction

_LISTS = ("arg_attrs", "res_attrs")
# A buffer's argument and result have the same number, so it makes no difference which of them is meant.
_NAME_A_SLOT = ("tf.aliasing_output", "iree.abi.output", "tf.resource_arg_index")


def comparable_attributes(ops: Sequence[Op], slots: int) -> list[Hashable]:
    """All that `ops` say about each slot."""
    found: list[set[Hashable]] = [set() for _ in range(slots)]
    for op in ops:
        for side in _LISTS:
            for said, entry in zip(found, _entries(op, side), strict=False):
                said.update((op, side, name, attribute) for name, attribute in entry.items())
    return [frozenset(said) for said in found]


def reduced_attributes(program: Program, op: Op, names: Collection[str], reduction: Reduction) -> dict[str, object]:
    """The lists of `op`, among the attributes `names`, for the slots that stay; None for a list with nothing left."""
    if not (sides := [side for side in _LISTS if side in names]):
        return {}
    numbers = {slot: number for number, slot in enumerate(reduction.kept)}
    renumbered = {
        slot: numbers[representative]
        for slot, representative in enumerate(reduction.representatives)
        if representative is not None
    }
    lists: dict[str, object] = {}
    for side in sides:
        entries = [dict(entry) for slot, entry in enumerate(_entries(op, side)) if slot in numbers]
        claimed: dict[tuple[str, int], int] = {}
        for entry in entries:
            for name, attribute in list(entry.items()):
                if (named := _named_slot(name, attribute)) is None:
                    continue
                # It goes with the slot that it names, and a merge must not give one slot two claimants.
                if named in renumbered and claimed.setdefault((name, renumbered[named]), named) == named:
                    entry[name] = with_number(program, attribute, renumbered[named])
                else:
                    del entry[name]
        lists[side] = entries if any(entries) else None
    return lists


def with_number(program: Program, integer: Attribute, number: int) -> Attribute:
    """Another integer of the same type."""
    _, colon, type = str(integer).partition(":")
    return program.attribute(f"{number} {colon}{type}")


def _entries(op: Op, side: str) -> list[Mapping[str, Attribute]]:
    listed = op.attributes.get(side)
    entries = listed.parts if listed and isinstance(listed.parts, tuple) else ()
    return [entry.parts if isinstance(entry.parts, Mapping) else {} for entry in entries]


def _named_slot(name: str, attribute: Attribute) -> int | None:
    return attribute.value if name in _NAME_A_SLOT and type(attribute.value) is int else None
