"""Why an answer holds. Solving records nothing; causes are rebuilt by running elements again on the final answers."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from dfx.graphs import shortest_path
from dfx.solver._element import REQUIRED, Element, Explanation, Solving, Step
from dfx.solver._replay import Replay

_MOST_TRIALS = 64  # trying each dependency alone is quadratic in their number
_MOST_SIDE_CHAINS = 8


class _Cause(NamedTuple):
    """A reason for a value: another element's `part`, or with no `source` something found on the spot."""

    because: str
    at: object
    source: Element[Any] | None = None
    part: Any = None
    also: tuple[Element[Any], ...] = ()
    """The further elements without which `source` does not give the value."""


def _moved(element: Element[Any]) -> bool:
    return bool(element.assumed != element.lattice.best)


def _causes(solver: Solving, element: Element[Any], part: Any, *, exact: bool) -> Iterator[_Cause]:
    """What gives `element` its `part`: each cause suffices alone if `exact`, and only contributes if not."""
    lattice = element.lattice

    def gives(value: Any) -> bool:
        value = lattice.join(lattice.best, value)
        return lattice.covers(value, part) if exact else value != lattice.best

    if element.cut_short:
        yield _Cause("the budget ran out before it was solved", None)
        return
    alone = Replay(element, solver.state, visible=())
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
    if alone.asked:
        yield from _asked_causes(solver, element, part, exact=exact, known=reason is not None)


def _asked_causes(solver: Solving, element: Element[Any], part: Any, *, exact: bool, known: bool) -> Iterator[_Cause]:
    """The answers that `update` needs for `part`: each that suffices alone, or else a least set that does together."""
    whole = Replay(element, solver.state)
    asked = [other for other in whole.asked if _moved(other)]
    reason = whole.reason_for(part)
    if not exact or len(asked) > _MOST_TRIALS:
        yield from (_Cause(*(reason or ("", None)), other, other.assumed) for other in asked)
        return
    suffices = False
    for other in asked:
        if alone := Replay(element, solver.state, visible={other}).reason_for(part):
            same = other.lattice is element.lattice and element.lattice.covers(other.assumed, part)
            suffices = True
            yield _Cause(*alone, other, part if same else other.assumed)
    if reason and not suffices and not known:
        needed = list(asked)
        # What comes late in the solver's order may itself rest on `element`, so that is left out first. What
        # has no place in the order was settled on its first run.
        for other in sorted(asked, key=lambda other: (other._order is None, -(other._order or 0))):
            if without := Replay(element, solver.state, visible=set(needed) - {other}).reason_for(part):
                needed.remove(other)
                reason = without
        # An input of the element's own kind is what the value was made from; the others only allowed it.
        needed.sort(key=lambda other: type(other) is not type(element))
        for other in needed:
            yield _Cause(*reason, other, other.assumed, tuple(each for each in needed if each is not other))


def rebuild_causes(solver: Solving, start: Element[Any], part: Any) -> Explanation:
    """A shortest chain from `start` to a cause that rests on no other element."""
    lattice = start.lattice
    headline = _claim(start, start.assumed)
    if part is None:
        part = next(iter(lattice.parts(start.assumed)), lattice.best)
    elif not lattice.covers(start.assumed, part := lattice.join(lattice.best, part)):
        return Explanation(headline, (Step(f"nothing makes it {lattice.show(part)}"),))
    if part == lattice.best:
        return Explanation(headline, (Step("that is the optimistic assumption, and nothing refutes it"),))
    # No cause suffices for a value that was widened, or that several edges make together.
    if not (chain := _search(solver, start, part, exact=True)):
        chain = _search(solver, start, part, exact=False)
        if widened := _widened_behind(solver, start):
            note = Step(f"{widened.subject} kept changing, so it was widened", None, widened.position)
            return Explanation(headline, (*(_step(*link) for link in chain), note))
    return Explanation(headline, tuple(_step(*link) for link in _with_side_chains(solver, chain)))


def _widened_behind(solver: Solving, start: Element[Any]) -> Element[Any] | None:
    """The nearest element that `start` rests on, itself included, that was widened."""

    def inputs(element: Element[Any]) -> list[Element[Any]]:
        replay = Replay(element, solver.state)
        return [*(edge[0] for edge in replay.edges), *replay.asked]

    path = (
        shortest_path(start, inputs, lambda element: element._widened) if start.lattice.patience is not None else None
    )
    return path[-1] if path else None


_Link = tuple[Element[Any], Any, _Cause]
"""An element, the part of its value that is being explained, and its cause."""


def _search(solver: Solving, start: Element[Any], part: Any, *, exact: bool) -> list[_Link]:
    reached: dict[Element[Any], _Link | None] = {start: None}
    queue = deque([(start, part)])
    while queue:
        element, part = queue.popleft()
        for cause in _causes(solver, element, part, exact=exact):
            if cause.source is None:
                chain = [(element, part, cause)]
                while link := reached[chain[-1][0]]:
                    chain.append(link)
                return chain[::-1]
            if cause.source not in reached:
                reached[cause.source] = (element, part, cause)
                queue.append((cause.source, cause.part))
                if cause.also and type(cause.source) is type(element):
                    break  # the other inputs that it needs get side chains
    return []


def _with_side_chains(solver: Solving, chain: list[_Link]) -> list[_Link]:
    """After a chain, those of the further inputs of the same kind that its steps need."""
    links, told, added = list(chain), {element for element, _, _ in chain}, 0
    for element, _, cause in links:
        for other in cause.also:
            if other not in told and type(other) is type(element) and added < _MOST_SIDE_CHAINS:
                side = [link for link in _search(solver, other, other.assumed, exact=True) if link[0] not in told]
                told.update(link[0] for link in side)
                links += side
                added += 1
    return links


def _claim(element: Element[Any], value: Any) -> str:
    return f"{element._author} of {element.subject} is {element.lattice.show(value)}"


def _step(element: Element[Any], part: Any, cause: _Cause) -> Step:
    if cause.because:
        text = f"{element.subject} {cause.because}"
    elif cause.source:
        claims = [_claim(cause.source, cause.part), *(_claim(other, other.assumed) for other in cause.also)]
        text = f"{element.subject} depends on this: {', and '.join(claims)}"
    else:
        text = f"{element.subject} is {element.lattice.show(part)} by itself"
    return Step(text, cause.at, element.position)
