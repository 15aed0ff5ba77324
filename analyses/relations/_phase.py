"""An empty answer must not pass for an all-clear."""

from __future__ import annotations

from collections.abc import Iterable

from dfx.ir import Program
from dfx.query import Relation


def has_stream_ops(program: Program) -> None:
    from dfx.toolchain import require_stream_phase

    require_stream_phase(program)


def check_preconditions(program: Program, relations: Iterable[Relation], *, is_gate: bool) -> None:
    """A gate also refuses an empty file."""
    if is_gate and not any(block.ops for region in program.module.regions for block in region):
        has_stream_ops(program)
    for relation in relations:
        relation.check(program)
