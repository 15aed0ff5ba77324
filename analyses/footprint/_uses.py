"""Which bytes of which storage each command touches."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from analyses._commands import Kernel, kernel_of
from analyses.footprint._amounts import Stack, guess, in_terms_of_arguments, shape_in, size_of_shape
from analyses.formulas import Formula, expanded
from analyses.storage import Handles, Origins
from dfx import Facts
from dfx.dialects import AccessKind, MemoryEffect, Slot
from dfx.ir import Op, Value


class Site(NamedTuple):
    """An allocation of the call."""

    op: Op
    stack: Stack
    is_older: bool = False
    """Whether `op` has allocated again since, in a later trip of a loop."""


Storage = Site | Value | Slot
"""An allocation, an argument or a global; or else the value itself."""


class Use(NamedTuple):
    op: Op
    step: int
    value: Value
    """As the region captures it."""
    storage: Storage
    start: int | None
    """At typical dimensions; None if it depends on data."""
    length: Formula
    reads: bool = False
    writes: bool = False
    shape: str | None = None

    @property
    def end(self) -> int:
        return (self.start or 0) + guess(self.length)

    def overlaps(self, start: int, end: int) -> bool:
        return self.start is None or (self.start < end and start < self.end)


def uses_by(facts: Facts, command: Op, stack: Stack, step: int, storage: Mapping[Value, Storage]) -> Iterator[Use]:
    """`storage` names what each argument of the command's region is."""
    by_operand: dict[int, list[MemoryEffect]] = {}
    for effect in facts.explorer.row(command).effects_of(command) or ():
        if isinstance(effect, MemoryEffect) and isinstance(effect.on, int) and effect.offset and effect.length:
            by_operand.setdefault(effect.on, []).append(effect)
    kernel = kernel_of(facts, command)
    for operand, effects in by_operand.items():
        argument, kinds = command.operand(operand), {effect.kind for effect in effects}
        value, place = argument.home.operand(argument.index), storage[argument]
        offset, length = (
            in_terms_of_arguments(facts, each or 0, stack) for each in (effects[0].offset, effects[0].length)
        )
        start = _number(_as_passed(facts, offset, value, place, stack))
        use = Use(command, step, value, place, start, length, AccessKind.READ in kinds, kinds != {AccessKind.READ})
        yield from _within(facts, use, kernel, operand - command.segment(2).start, stack) if kernel else [use]


def _number(offset: Formula) -> int | None:
    return guess(offset) if all(isinstance(each, str) for each in offset.variables) else None


def _as_passed(facts: Facts, offset: Formula, value: Value, place: Storage, stack: Stack) -> Formula:
    """A branch passes a buffer along with an offset into it. Take the offset of the branch that passes this one."""
    flows_to, root = facts.explorer.flows_to, facts.shared(Handles).root(value)
    if offset.number is not None or root.defining_op or not isinstance(place, Site):
        return offset
    branches = [flow.op for flow in flows_to(root) if list(facts[Origins, flow.source]) == [place.op.results[0]]]
    passed = (flow for each in offset.variables if isinstance(each, Value) for flow in flows_to(each))
    sources = {flow.target: flow.source for flow in passed if flow.op in branches and isinstance(flow.source, Value)}
    return offset.substitute({each: in_terms_of_arguments(facts, source, stack) for each, source in sources.items()})


def _within(facts: Facts, use: Use, kernel: Kernel, binding: int, stack: Stack) -> list[Use]:
    """Once IREE has fused bindings, a dispatch binds a whole allocation, and its code finds each tensor in it."""
    subspans = [op for op, _ in kernel.bindings[binding].uses]
    if len(subspans) == 1 and not _is_placed(facts, use, subspans[0], kernel.tensor(binding)):
        return [use._replace(shape=kernel.tensor(binding))]
    parameters = (each for each in kernel.function.regions[0][0].arguments if each not in kernel.bindings)
    uniforms = (in_terms_of_arguments(facts, use.op.operand(index), stack) for index in use.op.segment(1))
    given = dict(zip(parameters, uniforms, strict=False))
    found = []
    for subspan in subspans:
        if not (stated := re.search(r"<(\w+):(tensor<.*)>$", subspan.results[0].type.text if subspan.results else "")):
            return [use]
        offset, *dimensions = (expanded(facts, _unwrapped(each)).substitute(given) for each in subspan.operands[1:])
        start, shape = _number(offset), shape_in(stated[2])
        found.append(
            use._replace(
                start=None if start is None or use.start is None else use.start + start,
                length=size_of_shape(shape, dimensions),
                reads=stated[1] != "writeonly",
                writes=stated[1] != "readonly",
                shape=shape,
            )
        )
    return found


def _is_placed(facts: Facts, use: Use, subspan: Op, shape: str | None) -> bool:
    """Whether the one tensor of a binding is only a part of it."""
    size = size_of_shape(shape, []).number if shape and "?" not in shape else None
    is_smaller = size is not None and size < (use.length.number or 0) and "#" not in subspan.results[0].type.text
    return is_smaller or (len(subspan.operands) > 1 and expanded(facts, subspan.operand(1)).number != 0)


def _unwrapped(value: Value) -> Value:
    return value.home.operand(0) if value.home.name.endswith("workload.ordinal") else value
