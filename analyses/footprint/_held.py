"""Which allocations are held at each point of a call, and by which values and globals.

A buffer goes when the last reference to it does, so this carries the references forward and drops those that liveness
says are dead. Paths are kept apart, each with its stack of calls, since what two branches allocate is never held
together.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import dfx
from analyses.footprint._amounts import Stack, device_name, greatest, in_terms_of_arguments
from analyses.formulas import Formula
from analyses.liveness import LiveValues
from analyses.ranges import range_of
from analyses.storage import Handles
from dfx import Facts
from dfx.dialects import Flow, FlowKind, Node, stream
from dfx.explorer import Edge, EdgeKind, Point
from dfx.ir import Op, Value
from dfx.solver import ANYTHING, Lattice

ALLOCATIONS = (stream.Alloca.name, stream.Alloc.name, stream.CmdParameterLoad.name)
STAGING = "staging"
_MOST_PATHS = 24


@dataclass(frozen=True)
class HeldAllocation:
    size: Formula
    place: str | None
    """A device, or STAGING."""
    holders: frozenset[object]
    """Values and globals. What goes out of sight is held by the op that took it."""
    site: Op = field(compare=False)
    site_stack: Stack = field(compare=False)


@dataclass(frozen=True)
class Path:
    function: Op
    """The public one, or an initializer."""
    stack: Stack
    held: frozenset[HeldAllocation]
    is_merged: bool = False
    """Whether it stands for several, and so may hold more than any of them."""

    def covers(self, other: Path) -> bool:
        """Whether it holds as much as `other`, whichever values die or are passed on next."""
        if (self.function, self.stack) != (other.function, other.stack):
            return False
        own = {holder: each for each in self.held - other.held for holder in each.holders}
        theirs = {holder: each for each in other.held - self.held for holder in each.holders}
        return all(
            (mine := own.get(holder))
            and mine.place == each.place
            and mine.size.is_at_least(each.size)
            and all(theirs.get(fellow, each) is each for fellow in mine.holders)
            for holder, each in theirs.items()
        )


class _Paths(Lattice[Any]):
    """Sets of paths, of which none covers another."""

    best, worst, patience = frozenset(), ANYTHING, 64

    def join(self, a: Any, b: Any, /) -> Any:
        if a is ANYTHING or b is ANYTHING:
            return ANYTHING
        new = [path for path in b - a if not any(other.covers(path) for other in a)]
        if not new:
            return a
        groups: dict[object, list[Path]] = defaultdict(list)
        for path in (*a, *sorted(new, key=order)):
            group = groups[path.function, path.stack]
            if not any(other.covers(path) for other in group):
                group[:] = [*(other for other in group if not path.covers(other)), path]
        return frozenset(
            each for group in groups.values() for each in (group if len(group) <= _MOST_PATHS else [_merged(group)])
        )


def order(path: Path) -> list[tuple[int, int]]:
    """A key for sorting paths. The order of a set changes from run to run, and a report must not."""
    return sorted((each.site.index, len(each.holders)) for each in path.held)


def _merged(paths: list[Path]) -> Path:
    """Holders stay together only if they are together on every path."""
    by_holder: dict[object, list[HeldAllocation]] = defaultdict(list)
    for path in paths:
        for each in path.held:
            for holder in each.holders:
                by_holder[holder].append(each)
    together: dict[object, list[object]] = defaultdict(list)
    for holder, found in by_holder.items():
        together[tuple(map(id, found))].append(holder)
    held = (
        replace(
            by_holder[holders[0]][0],
            size=greatest(each.size for each in by_holder[holders[0]]),
            holders=frozenset(holders),
        )
        for holders in together.values()
    )
    return replace(paths[0], held=frozenset(held), is_merged=True)


class Holding(dfx.Forward[Any]):
    """The paths that lead to each point, or ANYTHING after a recursive call."""

    lattice = _Paths()
    follows_calls = True

    def boundary(self, function: Op, /) -> Any:
        is_entry = self.explorer.is_open(function) or function.symbol is None
        return frozenset([Path(function, (), frozenset())] if is_entry else [])

    def transfer(self, op: Op, before: Any, /) -> Any:
        if before is ANYTHING or op.regions or op not in self.shared(_ops_on_buffers) or self.explorer.callee(op):
            return before
        if op.block and op is op.block.ops[-1]:
            return before
        flows, live = self.shared(_ops_on_buffers)[op], self.final(LiveValues, Point.after(op))
        dead = [value for value in (*op.operands, *op.results) if value not in live]
        sources = _sources(flows)
        if kept := [each for each in op.operands if any(way.op is op for way in self.explorer.exits_at(each))]:
            sources[op] = [*kept]
        choices = [sources]
        if flows and flows[0].kind is FlowKind.SELECT:
            choices = [{target: [source]} for target, given in sources.items() for source in given] or choices
        paths = (_assigned(with_allocations(self.facts, op, path), choice) for path in before for choice in choices)
        return self.lattice.join(self.lattice.best, frozenset(_without(path, dead) for path in paths))

    def along(self, edge: Edge, state: Any, /) -> Any:
        op = edge.op
        if edge.kind is EdgeKind.OVER_CALL or not can_be_taken(self.facts, edge):
            return None
        if state is ANYTHING or (op.name.startswith("stream.cmd.") and edge.target.is_first):
            return state
        if edge.kind is EdgeKind.RETURN:
            state = [replace(path, stack=path.stack[:-1]) for path in state if path.stack[-1:] == (op,)]
        sources = _sources(edge.flows)
        is_call = edge.kind is EdgeKind.CALL
        live = self.final(LiveValues, Point.after(op) if is_call else Point.before(edge.target.ops[0]))
        functions = (op.function, self.explorer.callee(op) if edge.kind is EdgeKind.RETURN else None)
        kept = set() if edge.kind is EdgeKind.RETURN else self.shared(_returned) - {flow.source for flow in edge.flows}
        found = []
        for path in state:
            if is_call and op in path.stack:
                return ANYTHING
            path = _assigned(path, sources)
            holders = (holder for each in path.held for holder in each.holders)
            values = (holder for holder in holders if isinstance(holder, Value) and holder not in kept)
            dead = [value for value in values if (value.function in functions and value not in live) or not value.uses]
            found.append(replace(_without(path, dead), stack=(*path.stack, op) if is_call else path.stack))
        return frozenset(found)


def can_be_taken(facts: Facts, edge: Edge) -> bool:
    """The device is taken to map each constant that it is asked to."""
    if edge.op.successors and edge.op.operands and stream.TryMap.match(edge.op.operand(0).defining_op):
        return len(edge.op.successors) == 1 or edge.target.block is edge.op.successors[0]
    return edge.condition is None or (range_of(facts, edge.condition, edge.op).unsigned or (0, 0))[1] > 0


def with_allocations(facts: Facts, op: Op, path: Path) -> Path:
    """`path`, with what `op` allocates."""
    if op.name not in ALLOCATIONS or not (sizes := facts.explorer.row(op).byte_sizes):
        return path
    made = (
        HeldAllocation(
            in_terms_of_arguments(facts, size, path.stack),
            STAGING if stream.lifetime_of(result) == STAGING else device_name(op),
            frozenset([result]),
            op,
            path.stack,
        )
        for result, size in sizes(op).items()
    )
    return replace(path, held=path.held.union(made))


def is_device_buffer(value: Value) -> bool:
    return value.type.text.startswith(("!stream.resource", "!hal.buffer"))


def _sources(flows: Iterable[Flow]) -> dict[object, list[Node]]:
    sources: dict[object, list[Node]] = defaultdict(list)
    for flow in flows:
        if flow.target.type.text.startswith("!") and flow.target.type.text != stream.TIMEPOINT:
            sources[flow.target].append(flow.source)
    return sources


def _assigned(path: Path, sources: Mapping[object, list[Node]]) -> Path:
    if not sources:
        return path
    takers: dict[object, list[object]] = defaultdict(list)
    for target, given in sources.items():
        for source in given:
            takers[source].append(target)
    changed = [each for each in path.held if not (each.holders.isdisjoint(takers) and each.holders.isdisjoint(sources))]
    renamed = (
        replace(
            each, holders=each.holders.difference(sources).union(*(takers.get(holder, ()) for holder in each.holders))
        )
        for each in changed
    )
    return replace(path, held=path.held.difference(changed).union(each for each in renamed if each.holders))


def _without(path: Path, dead: list[Value]) -> Path:
    gone = frozenset(dead)
    changed = [each for each in path.held if not gone.isdisjoint(each.holders)]
    rest = (replace(each, holders=each.holders - gone) for each in changed if not each.holders <= gone)
    return replace(path, held=path.held.difference(changed).union(rest)) if changed else path


def _returned(facts: Facts) -> set[Value]:
    """The buffers that their function may return. IREE's VM does not release one when a branch makes it dead."""
    bodies = (function for function in facts.program.functions() if function.has_body)
    ends = (end.ops[-1] for function in bodies for end in facts.explorer.control_flow.exits(function))
    return {facts.shared(Handles).root(value) for op in ends for value in op.operands if is_device_buffer(value)}


def _ops_on_buffers(facts: Facts) -> dict[Op, list[Flow]]:
    """The ops that take or make a buffer, outside command regions, each with the flows that it makes."""
    found: dict[Op, list[Flow]] = {}
    for value in facts.program.values():
        if is_device_buffer(value) and value.home.name != stream.CmdExecute.name:
            found |= {op: [] for op in (value.home, *(user for user, _ in value.uses))}
    for flow in facts.explorer.flows:
        if flow.op in found:
            found[flow.op].append(flow)
    return found
