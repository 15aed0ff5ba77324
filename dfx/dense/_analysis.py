"""The two base classes that a dense analysis is written with."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from typing import Any, ClassVar, TypeVar

from dfx._elements import OpElement
from dfx._errors import InputError
from dfx._facts import Facts
from dfx.dense._equations import Equations, Lifted, Solution, Solutions, StateElement
from dfx.dialects import Runs
from dfx.explorer import Edge, EdgeKind, Point
from dfx.ir import Block, Op, Value
from dfx.solver import OPTIONAL, Explanation, Lattice, Map, PersistentMap, PersistentSet, Resolution, SetOf
from dfx.solver._element import Answer, Answering

T = TypeVar("T")


class Dense(OpElement[T]):
    """A key is a Point; an op stands for the point before it, and a block for that before its first op."""

    follows_calls: ClassVar[bool] = False
    """Whether states flow into callees and back, with all calls of a function merged. Otherwise each function is solved
    alone, and `transfer` says what a call does, perhaps from its `summary`."""

    _is_forward: ClassVar[bool]
    _states: ClassVar[Any]
    _equations: Equations
    _reader: Any
    """The element on whose behalf the user's methods are running."""
    _current_op: Op | None = None
    _drop: ClassVar[Any] = None
    """For a set or a map of values, what takes some out."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if isinstance(lattice := getattr(cls, "lattice", None), Lattice):
            cls._states = type(cls.__name__, (StateElement,), {"lattice": Lifted(lattice), "analysis": cls})
            cls.shortcut = classmethod(_shortcut)  # type: ignore[assignment, method-assign]
            holds_values = isinstance(lattice, SetOf | Map) and lattice.type is Value
            drop = PersistentSet.__sub__ if isinstance(lattice, SetOf) else PersistentMap.without
            cls._drop = staticmethod(drop) if holds_values else None

    def transfer(self, op: Op, state: T, /) -> T:
        """The state on the far side of `op`. An op with regions or a callee acts as it starts, before those run."""
        return state

    def along(self, edge: Edge, state: T, /) -> T | None:
        """The state on the far side of an edge; None if the edge is never taken with this state."""
        return None if self.follows_calls and edge.kind is EdgeKind.OVER_CALL else state

    def boundary(self, function: Op, /) -> T:
        """The state that the analysis starts with: at the entry of a function, or backward at its exits."""
        return self.lattice.best

    def summary(self, call: Op, /) -> T:
        """The state that the callee ends with, or backward starts with; the worst if it is out of sight."""
        state: T = self._equations.summary(call)
        return state

    def ask(self, kind: type[Answering[Answer]], key: Any, resolution: Resolution = OPTIONAL) -> Answer:
        answer: Answer = self._reader.ask(kind, key, resolution)
        return answer

    def final(self, kind: type[Answering[Answer]], key: Any) -> Answer:
        answer: Answer = self._reader.final(kind, key)
        return answer

    @classmethod
    def is_reached(cls, facts: Facts, key: Point | Op | Block) -> bool:
        """Whether any path leads to a point. Where none does, the answer is the best value."""
        segment, _ = facts.explorer.control_flow.place(cls.locate(facts, key))
        return facts[cls._states, segment] is not None

    def initialize(self) -> None:
        place = self.shared(Solutions)[type(self)].solved.place(self.position)
        key = place.segment if place.done == len(place.segment.ops) else place  # which needs no state for each op
        self.inherit(self._states, key, partial(_unlifted, self.lattice))

    def _transfers(self) -> Iterator[tuple[Op, Lattice[T], Callable[[T], T], list[T]]]:
        solution = self.shared(Solutions)[type(self)]
        segment, done = solution.solved.place(Point.before(self.op))
        start = done if self._is_forward else done - 1
        if solution.state_at(segment, start) is not None:
            places = [place for place in (start, start + 1, start - 1) if place >= 0]
            states = [_unlifted(self.lattice, solution.state_at(segment, place)) for place in places]
            yield self.op, self.lattice, partial(solution.solved.through, (self.op,)), states

    @property
    def op(self) -> Op:
        op: Op = self.position.op
        return op

    @classmethod
    def applies_to(cls, op: Op) -> bool:
        return op.function is not None and op.function is not op

    @classmethod
    def positions(cls, facts: Facts) -> Iterable[Hashable]:
        ops: Iterable[Any] = super().positions(facts)
        return [op for op in ops if op.block and facts.explorer.runs(op) is not Runs.NEVER]

    @classmethod
    def locate(cls, facts: Facts, key: Any) -> Point:
        if isinstance(key, Block) and key.ops:
            key = key.ops[0]
        point = Point.before(key) if isinstance(key, Op) else key
        if not isinstance(point, Point):
            raise InputError(
                f"{cls.name} is about program points, and {key} is not one", getattr(key, "location", None)
            )
        super().locate(facts, point.op)
        if point.op.block is None and (body := point.op.regions[0][0].ops):  # the top module stands for its body
            return Point.after(body[-1]) if point.is_after else Point.before(body[0])
        return point

    @classmethod
    def key_for(cls, facts: Facts, function: Op | None, value: Value | None) -> Any:
        if value:
            return Point.after(value.home) if value.defining_op else value.block
        return function.regions[0][0] if function and function.has_body else function

    @classmethod
    def describe(cls, facts: Facts, key: Any) -> dict[str, Any]:
        facts._check_usable()
        op = key if type(key) is Op and key.block else cls.locate(facts, key).op
        return {"before": _shown(cls, facts, op, False), "after": _shown(cls, facts, op, True)}

    @classmethod
    def explain(cls, facts: Facts, key: Any, part: Any = None) -> Explanation:
        """A chain for each of the first few parts of the state, or for `part`."""
        from dfx.dense._causes import explain

        point = cls.locate(facts, key)
        return Explanation(f"{cls.__name__} {point} is {_shown(cls, facts, *point)}", explain(cls, facts, point, part))


class Forward(Dense[T]):
    """Subclass this, set `lattice`, and write `transfer(self, op, before)`, which gives the state after `op`."""

    _is_forward = True


class Backward(Dense[T]):
    """Subclass this, set `lattice`, and write `transfer(self, op, after)`, which gives the state before `op`."""

    _is_forward = False

    def along(self, edge: Edge, state: T, /) -> T | None:
        """From a set or map of values, this drops those that the edge defines, as they do not exist before it."""
        if self.follows_calls and edge.kind is EdgeKind.OVER_CALL:
            return None
        return self._drop(state, defined) if self._drop and (defined := edge.defines) else state


def _unlifted(lattice: Lattice[T], state: T | None) -> T:
    return lattice.best if state is None else lattice.join(lattice.best, state)


def _final_state(kind: type[Dense[Any]], facts: Facts, solution: Solution, op: Op, is_after: bool) -> Any:
    """The state before or after `op`, or None if no path leads there. It needs no element of its own."""
    if (state := solution.beside[is_after].get(op)) is None:
        state = solution.state_at(*solution.solved.place(kind.locate(facts, Point(op, is_after))))
    return state


def _shortcut(kind: type[Dense[Any]], facts: Facts, key: Any) -> Any:
    op, is_after = (key, False) if type(key) is Op else kind.locate(facts, key)
    state = _final_state(kind, facts, facts.shared(Solutions)[kind], op, is_after)
    return kind.lattice.export(_unlifted(kind.lattice, state))


def _shown(kind: type[Dense[Any]], facts: Facts, op: Op, is_after: bool) -> str:
    if facts._has_budget:  # replaying a segment would not count against it
        point = Point(op, is_after)
        return str(facts.state(kind, point)) if kind.is_reached(facts, point) else "unreachable"
    solution = facts.shared(Solutions)[kind]
    return solution.show(_final_state(kind, facts, solution, op, is_after))
