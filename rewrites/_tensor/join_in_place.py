"""Read a cache that is joined with its new row from the cache itself, once that row is stored.

`concat(cache[:n], row)` copies all the rows so far. If the program also stores `row` as row `n`, the joined tensor has
the elements of `updated[:n + 1]`, part by part, and that slice takes its place. Tensors are values, so the update may
move up to the join, and a slice of the old cache that the update misses may be taken from the new one instead.

A join that is itself stored, as in `cache[:n + 1] = joined`, has only its new parts stored, as the others are there.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from analyses.tensors import rearranges, shape_of
from analyses.updates import (
    EXTRACT,
    INSERT,
    Box,
    Join,
    Update,
    elements,
    fixed_source,
    holds,
    join_of,
    reshapes_of,
    slice_box,
    update_of,
    updates_to,
    without_units,
)
from dfx import Facts, Plan, rewrite
from dfx.graphs import reachable
from dfx.ir import Op, Value
from rewrites._motion import makers_from, passes_an_assertion
from rewrites._obstacle import Obstacle
from rewrites._tensor.builder import Builder, replace_results
from rewrites._tensor.parts import extract_box, insert_box


class _Match(NamedTuple):
    """`box` of the last of `versions` has the elements of a join. Each version is an update of the one before."""

    versions: list[Value]
    box: Box


class _Motion(NamedTuple):
    ahead: list[Op]
    """The updates that come after the join, and what they need."""
    slices: list[Op]
    """The slices of the old cache that are read after the join."""


@rewrite
def join_in_place(facts: Facts, *, donate: str = "") -> Plan:
    """Replace the join of a cache and its new row by a slice of the updated cache."""
    plan, replaced = Plan(facts.program), dict[Value, Value]()
    if facts.program.ops(EXTRACT):
        replaced = _store_new_parts(facts, plan, donate) or _slice_caches(facts, plan, donate)
    replace_results(plan, replaced)
    return plan


def _store_new_parts(facts: Facts, plan: Plan, donate: str) -> dict[Value, Value]:
    replaced: dict[Value, Value] = {}
    for op in facts.program.ops(INSERT):
        update = update_of(facts, op.result)
        if not (update and update.box and (join := join_of(facts, joined := without_units(facts, update.values)))):
            continue
        if fixed_source(facts, update.base, donate.split("+")):  # the join would stay, and be a copy all the same
            continue
        whole = Box.whole(facts, joined)
        placed = [(part, box) for part, own in join.parts if (box := own.moved(whole, update.box))]
        new = [(part, box) for part, box in placed if not holds(facts, update.base, box, part)]
        if len(new) < len(placed) == len(join.parts) and 2 * sum(elements(box.sizes) for _, box in new) <= elements(
            whole.sizes
        ):
            build, current = Builder(facts, plan, op, op), replaced.get(update.base, update.base)
            for part, box in new:
                current = insert_box(build, part, current, box)
            replaced[op.result] = current
            plan.did(op, "now stores only the new parts of a join", joined.home)
    return replaced


def _slice_caches(facts: Facts, plan: Plan, donate: str) -> dict[Value, Value]:
    replaced, busy = dict[Value, Value](), set[Op]()
    for op in sorted(facts.program.ops("tensor.concat", INSERT), key=lambda op: op.index):
        join = join_of(facts, op.result) if op.result.uses else None
        # Another join of the same cache waits for the next round.
        if not join or any(without_units(facts, part).home in busy for part, _ in join.parts):
            continue
        if not (match := next(_matches(facts, op, join), None)):
            continue
        motion = _motion(facts, op, join, match, donate)
        if isinstance(motion, Obstacle):
            plan.declined(op, f"copies a cache to join it, as {motion.reason}", motion.at)
            continue
        users = [user for version in match.versions for user, _ in version.uses]
        users += [reader for each in motion.slices for reader in _readers(each.result)]
        if not busy.isdisjoint(concerned := {op, *users, *motion.ahead}):
            continue
        busy |= concerned
        cache, build = match.versions[-1], Builder(facts, plan, op, op)
        for each in motion.ahead:
            build.take(each)
        for each in motion.slices:
            plan.set_operand(each, 0, cache)
            for name in reshapes_of(each.result):
                if name.home.index < op.index:
                    build.take(name.home)
        part = extract_box(build, cache, match.box, shape_of(facts, op.result))
        replaced[op.result] = build.cast(part, op.result.type.shape or ())
        plan.did(op, "is now a slice of the updated cache, and copies nothing", cache.defining_op)
    return replaced


def _matches(facts: Facts, op: Op, join: Join) -> Iterator[_Match]:
    """The versions of a cache that hold the join: the latest that is there before `op`, or else the first after it."""
    whole = Box.whole(facts, op.result)
    past, own = max(join.parts, key=lambda each: elements(each[1].sizes))
    taken = without_units(facts, past).defining_op
    found = slice_box(facts, taken) if taken and taken.name == EXTRACT else None
    if not (taken and found and (box := whole.moved(own, found))):
        return
    others = [(part, place) for part, each in join.parts if (place := each.moved(own, found)) and each is not own]
    if len(others) < len(join.parts) - 1:
        return
    earlier = reachable([taken.operand(0)], lambda each: [update.op.result for update in updates_to(facts, each)])

    def rank(version: Value) -> tuple[bool, int]:
        is_there = facts.explorer.dominance.is_available(version, op)
        return not is_there, -version.home.index if is_there else version.home.index

    for version in sorted(earlier, key=rank):
        versions = [version]
        while before := earlier[versions[0]]:
            versions.insert(0, before)
        if holds(facts, version, found, past) and all(
            _is_in_bounds(facts, version, place) and holds(facts, version, place, part) for part, place in others
        ):
            yield _Match(versions, box)


def _is_in_bounds(facts: Facts, cache: Value, box: Box) -> bool:
    """A place that an update writes is in bounds, whatever the sizes are."""
    while update := update_of(facts, cache):
        if update.box and update.box.contains(box):
            return True
        cache = update.base
    return Box.whole(facts, cache).contains(box)


def _motion(facts: Facts, op: Op, join: Join, match: _Match, donate: str) -> _Motion | Obstacle:
    """How the updated cache gets to `op` with no copy, which would be larger than the join."""
    cache, is_available = match.versions[-1], facts.explorer.dominance.is_available
    late = [made for each in match.versions if not is_available(each, op) and (made := update_of(facts, each))]
    if late and (source := fixed_source(facts, late[0].base, donate.split("+"))):
        return Obstacle("the cache is a constant, or an argument that is not donated", source)
    if any(update.op.block is not op.block for update in late):
        return Obstacle("the row is stored in another block", cache.home)
    ahead = sorted(makers_from(op, [cache]), key=lambda each: each.index)
    for each in ahead:
        is_update = any(each is update.op for update in late)
        if each is op or not (is_update or _is_free(facts, each)) or passes_an_assertion(facts, each, op):
            return Obstacle("the row cannot be stored before the join", each)
    last_read = max(user.index for user in _readers(op.result))
    for update in updates_to(facts, cache):
        if update.op.index < last_read and not (update.box and update.box.misses(match.box)):
            return Obstacle("the cache is overwritten before the join is read", update.op)
    slices = []
    for number, update in enumerate(late):
        for user in {user: None for user, _ in update.base.uses if user is not update.op and user.name != "tensor.dim"}:
            readers = [each for each in _final_readers(facts, user) if each not in join.ops and each not in ahead]
            if all(each.index < op.index and not _keeps_buffer(each) for each in readers):
                continue
            if not _can_follow(facts, user, late[number:], op, ahead):
                return Obstacle("the old cache is still needed", user)
            slices.append(user)
    return _Motion(ahead, slices)


def _is_free(facts: Facts, op: Op) -> bool:
    """Whether it can run earlier at no cost: it is a view, a constant, or arithmetic that cannot trap."""
    if op.name in ("arith.constant", "tensor.dim", "tensor.empty") or rearranges(facts, op):
        return True
    return op.dialect in ("affine", "arith") and op.is_declared_speculatable and op.result.type.shape is None


def _readers(tensor: Value) -> list[Op]:
    """The users of a tensor and of its reshapes, without the reshapes. There is one at least."""
    names = reshapes_of(tensor)
    return [user for name in names for user, _ in name.uses if not set(user.results) & set(names)] or [tensor.home]


def _final_readers(facts: Facts, user: Op) -> list[Op]:
    """IREE reads a slice or a view where that is used, and not where it is made."""

    def onward(op: Op) -> list[Op]:
        return [each for each, _ in op.result.uses] if is_lazy(op) else []

    def is_lazy(op: Op) -> bool:
        return op.name == EXTRACT or rearranges(facts, op)

    return [op for op in reachable([user], onward) if not is_lazy(op) and op.name != "tensor.dim"]


def _keeps_buffer(op: Op) -> bool:
    """Whether it may export the buffer, store it or pass it on, and so need it at any later time."""
    return op.dialect in ("hal", "util", "scf")


def _can_follow(facts: Facts, user: Op, updates: Sequence[Update], op: Op, ahead: Sequence[Op]) -> bool:
    """Whether `user` is a slice that `updates` miss, and that can be taken once they are made, just before `op`."""
    box = slice_box(facts, user) if user.name == EXTRACT else None
    if not (box and all(update.box and update.box.misses(box) for update in updates)):
        return False
    dominates = facts.explorer.dominance.dominates
    if not all(name.block is op.block or dominates(op, name.home) for name in reshapes_of(user.result)):
        return False
    return all(each not in ahead and dominates(op, each) for each in _readers(user.result))
