"""Everything that the page knows of a program."""

from __future__ import annotations

import os
from typing import Any

from analyses.alias import is_pointer
from analyses.usage import is_resource
from dfx._facts import Facts
from dfx._version import __version__
from dfx.cli._inputs import require_resources
from dfx.cli._report._index import Index, shown
from dfx.cli._report._listing import listing
from dfx.cli._report._memory import memory_facts
from dfx.cli._report._usage import usage_facts


def contents(facts: Facts) -> dict[str, Any]:
    program = facts.program
    has_enzyme_ops = any(name.startswith(("enzyme.", "enzymexla.")) for name in program.op_names())
    has_memory = has_enzyme_ops or any(map(is_pointer, program.values()))
    if not has_memory:
        require_resources(program)
    index = Index(program)
    return {
        "name": shown(os.path.basename(program.name)),
        "version": __version__,
        "usage": usage_facts(facts, index) if any(map(is_resource, program.values())) else None,
        "memory": memory_facts(facts, index) if has_memory else None,
        **listing(index),
        "ops": index.ops,
        "values": index.values,
        "strings": index.strings,
    }
