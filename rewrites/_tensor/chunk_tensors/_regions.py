"""The ops around one tensor that a loop can compute a chunk at a time.

A region grows from a seed: first forwards, through the users that are independent along the axis, and then backwards,
through the ops whose results it needs only in chunks. No value may leave it and come back, so an op that depends on it
through an op outside it stays out. Last it is trimmed at both ends, to where the fewest bytes go in and out.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from analyses.tensors import Axis, Split, is_cheap, largest_bytes, split_along
from dfx import Facts
from dfx.ir import Op, Value
from rewrites._tensor.chunk_tensors._schedule import Node, Region, Schedule, inputs_of, own_bytes, storage_of

_PURE_DIALECTS = ("affine", "arith", "complex", "index", "iree_linalg_ext", "linalg", "math", "scf", "tensor")
_PURE_OPS = ("flow.tensor.constant", "util.assume.int")
_PASSABLE = (
    "cf.assert",
    "hal.buffer_view.dim",
    "hal.tensor.alias",
    "hal.tensor.import",
    "util.global.load",
    "util.global.store",
    "util.optimization_barrier",
)
"""These keep their place. Work on tensors may be put off until after them, since tensors are values."""
_NEGLIGIBLE = 1 / 256
"""A tensor this much smaller than the seed leaves the loop, and is summed afterwards in its usual order."""
_Demand = tuple[Value, Axis | None]
"""A value, and the axis along which a chunk of it is enough."""


def region_around(schedule: Schedule, seed: Split, axis: Axis) -> Region:
    facts, splits = schedule.facts, {seed.op: seed}
    negligible = largest_bytes(facts, axis.tensor) * _NEGLIGIBLE
    for _ in range(2):  # the producers have other users, as logits have the loss beside its gradient
        splits = _with_producers(schedule, _with_users(schedule, splits, negligible))
    ordered = _trimmed(schedule, sorted(splits.values(), key=lambda each: schedule.places[each.op]), seed)
    ops = [each.op for each in ordered]
    members, inputs, recomputed = set(ops), dict[Value, None](), dict[Op, None]()
    pending = [demand for each in ordered for demand in demands_of(facts, each)]
    for value, along in pending:
        if value.defining_op in members:
            continue
        if along and (again := recomputation(facts, along)):
            pending += demands_of(facts, again) if again.op not in recomputed else []
            recomputed[again.op] = None
        else:
            inputs[value] = None
    results = [
        value
        for op in ops
        for value in op.results
        if value in schedule.live_out or not members.issuperset(schedule.users.get(value, ()))
    ]
    body = Schedule(facts, sorted([*ops, *recomputed], key=lambda op: schedule.places.get(op, -1)), results)
    return Region(axis, ordered, list(inputs), results, max(body.live))


def with_region(schedule: Schedule, region: Region) -> Schedule:
    """The region stands where its last op stood. The ops before that which depend on it follow it."""
    members = {each.op for each in region.splits}
    end = schedule.places[region.splits[-1].op] + 1
    before, after, late = list[Node](), list[Node](), set(region.results)
    for node in (each for each in schedule.nodes[:end] if each not in members):
        if late.isdisjoint(inputs_of(schedule.facts, node)):
            before.append(node)
        else:
            after.append(node)
            late.update(node.results)
    return Schedule(schedule.facts, [*before, region, *after, *schedule.nodes[end:]], schedule.live_out)


def recomputation(facts: Facts, axis: Axis) -> Split | None:
    """How to compute a chunk of a cheap tensor anew, so that it is never needed whole."""
    split = split_along(facts, axis.tensor.home, axis) if is_cheap(facts, axis.tensor) else None
    return split if isinstance(split, Split) else None


def demands_of(facts: Facts, split: Split) -> Iterator[_Demand]:
    outside = set(inputs_of(facts, split.op))
    for user in split.op.walk():
        for index, value in enumerate(user.operands):
            if value in outside:
                yield value, split.operands.get((user, index))


def _is_pure(node: Node) -> bool:
    if isinstance(node, Region):
        return True

    def computes(op: Op) -> bool:
        is_known = op.dialect in _PURE_DIALECTS or op.name in _PURE_OPS or (op.name == "cf.assert" and op is not node)
        return is_known and not any(each.type.text.startswith("memref<") for each in op.operands)

    return not node.is_terminator and all(map(computes, node.walk()))


def _is_passable(node: Node) -> bool:
    return (isinstance(node, Op) and node.name in _PASSABLE) or _is_pure(node)


def _with_users(schedule: Schedule, splits: dict[Op, Split], negligible: float) -> dict[Op, Split]:
    facts, splits = schedule.facts, dict(splits)
    chunked: dict[Value, Axis] = {}
    late: set[Value] = set()
    """The values that exist only after the loop."""
    place, end = (pick(schedule.places[op] for op in splits) for pick in (min, max))
    while place <= end:
        node, place = schedule.nodes[place], place + 1
        inputs = inputs_of(facts, node)
        is_late, axis = not late.isdisjoint(inputs), next((chunked[each] for each in inputs if each in chunked), None)
        split: Split | str | None = None
        if isinstance(node, Op) and not is_late:
            split = splits.get(node) or (axis and split_along(facts, node, axis))
        if isinstance(split, Split) and not split.results and node not in splits and axis:
            split = split if largest_bytes(facts, axis.tensor) > negligible else None
        if isinstance(split, Split) and all(
            chunked.get(value, along) == along for value, along in demands_of(facts, split)
        ):
            splits[split.op] = split
            chunked.update((each.tensor, each) for each in split.results)
            late.update(() if split.results else node.results)
            end = max([end, *(schedule.places[user] for each in split.results for user in schedule.users[each.tensor])])
        elif not (_is_pure(node) if axis or is_late else _is_passable(node)):
            break
        elif axis or is_late:
            late.update(node.results)
    return splits


def _with_producers(schedule: Schedule, splits: dict[Op, Split]) -> dict[Op, Split]:
    facts, splits = schedule.facts, dict(splits)
    wanted: dict[Value, set[Axis | None]] = defaultdict(set)
    first, place = (pick(schedule.places[op] for op in splits) for pick in (min, max))

    def want(demands: Iterable[_Demand]) -> None:
        nonlocal first
        for value, axis in demands:
            wanted[value].add(axis)
            if axis and (not is_cheap(facts, value) or len(schedule.users[value]) == 1):
                first = min(first, schedule.places.get(value.home, first))

    while place >= first and _is_passable(node := schedule.nodes[place]):
        place -= 1
        if isinstance(node, Op) and (split := splits.get(node) or _as_producer(schedule, node, wanted, splits)):
            splits[node] = split
            want(demands_of(facts, split))
        elif not _is_pure(node) or any(each in wanted for each in node.results):
            want((value, None) for value in inputs_of(facts, node))
    return splits


def _as_producer(
    schedule: Schedule, op: Op, wanted: dict[Value, set[Axis | None]], splits: dict[Op, Split]
) -> Split | None:
    """The split of an op whose results are needed only in chunks, if it has one."""
    axes = {axis for each in op.results for axis in wanted.get(each, ())}
    if not axes or None in axes:
        return None
    if is_cheap(schedule.facts, op.result) and not all(user in splits for user in schedule.users[op.result]):
        return None  # the loop computes a copy of its own, so this one need not leave it
    split = split_along(schedule.facts, op, next(filter(None, axes)))
    return split if isinstance(split, Split) and axes.issubset(split.results) else None


def _trimmed(schedule: Schedule, splits: Sequence[Split], seed: Split) -> Sequence[Split]:
    """The stretch around the seed with the fewest bytes going in and out. Of equal ones, the longest."""
    facts, count = schedule.facts, len(splits)
    places = {each.op: place for place, each in enumerate(splits)}
    spans: dict[Value, list[int]] = {}
    """For each tensor, the places at which it is made and last needed. They are -1 and `count` outside the ops."""
    for value in (value for each in splits for value in (*inputs_of(facts, each.op), *each.op.results)):
        storage = storage_of(value)
        span = spans.setdefault(storage, [places.get(storage.home, -1) if storage.defining_op else -1, -1])
        for user in (*schedule.users.get(value, ()), *([None] if value in schedule.live_out else [])):
            is_earlier = user and span[0] < 0 and schedule.places[user] < schedule.places[splits[0].op]
            if not is_earlier:
                span[1] = max(span[1], places.get(user, count) if isinstance(user, Op) else count)

    def least(candidates: Iterable[int], crossing: Iterable[tuple[int, int, float]]) -> int:
        """The first candidate with the fewest bytes in the half-open intervals that hold it."""
        changes = [0.0] * (count + 2)
        for first, end, size in crossing:
            changes[first] += size
            changes[max(first, end)] -= size
        return min(candidates, key=list(accumulate(changes)).__getitem__)

    entering = {each: 0 if is_cheap(facts, each) else own_bytes(facts, each) for each in spans}
    start, middle, stop = 0, places[seed.op], count - 1
    for _ in range(2):  # each end depends on the other, through the tensors that are made early and needed late
        leaving = ((made, last, largest_bytes(facts, each)) for each, (made, last) in spans.items() if made >= start)
        stop = least(range(count - 1, middle - 1, -1), leaving)
        start = least(
            range(middle + 1),
            ((made + 1, last + 1, entering[each]) for each, (made, last) in spans.items() if last <= stop),
        )
    return splits[start : stop + 1]
