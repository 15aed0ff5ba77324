"""Ownership as a forward analysis, and what it says about one pointer."""

from __future__ import annotations

from typing import Any

from analyses.alias import is_pointer, root_of
from analyses.ownership._states import UNKNOWN, UNREACHABLE, State, WorldSets
from analyses.ownership._steps import Steps
from analyses.ownership._worlds import UNTRACKED, Freed, Instance, Status
from dfx import Facts, Forward
from dfx.explorer import Edge, Point
from dfx.ir import Op, Value
from dfx.solver import Explanation, Step


class Ownership(Forward[State]):
    """Which allocation each pointer is, and whether that has been freed. Read it with `pointees`."""

    lattice = WorldSets()

    def boundary(self, function: Op) -> State:
        return self.shared(Steps).transfer.start(function)

    def transfer(self, op: Op, before: State) -> State:
        return self.shared(Steps).through(op, before, self.summary).after

    def along(self, edge: Edge, state: State) -> State | None:
        after = self.shared(Steps).along(edge, state).after
        return None if after is UNREACHABLE else after

    @classmethod
    def applies_to(cls, op: Op) -> bool:
        return super().applies_to(op) and any(map(is_pointer, op.operands))

    @classmethod
    def describe(cls, facts: Facts, key: Any) -> dict[str, Any]:
        op = cls.locate(facts, key).op
        return {"pointers": [_described(facts, each, op) for each in dict.fromkeys(filter(is_pointer, op.operands))]}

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
                steps += [Step(f"{site} starts here", site.home), *[Step(f"{site} is freed here", free)] * bool(free)]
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
        if isinstance(instance, Instance):
            found.add((instance.site, status.op if isinstance(status, Freed) else None))
    return sorted(found, key=lambda each: (each[0].home.index, each[0].index, each[1].index if each[1] else -1))


def _described(facts: Facts, pointer: Value, op: Op) -> str:
    found = pointees(facts, pointer, op)
    if not found:
        return f"{pointer} is {'not followed' if found is None else 'never a buffer'}"
    cases = (f"{site} ({f'freed at line {free.location.line}' if free else 'live'})" for site, free in found)
    return f"{pointer} is {' or '.join(cases)}"
