"""The order in which to solve ranges, and where to widen them.

Ranges have very long chains of ever larger values. In any other order than inputs first, each of those would travel
through all the code after it, which is quadratic.
"""

from __future__ import annotations

from typing import NamedTuple

from analyses.ranges._arithmetic import arith_name
from analyses.ranges._conditions import Tested
from analyses.ranges._range import Range
from analyses.ranges._rules import Position, Rules, width_at
from dfx.explorer import Slot
from dfx.ir import Op

_MOST_LIMITS = 4


class Turn(NamedTuple):
    rank: tuple[int, float]
    """The number of its strongly connected component, inputs first, and then its place in the text."""
    on_cycle: bool = False
    is_head: bool = False
    """Whether it closes a cycle. Every cycle has such a position."""
    stops: tuple[int, ...] = ()
    """The numbers at and next to the constants that its cycles test against."""


class Schedule:
    """Looks only at the positions asked for and at their inputs, so that one question about a large file is cheap."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self._turns: dict[Position, Turn] = {}

    def __getitem__(self, position: Position) -> Turn:
        if position not in self._turns:
            self._search(position)
        return self._turns[position]

    def _search(self, start: Position) -> None:
        """Tarjan's algorithm, with an explicit stack."""
        open_positions, lowest = [start], {start: 0}
        path = [(start, 0, iter(self.rules[start].inputs))]
        while path:
            position, depth, inputs = path[-1]
            for other in inputs:
                if other in self._turns:
                    continue
                if other not in lowest:
                    lowest[other] = len(open_positions)
                    path.append((other, lowest[other], iter(self.rules[other].inputs)))
                    open_positions.append(other)
                    break
                lowest[position] = min(lowest[position], lowest[other])
            else:
                path.pop()
                if lowest[position] == depth:
                    self._add_component(open_positions[depth:])
                    del open_positions[depth:]
                else:
                    lowest[path[-1][0]] = min(lowest[path[-1][0]], lowest[position])

    def _add_component(self, members: list[Position]) -> None:
        number = len(self._turns)
        if len(members) == 1 and members[0] not in self.rules[members[0]].inputs:
            self._turns[members[0]] = Turn((number, 0))
            return
        places = {member: _place(member) for member in members}
        limits = sorted({limit for member in members if (limit := _limit(member)) is not None})
        stops = tuple(limit + offset for limit in limits[-_MOST_LIMITS:] for offset in (-1, 0, 1))
        for member, place in places.items():
            is_head = any(places.get(other, -1) >= place for other in self.rules[member].inputs)
            self._turns[member] = Turn((number, place), True, is_head, stops)


def _place(position: Position) -> float:
    """Where in the text a position gets its value."""
    if isinstance(position, Tested):
        return position.test.op.index + 0.25
    if isinstance(position, Slot):
        return _end(position.op)
    return _end(op) if (op := position.defining_op) else position.block.ops[0].index - 0.25


def _end(op: Op) -> float:
    return max((region[-1].ops[-1].index + 0.5 for region in op.regions if region and region[-1].ops), default=op.index)


def _limit(position: Position) -> int | None:
    op = position.test.other.defining_op if isinstance(position, Tested) else None
    if op and arith_name(op.name) == "constant" and isinstance(number := op.attribute("value"), int):
        return Range.of(width_at(position), (number, number)).constant
    return None
