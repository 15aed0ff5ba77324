"""What has to hold for code to run, for the analyses that find values and reachability together.

Such an analysis finds for each segment whether it can run. A function that nothing in the program calls is taken to
run, so that its values still get answers. Initializers run in the order of the text, before every other entry point.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

from dfx import Facts
from dfx.dialects import Expression, Flow, FlowKind, Role, Slot
from dfx.explorer import Edge, Segment
from dfx.ir import Op, Value

COPIES = frozenset(FlowKind) - {FlowKind.TIE, FlowKind.VIEW, FlowKind.CAST}
"""The flows whose target has the same value as their source."""


class Way(NamedTuple):
    """A way into a segment. It can be taken if `source` runs and `conditions` hold. An entry point has no source."""

    source: Segment | None
    conditions: tuple[Expression, ...]
    op: Op


class PathConditions:
    """Get it with `facts.shared(PathConditions)`."""

    def __init__(self, facts: Facts) -> None:
        self._explorer, self._graph = facts.explorer, facts.explorer.control_flow
        self._assertions: dict[Segment, tuple[Expression, ...]] = {}
        self._ways: dict[Edge, Way] = {}
        self._entry_points = _entry_points(facts)
        self._has_assertions = bool(facts.explorer.ops_where(lambda row: row.asserts))

    def into(self, segment: Segment) -> list[Way]:
        if segment.predecessors or segment.block.index or not segment.is_first:
            return list(map(self._along, segment.predecessors))
        holder = segment.block.parent
        if self._explorer.role(holder) is not Role.FUNCTION or holder in self._entry_points:
            return [Way(None, (), holder)]
        return [Way(self._graph.segment(call), (), call) for call in self._explorer.calls_to(holder)]

    def of(self, flow: Flow) -> Way:
        """The way that control takes when `flow` happens."""
        edge = self.edge_of(flow)
        return self._along(edge) if edge else Way(self._graph.segment(flow.op), (), flow.op)

    def edge_of(self, flow: Flow) -> Edge | None:
        """The edge that carries a flow of a branch or a region, if there is exactly one."""
        if flow.kind not in (FlowKind.BRANCH, FlowKind.REGION) or not isinstance(flow.target, Value):
            return None
        target = self._graph.segment(flow.target)
        source = self._graph.segment(flow.op)
        # A switch has many edges out, and the block that many lead to has many in.
        fewest = source.successors if len(source.successors) <= len(target.predecessors) else target.predecessors
        edges = [edge for edge in fewest if edge.target is target and edge.source is source]
        if len(edges) > 1 and flow.kind is FlowKind.BRANCH:
            edges = [edge for edge in edges if flow in edge.flows]
        return edges[0] if len(edges) == 1 else None

    def may_load_initial_value(self, slot: Slot) -> bool:
        """Whether `slot` is a global, and a load of it may run before an initializer has stored to it."""
        if slot.role != "global":
            return False
        loads = [flow.op for flow in self._explorer.flows_from(slot)]
        return not any(self._initializes(flow.op, slot.op, loads) for flow in self._explorer.flows_to(slot))

    def _initializes(self, store: Op, symbol: Op, loads: list[Op]) -> bool:
        """Whether `store` is in an initializer, and has always run by the time that one of `loads` does."""
        initializer, dominance = store.function, self._explorer.dominance
        if initializer is None or initializer.symbol is not None:
            return False
        if initializer.parent is not symbol.parent or initializer.index < symbol.index:
            return False
        return dominance.post_dominates(store, initializer.regions[0][0]) and all(
            dominance.dominates(store, load)
            if load.function is initializer
            else self._first_initializer.get(load.function, math.inf) > initializer.index
            for load in loads
        )

    @cached_property
    def _first_initializer(self) -> dict[Op | None, int]:
        """For each function that an initializer may run, the index of the first that may; -1 if any may."""
        explorer = self._explorer
        takers = explorer.ops_where(lambda row: row.is_opaque or row.calls_on_copies or row.role is Role.REFERENCE)
        named = (explorer.lookup(op, symbol) for op in takers for symbol in op.mentioned_symbols)
        first: dict[Op | None, int] = dict.fromkeys(explorer.call_graph.transitive_callees(*filter(None, named)), -1)
        first[None] = -1
        for initializer in explorer.with_role(Role.FUNCTION):
            if initializer.symbol is None:
                for function in explorer.call_graph.transitive_callees(initializer):
                    index = initializer.index if function.parent is initializer.parent else -1
                    first[function] = min(index, first.get(function, index))
        return first

    def _along(self, edge: Edge) -> Way:
        """Control does not leave a segment in which an assertion fails."""
        if way := self._ways.get(edge):
            return way
        source = edge.source
        if self._has_assertions and source not in self._assertions:
            rows = ((op, self._explorer.row(op)) for op in source.ops)
            self._assertions[source] = tuple(row.asserts(op) for op, row in rows if row.asserts)
        passed = self._assertions.get(source, ())
        way = self._ways[edge] = Way(source, passed if edge.condition is None else (*passed, edge.condition), edge.op)
        return way


def _entry_points(facts: Facts) -> set[Op]:
    """The functions that code out of sight can call, and those that no function but their own callees calls."""
    explorer = facts.explorer
    functions = explorer.with_role(Role.FUNCTION)
    return {function for function in functions if explorer.is_open(function)} | explorer.call_graph.roots(functions)
