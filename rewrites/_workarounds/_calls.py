"""Guards that keep `iree-util-ipo` from miscompiling functions that are not inlined.

It merges two parameters if the last calls that it sees pass one value for both, whatever the earlier ones pass, and
does the same with results and returns. It also leaves broken IR when it drops some results. So what goes into and out
of such a function passes through barriers, each value through its own. The static sizes that the stream phase adds must
stay in sight, so that phase goes without the pass until `guard_scheduled_calls`, and `fold_sizes` does its work.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from analyses.constants import constant_of
from analyses.miscompiles import may_not_be_inlined
from dfx import Facts, Plan, rewrite
from dfx.dialects import FlowKind, Role
from dfx.explorer import Explorer
from dfx.ir import Op, Value
from rewrites._workarounds._barriers import FENCE_PREFIX, hide_operand

_CHANGING = (FlowKind.TIE, FlowKind.VIEW, FlowKind.CAST)


@rewrite(repeat=False)
def guard_calls(facts: Facts) -> Plan:
    """Guard the calls and returns of a model that IREE has not yet seen."""
    explorer = facts.explorer
    functions = (each for each in explorer.with_role(Role.FUNCTION) if not (each.symbol or "").startswith(FENCE_PREFIX))
    return _hide_interfaces(explorer, (each for each in functions if may_not_be_inlined(facts, each)))


@rewrite(repeat=False)
def guard_scheduled_calls(facts: Facts) -> Plan:
    """Guard the calls that are left in `stream.cmd` IR, once they also pass sizes, offsets and timepoints.

    Any earlier, a barrier would turn a subview into an object, which cannot be made before its buffer is allocated.
    """
    return _hide_interfaces(facts.explorer, _private_callees(facts.explorer))


def has_private_calls(facts: Facts) -> bool:
    return bool(facts.explorer.with_role(Role.CALL) and _private_callees(facts.explorer))


def _private_callees(explorer: Explorer) -> list[Op]:
    """The functions whose signatures IREE may change."""
    called = (each for each in explorer.with_role(Role.FUNCTION) if each.has_body and explorer.calls_to(each))
    return [each for each in called if each.attribute("sym_visibility") in ("private", "nested")]


def _hide_interfaces(explorer: Explorer, functions: Iterable[Op]) -> Plan:
    """An operand that is the same constant at every call gets no barrier, so that IREE can propagate it."""
    plan = Plan(explorer.program)
    for function in functions:
        returns = [segment.ops[-1] for segment in explorer.control_flow.exits(function)]
        for ops in (explorer.calls_to(function), returns):
            constants = Counter(
                (index, value.home.attributes[name])
                for op in ops
                for index, value in enumerate(op.operands)
                if (name := explorer.row(value.home).constant) and not value.type.text.startswith("tensor")
            )
            uniform = {index for (index, _), times in constants.items() if times == len(ops)}
            for op in ops:
                if varying := [index for index in range(len(op.operands)) if index not in uniform]:
                    plan.did(op, "gets a barrier on each operand, as IREE may merge operands that differ")
                for index in varying:
                    hide_operand(explorer.program, plan, op, index)
    return plan


@rewrite(repeat=False)
def fold_sizes(facts: Facts) -> Plan:
    """Use the constant itself wherever all that can reach an `index` value is that one constant."""
    explorer, plan = facts.explorer, Plan(facts.program)
    merges = (flow.target for flow in explorer.flows if flow.target.type.text == "index" and flow.kind not in _CHANGING)
    for value in dict.fromkeys(each for each in merges if isinstance(each, Value) and each.uses):
        if value.function and (number := constant_of(facts, value)) is not None:
            plan.replace_uses(value, plan.constant(number, value.type, before=value.function.regions[0][0].ops[0]))
            plan.did(value.home, f"has a size that is always {number}, which now stands in its place")
    return plan
