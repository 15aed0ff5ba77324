"""What the three edits share."""

from __future__ import annotations

from analyses.storage import Handles
from dfx import Facts, Plan
from dfx.dialects import FlowKind
from dfx.ir import Op, Value

UPDATE = "stream.async.update"


def first_version(facts: Facts, value: Value) -> Value:
    """The root that `value` is made from by writes in place."""
    handles = facts.shared(Handles)
    value = handles.root(value)
    while ties := [
        flow for flow in handles.flows.get(value.home, ()) if flow.target is value and flow.kind is FlowKind.TIE
    ]:
        value = handles.root(ties[0].op.operand(ties[0].operand or 0))
    return value


def write_over(facts: Facts, plan: Plan, old: Value, new: Value, size: Value, *, before: Op, like: Op) -> Value:
    """`new`, in the storage of `old`."""
    zero = plan.constant(0, size.type, before=before)
    attributes = {"affinity": like.attribute("affinity")}
    return plan.create(
        UPDATE, [old, size, zero, size, new, size], [old.type], attributes, before=before, like=like
    ).result
