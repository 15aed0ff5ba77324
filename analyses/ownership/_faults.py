"""Uses after free and leaks, gathered from the solved states; and the path to each."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise
from typing import NamedTuple

from analyses.alias import BaseKind, bases_of, is_pointer
from analyses.effects import AccessKind, accesses_within
from analyses.ownership._element import Ownership
from analyses.ownership._memory import Disposal, Finding, UntrackedUse
from analyses.ownership._reports import Fault
from analyses.ownership._states import UNKNOWN, UNREACHABLE, State
from analyses.ownership._steps import Steps
from analyses.ownership._worlds import Freed, Status, instances_of, passed_in
from dfx import Facts
from dfx.explorer import Edge, EdgeKind, Point, Segment
from dfx.graphs import shortest_path
from dfx.ir import Op, Value
from dfx.solver import Explanation, Step

_MOST_FREES = 4  # that are listed for a pointer that was given up on


class _Log(NamedTuple):
    uses_after_free: list[Fault]
    leaks: list[Fault]
    disposals: dict[Value, Op]
    """For each allocation, an op that frees it, returns it or keeps it on some path."""
    untracked: list[UntrackedUse]


def uses_after_free(facts: Facts) -> list[Fault]:
    """Each op that reads, writes, frees or returns memory that is freed, once for each pointer and free."""
    log = facts.shared(_log)
    suspected = (fault for op, pointer in dict.fromkeys(log.untracked) for fault in _suspected_uses(facts, op, pointer))
    return _distinct([*log.uses_after_free, *suspected], lambda fault: (fault.op, fault.pointer, fault.free))


def leaks(facts: Facts) -> list[Fault]:
    """Each heap allocation whose last pointer can be lost before it is freed, returned or kept out of sight."""
    log = facts.shared(_log)
    unfollowed = {site: op for op, pointer in log.untracked for site in _allocations(facts, pointer)}
    found = [
        Fault(op=op, pointer=site, allocation=site, free=None, is_certain=False, is_leak=True)
        for site, op in unfollowed.items()
    ]
    for fault in log.leaks:
        # What no path disposes of leaks on whichever path is the feasible one.
        disposal = log.disposals.get(fault.allocation)
        always = disposal is None and fault.allocation not in unfollowed
        found.append(replace(fault, free=disposal, is_certain=fault.is_certain or always))
    return _distinct(found, lambda fault: fault.allocation)


def _distinct(faults: list[Fault], key: Callable[[Fault], Hashable]) -> list[Fault]:
    """For each key a certain fault if there is one, and then the first in the text."""
    best: dict[Hashable, Fault] = {}
    for fault in sorted(faults, key=lambda fault: (not fault.is_certain, _place(fault))):
        best.setdefault(key(fault), fault)
    return sorted(best.values(), key=_place)


def _place(fault: Fault) -> tuple[int, ...]:
    """Worlds come in no fixed order, so this has to tell any two faults apart."""
    pointer, site = (
        (value.home.index, value.block.region, value.block.index, value.index)
        for value in (fault.pointer, fault.allocation)
    )
    return fault.op.index, *pointer, fault.free.index if fault.free else -1, *site


def _allocations(facts: Facts, pointer: Value) -> list[Value]:
    return [base.site for base in bases_of(facts, pointer) or () if base.kind is BaseKind.ALLOCATION]


def _suspected_uses(facts: Facts, op: Op, pointer: Value) -> Iterator[Fault]:
    frees = accesses_within(facts, op.function or facts.program.module, pointer, AccessKind.FREE)
    for free, _ in islice(frees, _MOST_FREES):
        if facts.explorer.control_flow.leads_to(free, op):
            yield Fault(op=op, pointer=pointer, allocation=pointer, free=free, is_certain=False)


def _summary(facts: Facts, call: Op) -> State:
    lattice = Ownership.lattice
    state = lattice.best
    for segment in facts.explorer.control_flow.exits(facts.explorer.callee(call) or call):
        state = lattice.join(state, facts[Ownership, Point.after(segment.block.ops[-1])])
    return state


def _at_start(facts: Facts, segment: Segment) -> State:
    ops = segment.block.ops
    return facts[Ownership, segment.ops[0] if segment.ops else Point.after(ops[-1])] if ops else UNREACHABLE


def _findings(facts: Facts, segment: Segment) -> list[Finding]:
    """Those of its ops and of the edges that leave it."""
    steps, summary, state = facts.shared(Steps), partial(_summary, facts), _at_start(facts, segment)
    found: list[Finding] = []
    for op in segment.ops:
        if state is UNKNOWN:
            found += (UntrackedUse(op, each) for each in (*op.operands, *op.results) if is_pointer(each))
        outcome = steps.through(op, state, summary)
        state = outcome.after
        found += outcome.findings
    for edge in segment.successors:
        if (findings := steps.along(edge, state).findings) and not _never_returns(facts, edge.target):
            found += findings
    return found


def _log(facts: Facts) -> _Log:
    log, graph = _Log([], [], {}, []), facts.explorer.control_flow
    with_pointers = dict.fromkeys(value.function for value in facts.program.values() if is_pointer(value))
    for segment in (each for function in with_pointers if function for each in graph.segments(function)):
        for finding in _findings(facts, segment):
            if isinstance(finding, Disposal):
                log.disposals.setdefault(finding.site, finding.op)
            elif isinstance(finding, UntrackedUse):
                log.untracked.append(finding)
            elif not finding.is_leak:
                log.uses_after_free.append(finding)
            elif not _never_returns(facts, segment):
                log.leaks.append(finding)
    if log.untracked:
        (op, pointer), *_ = log.untracked
        where = f"{op.location}: ownership lost track of {pointer}, which can be in too many states"
        warnings.warn(f"{where}; faults that involve such pointers are only reported as possible", stacklevel=2)
    return log


def _never_returns(facts: Facts, segment: Segment) -> bool:
    """What is still allocated when the program stops is no leak."""
    last = segment.block.ops[-1:]
    return any((asserts := facts.explorer.row(op).asserts) and asserts(op) == 0 for op in last)


def explain_fault(facts: Facts, fault: Fault) -> Explanation:
    """The path from the allocation, through the free, to the use; or to where the last pointer is lost."""
    site, free, op = fault.allocation, fault.free, fault.op
    origin = "is allocated" if site.defining_op else "is passed in"
    steps = [Step(f"{site} {origin}", site.home)]
    start = site.home if site.defining_op else site.block.ops[0]
    if fault.is_leak:
        steps += [*_choices(facts, start, op, site, Status.OWNED), Step("the last pointer to it is lost", op)]
        steps += [Step("another path disposes of it", free)] * bool(free)
        headline = f"{site} leaks" if fault.is_certain else f"{site} may leak"
    else:
        assert free
        steps += [*_choices(facts, start, free, site, None), Step("it is freed", free)]
        steps += _choices(facts, free, op, site, Freed(free))
        steps.append(Step("it is used" if fault.pointer is site else f"it is used through {fault.pointer}", op))
        headline = f"{fault.pointer} {'is' if fault.is_certain else 'may be'} used after it is freed"
    doubt = [] if fault.is_certain else [Step("the path rests on a condition that the analysis could not follow")]
    return Explanation(headline, (*steps, *doubt))


def _choices(facts: Facts, first: Op, last: Op, site: Value, status: object) -> list[Step]:
    """The choices on a shortest path between two ops along which an instance of `site` has `status`."""
    graph, steps = facts.explorer.control_flow, Steps(facts)
    if first.function is not last.function or (
        graph.segment(first) is graph.segment(last) and first.index < last.index
    ):
        return []

    def onward(edge: Edge | None) -> list[Edge]:
        segment = edge.target if edge else graph.segment(first)
        state = _at_start(facts, segment)
        for op in segment.ops:
            state = steps.through(op, state, partial(_summary, facts)).after
        return [each for each in segment.successors if _may_have(steps.along(each, state).after, site, status)]

    path = shortest_path(None, onward, lambda edge: edge and edge.target is graph.segment(last))
    taken = (edge for _, edge in pairwise(path or ()) if edge and len(edge.source.successors) > 1)
    return [Step(_choice(edge), edge.op) for edge in taken]


def _may_have(state: State, site: Value, status: object) -> bool:
    instances = [*instances_of(site), passed_in(site)]
    found = (world[each] for world in state.worlds(instances) for each in instances if each in world)
    return any(each == status if status else not isinstance(each, Freed) for each in found)


def _choice(edge: Edge) -> str:
    target = edge.target
    if edge.kind is EdgeKind.BRANCH:
        return f"the branch to line {target.location.line} is taken"
    is_entry = edge.source.block is edge.op.block
    if target.is_first:
        return f"the region at line {target.location.line} is entered{'' if is_entry else ' next'}"
    return "no region is entered" if is_entry else "the loop ends"
