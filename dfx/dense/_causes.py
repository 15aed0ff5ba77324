"""Why a state holds at a point: the way back, against the analysis, to the op or edge that brought it about."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice, pairwise
from typing import Any

from dfx._facts import Facts
from dfx.dense._equations import Analysis, Equations, FinalAnswers, Place, Solution, Solutions, equations_of
from dfx.explorer import Edge, Point, Segment
from dfx.graphs import shortest_path
from dfx.ir import Op
from dfx.solver import Dual, Lattice, Step

_MOST_PARTS = 8  # of a state, that each get a chain
_MOST_TRIALS = 64  # of the parts of an earlier state, for the one that a part was made from


def explain(kind: type[Analysis], facts: Facts, point: Point, part: Any) -> tuple[Step, ...]:
    solution = facts.shared(Solutions)[kind]
    lattice, equations = _explained(kind.lattice), solution.solved
    place = equations.place(point)
    if facts.state(kind._states, place.segment).cut_short:
        return (Step("the budget ran out before it was solved"),)
    if (state := solution.state_at(*place)) is None:
        return (Step("no path that can be taken leads there"),)
    state = lattice.join(lattice.best, state)
    if part is not None and not lattice.covers(state, part := lattice.join(lattice.best, part)):
        return (Step(f"nothing makes it {lattice.show(part)}"),)
    parts = list(lattice.parts(state)) if part is None else [part]
    steps = [step for each in parts[:_MOST_PARTS] for step in _Search(facts, equations).chain(place, each)]
    if len(parts) > _MOST_PARTS:
        steps.append(Step(f"{len(parts) - _MOST_PARTS} more parts are not explained here"))
    if not steps and lattice is not kind.lattice:
        return (Step("each member is missing on some path that leads there"),)
    return tuple(steps) or (
        *_where_it_became_best(solution, place),
        Step("that is the optimistic assumption, and nothing refutes it"),
    )


def _where_it_became_best(solution: Solution, start: Place) -> list[Step]:
    """The nearest earlier op or edge that turns a worse state into the best one, or else the boundary."""
    equations, lattice = solution.solved, solution.solved.analysis.lattice
    best, found = lattice.show(lattice.best), []

    def earlier(place: Place) -> Iterator[Place]:
        segment, done = place
        if done:
            ways = [(Place(segment, done - 1), equations.op_before(segment, done), "here")]
        else:
            arrivals: list[tuple[Edge, Segment, Any]] = []
            equations.earliest(segment, arrivals)
            ways = [(Place(other, len(other.ops)), edge.op, "on an edge") for edge, other, _ in arrivals]
            if equations.boundary(segment) is not None:
                found.append(Step(f"it is {best} {_at_the_boundary(equations)}", segment.block.function))
        for source, op, where in ways:
            if (state := lattice.join(lattice.best, solution.state_at(*source))) != lattice.best:
                found.append(Step(f"{lattice.show(state)} becomes {best} {where}", op, Point.before(op)))
            yield source

    shortest_path(start, earlier, lambda _: found)
    return found[:1]


def _at_the_boundary(equations: Equations) -> str:
    return "as the function starts" if equations.analysis._is_forward else "as the function returns"


def _explained(lattice: Lattice[Any]) -> Lattice[Any]:
    """For a must-analysis, explain why a member is present. Any one path shows that."""
    return lattice.original if isinstance(lattice, Dual) else lattice


_Node = tuple[Place, int] | None
"""A place and the number of a part that holds there; None is the first cause."""


class _Recorder(FinalAnswers):
    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self.asked: list[tuple[Any, Any]] = []

    def ask(self, kind: Any, key: Any, resolution: object = None) -> Any:
        self.asked.append((kind, key))
        return super().ask(kind, key)


class _Search:
    def __init__(self, facts: Facts, equations: Equations) -> None:
        self._facts, self._equations = facts, equations
        self._kind = type(equations.analysis)
        self._lattice, self._solution = _explained(self._kind.lattice), facts.shared(Solutions)[self._kind]
        self._parts: list[Any] = []
        self._steps: dict[tuple[_Node, _Node], Callable[[], Iterable[Step]]] = {}

    def chain(self, place: Place, part: Any) -> list[Step]:
        """Most parts are carried along unchanged, so other sources are tried everywhere only if that leads nowhere."""
        for thorough in (False, True):
            start: _Node = (place, self._number(part))
            if path := shortest_path(start, partial(self._earlier, thorough), lambda node: node is None):
                return [step for link in pairwise(path) if link in self._steps for step in self._steps[link]()]
        how = "is" if self._lattice.patience is None else "was widened on a cycle, or is"
        return [Step(f"{self._lattice.show(part)} {how} what several paths give together")]

    def _earlier(self, thorough: bool, node: _Node) -> Iterator[_Node]:
        assert node
        (segment, done), part, equations = node[0], self._parts[node[1]], self._equations
        if done:
            op, state = equations.op_before(segment, done), self._solution.state_at(segment, done - 1)
            ways = [(Place(segment, done - 1), state, partial(equations.through, (op,)), op, "here")]
        else:
            if self._covers(equations.boundary(segment), part):
                text = f"holds {_at_the_boundary(equations)}"
                self._steps[node, None] = lambda: [Step(f"{self._lattice.show(part)} {text}", segment.block.function)]
                yield None
            arrivals: list[tuple[Edge, Segment, Any]] = []
            equations.earliest(segment, arrivals)
            ways = [
                (
                    Place(other, len(other.ops)),
                    equations.latest(other),
                    partial(equations.analysis.along, edge),
                    edge.op,
                    "on an edge",
                )
                for edge, other, arriving in arrivals
                if self._covers(arriving, part)
            ]
        for place, state, transfer, op, where in ways:
            for source in self._sources(part, self._lattice.join(self._lattice.best, state), transfer, thorough):
                earlier = None if source is None else (place, self._number(source))
                if source is None or source != part:
                    asked = partial(self._asked_by, op, state) if done and source is None else tuple
                    self._steps[node, earlier] = partial(self._made, part, source, where, op, asked)
                yield earlier

    def _sources(self, part: Any, state: Any, transfer: Callable[[Any], Any], thorough: bool) -> list[Any]:
        """The parts of `state` that `transfer` makes `part` from; None if it needs none."""
        lattice = self._lattice

        def gives(candidate: Any) -> bool:
            with suppress(Exception):  # the user's code may count on a whole state
                return self._covers(transfer(candidate), part)
            return False

        if gives(lattice.best):
            return [None]
        found = [part] if lattice.covers(state, part) and gives(part) else []
        if thorough or not found:
            found += [each for each in islice(lattice.parts(state), _MOST_TRIALS) if each != part and gives(each)]
        # An edge may be dead for a single part, and yet carry it along with the others.
        return found or [part if lattice.covers(state, part) else state]

    def _number(self, part: Any) -> int:
        if part not in self._parts:
            self._parts.append(part)
        return self._parts.index(part)

    def _made(self, part: Any, source: Any, where: str, op: Op, further: Callable[[], Iterable[Step]]) -> list[Step]:
        how = "is brought about" if source is None else f"is made from {self._lattice.show(source)}"
        return [Step(f"{self._lattice.show(part)} {how} {where}", op, Point.before(op)), *further()]

    def _asked_by(self, op: Op, state: Any) -> Iterator[Step]:
        """The chain of the first answer of another analysis that the transfer function read and that says something."""
        equations_of(self._kind, self._facts, reader := _Recorder(self._facts)).through((op,), state)
        for kind, key in reader.asked:
            is_own = kind is self._kind or kind is self._kind._states
            if not is_own and (other := self._facts.state(kind, key)).assumed != other.lattice.best:
                yield from self._facts.why(kind, key).steps
                return

    def _covers(self, state: Any, part: Any) -> bool:
        return state is not None and self._lattice.covers(self._lattice.join(self._lattice.best, state), part)
