"""How far through IREE's pipeline a program is."""

from __future__ import annotations

import enum
from typing import TYPE_CHECKING

from dfx._errors import InputError, Location
from dfx.dialects import stream

if TYPE_CHECKING:
    from dfx.ir import Op, Program

_AT_THE_EDGE = ("stream.tensor.import", "stream.tensor.export", "stream.tensor.trace")
_AFTER_STREAM = (
    "vm.",
    "hal.command_buffer.",
    "hal.device.queue.",
    "hal.allocator.",
    "hal.buffer_view.create",
    "hal_inline.",
)


class Phase(enum.IntEnum):
    EMPTY = enum.auto()
    MODEL = enum.auto()
    """Anything before the stream phase."""
    TENSORS = enum.auto()
    """`stream.tensor` ops."""
    VALUES = enum.auto()
    """`stream.async` ops, before copy-on-write."""
    LOWERED = enum.auto()
    """What `lower` gives."""
    REFINED = enum.auto()
    REGIONS = enum.auto()
    COMMANDS = enum.auto()
    """`stream.cmd` ops, with scratch memory not yet laid out."""
    SCHEDULED = enum.auto()
    LATER = enum.auto()
    """HAL or VM ops."""


def phase_of(program: Program) -> Phase:
    names = program.op_names()

    def has(*prefixes: str) -> bool:
        return any(name.startswith(prefixes) and name not in _AT_THE_EDGE for name in names)

    if len(program.ops()) == len(program.ops("builtin.module")):
        return Phase.EMPTY
    if has("stream.cmd."):
        return Phase.COMMANDS if has("stream.resource.pack", "stream.resource.constants") else Phase.SCHEDULED
    if has("stream.async.execute"):
        return Phase.REGIONS
    if has("stream.tensor."):
        return Phase.TENSORS
    types = [each.text for each in program.types()]
    if "!stream.resource<*>" in types and any(value.type.text == "!stream.resource<*>" for value in program.values()):
        return Phase.VALUES if _needs_copy_on_write(program) else Phase.LOWERED
    if any(each.startswith("!stream.resource") for each in types):
        return Phase.REFINED if has("stream.async.") else Phase.SCHEDULED
    if any(each.startswith("tensor<") for each in types):
        return Phase.MODEL
    if has(*_AFTER_STREAM):
        return Phase.LATER
    return Phase.SCHEDULED if is_placed(program) else Phase.MODEL


def is_placed(program: Program) -> bool:
    """Whether IREE's front end has given it its devices."""
    return program.module.attribute("stream.affinity.default") is not None


def _needs_copy_on_write(program: Program) -> bool:
    """Whether it has something that IREE's copy-on-write and emplacement never leave: a write to a value that a later
    op of the block uses, or an update by the only result of a dispatch.
    """

    def is_emplaceable(update: stream.Update) -> bool:
        source, maker = update.source, update.source.home
        is_untied = maker.name == stream.Dispatch.name and maker.attribute("tied_operands", (-1,))[-1] < 0
        is_only_user = len(source.uses) == 1 and source.block is update.op.block
        return is_untied and is_only_user and update.target.home.index < maker.index

    def is_used_later(op: Op) -> bool:
        return any(user.index > op.index and user.block is op.block for user, _ in op.operand(0).uses)

    writes = program.ops(stream.Update.name, stream.Fill.name, stream.Copy.name)
    return any(
        is_used_later(op) or (op.name == stream.Update.name and is_emplaceable(stream.Update(op)))
        for op in writes
        if stream.lifetime_of(op.operand(0)) == "*"
    )


def require_stream_phase(program: Program) -> None:
    """Refuse a program that has no stream ops to ask about, with what to do instead."""
    phase = phase_of(program)
    if phase is Phase.MODEL:
        advice = f"if it is a model, first run: dfx lower {program.name} -o lowered.mlir"
        raise InputError(f"there are no stream resources in this file; {advice}", Location(program.name))
    refuse_unusable(phase, program.name)


def refuse_unusable(phase: Phase, name: str) -> None:
    if phase is Phase.EMPTY:
        raise InputError("this file has no functions; check the step that wrote it", Location(name))
    if phase is Phase.LATER:
        advice = "start from the model: `dfx lower MODEL` and `iree-compile --compile-to=stream MODEL` give IR that has"
        raise InputError(
            f"this IR is past IREE's stream phase, and has no stream resources any more; {advice} them", Location(name)
        )
