"""Why an answer holds. Solving records nothing; causes are rebuilt by running elements again on the final answers."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from dfx.solver._element import OPTIONAL, REQUIRED, Element, Resolution, Transfer

if TYPE_CHECKING:
    from dfx.solver._solver import Solver

_MOST_TRIALS = 64  # trying each dependency alone is quadratic in their number


class Step(NamedTuple):
    """One link of a chain: what happens, the thing (an op, for IR) where it does, and the position it is about."""

    text: str
    at: Any = None
    position: Any = None

    def __str__(self) -> str:
        return self.text if self.at is None else f"{self.text}: {self.at}"


class Explanation(NamedTuple):
    """An answer, and the steps from it to its first cause."""

    headline: str
    steps: tuple[Step, ...] = ()

    def lines(self, *, fold: bool = True) -> list[str]:
        """The text, with the middle of a long chain left out unless `fold` is False."""
        steps: list[object] = list(self.steps)
        if fold and len(steps) > 12:
            steps[5:-5] = [f"... {len(steps) - 10} more steps ..."]
        return [self.headline, *(f"  {step}" for step in steps)]

    def __str__(self) -> str:
        return "\n".join(self.lines())


class _Cause(NamedTuple):
    """A reason for a value: another element's `part`, or with no `source` something found on the spot."""

    because: str
    at: object
    source: Element[Any] | None = None
    part: Any = None


class _Replay:
    """Runs a copy of an element. Only the elements in `visible` show their answers; None means all."""

    def __init__(self, solver: Solver, element: Element[Any], visible: set[Element[Any]] | None) -> None:
        self.solver, self.visible = solver, visible
        self.joins: list[tuple[Any, str, object]] = []
        self.edges: list[tuple[Element[Any], Transfer | None, Resolution, str, object]] = []
        self.asked: dict[Element[Any], None] = {}
        self.finals: dict[Element[Any], None] = {}
        self.copy = copy = type(element)(solver, element.position)
        vars(copy).update(join=self.join, inherit=self.inherit, ask=self.ask, final=self.final)
        copy.initialize()
        copy._initialized = True
        if not copy.is_at_fixpoint and (found := copy.update()) is not None:
            self.join(found)

    def join(self, value: Any, because: str = "", at: object = None) -> None:
        self.joins.append((value, because, at))
        Element.join(self.copy, value)

    def inherit(
        self,
        kind: type[Element[Any]],
        key: Any,
        transfer: Transfer | None = None,
        resolution: Resolution = OPTIONAL,
        *,
        because: str = "",
        at: object = None,
    ) -> None:
        self.edges.append((self.solver.state(kind, key), transfer, resolution, because, at))

    def ask(self, kind: type[Element[Any]], key: Any, resolution: Resolution = OPTIONAL) -> Any:
        other = self.solver.state(kind, key)
        self.asked[other] = None
        if self.visible is not None and other not in self.visible:
            other = kind(self.solver, other.position)
        if resolution is REQUIRED and not other.is_valid:
            self.copy.indicate_pessimistic_fixpoint()
        return other.answer

    def final(self, kind: type[Element[Any]], key: Any) -> Any:
        other = self.solver.state(kind, key)
        self.finals[other] = None
        return other.answer

    def reason_for(self, part: Any) -> tuple[str, object] | None:
        """What the element said when it joined `part`, or None if it did not come to that."""
        lattice = self.copy.lattice
        if not lattice.covers(self.copy.assumed, part):
            return None
        whole = (join for join in self.joins if lattice.covers(lattice.join(lattice.best, join[0]), part))
        _, because, at = next(whole, self.joins[-1] if self.joins else (None, "", None))
        return because, at


def _moved(element: Element[Any]) -> bool:
    return bool(element.assumed != element.lattice.best)


