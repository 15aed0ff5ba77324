"""Whose contents may still be read: the liveness of roots and of globals."""

from __future__ import annotations

from typing import Any

import dfx
from analyses.storage._handles import Handles, OperandAccess
from dfx import Facts
from dfx.dialects import FlowKind, Node, Role, Slot
from dfx.explorer import Point
from dfx.ir import Op, Value
from dfx.solver import SetOf


class _NeededValues(dfx.Backward[Any]):
    lattice = SetOf(Value)

    def transfer(self, op: Op, after: Any, /) -> Any:
        handles = self.shared(Handles)
        if op.results:
            after = after - op.results
        return after | [handles.root(use.value) for use in handles.uses[op]] if op in handles.uses else after


class _NeededGlobals(dfx.Backward[Any]):
    """A later call of the module may load any of them."""

    lattice = SetOf(Slot)
    follows_calls = True

    def boundary(self, function: Op, /) -> Any:
        return self.lattice.worst

    def transfer(self, op: Op, after: Any, /) -> Any:
        for flow in self.shared(Handles).flows.get(op, ()):
            if flow.kind is FlowKind.LOAD:
                return after | [flow.source]
            if (
                flow.kind is FlowKind.STORE
                and isinstance(flow.target, Slot)
                and not self.explorer.is_open(flow.target.op)
            ):
                return after - [flow.target]
        is_unseen_call = self.explorer.role(op) is Role.INDIRECT
        return self.lattice.worst if is_unseen_call else after


def is_needed(facts: Facts, node: Node, point: Point) -> bool:
    """Whether what a root or a global holds at `point` may be read afterwards."""
    return node in facts[_NeededGlobals if isinstance(node, Slot) else _NeededValues, point]


def later_uses(facts: Facts, root: Value, op: Op) -> list[OperandAccess]:
    """The uses of what `root` holds at `op` that may come after it."""
    leads_to = facts.explorer.control_flow.leads_to
    return [use for use in facts.shared(Handles).uses_of.get(root, ()) if leads_to(op, use.op, avoiding=root)]
