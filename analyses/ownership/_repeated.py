"""One buffer that a call passes as two arguments. A summary takes them to be distinct, so this is checked apart."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from analyses.alias import is_pointer, root_of
from analyses.effects import accesses_within
from analyses.ownership._memory import Heap
from analyses.ownership._needed import DEALLOCATION, followed_callee
from analyses.ownership._reports import Fault
from analyses.ownership._states import State
from analyses.ownership._worlds import Freed, Instance, passed_in
from dfx import Facts
from dfx.dialects import AccessKind, Apply, Role
from dfx.graphs import reachable
from dfx.ir import Op, Value

_USES = (AccessKind.READ, AccessKind.WRITE, AccessKind.FREE)


def check_repeated_arguments(heap: Heap, state: State, exits: State, call: Op, operands: Mapping[Value, Value]) -> None:
    """Log where the callee frees a buffer as one parameter, and then uses it as another."""
    facts, explorer = heap.facts, heap.facts.explorer
    roots = {parameter: root_of(facts, operand) for parameter, operand in operands.items() if is_pointer(operand)}
    for freed, root in roots.items():
        statuses = [world.get(passed_in(freed)) for world in exits.worlds([passed_in(freed)])]
        frees = list(dict.fromkeys(status.op for status in statuses if isinstance(status, Freed)))
        for other in roots.keys() - {freed} if frees else ():
            worlds = state.worlds(state.with_statuses([root, roots[other]]))
            same = [
                each for each in worlds if isinstance(each.get(root), Instance) and each[root] == each.get(roots[other])
            ]
            later = list(_uses_after(facts, frees, other)) if same else []
            if not later:
                continue
            is_sure = all(isinstance(status, Freed) for status in statuses) and len(frees) == 1
            is_sure = is_sure and any(explorer.dominance.post_dominates(use, frees[0]) for use in later)
            if is_sure and not compares_pointers(facts, freed.home):
                after = [{**world, world[root]: Freed(call)} for world in same]
                heap.check(state, after, len(worlds), call, operands[other])
            else:
                site = same[0][root].site
                fault = Fault(op=call, pointer=operands[other], allocation=site, free=call, is_certain=False)
                heap.log.append(fault)


def _uses_after(facts: Facts, frees: list[Op], parameter: Value) -> Iterator[Op]:
    for kind in _USES:
        for use, access in accesses_within(facts, parameter.home, parameter, kind):
            is_named = isinstance(access.on, Value) and root_of(facts, access.on) is parameter
            if is_named and any(facts.explorer.control_flow.leads_to(free, use) for free in frees):
                yield use


def compares_pointers(facts: Facts, function: Op) -> bool:
    """Whether it, or a function that it passes pointers to, could notice that two of them are the same."""

    def inside(caller: Op) -> list[Op]:
        return [op for segment in facts.explorer.control_flow.segments(caller) for op in segment.ops]

    def callees(caller: Op) -> list[Op]:
        calls = (op for op in inside(caller) if facts.explorer.role(op) is Role.CALL)
        return [callee for call in calls if (callee := followed_callee(facts, call))]

    return any(_compares(facts, op) for each in reachable([function], callees) for op in inside(each))


def _compares(facts: Facts, op: Op) -> bool:
    found = facts.explorer.expression(op.result) if op.results and any(map(is_pointer, op.operands)) else None
    return op.name == DEALLOCATION or (isinstance(found, Apply) and found.function in ("address", "eq", "ne"))
