"""Running a callee that only computes on tracked arrays, such as the helper that `bufferization.dealloc` lowers to.

A summary cannot describe such a function, since what it does depends on every element. All its inputs are known in each
world, so it is simply executed.
"""

from __future__ import annotations

from typing import Any

from analyses.ownership._cells import Contents, access_of
from analyses.ownership._needed import counter_of
from analyses.ownership._worlds import Cell, Instance, World
from analyses.ranges import Range, range_of, width_of
from dfx import Facts
from dfx.dialects import Apply, Expression, Role
from dfx.explorer import Edge
from dfx.ir import Op, Value

_MOST_STEPS = 20_000


class _Stuck(Exception):
    """The function does something else, or needs a value that is not known."""


def execute(facts: Facts, function: Op, arguments: tuple[Any, ...], cells: World) -> World | None:
    """The `cells` after the call, or None. Each argument is a number, an address or the Contents of an array."""
    known, key = facts.shared(_known_runs), (function, arguments, frozenset(cells.items()))
    if key not in known:
        try:
            known[key] = _Run(facts, function, arguments, dict(cells)).finish()
        except _Stuck:
            known[key] = None
    return known[key]


def _known_runs(facts: Facts) -> dict[object, World | None]:
    return {}


class _Run:
    def __init__(self, facts: Facts, function: Op, arguments: tuple[Any, ...], world: World) -> None:
        self._facts, self._explorer, self._world = facts, facts.explorer, world
        self._segment = facts.explorer.control_flow.segments(function)[0]
        self._values: dict[Value, Any] = dict(zip(function.regions[0][0].arguments, arguments, strict=False))

    def finish(self) -> World:
        for _ in range(_MOST_STEPS):
            for op in self._segment.ops:
                if self._explorer.role(op) is Role.RETURN:
                    return self._world
                self._run(op)
            self._take(next((edge for edge in self._segment.successors if self._is_taken(edge)), None))
        raise _Stuck

    def _run(self, op: Op) -> None:
        row = self._explorer.row(op)
        if moved := access_of(op):
            array, index = self._values.get(moved.array), self._value(moved.position, op)
            if not isinstance(array, Contents) or (cell := Cell(array.site, index)) not in array.cells:
                raise _Stuck
            if moved.is_store:
                self._world[cell] = self._value(moved.element, op)
            else:
                self._values[moved.element] = self._world.get(cell)
        elif row.role or not (row.effects == () or row.computes):
            raise _Stuck
        for result in op.results if (row.computes or row.constant) and not op.regions else ():
            expression = self._explorer.expression(result)
            self._values[result] = None if expression is None else self._value(expression, op, width_of(result))

    def _is_taken(self, edge: Edge) -> bool:
        if (counter := counter_of(self._facts, edge)) and edge.source.block is not edge.op.block:
            following = Apply("addi", counter.variable, counter.step)
            goes_on = self._value(Apply("slt" if counter.signed else "ult", following, counter.upper), edge.op, 1)
            return bool(goes_on) == edge.target.is_first
        if edge.condition is None and len(self._segment.successors) > 1:
            raise _Stuck
        return edge.condition is None or bool(self._value(edge.condition, edge.op, 1))

    def _take(self, edge: Edge | None) -> None:
        if edge is None:
            raise _Stuck
        passed: dict[Any, Any] = dict.fromkeys(edge.defines)
        passed |= {flow.target: self._values.get(flow.source) for flow in edge.flows if isinstance(flow.source, Value)}
        if (counter := counter_of(self._facts, edge)) and edge.target.is_first:
            is_entry = edge.source.block is edge.op.block
            start = counter.lower if is_entry else Apply("addi", counter.variable, counter.step)
            passed[counter.variable] = self._value(start, edge.op, width_of(counter.variable))
        self._values |= passed
        self._segment = edge.target

    def _value(self, expression: Expression, op: Op, width: int = 64) -> Any:
        if isinstance(expression, Value):
            if not isinstance(found := self._values.get(expression), int | Instance):
                raise _Stuck
            return found
        if isinstance(expression, Apply) and expression.function in ("dim", "eq", "ne"):
            a, b = (self._values.get(each) if isinstance(each, Value) else each for each in expression.operands)
            if expression.function == "dim" and isinstance(a, Contents):
                return len(a.cells)
            if isinstance(a, Instance) and isinstance(b, Instance):
                return -((a == b) == (expression.function == "eq"))
        number = range_of(self._facts, expression, op, width=width, given=self._range).constant if width else None
        if number is None:
            raise _Stuck
        return number

    def _range(self, value: Value) -> Range:
        if not isinstance(number := self._values.get(value), int):
            raise _Stuck
        return Range.of(width_of(value), (number, number))
