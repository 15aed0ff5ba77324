"""Bases, and where each pointer comes from within its function. This reads the rows, and needs no solver."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any, NamedTuple

from analyses._pointers import is_allocated, is_parameter, is_pointer, only_frees
from analyses.alias._views import term_of, view_of
from dfx import Facts
from dfx.dialects import Flow, FlowKind, Node, Role, Slot
from dfx.explorer import Explorer
from dfx.ir import Op, Value

VIEWS = (FlowKind.VIEW, FlowKind.CAST, FlowKind.TIE)


class BaseKind(enum.StrEnum):
    ALLOCATION = "allocation"
    """Made by this run of the function, or by a callee that gave it to nobody else."""
    ARGUMENT = "argument"
    GLOBAL = "global"
    UNKNOWN = "unknown"
    """Loaded, or from out of sight: any memory but allocations that were never captured."""


class Base(NamedTuple):
    """Memory as one function sees it."""

    kind: BaseKind
    site: Any
    """The Value that first names it in the function; for a global, its Op; for state that nothing names, a Memory."""

    @property
    def op(self) -> Op:
        """The op that defines it."""
        site: Op | Value = self.site
        return site if isinstance(site, Op) else site.home

    def __str__(self) -> str:
        return f"{self.kind} @{self.site.symbol}" if isinstance(self.site, Op) else f"{self.kind} {self.site}"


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
            if not flows and (store := self._facts.shared(_forwarded_stores).get(op)):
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


# The ops that move one element: a load takes the cell and its indices, and a store the element first.
_LOADS = ("memref.load", "llvm.load")
_STORES = ("memref.store", "llvm.store")


def _forwarded_stores(facts: Facts) -> dict[Op, Op]:
    """For each load of a pointer from a cell that nothing else can reach, the store in its block that it reads."""
    loads = [op for op in facts.explorer.ops(*_LOADS) if is_pointer(op.result)]
    found = {}
    for cell in dict.fromkeys(load.operand(0) for load in loads):
        if not _is_private(facts.explorer, cell):
            continue
        store = None
        for op, _ in cell.uses:  # in text order, so a store nested between the two is seen
            if op.name in _STORES:
                store = op
            elif op.name in _LOADS and store and _reads(facts.explorer, op, store):
                found[op] = store
    return found


def _is_private(explorer: Explorer, cell: Value) -> bool:
    if not is_allocated(explorer, cell) or explorer.flows_to(cell):
        return False
    return all(
        op.name in _LOADS or (op.name in _STORES and index == 1) or (only_frees(explorer, op) and not op.results)
        for op, index in cell.uses
    )


def _reads(explorer: Explorer, load: Op, store: Op) -> bool:
    if not load.block is store.block is load.operand(0).block:
        return False
    if load.attribute("volatile_") or load.result.type is not store.operand(0).type:
        return False
    indices = [[term_of(explorer, index, load) for index in each] for each in (load.operands[1:], store.operands[2:])]
    return indices[0] == indices[1]
