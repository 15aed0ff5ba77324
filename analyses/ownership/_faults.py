"""The ownership element, the faults in its solved states, and the path to each."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import islice, pairwise
from typing import Any, NamedTuple

from analyses._pointers import ends_block
from analyses.alias import BaseKind, bases_of, is_pointer, root_of
from analyses.effects import AccessKind, accesses_within
from analyses.ownership._heap import Disposal, Fault, Finding, UntrackedCondition, UntrackedUse
from analyses.ownership._transfer import Transitions
from analyses.ownership._worlds import (
    UNKNOWN,
    UNREACHABLE,
    UNTRACKED,
    BufferInstance,
    Freed,
    Status,
    WorldSet,
    WorldSets,
    instances_of,
    passed_in,
)
from dfx import Annotation, Chain, Facts, Forward, Mark
from dfx.explorer import Edge, EdgeKind, Point, Segment
from dfx.graphs import shortest_path
from dfx.ir import Op, Value
from dfx.solver import Explanation, Step

_MOST_FREES = 4  # that are listed for an untracked pointer


class Ownership(Forward[WorldSet]):
    """Which allocation each pointer is, and whether that has been freed. Read it with `pointees`."""

    lattice = WorldSets()

    def boundary(self, function: Op) -> WorldSet:
        return self.shared(Transitions).transfer.start(function)

    def transfer(self, op: Op, before: WorldSet) -> WorldSet:
        return self.shared(Transitions).through(op, before, self.summary).after

    def along(self, edge: Edge, state: WorldSet) -> WorldSet | None:
        after = self.shared(Transitions).along(edge, state).after
        return None if after is UNREACHABLE else after

    @classmethod
    def applies_to(cls, op: Op) -> bool:
        return super().applies_to(op) and any(map(is_pointer, op.operands))

    @classmethod
    def describe(cls, facts: Facts, key: Any) -> dict[str, Any]:
        op = cls.locate(facts, key).op
        return {"pointers": [_described(facts, each, op) for each in dict.fromkeys(filter(is_pointer, op.operands))]}

    @classmethod
    def annotations(cls, facts: Facts) -> Iterator[Annotation]:
        return _annotations(facts)

    @classmethod
    def key_for(cls, facts: Facts, function: Op | None, value: Value | None) -> Any:
        """A value is asked about at its last use."""
        return value.uses[-1][0] if value and value.uses else super().key_for(facts, function, value)

    @classmethod
    def explain(cls, facts: Facts, key: Any, part: Any = None) -> Explanation:
        point = cls.locate(facts, key)
        steps = []
        for pointer in dict.fromkeys(filter(is_pointer, point.op.operands)):
            steps.append(Step(_described(facts, pointer, point.op)))
            for site, free in pointees(facts, pointer, point.op) or ():
                steps.append(Step(f"{site} is {'allocated' if site.defining_op else 'passed in'}", site.home))
                if free:
                    steps.append(Step(f"{site} is freed", free))
        return Explanation(f"the pointers that {point.op} takes", tuple(steps) or (Step("it takes none"),))


def pointees(facts: Facts, pointer: Value, op: Op) -> list[tuple[Value, Op | None]] | None:
    """What an operand of `op` may be as that starts: each allocation or argument, with the op that freed it, or None.

    The whole answer is None where the analysis has lost track.
    """
    state, root = facts[Ownership, Point.before(op)], root_of(facts, pointer)
    if state is UNREACHABLE:
        return []
    found: set[tuple[Value, Op | None]] = set()
    for world in state.worlds(state.with_statuses([root])):
        instance = world.get(root, UNTRACKED)
        if state is UNKNOWN or UNTRACKED in (instance, status := world.get(instance, Status.BORROWED)):
            return None
        if isinstance(instance, BufferInstance):
            found.add((instance.site, status.op if isinstance(status, Freed) else None))
    return sorted(found, key=lambda each: (each[0].home.index, each[0].index, each[1].index if each[1] else -1))


def _described(facts: Facts, pointer: Value, op: Op) -> str:
    found = pointees(facts, pointer, op)
    if not found:
        return f"{pointer} is {'not followed' if found is None else 'never a buffer'}"
    cases = (f"{site} ({f'freed at line {free.location.line}' if free else 'live'})" for site, free in found)
    return f"{pointer} is {' or '.join(cases)}"


class _Log(NamedTuple):
    uses_after_free: list[Fault]
    invalid_frees: list[Fault]
    leaks: list[Fault]
    disposals: dict[Value, Op]
    """For each allocation, an op that frees it, returns it or keeps it on some path."""
    untracked: list[UntrackedUse]
    untracked_conditions: list[UntrackedCondition]


def uses_after_free(facts: Facts) -> list[Fault]:
    """Each op that reads, writes, frees or returns memory that is freed or out of scope, once per pointer and free."""
    log = facts.shared(_log)
    suspected = (fault for op, pointer in dict.fromkeys(log.untracked) for fault in _suspected_uses(facts, op, pointer))
    return _distinct([*log.uses_after_free, *suspected], lambda fault: (fault.op, fault.pointer, fault.free))


def invalid_frees(facts: Facts) -> list[Fault]:
    """Each op that frees a global or a stack buffer, once for each pointer and kind of storage."""
    return _distinct(facts.shared(_log).invalid_frees, lambda fault: (fault.op, fault.pointer, fault.storage))


def limits_reached(facts: Facts) -> list[tuple[Op, Value, str]]:
    """Where a limit of the analysis may hide a certain fault: the first op that meets each lost value, and why.

    A lost condition counts only in a program with possible faults, since both of its outcomes are still followed.
    """
    log, first = facts.shared(_log), {}
    has_doubts = any(not each.is_certain for each in (*log.uses_after_free, *log.invalid_frees, *log.leaks))
    lost = [*log.untracked, *(log.untracked_conditions if has_doubts else ())]
    for op, value in sorted(lost, key=lambda each: (each[0].index, each[1].home.index, each[1].index)):
        if value not in first:
            is_cut_short = facts[Ownership, Point.before(op)] is UNKNOWN
            first[value] = op, value, "the budget ran out" if is_cut_short else "it can be in too many states"
    return list(first.values())


def leaks(facts: Facts) -> list[Fault]:
    """Each heap allocation whose last pointer can be lost before it is freed, returned or kept out of sight."""
    log = facts.shared(_log)
    unfollowed = {site: op for op, pointer in log.untracked for site in _allocations(facts, pointer)}
    found = [
        Fault(op=op, pointer=site, allocation=site, free=None, is_certain=False, is_leak=True)
        for site, op in unfollowed.items()
    ]
    for fault in log.leaks:
        # If no path disposes of it, it leaks on whichever path is feasible.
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
    """A sort key that differs for any two faults, as worlds come in no fixed order."""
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


def _summary(facts: Facts, call: Op) -> WorldSet:
    lattice = Ownership.lattice
    state = lattice.best
    for segment in facts.explorer.control_flow.exits(facts.explorer.callee(call) or call):
        state = lattice.join(state, facts[Ownership, Point.after(segment.block.ops[-1])])
    return state


def _at_start(facts: Facts, segment: Segment) -> WorldSet:
    ops = segment.block.ops
    return facts[Ownership, segment.ops[0] if segment.ops else Point.after(ops[-1])] if ops else UNREACHABLE


def _findings(facts: Facts, segment: Segment) -> list[Finding]:
    """The findings at the ops of a segment, and on the edges that leave it."""
    steps, summary, state = facts.shared(Transitions), partial(_summary, facts), _at_start(facts, segment)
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
    log, graph = _Log([], [], [], {}, [], []), facts.explorer.control_flow
    with_pointers = dict.fromkeys(value.function for value in facts.program.values() if is_pointer(value))
    for segment in (each for function in with_pointers if function for each in graph.segments(function)):
        for finding in _findings(facts, segment):
            if isinstance(finding, Disposal):
                log.disposals.setdefault(finding.site, finding.op)
            elif isinstance(finding, UntrackedUse):
                log.untracked.append(finding)
            elif isinstance(finding, UntrackedCondition):
                log.untracked_conditions.append(finding)
            elif finding.storage:
                log.invalid_frees.append(finding)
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


def _frees_again(facts: Facts, fault: Fault) -> bool:
    return any(op is fault.op for op, _ in accesses_within(facts, fault.op, fault.pointer, AccessKind.FREE))


def explain_fault(facts: Facts, fault: Fault) -> Explanation:
    """The path from the allocation, through the free, to the use; or to where the last pointer is lost."""
    site, free, op = fault.allocation, fault.free, fault.op
    origin = "is allocated" if site.defining_op else "is passed in"
    if fault.storage:
        origin = "is a global" if fault.storage == "global" else "is on the stack"
    steps = [Step(f"{site} {origin}", site.home)]
    start = site.home if site.defining_op else site.block.ops[0]
    if fault.is_leak:
        steps += [*_choices(facts, start, op, site, Status.OWNED), Step("the last pointer to it is lost", op)]
        if free:
            steps.append(Step("another path frees, returns or stores it", free))
        headline = f"{site} leaks" if fault.is_certain else f"{site} may leak"
    elif fault.storage:
        steps += [*_choices(facts, start, op, site, Status(fault.storage)), Step("it is freed", op)]
        headline = f"{fault.pointer} is freed, and {'is not' if fault.is_certain else 'may not be'} on the heap"
    else:
        assert free
        ending = "its scope ends" if ends_block(free) and not free.successors else "it is freed"
        steps += [*_choices(facts, start, free, site, None), Step(ending, free)]
        if not (op is free and ends_block(op)):
            steps += _choices(facts, free, op, site, Freed(free))
        done = "freed again" if _frees_again(facts, fault) else "used"
        steps.append(Step(f"it is {done}" if fault.pointer is site else f"it is {done} through {fault.pointer}", op))
        headline = f"{fault.pointer} {'is' if fault.is_certain else 'may be'} {done} after {ending}"
    if not fault.is_certain:
        steps.append(Step("the path depends on a condition that the analysis could not follow"))
    return Explanation(headline, tuple(steps))


def _choices(facts: Facts, first: Op, last: Op, site: Value, status: object) -> list[Step]:
    """The choices on a shortest path between two ops along which an instance of `site` has `status`."""
    graph, leaving = facts.explorer.control_flow, facts.shared(_states_on_edges)
    if first.function is not last.function or (
        graph.segment(first) is graph.segment(last) and first.index < last.index
    ):
        return []

    def onward(edge: Edge | None) -> list[Edge]:
        segment = edge.target if edge else graph.segment(first)
        return [each for each, state in leaving(segment) if _may_have(state, site, status)]

    path = shortest_path(None, onward, lambda edge: edge and edge.target is graph.segment(last))
    taken = (edge for _, edge in pairwise(path or ()) if edge and len(edge.source.successors) > 1)
    return [Step(_choice(edge), edge.op) for edge in taken]


def _states_on_edges(facts: Facts) -> Callable[[Segment], list[tuple[Edge, WorldSet]]]:
    """A function that gives the state on each edge out of a segment. The paths of all faults share its results."""
    steps = Transitions(facts)

    @cache
    def leaving(segment: Segment) -> list[tuple[Edge, WorldSet]]:
        state = _at_start(facts, segment)
        for op in segment.ops:
            state = steps.through(op, state, partial(_summary, facts)).after
        return [(edge, steps.along(edge, state).after) for edge in segment.successors]

    return leaving


def _may_have(state: WorldSet, site: Value, status: object) -> bool:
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


# What the page of `dfx report` shows

_USE = Mark("!", "use after free", "Uses memory that is freed or out of scope", "red")
_DOUBLE_FREE = Mark("!", "double free", "Frees memory that is freed already", "red")
_INVALID_FREE = Mark("!", "invalid free", "Frees a global or a stack buffer", "red")
_LEAK = Mark("!", "leak", "Allocates memory that some path never frees", "red")
_UNDECIDED = Mark("?", "undecided", "The analysis lost track of a value here, and may miss a fault", "grey")


def _annotations(facts: Facts) -> Iterator[Annotation]:
    """Each fault with its path, and what the pointers of each op are. A program with no pointer gets none."""
    if not any(map(is_pointer, facts.program.values())):
        return
    rows: list[list[object]] = []
    faults = [*uses_after_free(facts), *invalid_frees(facts), *leaks(facts)]
    for fault in sorted(faults, key=lambda each: not each.is_certain):
        mark, explanation = _mark(facts, fault), explain_fault(facts, fault)
        op = fault.allocation.home if fault.is_leak else fault.op
        sentence = [fault.pointer, explanation.headline.removeprefix(str(fault.pointer))]
        title, path = mark.word.capitalize(), Chain.of(explanation.steps)
        yield Annotation(subject=op, title=title, lines=[[*sentence, "."]], mark=mark, chain=path)
        if fault.free and fault.free is not op and not fault.is_leak:
            yield Annotation(subject=fault.free, title="A fault follows from this op", lines=[[mark, " at ", op]])
            sentence += [": ", fault.free]
        rows.append([mark, op, sentence])
    for op, value, reason in limits_reached(facts):
        sentence = [value, f" is not followed, as {reason}"]
        yield Annotation(subject=op, title="Undecided", lines=[[*sentence, "."]], mark=_UNDECIDED)
        rows.append([_UNDECIDED, op, sentence])
    yield Annotation(title="Memory faults", columns=["Fault", "At", "What happens"], lines=rows)
    for op in filter(Ownership.applies_to, facts.explorer.ops()):
        pointers = dict.fromkeys(filter(is_pointer, op.operands))
        lines = [line for pointer in pointers for line in _cases(facts, pointer, op)]
        yield Annotation(subject=op, title="Pointers that the op takes", lines=lines)


def _mark(facts: Facts, fault: Fault) -> Mark:
    if fault.is_leak:
        mark = _LEAK
    elif fault.storage:
        mark = _INVALID_FREE
    else:
        mark = _DOUBLE_FREE if _frees_again(facts, fault) else _USE
    if fault.is_certain:
        return mark
    return Mark("?", f"possible {mark.word}", f"{mark.meaning}, on a path that may be infeasible", "yellow")


def _cases(facts: Facts, pointer: Value, op: Op) -> Iterator[list[object]]:
    found = pointees(facts, pointer, op)
    if not found:
        yield [pointer, " is not followed." if found is None else " is never a buffer."]
        return
    verb = " is " if len(found) == 1 else " may be "
    for site, free in found:
        start = [pointer, verb] if site is pointer else [pointer, verb, site, ", which is "]
        yield [*start, "freed by ", free] if free else [*start, "live."]
