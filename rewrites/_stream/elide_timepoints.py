"""Remove the waits that are implied, and let the device wait in place of the host.

- A timepoint that is `Reached` becomes `stream.timepoint.immediate`, and so does an operand of a join that another
  operand covers. Canonicalization then removes what is left of them.
- An op on the device that takes an awaited resource waits for the timepoint itself. A branch that yields a resource
  together with its timepoint need not await it, if the result is always awaited with that timepoint.
- An await that still has users moves down to the first of them, or into each branch that has one.

Each op still starts after all the work that its operands depend on. An await also holds up the host, though, and a
later access may rely on that. So a function keeps its awaits if it would have other races without them.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from analyses.timepoints import Covered, Reached, early_accesses, races
from dfx import Facts, InputError, Plan, rewrite
from dfx.dialects import NamedOp, Runs, stream
from dfx.dialects.stream import timepoints_in
from dfx.ir import Block, Op, Value

_Use = tuple[Op, int]
_ABLE_TO_WAIT: dict[str, type[NamedOp]] = {
    kind.name: kind
    for kind in (
        *(stream.AsyncExecute, stream.CmdExecute, stream.CmdParameterGather, stream.CmdParameterRead),
        *(stream.Dealloca, stream.TestTimeline),
    )
}
"""The ops that take resources and have the field `awaited`."""


@rewrite(repeat=False)
def elide_timepoints(facts: Facts) -> Plan:
    """Remove waits for timepoints that are reached or covered, and move the host's waits to the device."""
    edits, planner = _Edits(facts), _AwaitPlanner(facts)
    reached = [each for each in Reached.positions(facts) if isinstance(each, Value) and facts[Reached, each]]
    immediates = {each: edits.immediate_after(each) for each in reached if each.uses and not _is_immediate(each)}
    for join in stream.Join.all(facts.explorer):
        edits.prune(join)
    changes = [change for each in stream.Await.all(facts.explorer) if (change := planner.change(each))]
    edits.change_awaits(_free_of_new_races(facts, edits.plan, changes))
    for timepoint, immediate in immediates.items():
        edits.plan.replace_uses(timepoint, immediate)
        edits.plan.did(timepoint.home, "gives a timepoint that is always reached already")
    return edits.plan


def _is_immediate(timepoint: Value) -> bool:
    return stream.Immediate.match(timepoint.defining_op) is not None


def _covers(facts: Facts, timepoint: Value, earlier: Value) -> bool:
    covered = facts[Covered, timepoint]
    return covered.is_finite and earlier in covered  # it is infinite only if the budget ran out


def _needed(facts: Facts, timepoints: Iterable[Value]) -> set[Value]:
    """Those that are not reached, and that no other covers. A timepoint can cover only those defined before it."""
    needed, covered = set(), Covered.lattice.best
    for each in sorted(set(timepoints), key=_place_in_text, reverse=True):
        if each not in covered and not facts[Reached, each]:
            needed.add(each)
            found = facts[Covered, each]
            covered = Covered.lattice.join(covered, found) if found.is_finite else covered
    return needed


def _place_in_text(value: Value) -> tuple[int, int, int]:
    op = value.defining_op
    return (op.index, 1, value.index) if op else (value.block.ops[0].index, 0, value.index)


class _Change(NamedTuple):
    """What becomes of an await. Each use of its results is in one of the three lists."""

    wait: stream.Await
    folded: Sequence[_Use]
    """The users that will wait for the timepoint themselves."""
    bypassed: Sequence[_Use]
    """Those that need no wait."""
    places: Sequence[tuple[Op, Sequence[_Use]]] | None
    """The op that each copy of the await goes before, with the uses that it serves. None if the await stays."""


class _AwaitPlanner:
    def __init__(self, facts: Facts) -> None:
        self._facts, self._explorer = facts, facts.explorer
        self._work = [op.index for op in facts.explorer.ops() if op.regions or op.name in _ABLE_TO_WAIT]
        """Where the ops stand that are worth starting before the host waits."""

    def change(self, wait: stream.Await) -> _Change | None:
        if wait.op.attribute("sync") or not wait.op.results:  # the program asks for the host to wait
            return None
        is_reached = self._facts[Reached, wait.awaited]
        if not is_reached and _guards_unseen_work(wait):
            return None
        folded, bypassed, others = list[_Use](), list[_Use](), list[_Use]()
        for use in (use for result in wait.op.results for use in result.uses):
            if use[0].name == wait.name:
                others.append(use)
            elif is_reached or self._is_awaited_later(wait, use):
                bypassed.append(use)
            else:
                (folded if use[0].name in _ABLE_TO_WAIT else others).append(use)
        places = self._places(wait, others)
        return _Change(wait, folded, bypassed, places) if folded or bypassed or places is not None else None

    def _is_awaited_later(self, wait: stream.Await, use: _Use) -> bool:
        """Whether a branch yields the resource with its timepoint, and the result is only awaited with that."""
        (end, index), facts = use, self._facts
        branch = end.parent
        if not (branch and self._explorer.runs(branch) is Runs.AT_MOST_ONCE and end.is_terminator):
            return False
        yielded = {
            flow.operand: flow.target
            for operand in {end.operand(index), *timepoints_in(end.operands)}
            for flow in self._explorer.flows_from(operand)
            if flow.op is end and isinstance(flow.target, Value) and flow.target.defining_op is branch
        }
        if index not in yielded:
            return False
        covering = [
            result
            for number, result in yielded.items()
            if number is not None and Covered.applies_to(result) and _covers(facts, end.operand(number), wait.awaited)
        ]
        users = [stream.Await.match(user) for user, _ in yielded[index].uses]
        return all(user and any(_covers(facts, user.awaited, each) for each in covering) for user in users)

    def _places(self, wait: stream.Await, uses: Sequence[_Use]) -> list[tuple[Op, Sequence[_Use]]] | None:
        op = wait.op
        is_chained = any(user.name == op.name for user, _ in uses) or any(
            each.home.name == op.name for each in wait.resources
        )
        if uses and (is_chained or not all(_ancestor_in(op.block, user) for user, _ in uses)):
            return None
        places = list(self._latest_places(op.block, uses))
        if len(places) == 1 and bisect_left(self._work, op.index) == bisect_left(self._work, places[0][0].index):
            return None
        return places

    def _latest_places(self, block: Block | None, uses: Sequence[_Use]) -> Iterator[tuple[Op, Sequence[_Use]]]:
        """Before the first user in `block`; or in each branch, if one op that runs at most one has all the users."""
        pending = [(block, uses)] if uses else []
        while pending:
            block, uses = pending.pop()
            holders = {holder for user, _ in uses if (holder := _ancestor_in(block, user))}
            first = min(holders, key=lambda op: op.index)
            is_branch = self._explorer.runs(first) is Runs.AT_MOST_ONCE and all(len(each) < 2 for each in first.regions)
            if is_branch and all(first.contains(user) for user, _ in uses):
                for inner in (inner for region in first.regions for inner in region):
                    if own := [use for use in uses if _ancestor_in(inner, use[0])]:
                        pending.append((inner, own))
            else:
                yield first, uses


