"""Make the buffer that a loop starts from just before that loop.

IREE merges equal empty tensors and equal splats, and puts those that are left into one execution region, as they depend
on nothing. The last loop of a function then holds its buffer from the start of the first. Both ops give the same
wherever they run, so each can have a region of its own, which IREE leaves where it is.
"""

from __future__ import annotations

from analyses.sizes import size_operand
from dfx import Facts, Plan, rewrite
from dfx.dialects import stream
from dfx.ir import Block, Op, Value
from rewrites._stream.copier import CHEAPER_TO_MAKE, add_region


@rewrite(repeat=False)
def sink_allocations(facts: Facts) -> Plan:
    """Move the empty buffer or the splat that a loop starts from past the earlier loops, into a region of its own."""
    plan, after_a_loop = Plan(facts.program), set[Block | None]()
    for loop in facts.explorer.ops("scf.for", "scf.while"):
        for first in loop.operands if loop.block in after_a_loop else ():
            if _can_sink(first, loop) and (size := size_operand(facts, first, loop)):
                maker = first.home
                body, made = add_region(facts, plan, [], first.type, size, maker.attribute("affinity"), loop)
                plan.replace_uses(first, made)
                plan.move(maker, into=body)
                plan.set_attribute(maker, "affinity", None)
                plan.create(stream.Yield.name, [first, size], into=body)
                plan.did(maker, "now runs just before the loop that starts from it", loop)
        after_a_loop.add(loop.block)
    return plan


def _can_sink(first: Value, loop: Op) -> bool:
    is_made_here = first.home.name in CHEAPER_TO_MAKE and first.block is loop.block
    return is_made_here and len(first.uses) == 1 and stream.lifetime_of(first) not in ("*", "staging")
