"""Everything that the page knows of a program."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import rewrites
from analyses.usage import is_resource
from dfx._elements import ProgramElement
from dfx._facts import Facts
from dfx._version import __version__
from dfx.cli._inputs import require_resources
from dfx.cli._report._annotations import annotate, remarks_of
from dfx.cli._report._index import Index, shown
from dfx.cli._report._listing import listing
from dfx.cli._report._usage import usage_facts


def contents(facts: Facts, analyses: Sequence[type[ProgramElement[Any]]]) -> dict[str, Any]:
    program, index = facts.program, Index(facts.program)
    usage = usage_facts(facts, index) if any(map(is_resource, program.values())) else None
    if not (annotated := sum(annotate(facts, index, kind) for kind in analyses)):
        require_resources(program)
    hoisting = rewrites.hoist_loop_allocations, rewrites.hoist_enzyme_regions
    return {
        "name": shown(os.path.basename(program.name)),
        "version": __version__,
        "usage": usage,
        "remarks": remarks_of(facts, index, hoisting) if annotated else [],
        **listing(index),
        "ops": index.ops,
        "values": index.values,
        "marks": index.marks,
        "strings": index.strings,
    }
