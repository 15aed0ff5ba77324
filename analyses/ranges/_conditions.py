"""What the branches and assertions on the way to an op say about its operands."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from analyses.ranges._arithmetic import MIRRORED, OPPOSITE
from analyses.ranges._range import width_of
from dfx import Facts
from dfx.dialects import Apply, Expression
from dfx.explorer import Explorer
from dfx.ir import Block, Op, Value

_MOST = 8  # the parts of a condition, and the tests of a value, that are looked at; it keeps the work linear


class Test(NamedTuple):
    """`value predicate other` holds, as `op` found."""

    value: Value
    predicate: str
    other: Value | int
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


def implied_by(explorer: Explorer, condition: Expression, op: Op) -> Iterator[Test]:
    """The tests that hold when `condition`, which `op` looks at, is true."""
    parts: list[tuple[Expression | None, bool, Op]] = [(condition, True, op)]
    for part, holds, at in parts:
        if isinstance(part, Value):
            at = part.home
            part = explorer.expression(part)
        if not isinstance(part, Apply):
            continue
        function, operands = part.function, part.operands
        if function in OPPOSITE:
            predicate = function if holds else OPPOSITE[function]
            for value, relation, other in (
                (operands[0], predicate, operands[1]),
                (operands[1], MIRRORED[predicate], operands[0]),
            ):
                if isinstance(value, Value) and width_of(value) and isinstance(other, Value | int):
                    yield Test(value, relation, other, at)
        elif len(parts) < 2 * _MOST:
            if function == "not" or (function == "xori" and _is_true(explorer, operands[1])):
                parts.append((operands[0], not holds, at))
            elif function == ("andi" if holds else "ori"):
                parts += [(operand, holds, at) for operand in operands]


def _is_true(explorer: Explorer, expression: Expression) -> bool:
    return isinstance(expression, Value) and explorer.expression(expression) in (1, -1)


class Guards:
    """For each value, the places that are only passed when a test of it holds."""

    def __init__(self, facts: Facts) -> None:
        self._explorer = explorer = facts.explorer
        self._tests: dict[Value, list[tuple[int, Op | Block, Test]]] = {}
        for place, condition, op in _guarded_places(explorer):
            for test in implied_by(explorer, condition, op):
                start = place if isinstance(place, Op) else place.ops[0]
                self._tests.setdefault(test.value, []).append((start.index, place, test))
        for tests in self._tests.values():
            tests.sort(key=lambda entry: entry[0])

    def at(self, value: Value, user: Op) -> list[Test]:
        """The tests of `value` that hold whenever `user` runs."""
        tests = self._tests.get(value, [])
        end = max(_MOST, bisect(tests, user.index, key=lambda entry: entry[0]))
        dominates = self._explorer.dominance.dominates
        return [test for _, place, test in tests[end - _MOST : end] if place is not user and dominates(place, user)]


def _guarded_places(explorer: Explorer) -> Iterator[tuple[Op | Block, Expression, Op]]:
    """Assertions, and the blocks that have one way in, with what is true from there on."""
    for op in explorer.ops_where(lambda row: row.asserts):
        if asserts := explorer.row(op).asserts:
            yield op, asserts(op), op
    for op in explorer.ops_where(lambda row: row.conditions or row.region_edges):
        for edge in explorer.control_flow.segment(op).successors:
            target = edge.target
            if edge.condition is not None and target.is_first and target.ops and len(target.predecessors) == 1:
                yield target.block, edge.condition, op
