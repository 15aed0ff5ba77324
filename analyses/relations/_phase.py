"""An empty answer must not pass for an all-clear."""

from __future__ import annotations

from collections.abc import Iterable

from dfx import InputError, Location
from dfx.dialects import stream
from dfx.ir import Program
from dfx.query import Relation


def has_stream_ops(program: Program) -> None:
    from dfx.toolchain import require_stream_phase

    require_stream_phase(program)


def has_async_ops(program: Program) -> None:
    """A command writes its buffer and gives no new value, so what was there before has no name of its own."""
    has_stream_ops(program)
    if program.ops(stream.CmdExecute.name):
        problem = "scheduled IR does not say which contents are still needed"
        raise InputError(f"{problem}; ask about the output of `dfx lower`", Location(program.name))


def check_preconditions(program: Program, relations: Iterable[Relation], *, is_gate: bool) -> None:
    """A gate also refuses an empty file."""
    if is_gate and not any(block.ops for region in program.module.regions for block in region):
        has_stream_ops(program)
    for relation in relations:
        relation.check(program)