def _causes(solver: Solver, element: Element[Any], part: Any, *, exact: bool) -> Iterator[_Cause]:
    """What gives `element` its `part`: each cause suffices alone if `exact`, and only contributes if not."""
    lattice = element.lattice

    def gives(value: Any) -> bool:
        value = lattice.join(lattice.best, value)
        return lattice.covers(value, part) if exact else value != lattice.best

    if element.cut_short:
        yield _Cause("the budget ran out before it was solved", None)
        return
    alone = _Replay(solver, element, visible=set())
    reason = alone.reason_for(part if exact else alone.copy.assumed)
    if reason and gives(alone.copy.assumed):
        # An element that gives no reason of its own, and read a final answer, is explained by that answer.
        finals = [] if reason[0] else [other for other in alone.finals if _moved(other)]
        yield from (_Cause(*reason, other, other.assumed) for other in finals)
        if not finals:
            yield _Cause(*reason)
    for other, transfer, resolution, because, at in alone.edges:
        if resolution is REQUIRED and not other.is_valid:
            yield _Cause(because, at, other, other.assumed)
            continue
        for piece in (other.lattice.best, *other.lattice.parts(other.assumed), other.assumed):
            if gives(transfer(piece) if transfer else piece):
                yield _Cause(because, at) if piece is other.lattice.best else _Cause(because, at, other, piece)
                break
    asked = [other for other in _Replay(solver, element, None).asked if _moved(other)] if alone.asked else []
    for other in asked:
        if not exact or len(asked) > _MOST_TRIALS:
            yield _Cause("", None, other, other.assumed)
        elif reason := _Replay(solver, element, {other}).reason_for(part):
            same = other.lattice is lattice and lattice.covers(other.assumed, part)
            yield _Cause(*reason, other, part if same else other.assumed)


def rebuild_causes(solver: Solver, start: Element[Any], part: Any) -> Explanation:
    """A shortest chain from `start` to a cause that rests on no other element."""
    lattice = start.lattice
    headline = _claim(start, start.assumed)
    if part is None:
        part = next(iter(lattice.parts(start.assumed)), lattice.best)
    elif not lattice.covers(start.assumed, part := lattice.join(lattice.best, part)):
        return Explanation(headline, (Step(f"nothing makes it {lattice.show(part)}"),))
    if part == lattice.best:
        return Explanation(headline, (Step("that is the optimistic assumption, and nothing refutes it"),))
    # No single cause suffices for a value that was widened or that several causes make together.
    if not (steps := _search(solver, start, part, exact=True)):
        steps = _search(solver, start, part, exact=False)
        if widened := _widened_behind(solver, start):
            steps += (Step(f"{widened.subject} kept changing, so it was widened", None, widened.position),)
    return Explanation(headline, steps)


def _widened_behind(solver: Solver, start: Element[Any]) -> Element[Any] | None:
    """The nearest element that `start` rests on, itself included, that ran out of patience."""
    elements, seen = [start], {start}
    for element in elements if start.lattice.patience is not None else ():
        if element.lattice.patience is not None and element._changes > element.lattice.patience:
            return element
        replay = _Replay(solver, element, None)
        for other in (*(edge[0] for edge in replay.edges), *replay.asked):
            if other not in seen:
                seen.add(other)
                elements.append(other)
    return None


def _search(solver: Solver, start: Element[Any], part: Any, *, exact: bool) -> tuple[Step, ...]:
    reached: dict[Element[Any], tuple[Element[Any], Any, _Cause] | None] = {start: None}
    queue = deque([(start, part)])
    while queue:
        element, part = queue.popleft()
        for cause in _causes(solver, element, part, exact=exact):
            if cause.source is None:
                chain = [(element, part, cause)]
                while link := reached[chain[-1][0]]:
                    chain.append(link)
                return tuple(_step(*link) for link in reversed(chain))
            if cause.source not in reached:
                reached[cause.source] = (element, part, cause)
                queue.append((cause.source, cause.part))
    return ()


def _claim(element: Element[Any], value: Any) -> str:
    return f"{type(element).__name__} of {element.subject} is {element.lattice.show(value)}"


def _step(element: Element[Any], part: Any, cause: _Cause) -> Step:
    if cause.because:
        text = f"{element.subject} {cause.because}"
    elif cause.source:
        text = f"{element.subject} depends on this: {_claim(cause.source, cause.part)}"
    else:
        text = f"{element.subject} is {element.lattice.show(part)} by itself"
    return Step(text, cause.at, element.position)
