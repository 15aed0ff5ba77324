"""Putting back the `consume` of donated arguments, which IREE can lose when it merges two imports of one."""

from __future__ import annotations

from collections.abc import Collection

from analyses.storage import Origins
from dfx import Facts, Plan
from dfx.ir import Value


def mark_donations(facts: Facts, donated: Collection[tuple[str | None, int]]) -> Plan:
    """`donated` has the name of each function, with the index of an argument."""
    program, plan = facts.program, Plan(facts.program)
    for op in program.ops("stream.tensor.import"):
        origins = (each for each in facts[Origins, op.operand(0)] if isinstance(each, Value) and not each.defining_op)
        if not op.attribute("consume") and any((each.home.symbol, each.index) in donated for each in origins):
            plan.set_attribute(op, "consume", program.attribute("unit"))
    return plan
