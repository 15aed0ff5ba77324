"""Whether an integer that the analysis cannot compute is a free input, or tied to something that is not tracked.

Testing a free input either way is feasible. Two tests of related values, such as `x < 0.0` and `x >= 0.0`, may exclude
each other, so a path that rests on one of those is doubtful.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable

from analyses.alias import BaseKind, bases_of, is_pointer, root_of
from analyses.ranges import width_of
from dfx import Facts
from dfx.dialects import Expression, MemoryEffect, Role, values_in
from dfx.graphs import reachable
from dfx.ir import Op, Value

_MOST_LOOKED_AT = 64


class Inputs:
    """Get it with `facts.shared(Inputs)`."""

    def __init__(self, facts: Facts) -> None:
        self._facts, self._explorer = facts, facts.explorer
        self._free: dict[Value, bool] = {}
        tests = [(op, value) for op in self._explorer.ops() for value in self._tested_by(op)]
        steering = reachable((value for _, value in tests), self._inputs_of)
        readers = {*tests, *((value, each) for value in steering for each in self._inputs_of(value))}
        self._readers = Counter(value for _, value in readers)
        self._loads = Counter(self._place_read(value) for value in steering)

    def is_free(self, value: Value) -> bool:
        if value not in self._free:
            self._free[value] = self._is_free(value)
        return self._free[value]

    def are_related(self, expressions: Iterable[Expression]) -> bool:
        """Whether two of them are computed from one value that is no constant."""
        cones = [set(reachable(filter(self._varies, values_in(each)), self._inputs_of)) for each in expressions]
        return sum(map(len, cones)) > len(set().union(*cones))

    def _varies(self, value: Value) -> bool:
        return not (value.defining_op and self._explorer.row(value.home).constant)

    def _is_free(self, start: Value) -> bool:
        cone = [start]
        for value in cone:
            inputs = self._inputs_of(value)
            if len(cone) > _MOST_LOOKED_AT or any(self._readers[each] > 1 for each in inputs):
                return False
            if not inputs and not self._comes_from_outside(value):
                return False
            cone += inputs
        return True

    def _comes_from_outside(self, value: Value) -> bool:
        """Data counts as an input wherever it was kept. An integer may be a flag that the program itself set."""
        op, explorer = value.home, self._explorer
        if value.defining_op is None:
            return (explorer.role(op) is Role.FUNCTION and value.block.index == 0) or not width_of(value)
        if (place := self._place_read(value)) is None:
            return not op.regions and (bool(explorer.entries_at(value)) or not width_of(value) or self._is_declared(op))
        bases = bases_of(self._facts, place[0])
        is_argument = bases is not None and all(base.kind is BaseKind.ARGUMENT for base in bases)
        return self._loads[place] == 1 and (
            not width_of(value) or (is_argument and explorer.is_open(op.function or op))
        )

    def _is_declared(self, op: Op) -> bool:
        callee = self._explorer.callee(op)
        return callee is not None and not callee.has_body

    def _tested_by(self, op: Op) -> list[Value]:
        row = self._explorer.row(op)
        conditions: list[Expression] = [row.asserts(op)] if row.asserts else []
        if row.conditions or row.region_edges or row.counters:
            ends = (op, *(block.ops[-1] for region in op.regions for block in region if block.ops))
            edges = (edge for end in ends for edge in self._explorer.control_flow.segment(end).successors)
            conditions += [edge.condition for edge in edges if edge.condition is not None and edge.op is op]
        if row.computes and op.results and is_pointer(op.result):  # a select
            conditions += op.operands[:1]
        return [value for condition in conditions for value in values_in(condition)]

    def _inputs_of(self, value: Value) -> list[Value]:
        """The values, constants aside, that an op without regions or accesses computes `value` from."""
        op = value.defining_op
        effects = self._explorer.row(op).effects_of(op) if op and not op.regions and not is_pointer(value) else None
        if not op or effects is None or self._explorer.role(op) is Role.CALL:
            return []
        if any(isinstance(effect, MemoryEffect) for effect in effects):
            return []
        return list(filter(self._varies, op.operands))

    def _place_read(self, value: Value) -> tuple[Value, Hashable] | None:
        """For a loaded value, the memory and those of its indices that are constants."""
        op = value.defining_op
        if not op or not op.operands or not is_pointer(op.operands[0]) or self._inputs_of(value):
            return None
        indices = (self._explorer.expression(index) for index in op.operands[1:])
        return root_of(self._facts, op.operands[0]), tuple(each if isinstance(each, int) else None for each in indices)
