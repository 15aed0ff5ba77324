"""Send new values into storage that is there already, among ops that still mean what tensors do.

Writing a whole new value over an old one gives the new value, so these edits are always legal. Each is made only where
`coalesce_copies` can be expected to drop the copy again, and to compute the value in place. Run `place_copies` next.
"""

from __future__ import annotations

from dfx import Facts, Plan, rewrite
from rewrites._reuse_buffers._branches import write_back_in_branches
from rewrites._reuse_buffers._loops import reuse_carried_buffers
from rewrites._reuse_buffers._scatters import put_back_by_update


@rewrite(repeat=False, needs="place-copies")
def reuse_buffers(facts: Facts, *, in_place: bool = True) -> Plan:
    """Compute a loop's new values over its old ones, and a donated argument's new value in that argument."""
    if in_place:
        facts = facts.with_executables()
    plan = Plan(facts.program)
    replaced = reuse_carried_buffers(facts, plan)
    write_back_in_branches(facts, plan, replaced)
    put_back_by_update(facts, plan)
    return plan
