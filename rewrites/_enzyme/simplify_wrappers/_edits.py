"""The edits that carry out reductions, on functions, their copies and their wrappers."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from dfx import Facts, Plan
from dfx.ir import Attribute, Op, Program, Symbol
from rewrites._enzyme.simplify_wrappers._callees import Callee
from rewrites._enzyme.simplify_wrappers._merges import SLOT_LISTS, Reduction, slot_attributes

_Copies = Mapping[Any, Any]
"""From the ops and values of a function to those of its copy; empty for the function itself."""


class SlotEdits:
    def __init__(self, facts: Facts, plan: Plan) -> None:
        self._program, self._explorer, self._plan = facts.program, facts.explorer, plan
        self._functions: list[tuple[Callee, Reduction, _Copies]] = []
        self._wrappers: dict[Op, tuple[Callee, Reduction, Symbol | None]] = {}
        """With the symbol of the copy that it calls, if any."""
        self._names_tried: Counter[Op] = Counter()

    def in_place(self, callee: Callee, reduction: Reduction, wrappers: Sequence[Op]) -> None:
        self._functions.append((callee, reduction, {}))
        self._wrappers.update((wrapper, (callee, reduction, None)) for wrapper in wrappers)

    def on_copy(self, callee: Callee, reduction: Reduction, wrappers: Sequence[Op]) -> str:
        """Gives the name of the copy."""
        copies, name = self._plan.clone(callee.function), self._fresh_name(callee.function)
        paths = [wrapper.attribute("fn").path[:-1] for wrapper in wrappers]
        self._plan.set_attribute(copies[callee.function], "sym_name", name)
        self._plan.set_attribute(copies[callee.function], "sym_visibility", "nested" if any(paths) else "private")
        self._functions.append((callee, reduction, copies))
        for wrapper, path in zip(wrappers, paths, strict=True):
            self._wrappers[wrapper] = callee, reduction, Symbol((*path, name))
        return name

    def finish(self) -> None:
        """Wrappers go first, because those within a callee may use the arguments that are then merged."""
        for wrapper in self._wrappers:
            self._reduce_wrapper(wrapper, {})
        for _, _, copies in self._functions:
            for wrapper in filter(self._wrappers.__contains__, copies):
                self._reduce_wrapper(wrapper, copies)
        for callee, reduction, copies in self._functions:
            self._reduce_function(callee, reduction, copies)

    def _fresh_name(self, function: Op) -> str:
        """The copies of two functions cannot clash, because each name ends in just one such suffix."""
        while True:
            tried = self._names_tried[function]
            self._names_tried[function] += 1
            name = f"{function.symbol}_reduced{f'_{tried}' if tried else ''}"
            if not self._explorer.lookup(function, Symbol((name,))):
                return name

    def _reduce_wrapper(self, wrapper: Op, copies: _Copies) -> None:
        callee, reduction, symbol = self._wrappers[wrapper]
        attributes = wrapper.attributes
        scalars = len(reduction.kept) - bisect_left(reduction.kept, callee.buffers)
        count = with_number(self._program, attributes["num_specialized"], scalars) if scalars else None
        lists = reduced_attributes(self._program, wrapper, attributes, reduction)
        changes = {**lists, "fn": symbol or attributes["fn"], "num_specialized": count}
        self._replace(wrapper, reduction.kept, {**attributes, **changes}, copies)

    def _reduce_function(self, callee: Callee, reduction: Reduction, copies: _Copies) -> None:
        plan, function = self._plan, copies.get(callee.function, callee.function)
        buffers = [slot for slot in reduction.kept if slot < callee.buffers]
        for end in callee.returns:
            self._replace(end, buffers, end.attributes, copies)
        arguments = [copies.get(argument, argument) for argument in callee.arguments]
        for slot, representative in enumerate(reduction.representatives):
            if representative != slot:
                plan.erase(arguments[slot])
                if representative is not None:
                    plan.replace_uses(arguments[slot], arguments[representative])
        results = self._explorer.results(callee.function)
        types = [arguments[slot].type for slot in reduction.kept], [results[slot].type for slot in buffers]
        plan.set_attribute(function, "function_type", self._program.function_type(*types))
        lists = reduced_attributes(self._program, callee.function, callee.function.attributes, reduction)
        for name, entries in lists.items():
            plan.set_attribute(function, name, entries)

    def _replace(self, op: Op, kept: Sequence[int], attributes: Mapping[str, object], copies: _Copies) -> None:
        """An op cannot lose operands, so one with fewer takes its place."""
        operands = [copies.get(op.operands[index], op.operands[index]) for index in kept]
        self._plan.create(op.name, operands, (), attributes, before=copies.get(op, op))
        self._plan.erase(copies.get(op, op))


# A buffer's argument and result have the same number, so it makes no difference which of them is meant.
_NAME_A_SLOT = ("tf.aliasing_output", "iree.abi.output", "tf.resource_arg_index")


def reduced_attributes(program: Program, op: Op, names: Collection[str], reduction: Reduction) -> dict[str, object]:
    """The lists of `op`, among the attributes `names`, for the slots that stay; None for a list with nothing left."""
    if not (sides := [side for side in SLOT_LISTS if side in names]):
        return {}
    numbers = {slot: number for number, slot in enumerate(reduction.kept)}
    renumbered = {
        slot: numbers[representative]
        for slot, representative in enumerate(reduction.representatives)
        if representative is not None
    }
    lists: dict[str, object] = {}
    for side in sides:
        entries = [dict(entry) for slot, entry in enumerate(slot_attributes(op, side)) if slot in numbers]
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


def _named_slot(name: str, attribute: Attribute) -> int | None:
    return attribute.value if name in _NAME_A_SLOT and type(attribute.value) is int else None
