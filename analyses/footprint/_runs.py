"""How often each copy runs in one call: the longest path through the control-flow graph, with loops multiplied out."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from analyses.commands import typical_size
from analyses.footprint._amounts import UNKNOWN, Stack, in_terms_of_arguments
from analyses.footprint._held import can_be_taken
from analyses.formulas import Formula
from analyses.ranges import trips_of
from dfx import Facts
from dfx.dialects import stream
from dfx.explorer import Segment
from dfx.graphs import weak_topological_order
from dfx.ir import Op

_NEVER, _ONCE = Formula(0), Formula(1)
Run = tuple[Op, Stack]
"""An op, in one calling context."""


class _Trace(NamedTuple):
    """The copies on a path, last first."""

    bytes: int
    earlier: _Trace | None = None
    part: Run | _Trace | None = None
    times: Formula = _ONCE

    def then(self, part: Run | _Trace, size: int, times: Formula = _ONCE) -> _Trace:
        return _Trace(self.bytes + size * max(typical_size(times), 0), self, part, times) if size else self


@dataclass
class RunCounts:
    """Of one public function."""

    ops: list[Run] = field(default_factory=list)
    """All that can run, in order: each loop once, and callees where they are called."""
    most: dict[Run, Formula] = field(default_factory=dict)
    """How often each copy runs, on the path where it runs most."""
    counted: dict[Run, Formula] = field(default_factory=dict)
    """How often each runs on the path that copies most."""
    bounded: set[Run] = field(default_factory=set)
    """The copies in a loop of which only the greatest trip count is known."""
    uncounted_loops: list[Op] = field(default_factory=list)
    """A branch or an op with regions, for each loop with a copy whose trip count is not known."""
    loops: list[tuple[int, int]] = field(default_factory=list)
    """The range of `ops` that each loop has."""
    is_recursive: bool = False


def runs_of(facts: Facts, function: Op) -> RunCounts:
    runs = RunCounts()
    pending = [(_Walk(facts, runs, function, ()).walk(Formula(1), False), Formula(1))]
    while pending:
        trace: _Trace | None
        trace, outer = pending.pop()
        while trace and trace.part:
            if isinstance(trace.part, _Trace):
                pending.append((trace.part, outer * trace.times))
            else:
                runs.counted[trace.part] = runs.counted.get(trace.part, Formula()) + outer * trace.times
            trace = trace.earlier
    return runs


class _Walk:
    def __init__(self, facts: Facts, runs: RunCounts, function: Op, stack: Stack) -> None:
        self._facts, self._runs, self._stack = facts, runs, stack
        graph = facts.explorer.control_flow
        self._exits = graph.exits(function)
        self._order, self._ends = weak_topological_order(graph.segments(function)[:1], self._successors)
        self._own: dict[Segment, _Trace] = {}
        self._rounds: dict[Segment, tuple[_Trace, Formula]] = {}

    def _successors(self, segment: Segment) -> Iterator[Segment]:
        return (edge.target for edge in reversed(segment.successors) if can_be_taken(self._facts, edge))

    def walk(self, times: Formula, is_bounded: bool) -> _Trace:
        self._visit(0, len(self._order), times, is_bounded)
        ends = self._longest(0, len(self._order), is_round=False)
        return max(
            (ends[each] for each in self._exits if each in ends), key=lambda trace: trace.bytes, default=_Trace(0)
        )

    def _visit(
        self,
        start: int,
        end: int,
        times: Formula,
        is_bounded: bool,
        head: Segment | None = None,
        also: Formula = _NEVER,
    ) -> None:
        """Record what each segment does. Those up to the last way out of the loop of `head` run `also` more often."""
        position = start
        members = set(self._order[start:end]) if head else set()
        exits = (n for n in range(start, end) if head and not members.issuperset(self._successors(self._order[n])))
        last_exit = max(exits, default=-1)
        while position < end:
            segment, own = self._order[position], times + also if position <= last_exit else times
            if segment in self._ends and segment is not head:
                position = self._visit_loop(position, own, is_bounded)
            else:
                self._own[segment] = self._read(segment, own, is_bounded)
                position += 1

    def _visit_loop(self, start: int, times: Formula, is_bounded: bool) -> int:
        head, first = self._order[start], len(self._runs.ops)
        end = self._ends[head] + 1
        count, is_exact = self._count(self._order[start:end])
        self._visit(start, end, times * count, is_bounded or not is_exact, head, times)
        ends = self._longest(start, end, is_round=True)
        rounds = [ends[edge.source] for edge in head.predecessors if edge.source in ends]
        self._rounds[head] = max(rounds, key=lambda trace: trace.bytes), count
        self._runs.loops.append((first, len(self._runs.ops)))
        if count is UNKNOWN and self._rounds[head][0].bytes:
            self._runs.uncounted_loops.append(next(edge.op for edge in head.predecessors if edge.source in ends))
        return end

    def _count(self, cycle: list[Segment]) -> tuple[Formula, bool]:
        """How often control goes back to the head, which is once less than the trips, and whether that is exact."""
        trips = trips_of(self._facts, cycle)
        if trips.distance is None:
            return UNKNOWN, True
        distance = in_terms_of_arguments(self._facts, trips.distance, self._stack) - Formula(trips.step)
        if trips.number is None and all(isinstance(each, str) for each in distance.variables):
            count = Formula.call("ceildiv", distance, Formula(trips.step))
            return count if count.number is None else Formula(max(count.number, 0)), not trips.has_other_exits
        return (UNKNOWN, True) if trips.most is None else (Formula(max(trips.most - 1, 0)), trips.number is not None)

    def _read(self, segment: Segment, times: Formula, is_bounded: bool) -> _Trace:
        trace, runs, stack = _Trace(0), self._runs, self._stack
        for op in segment.ops:
            runs.ops.append(run := (op, stack))
            if copy := stream.CmdCopy.match(op):
                runs.most[run] = times
                if is_bounded:
                    runs.bounded.add(run)
                trace = trace.then(run, typical_size(in_terms_of_arguments(self._facts, copy.length, stack)))
            elif (callee := self._facts.explorer.callee(op)) and callee.has_body:
                if op in stack:
                    runs.is_recursive = True
                else:
                    inner = _Walk(self._facts, runs, callee, (*stack, op)).walk(times, is_bounded)
                    trace = trace.then(inner, inner.bytes)
        return trace

    def _longest(self, start: int, end: int, *, is_round: bool) -> dict[Segment, _Trace]:
        """The path that copies most from the first of these segments to the end of each. No edge back is followed."""
        ends: dict[Segment, _Trace] = {}
        for position, segment in enumerate(self._order[start:end]):
            ways = (
                ends[edge.source]
                for edge in segment.predecessors
                if edge.source in ends and can_be_taken(self._facts, edge)
            )
            trace = max(ways, key=lambda each: each.bytes, default=_Trace(0))
            if segment in self._ends and not (is_round and position == 0):
                one_round, count = self._rounds[segment]
                trace = trace.then(one_round, one_round.bytes, count)
            ends[segment] = trace.then(self._own[segment], self._own[segment].bytes)
        return ends
