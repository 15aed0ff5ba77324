"""Constant sizes, passed on through calls. IREE's interprocedural pass would do it, but is left out as it is unsound.

This is copy propagation over the flows of `index` values. It crosses loops and the globals that hold a tensor's size.
"""

from __future__ import annotations

from dfx.dialects import FlowKind, Node, Slot
from dfx.explorer import Explorer
from dfx.ir import Plan, Program, Value

_CHANGING = (FlowKind.TIE, FlowKind.VIEW, FlowKind.CAST)
_VARIES = None


def fold_sizes(program: Program) -> None:
    """Use the constant itself wherever all that can reach an `index` value is that one constant."""
    explorer, plan = Explorer(program), Plan(program)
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
    program.apply(plan)


def _constant(node: Node) -> int | None:
    return node.home.attribute("value") if isinstance(node, Value) and node.home.name == "arith.constant" else _VARIES
