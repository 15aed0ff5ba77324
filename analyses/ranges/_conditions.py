"""What the branches and assertions on the way to an op say about its operands."""

from __future__ import annotations

from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from analyses.ranges._arithmetic import MIRRORED, OPPOSITE, PREDICATES, arith_name
from dfx import Facts
from dfx.explorer import Flow
from dfx.ir import Block, Op, Value

_BRANCHES = ("cf.cond_br", "llvm.cond_br")
_MOST = 8  # the parts of a condition, and the tests of a value, that are looked at; it keeps the work linear


class Test(NamedTuple):
    """`value predicate other` holds, as the comparison `op` found."""

    value: Value
    predicate: str
    other: Value
    op: Op


class Tested(NamedTuple):
    """A position: `source`, in the runs where `test` holds."""

    source: Value | Tested
    test: Test

    def __str__(self) -> str:
        return f"{self.source} where {self.test.predicate} {self.test.other}"


def tested(value: Value, tests: Iterable[Test]) -> Value | Tested:
    position: Value | Tested = value
    for test in sorted({test: None for test in tests if test.value is value}, key=lambda test: test.op.index):
        position = Tested(position, test)
    return position


def implied_by(condition: Value, holds: bool) -> Iterator[Test]:
    """The tests that hold when `condition` is true, or when it is false."""
    parts = [condition]
    for part in parts:
        if (op := part.defining_op) is None:
            continue
        if (name := arith_name(op.name)) == "cmpi":
            predicate = PREDICATES[op.attribute("predicate")]
            predicate, (left, right) = predicate if holds else OPPOSITE[predicate], op.operands
            yield Test(left, predicate, right, op)
            yield Test(right, MIRRORED[predicate], left, op)
        elif name == ("andi" if holds else "ori") and len(parts) < _MOST:
            parts += op.operands


def along(flow: Flow) -> Iterable[Test]:
    """The tests that the op of a flow makes itself before it passes the value on."""
    if flow.op.name in _BRANCHES:
        return implied_by(flow.op.operand(0), flow.operand in flow.op.segment(1))
    if flow.op.name == "scf.condition" and isinstance(flow.target, Value):
        return implied_by(flow.op.operand(0), flow.target.defining_op is None)
    return ()


class Surroundings:
    """For each value, the places that are only passed when a test of it holds."""

    def __init__(self, facts: Facts) -> None:
        self._explorer = facts.explorer
        self._tests: dict[Value, list[tuple[int, Op | Block, Test]]] = {}
        for place, condition, holds in _conditional_places(facts):
            for test in implied_by(condition, holds):
                start = place if isinstance(place, Op) else place.ops[0]
                self._tests.setdefault(test.value, []).append((start.index, place, test))
        for tests in self._tests.values():
            tests.sort(key=lambda entry: entry[0])

    def at(self, value: Value, user: Op) -> list[Test]:
        """The tests of `value` that hold whenever `user` runs."""
        tests = self._tests.get(value, [])
        end = max(_MOST, bisect(tests, user.index, key=lambda entry: entry[0]))
        return [test for _, place, test in tests[end - _MOST : end] if self._explorer.dominance.dominates(place, user)]


def _conditional_places(facts: Facts) -> Iterator[tuple[Op | Block, Value, bool]]:
    for op in facts.explorer.ops("cf.assert"):
        yield op, op.operand(0), True
    for op in facts.explorer.ops("scf.if"):
        for region, holds in zip(op.regions, (True, False), strict=True):
            yield from ((block, op.operand(0), holds) for block in region)
    if branches := facts.explorer.ops(*_BRANCHES):
        ways_in = Counter(successor for block in facts.program.blocks() for successor in block.successors)
        for op in branches:
            for block, holds in zip(op.successors, (True, False), strict=True):
                if ways_in[block] == 1:
                    yield block, op.operand(0), holds
