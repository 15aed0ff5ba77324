"""At which offsets a command can take a buffer."""

from __future__ import annotations

import re
from collections.abc import Iterator

from analyses._commands._kernels import kernel_of
from analyses.alignment import Alignment
from analyses.target import target_of
from dfx import Facts
from dfx.dialects import MemoryEffect
from dfx.ir import Op, Value

_DISPATCHES = ("stream.async.dispatch", "stream.cmd.dispatch")
_COPIES = ("stream.async.copy", "stream.cmd.copy")


def needed_alignment(facts: Facts, op: Op, operand: int) -> int:
    """What the offset of a resource operand must be a multiple of. It needs `program.enter_executables()`."""
    if op.name in _COPIES:
        return 1
    target = target_of(facts, op)
    if target.adds_offsets_exactly and op.name == "stream.cmd.fill":
        return op.operands[-1].type.byte_size or target.offset_alignment
    if target.adds_offsets_exactly and op.name in _DISPATCHES and (kernel := kernel_of(facts, op)):
        return _element_size(kernel.tensor(binding_of(op, operand))) or target.offset_alignment
    return target.offset_alignment


def binding_of(dispatch: Op, operand: int) -> int:
    """Which of its kernel's bindings a resource operand is."""
    return sum(each.type.text.startswith("!stream.resource") for each in dispatch.operands[:operand])


def misaligned_bindings(facts: Facts) -> Iterator[tuple[Op, int]]:
    """Each dispatch with a binding whose offset is not proved to be aligned, with the alignment that it needs."""
    for op in facts.explorer.ops(*_DISPATCHES):
        if op.attribute("entry_points")[0].path[0].startswith("__builtin_"):  # IREE's own, which work on scalars
            continue
        for effect in facts.explorer.row(op).effects_of(op) or ():
            if isinstance(effect, MemoryEffect) and isinstance(effect.on, int) and isinstance(effect.offset, Value):
                found = facts[Alignment, effect.offset]
                if found < target_of(facts, op).offset_alignment and found < (
                    needed := needed_alignment(facts, op, effect.on)
                ):
                    yield op, needed
                    break


def _element_size(tensor: str | None) -> int | None:
    """In bytes, rounded up to a power of two, for a tensor such as `128x64xf32`."""
    found = re.fullmatch(r"(?:[\d?]+x)*(complex<)?(?:[su]?i|b?f)(\d+)\w*", tensor or "")
    if found is None:
        return None
    size = -(-int(found[2]) // 8) * (2 if found[1] else 1)
    return 1 << (size - 1).bit_length()
