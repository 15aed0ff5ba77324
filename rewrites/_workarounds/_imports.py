"""The arguments that an imported function overwrites, as `iree.abi.output` and `iree.abi.consume` declare.

IREE drops those attributes and passes the tensor's own buffer, which other values may share. So each such operand is
marked in the model, and gets a buffer of its own once there are buffers.
"""

from __future__ import annotations

from analyses._miscompiles import written_arguments
from analyses.storage import Handles, device_of, size_of
from dfx import Facts, Plan, rewrite
from rewrites._drop_copies import REQUIRED
from rewrites._workarounds._barriers import hide_operand, marked

_OUTPUT_MARK = int.from_bytes(b"dfx>", "big")


@rewrite(repeat=False)
def mark_outputs(facts: Facts) -> Plan:
    """Mark, in a model, each operand that an imported function writes."""
    plan = Plan(facts.program)
    for call, index in written_arguments(facts.explorer):
        hide_operand(facts.program, plan, call, index, _OUTPUT_MARK)
        plan.did(call, f"gets a buffer of its own for argument {index}, which the callee writes")
    return plan


@rewrite(repeat=False)
def copy_outputs(facts: Facts) -> Plan:
    """Turn each mark into a copy that stays, or into a new allocation where the tensor is empty."""
    plan = Plan(facts.program)
    for mark in marked(facts, _OUTPUT_MARK):
        value = mark.operand(0)
        size = size_of(facts.explorer, value, mark)
        size = size or plan.create("stream.resource.size", [value], [facts.program.type("index")], before=mark).result
        attributes = {"affinity": device_of(facts, value)}
        if facts.shared(Handles).root(value).home.name == "stream.async.alloca":
            own = plan.create("stream.async.alloca", [size], [value.type], attributes, before=mark)
        else:
            own = plan.create(
                "stream.async.clone", [value, size, size], [value.type], {**attributes, REQUIRED: True}, before=mark
            )
        plan.replace_uses(mark.results[0], own.result)
        plan.erase(mark)
    return plan
