"""The variables that can still matter at each point. Forgetting the others is what lets worlds merge again.

This is strong liveness: a pointer matters until its last use, and an integer only if it may reach a condition.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from analyses.alias import is_pointer, root_of
from analyses.ownership._cells import access_of, contents_of
from analyses.ranges import width_of
from dfx import Backward, Facts
from dfx.dialects import Counter, Expression, FlowKind, Role, values_in
from dfx.explorer import Edge, EdgeKind
from dfx.ir import Op, Value
from dfx.solver import PersistentSet, SetOf

DEALLOCATION = "bufferization.dealloc"
"""The one op that frees under conditions of its own."""


def variable_of(facts: Facts, value: Value) -> Value | None:
    """The variable that holds `value`; None if it is a constant, or neither a pointer nor an integer."""
    return facts.shared(_Variables)[value]


def variables_in(facts: Facts, *expressions: Expression) -> list[Value]:
    known, found = facts.shared(_Variables), {}
    for expression in expressions:
        for value in values_in(expression):
            if variable := known[value]:
                found[variable] = True
    return list(found)


class _Variables(dict[Value, Value | None]):
    def __init__(self, facts: Facts) -> None:
        self._facts = facts

    def __missing__(self, value: Value) -> Value | None:
        if is_pointer(value):
            return self.setdefault(value, root_of(self._facts, value))
        varies = width_of(value) and not isinstance(self._facts.explorer.expression(value), int)
        return self.setdefault(value, value if varies else None)


def followed_callee(facts: Facts, call: Op) -> Op | None:
    """The callee, if it is in sight and takes or gives a pointer."""
    callee = facts.explorer.callee(call)
    return callee if callee and callee.has_body and any(map(is_pointer, (*call.operands, *call.results))) else None


def is_summarized(facts: Facts, function: Op | None) -> bool:
    calls = facts.explorer.calls_to(function) if function else ()
    return bool(calls) and followed_callee(facts, calls[0]) is not None


def counter_of(facts: Facts, edge: Edge) -> Counter | None:
    """That of the loop that an edge belongs to, if it has exactly one."""
    if edge.kind is not EdgeKind.REGION:
        return None
    known, loop = facts.shared(_known_counters), edge.op
    if loop not in known:
        counters = facts.explorer.row(loop).counters
        found = counters(loop) if counters else ()
        known[loop] = found[0] if len(found) == 1 else None
    return known[loop]


def _known_counters(facts: Facts) -> dict[Op, Counter | None]:
    return {}


class Needed(Backward[PersistentSet[Hashable]]):
    lattice = SetOf()

    def boundary(self, function: Op) -> Any:
        """A summary is in terms of the parameters."""
        parameters = self.explorer.parameters(function) if is_summarized(self.facts, function) else ()
        return self.lattice.best | variables_in(self.facts, *(each for each in parameters if isinstance(each, Value)))

    def transfer(self, op: Op, after: PersistentSet[Hashable]) -> PersistentSet[Hashable]:
        if not op.operands:
            return after - self._defined(op.results) if op.results else after
        return after - self._defined(op.results) | self._used(op, after)

    def along(self, edge: Edge, state: PersistentSet[Hashable]) -> PersistentSet[Hashable]:
        facts, used = self.facts, [] if edge.condition is None else [edge.condition]
        if any(value in state for value in edge.defines):
            used += [flow.source for flow in edge.flows if flow.target in state and isinstance(flow.source, Value)]
        if (counter := counter_of(facts, edge)) and edge.source.block is not edge.op.block:
            is_tested = any(_may_test(facts, user) for user, _ in counter.variable.uses)
            used += [counter.lower, counter.upper, counter.step, *[counter.variable] * is_tested]
        return state - self._defined(edge.defines) | variables_in(facts, *used)

    def _defined(self, values: Iterable[Value]) -> list[Hashable]:
        """An array's contents end where it is made. A view is no variable, so dropping it drops nothing."""
        arrays = [contents_of(self.facts, value) for value in values if is_pointer(value)]
        return [*values, *(each for each in arrays if each and each.site in values)]

    def _used(self, op: Op, after: PersistentSet[Hashable]) -> Iterator[Hashable]:
        facts, row = self.facts, self.explorer.row(op)
        is_call = row.role is Role.CALL and followed_callee(facts, op)
        if is_call or op.name == DEALLOCATION or (row.role is Role.RETURN and is_summarized(facts, op.function)):
            yield from variables_in(facts, *op.operands)
            yield from filter(None, (contents_of(facts, each) for each in op.operands if is_call and is_pointer(each)))
            return
        for operand in filter(is_pointer, op.operands):
            flows = (flow for flow in self.explorer.flows_from(operand) if flow.op is op) if _ends_a_run(op) else ()
            if not any(flow.kind in (FlowKind.BRANCH, FlowKind.REGION) for flow in flows):
                yield root_of(facts, operand)
        if row.asserts:
            yield from variables_in(facts, row.asserts(op))
        if (moved := access_of(op)) and (contents := contents_of(facts, moved.array)):
            if moved.element in after and not moved.is_store:
                yield from (contents, *variables_in(facts, moved.position))
            elif contents in after and moved.is_store:
                yield from variables_in(facts, moved.position, moved.element)
        for result in op.results if row.computes else ():
            if result in after and (expression := self.explorer.expression(result)) is not None:
                yield from variables_in(facts, expression)


def _may_test(facts: Facts, user: Op) -> bool:
    """Whether an op may turn a loop's counter into a condition, or pick a tracked cell by it."""
    moved, row = access_of(user), facts.explorer.row(user)
    return bool(row.computes or row.region_edges or (moved and contents_of(facts, moved.array)))


def _ends_a_run(op: Op) -> bool:
    """What such an op passes on is needed only if the value that receives it is."""
    return bool(op.regions) or (op.block is not None and op is op.block.ops[-1])