def _guards_unseen_work(wait: stream.Await) -> bool:
    """Whether a resource is used by its old name after a wait for other work than its own, such as the caller's."""
    work = wait.awaited.home
    others = (each for each in wait.resources if each not in work.operands and each.home is not work)
    return any(user.index > wait.op.index and user.name != wait.name for each in others for user, _ in each.uses)


def _ancestor_in(block: Block | None, op: Op) -> Op | None:
    """`op`, or the op around it, that stands directly in `block`."""
    return op if op.block is block else next((each for each in op.ancestors if each.block is block), None)


def _free_of_new_races(facts: Facts, plan: Plan, changes: Sequence[_Change]) -> list[_Change]:
    """The changes in those functions whose races do not depend on the awaits that would go or move."""
    moving = {each.wait.op for each in changes if each.places is not None and not facts[Reached, each.wait.awaited]}
    try:
        found = [*races(facts, without=moving), *early_accesses(facts, without=moving)] if moving else []
        known = {(race.op, race.action): race for race in (*races(facts), *early_accesses(facts))} if found else {}
    except InputError:
        for change in changes:
            plan.declined(change.wait.op, "stays, as the budget ran out before it was known what relies on it")
        return []
    relying = {race.op.function: race for race in reversed(found) if known.get((race.op, race.action)) != race}
    for change in changes:
        if race := relying.get(change.wait.op.function):
            plan.declined(change.wait.op, f"stays, as an op that {race.action} relies on the host's waits", race.op)
    return [change for change in changes if change.wait.op.function not in relying]


class _Edits:
    def __init__(self, facts: Facts) -> None:
        self.plan, self._facts = Plan(facts.program), facts

    def immediate_after(self, timepoint: Value) -> Value:
        op = timepoint.defining_op
        following = self._facts.program.ops()[op.walk()[-1].index + 1] if op else timepoint.block.ops[0]
        return self.plan.create(stream.Immediate.name, [], [timepoint.type], before=following, like=op).result

    def prune(self, join: stream.Join) -> None:
        needed = _needed(self._facts, join.timepoints)
        for index, each in enumerate(join.timepoints):
            if each in needed:
                needed.remove(each)  # a second mention is covered by the first
            elif not self._facts[Reached, each]:
                immediate = self.plan.create(stream.Immediate.name, [], [each.type], before=join.op)
                self.plan.set_operand(join.op, index, immediate.result)
                self.plan.did(join.op, f"need not wait for its operand {index}, which another covers")

    def change_awaits(self, changes: Sequence[_Change]) -> None:
        plan, awaited = self.plan, defaultdict(list)
        for change in changes:
            for user, _ in change.folded:
                awaited[user].append(change.wait.awaited)
        for user, timepoints in awaited.items():  # first, as a rebuilt op starts from the operands that it had
            self._wait_on_device(user, timepoints)
        for change in changes:
            wait = change.wait
            for user, index in (*change.folded, *change.bypassed):
                plan.set_operand(user, index, wait.resources[user.operand(index).index])
            for place, uses in change.places or ():
                copy = plan.clone(wait.op)[wait.op]
                plan.move(copy, before=place)
                for user, index in uses:
                    plan.set_operand(user, index, copy.results[user.operand(index).index])
            if change.places is not None:
                plan.erase(wait.op)
            plan.did(wait.op, _summary(change))

    def _wait_on_device(self, op: Op, timepoints: Sequence[Value]) -> None:
        awaited = list(dict.fromkeys([*timepoints_in(op.operands), *timepoints]))
        limit = op.attribute("await_limit", -1) if op.name == stream.TestTimeline.name else 1
        if 0 <= limit < len(awaited):
            needed = _needed(self._facts, awaited)
            awaited = [each for each in awaited if each in needed]
            if len(awaited) > 1:
                awaited = [self.plan.create(stream.Join.name, awaited, [awaited[0].type], before=op).result]
        _ABLE_TO_WAIT[op.name](op).rebuild(self.plan, awaited=awaited)


def _summary(change: _Change) -> str:
    if change.places is None:
        return "now holds up only the users that cannot wait on the device"
    if change.places:
        return "is moved down to the users that need it"
    return "is removed, as its users wait on the device or need no wait"
