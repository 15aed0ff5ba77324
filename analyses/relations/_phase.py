"""An empty answer must not pass for an all-clear."""

from __future__ import annotations

from collections.abc import Iterable

from analyses.relations import _usage
from dfx.ir import Program
from dfx.query import Relation


def check_phase(program: Program, relations: Iterable[Relation], *, is_gate: bool) -> None:
    """Refuse to ask about stream resources where there can be none, and to gate on an empty file."""
    is_empty = not any(block.ops for region in program.module.regions for block in region)
    if (is_gate and is_empty) or any(relation.rows.__module__ == _usage.__name__ for relation in relations):
        from dfx.pipeline import require_stream_phase

        require_stream_phase(program)
