"""Where each pointer comes from within its function, read from the rows. None of this needs the solver."""

from __future__ import annotations

from collections.abc import Sequence

from analyses._pointers import is_allocated, is_parameter, is_pointer
from analyses.alias._cells import forwarded_stores
from analyses.alias._targets import Base, BaseKind
from analyses.alias._views import view_of
from dfx import Facts
from dfx.dialects import Flow, FlowKind, Node, Role, Slot

VIEWS = (FlowKind.VIEW, FlowKind.CAST, FlowKind.TIE)


class Sources:
    """Get it with `facts.shared(Sources)`."""

    def __init__(self, facts: Facts) -> None:
        self._facts, self._explorer = facts, facts.explorer
        self._known: dict[Node, tuple[Sequence[Flow], Base | None]] = {}
        self._roots: dict[Node, Node] = {}

    def of(self, node: Node) -> tuple[Sequence[Flow], Base | None]:
        """The flows that bring pointers to `node`, and the base that starts at it, if any."""
        return self._known.get(node) or self._known.setdefault(node, self._find(node))

    def root(self, node: Node) -> Node:
        """The value that `node` is only a copy or a view of: one where a base starts, or where several sources meet."""
        chain: dict[Node, None] = {}
        while node not in self._roots and node not in chain:  # in unreachable code, views can form a cycle
            chain[node] = None
            flows, base = self.of(node)
            if base or len(flows) != 1 or flows[0].kind is FlowKind.RESULT:
                break
            node = flows[0].source
        root = self._roots.get(node, node)
        self._roots.update(dict.fromkeys(chain, root))
        return root

    def _find(self, node: Node) -> tuple[Sequence[Flow], Base | None]:
        explorer = self._explorer
        if isinstance(node, Slot):
            return explorer.flows_to(node), None
        if node.defining_op is None and is_parameter(explorer, node):
            return (), Base(BaseKind.ARGUMENT, node)
        flows = explorer.flows_to(node)
        visible = [flow for flow in flows if _is_visible(flow)] if flows else flows
        if is_allocated(explorer, node):
            return visible, Base(BaseKind.ALLOCATION, node)
        if op := node.defining_op:
            named = explorer.target(op) if explorer.role(op) is Role.REFERENCE else None
            if named and explorer.role(named) is Role.GLOBAL:
                return (), Base(BaseKind.GLOBAL, named)
            if not flows and (store := self._facts.shared(forwarded_stores).get(op)):
                return [Flow(store.operand(0), node, FlowKind.LOAD, store, 0)], None
            # A memref that is made from a pointer may be a view of the memref that the pointer was made from.
            is_remade = len(visible) == 1 and visible[0].source.type.element is None and node.type.element
            if is_remade and (view := view_of(explorer, node)):
                return [visible[0]._replace(source=view.source)], None
        is_open = not flows or len(visible) < len(flows) or explorer.entries_at(node)
        return visible, Base(BaseKind.UNKNOWN, node) if is_open else None


def _is_visible(flow: Flow) -> bool:
    source = flow.source
    if isinstance(source, Slot):
        return flow.kind is FlowKind.RESULT and source.op.has_body
    return is_pointer(source)
