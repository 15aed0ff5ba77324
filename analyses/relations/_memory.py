"""Points-to, aliasing, escape, effects and activity as relations."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from analyses._pointers import is_pointer
from dfx import Facts
from dfx.dialects import Memory, Runs
from dfx.ir import Op, Value
from dfx.query import relation
from dfx.solver import ANYTHING, Explanation, Step

_Rows = Iterator[tuple[Any, ...]]
_ACCESSES = ("read", "write", "allocate", "allocate_automatic", "free")


def _why_points_to(facts: Facts, value: Value, kind: str, base: object) -> Explanation:
    from analyses.alias import PointsTo

    targets = facts[PointsTo, value]
    part = None if targets is ANYTHING else [target for target in targets if target.base.site is base]
    return facts.why(PointsTo, value, part)


@relation(
    value="Value", kind=("allocation", "argument", "unknown", "global", "anything"), base="symbol", why=_why_points_to
)
def points_to(facts: Facts) -> _Rows:
    """The memory that a memref or pointer may point into. The kind is allocation, argument or unknown, with the value
    that first names it in the function; global, with its op; or anything, with the value itself.
    """
    from analyses.alias import PointsTo

    for state in facts.states(PointsTo):
        if state.answer is ANYTHING:
            yield state.value, "anything", state.value
        else:
            yield from ((state.value, *target.base) for target in state.answer)


def _why_alias(facts: Facts, a: Value, b: Value, kind: str) -> Explanation:
    from analyses.alias import PointsTo, alias

    steps = (Step(line) for value in dict.fromkeys((a, b)) for line in facts.why(PointsTo, value).lines())
    return Explanation(str(alias(facts, a, b)), tuple(steps))


def _neighbours(facts: Facts) -> Callable[[Value], set[Value]]:
    """A function that lists the pointers that may alias a given one, without trying all those of its function."""
    from analyses.alias import PointsTo, bases_of
    from analyses.alias._classes import OverlapIndex

    anywhere: Any = [None]
    indexes: dict[Op | None, OverlapIndex[Value]] = {}
    for pointer in filter(PointsTo.applies_to, facts.program.values()):
        index = indexes.get(pointer.function) or indexes.setdefault(pointer.function, OverlapIndex(facts))
        for base in bases_of(facts, pointer) or anywhere:
            index.add(base, pointer)

    def of(value: Value) -> set[Value]:
        index = indexes[value.function]
        bases = {other for base in bases_of(facts, value) or anywhere for other in index.overlapping(base)}
        return {pointer for base in bases for pointer in index[base]}

    return of


@relation(a="Value", b="Value", kind=("may", "partial", "must"), needs=["a", "b"], why=_why_alias)
def alias(facts: Facts, bound: dict[str, Any]) -> _Rows:
    """Two memrefs, pointers or stream resources of one function that can share memory: may, partial or must."""
    from analyses.alias import Alias, alias
    from dfx.dialects import stream

    ends = [bound[column] for column in "ab" if column in bound]
    are_resources = all(isinstance(value, Value) and stream.is_resource(value) for value in ends)
    if not (are_resources or all(isinstance(value, Value) and is_pointer(value) for value in ends)):
        return
    if len(ends) == 2:
        pairs = [(ends[0], ends[1])] if ends[0].function is ends[1].function else []
    else:
        resources = (
            each for each in facts.program.values() if stream.is_resource(each) and each.function is ends[0].function
        )
        others = resources if are_resources else facts.shared(_neighbours)(ends[0])
        pairs = [(bound.get("a", other), bound.get("b", other)) for other in others]
    for a, b in pairs:
        if (kind := alias(facts, a, b).kind) is not Alias.NO:
            yield a, b, kind


def _why_escape(facts: Facts, value: Value, *_: object) -> Explanation:
    from analyses.escape import Escape

    return facts.why(Escape, value)


@relation(value="Value", how=("captured", "returned", "yielded"), op="Op", why=_why_escape)
def escape(facts: Facts) -> _Rows:
    """A memref or pointer that outlives its region, and the op by which: how is captured, returned or yielded."""
    from analyses.escape import Escape

    for state in facts.states(Escape):
        span = state.answer
        if by := span.leaves(state.value.block.parent):
            yield state.value, "captured" if span.captured_by else "returned" if span.returned_as else "yielded", by


@relation(value="Value", op="Op", needs=["value op"], why=_why_escape)
def outlives(facts: Facts, bound: dict[str, Any]) -> _Rows:
    """A memref or pointer that outlives one run of a region of op, such as an iteration of a loop."""
    from analyses.escape import Escape

    value, op = bound["value"], bound["op"]
    if isinstance(value, Value) and is_pointer(value) and facts[Escape, value].leaves(op):
        yield value, op


def _summaries(facts: Facts) -> Iterator[tuple[Op, Any]]:
    """The effects of each op without those of its regions; of a function, those of a call to it."""
    from analyses.effects import DirectEffects, Effects

    ops = [op for op in facts.explorer.ops() if facts.explorer.runs(op) is not Runs.NEVER]
    yield from ((op, facts[DirectEffects, op]) for op in ops)
    yield from ((state.op, state.answer) for state in facts.states(Effects, facts.program.functions()))


def _why_effect(facts: Facts, op: Op, kind: str, on: object = None) -> Explanation:
    from analyses.effects import DirectEffects, Effects

    element = Effects if op.function is op else DirectEffects
    for part in element.lattice.parts(facts[element, op]):
        if kind in part.hazards or any((access.kind, access.on) == (kind, on) for access in part.accesses):
            return facts.why(element, op, part)
    return facts.why(element, op)


@relation(op="Op", kind=_ACCESSES, value="Value", why=_why_effect)
def effect(facts: Facts) -> _Rows:
    """What an op or its callee may do to a pointer's memory: read, write, allocate, allocate_automatic or free. Ops in
    its regions have their own rows. A function's rows are about its parameters and results.
    """
    rows = ((op, kind, on) for op, summary in _summaries(facts) for kind, on, _ in summary.accesses)
    return (row for row in rows if not isinstance(row[2], (Op, Memory)))


@relation(op="Op", kind=_ACCESSES, memory="symbol", why=_why_effect)
def other_effect(facts: Facts) -> _Rows:
    """The same for memory that no value names: a global's op, "reachable memory" or "any memory"."""
    for op, summary in _summaries(facts):
        yield from ((op, kind, on) for kind, on, _ in summary.accesses if isinstance(on, Op | Memory))


@relation(op="Op", name=("may_abort", "may_not_terminate", "may_be_undefined", "unknown"), why=_why_effect)
def hazard(facts: Facts) -> _Rows:
    """What else an op or its callee may do: may_abort, may_not_terminate, may_be_undefined or unknown."""
    return ((op, hazard) for op, summary in _summaries(facts) for hazard in summary.hazards)


def _why_active(facts: Facts, value: Value, region: Op) -> Explanation:
    from analyses.activity import Activity

    return facts.why(Activity, value)


@relation(value="Value", region="Op", why=_why_active)
def active(facts: Facts) -> _Rows:
    """A value in an Enzyme AD region that depends on that region's active arguments."""
    from analyses.activity import Activity

    return ((state.value, region) for state in facts.states(Activity) for region in state.answer)
