"""Make the buffer that a loop starts from just before that loop.

IREE merges equal empty tensors, and equal splats, into the first. A loop at the end of a function then holds its buffer
from the start of the first loop on. Both ops give the same wherever they run, so each loop can have one of its own.
"""

from __future__ import annotations

from analyses.storage import Handles
from dfx import Facts, Plan, rewrite
from dfx.dialects import stream
from rewrites._stream.copier import CHEAPER_TO_MAKE, Copier


@rewrite(repeat=False, needs="place-copies")
def sink_allocations(facts: Facts) -> Plan:
    """Give each loop that starts from a shared empty buffer or splat a new one, made just before it."""
    copier = Copier(facts, Plan(facts.program))
    if facts.explorer.ops(stream.AsyncExecute.name):
        return copier.plan
    for loop in facts.explorer.ops("scf.for", "scf.while"):
        for index, first in enumerate(loop.operands):
            root = facts.shared(Handles).root(first) if stream.is_resource(first) else None
            if root and root.home.name in CHEAPER_TO_MAKE and root.block is loop.block and len(root.uses) > 1:
                copier.copy_operand(loop, index)
                copier.plan.did(loop, "starts from a buffer of its own, which is made just before it", root.home)
    return copier.plan
