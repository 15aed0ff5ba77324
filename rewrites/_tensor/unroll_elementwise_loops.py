"""Unroll a short loop of elementwise ops, so that chunks can pass through it.

JAX's random numbers are five rounds of such a loop, on tensors of the size that was asked for. No axis is followed
through a loop, so a dropout would keep all around it whole. The trips are the same ops in the same order.
"""

from __future__ import annotations

from analyses.constants import constant_of
from analyses.tensors import is_tensor, largest_bytes, loop_nest
from dfx import Facts, Plan, rewrite
from dfx.ir import Op

_MOST_TRIPS = 8
_LEAST_BYTES = 4096
"""Ops on smaller tensors, such as those that pick the key for a round, may be of any kind."""


@rewrite(repeat=False)
def unroll_elementwise_loops(facts: Facts) -> Plan:
    """Unroll each `scf.for` of a few trips whose large tensors all come from elementwise ops."""
    plan = Plan(facts.program)
    for loop in facts.program.ops("scf.for"):
        if not (counts := _counts(facts, loop)) or not _is_elementwise(facts, loop):
            continue
        carried = loop.operands[3:]
        for trip, count in zip([*(plan.clone(loop)[loop] for _ in counts[1:]), loop], counts, strict=True):
            if trip is not loop:
                plan.move(trip, before=loop)
            counter = plan.constant(count, loop.operand(0).type, before=trip)
            plan.inline(trip.regions[0], trip, [counter, *carried])
            carried = trip.results
        plan.did(loop, f"is unrolled {len(counts)} times, so that it can be computed in chunks")
    return plan


def _counts(facts: Facts, loop: Op) -> range | None:
    """The values of its counter, if they are few and known."""
    start, end, step = (constant_of(facts, each) for each in loop.operands[:3])
    if start is None or end is None or step is None or min(start, end, step - 1) < 0:
        return None
    return range(start, end, step) if end - start <= _MOST_TRIPS * step else None


def _is_elementwise(facts: Facts, loop: Op) -> bool:
    ops = loop.regions[0][0].ops[:-1]
    large = [
        op
        for op in ops
        if any(is_tensor(each) and largest_bytes(facts, each) >= _LEAST_BYTES for each in (*op.operands, *op.results))
    ]
    nests = [loop_nest(facts, op) for op in large if op.name != "tensor.empty"]
    is_flat = not any(op.dialect == "scf" for op in ops)
    return is_flat and bool(nests) and all(nest and nest.is_elementwise for nest in nests)
