"""Guards that keep `iree-util-ipo` from miscompiling functions that are not inlined.

It merges two parameters if the last calls that it sees pass one value for both, whatever the earlier ones pass, and
does the same with results and returns. It also leaves broken IR when it drops some results. So what goes into and out
of such a function passes through barriers, each value through its own. The static sizes that the stream phase adds must
stay in sight, so that phase goes without the pass until `guard_scheduled_calls`, and `fold_sizes` does its work.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from analyses._miscompiles import may_not_be_inlined, returns_of
from dfx import Facts, Plan, rewrite
from dfx.dialects import FlowKind, Node, Slot
from dfx.explorer import Explorer
from dfx.ir import Op, Value
from rewrites._workarounds._barriers import FENCE_PREFIX, hide_operand

_FUNCTIONS = ("util.func", "func.func")
_CHANGING = (FlowKind.TIE, FlowKind.VIEW, FlowKind.CAST)
_VARIES = None


@rewrite(repeat=False)
def guard_calls(facts: Facts) -> Plan:
    """Guard the calls and returns of a model that IREE has not yet seen."""
    explorer = facts.explorer
    functions = (each for each in explorer.ops(*_FUNCTIONS) if not (each.symbol or "").startswith(FENCE_PREFIX))
    return _hide_interfaces(explorer, (each for each in functions if may_not_be_inlined(explorer, each)))


@rewrite(repeat=False)
def guard_scheduled_calls(facts: Facts) -> Plan:
    """Guard the calls that are left in `stream.cmd` IR, once they also pass sizes, offsets and timepoints.

    Any earlier, a barrier would turn a subview into an object, which cannot be made before its buffer is allocated.
    """
    return _hide_interfaces(facts.explorer, _private_callees(facts.explorer))


def has_private_calls(facts: Facts) -> bool:
    return bool(facts.explorer.ops("util.call") and _private_callees(facts.explorer))


def _private_callees(explorer: Explorer) -> list[Op]:
    """The functions whose signatures IREE may change."""
    called = (each for each in explorer.ops(*_FUNCTIONS) if each.has_body and explorer.calls_to(each))
    return [each for each in called if each.attribute("sym_visibility") in ("private", "nested")]


def _hide_interfaces(explorer: Explorer, functions: Iterable[Op]) -> Plan:
    """An operand that is the same constant at every call gets no barrier, so that IREE can propagate it."""
    plan = Plan(explorer.program)
    for function in functions:
        for ops in (explorer.calls_to(function), returns_of(explorer, function)):
            constants = Counter(
                (index, value.home.attributes["value"])
                for op in ops
                for index, value in enumerate(op.operands)
                if value.home.name == "arith.constant" and not value.type.text.startswith("tensor")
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
    flows = [flow for flow in explorer.flows if flow.target.type.text == "index" and flow.kind not in _CHANGING]
    targets = dict.fromkeys(flow.target for flow in flows)
    known = {flow.source: _constant(flow.source) for flow in flows if flow.source not in targets}
    buffers = (explorer.storage(op) for op in explorer.ops("util.global"))
    sizes = {f"{each.op.symbol}__size" for each in buffers if each.type.text.startswith("!stream.resource")}
    for node in targets:
        if explorer.entries_at(node):
            known[node] = _VARIES
        elif isinstance(node, Slot) and node.role == "global":
            # IREE's initializer sets a global of sizes that has no initial value.
            if node.op.symbol not in sizes:
                known[node] = _VARIES
            elif (initial := node.op.attribute("initial_value")) is not None:
                known[node] = initial if isinstance(initial, int) else _VARIES
    pending = list(known)
    while pending:
        source = pending.pop()
        for target in (flow.target for flow in explorer.flows_from(source) if flow.target in targets):
            if target not in known or known[target] not in (_VARIES, known[source]):
                known[target] = _VARIES if target in known else known[source]
                pending.append(target)
    for node in targets:
        if isinstance(node, Value) and node.uses and (function := node.function) and known.get(node) is not _VARIES:
            plan.replace_uses(node, plan.constant(known[node], node.type, before=function.regions[0][0].ops[0]))
            plan.did(node.home, f"has a size that is always {known[node]}, which now stands in its place")
    return plan


def _constant(node: Node) -> int | None:
    return node.home.attribute("value") if isinstance(node, Value) and node.home.name == "arith.constant" else _VARIES
