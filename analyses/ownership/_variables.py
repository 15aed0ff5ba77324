"""The variables that the ownership analysis tracks, and where each is live. Forgetting the others lets worlds merge.

This is strong liveness: a pointer is live until its last use, and an integer only if it may reach a condition. The
elements of small local arrays of integers are variables too, since lowered deallocation keeps its flags in them.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from analyses._cache import per_facts
from analyses._pointers import ALLOCATIONS, ends_block, only_frees, stated_accesses
from analyses.alias import is_pointer, root_of
from analyses.escape import Escape
from analyses.ownership._worlds import ArrayCell
from analyses.ranges import width_of
from dfx import Backward, Facts
from dfx.dialects import Apply, Counter, Expression, FlowKind, Role, Whole, values_in
from dfx.explorer import Edge, EdgeKind
from dfx.graphs import reachable
from dfx.ir import Op, Value
from dfx.solver import PersistentSet, SetOf

DEALLOCATION = "bufferization.dealloc"
"""The one op that frees under conditions of its own."""
_LOAD, _STORE = "memref.load", "memref.store"
_MOST_CELLS = 64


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


def is_global(facts: Facts, pointer: Value) -> bool:
    return pointer.defining_op is not None and facts.explorer.role(pointer.home) is Role.REFERENCE


def followed_callee(facts: Facts, call: Op) -> Op | None:
    """The callee, if it is in sight and takes or gives a pointer."""
    callee = facts.explorer.callee(call)
    return callee if callee and callee.has_body and any(map(is_pointer, (*call.operands, *call.results))) else None


def is_summarized(facts: Facts, function: Op | None) -> bool:
    calls = facts.explorer.calls_to(function) if function else ()
    return bool(calls) and followed_callee(facts, calls[0]) is not None


def counter_of(facts: Facts, edge: Edge) -> Counter | None:
    """The counter of the loop that an edge belongs to, if it has exactly one."""
    return _only_counter(facts, edge.op) if edge.kind is EdgeKind.REGION else None


@per_facts
def _only_counter(facts: Facts, loop: Op) -> Counter | None:
    counters = facts.explorer.row(loop).counters
    found = counters(loop) if counters else ()
    return found[0] if len(found) == 1 else None


def computes_with(facts: Facts, op: Op, *functions: str) -> bool:
    """Whether the first result of `op` is one of `functions` of its operands."""
    expression = facts.explorer.expression(op.result) if op.results else None
    return isinstance(expression, Apply) and expression.function in functions


def is_passed_on_edge(facts: Facts, op: Op, pointer: Value) -> bool:
    """Whether an edge of `op` passes `pointer` to another value, which is no use of its memory."""
    if not (op.regions or ends_block(op)):
        return False
    flows = facts.explorer.flows_from(pointer)
    return any(flow.op is op and flow.kind in (FlowKind.BRANCH, FlowKind.REGION) for flow in flows)


class LiveVariables(Backward[PersistentSet[Hashable]]):
    lattice = SetOf()

    def boundary(self, function: Op) -> PersistentSet[Hashable]:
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
            used += [counter.lower, counter.upper, counter.step]
            if any(_may_test(facts, user) for user, _ in counter.variable.uses):
                used.append(counter.variable)
        return state - self._defined(edge.defines) | variables_in(facts, *used)

    def _defined(self, values: Iterable[Value]) -> list[Hashable]:
        """The variables that `values` define, with the array of each that allocates one."""
        arrays = [tracked_array(self.facts, value) for value in values if is_pointer(value)]
        return [*values, *(each for each in arrays if each and each.site in values)]

    def _used(self, op: Op, after: PersistentSet[Hashable]) -> Iterator[Hashable]:
        facts, row = self.facts, self.explorer.row(op)
        is_call = row.role is Role.CALL and followed_callee(facts, op)
        if is_call or op.name == DEALLOCATION or (row.role is Role.RETURN and is_summarized(facts, op.function)):
            yield from variables_in(facts, *op.operands)
            yield from filter(
                None, (tracked_array(facts, each) for each in op.operands if is_call and is_pointer(each))
            )
            return
        for operand in filter(is_pointer, op.operands):
            if not is_passed_on_edge(facts, op, operand):
                yield root_of(facts, operand)
        if row.asserts:
            yield from variables_in(facts, row.asserts(op))
        if (moved := access_of(op)) and (array := tracked_array(facts, moved.array)):
            if moved.element in after and not moved.is_store:
                yield from (array, *variables_in(facts, moved.position))
            elif array in after and moved.is_store:
                yield from variables_in(facts, moved.position, moved.element)
        for result in op.results if row.computes else ():
            if result in after and (expression := self.explorer.expression(result)) is not None:
                yield from variables_in(facts, expression)


def _may_test(facts: Facts, user: Op) -> bool:
    """Whether an op may turn a loop's counter into a condition, or pick a tracked cell by it."""
    moved, row = access_of(user), facts.explorer.row(user)
    return bool(row.computes or row.region_edges or (moved and tracked_array(facts, moved.array)))


class TrackedArray(NamedTuple):
    """A small local array of integers, whose cells are variables."""

    site: Value

    @property
    def cells(self) -> list[ArrayCell]:
        (count,) = self.site.type.shape or (1,)
        return [ArrayCell(self.site, index) for index in range(count or 0)]


class CellAccess(NamedTuple):
    """A load or a store of one element of an array with at most one axis."""

    array: Value
    position: Value | int
    element: Value
    is_store: bool


def access_of(op: Op) -> CellAccess | None:
    if op.name == _LOAD and len(op.operands) <= 2 and width_of(op.result):
        return CellAccess(op.operands[0], op.operands[1] if op.operands[1:] else 0, op.result, False)
    if op.name == _STORE and len(op.operands) <= 3 and width_of(op.operands[0]):
        return CellAccess(op.operands[1], op.operands[2] if op.operands[2:] else 0, op.operands[0], True)
    return None


def tracked_array(facts: Facts, pointer: Value) -> TrackedArray | None:
    """The tracked array that `pointer` is, if it is one."""
    site = root_of(facts, pointer)
    return TrackedArray(site) if _is_tracked(facts, site) else None


@per_facts
def _is_tracked(facts: Facts, site: Value) -> bool:
    """Whether it is allocated here, and only loads, stores and calls that are in sight can touch its elements."""
    explorer, shape, element = facts.explorer, site.type.shape, site.type.element
    if not (site.defining_op and element and element.text[0] == "i" and shape is not None and len(shape) <= 1):
        return False
    kinds = {kind for kind, _ in stated_accesses(explorer, site.home)}
    count = shape[0] if shape else 1
    if not kinds or not kinds.issubset(ALLOCATIONS) or count is None or count > _MOST_CELLS:
        return False

    def casts(value: Value) -> list[Value]:
        views = ((op, explorer.row(op).view) for op, _ in value.uses if len(op.results) == 1)
        return [op.result for op, view in views if view and view(op, op.result) == Whole(value)]

    names = reachable([site], casts)
    return all(
        _is_plain_use(facts, op, index) or (op.results and op.result in names)
        for name in names
        for op, index in name.uses
    )


def _is_plain_use(facts: Facts, op: Op, operand: int) -> bool:
    explorer = facts.explorer
    if callee := explorer.callee(op):
        span = facts[Escape, explorer.parameters(callee)[operand]] if callee.has_body else None
        return span is not None and not span.captured_by and not span.returned_as
    if access_of(op) or computes_with(facts, op, "dim"):
        return True
    return only_frees(explorer, op) and not any(map(is_pointer, op.results))
