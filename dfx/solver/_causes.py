"""Why an answer holds. Solving records nothing; causes are rebuilt by running elements again on the final answers."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from dfx.graphs import shortest_path
from dfx.solver._element import REQUIRED, Element, Explanation, Step
from dfx.solver._lattices import Dual, SetOf
from dfx.solver._replay import Replay

_MOST_TRIALS = 64  # trying each dependency alone is quadratic in their number
_MOST_SIDE_CHAINS = 8
_MOST_SUPPORTS = 40  # the steps for a claim that stands
_MOST_NAMED = 4  # the inputs in one such step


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


def _replay_with(element: Element[Any], inputs: Iterable[Element[Any]]) -> Replay:
    """Replay `element` as if only `inputs` had left their best values."""
    return Replay(element, {other: other.assumed for other in inputs}, alone=True)


def _causes(element: Element[Any], part: Any, *, exact: bool) -> Iterator[_Cause]:
    """Yield what gives `element` its `part`: each cause suffices alone if `exact`, and only contributes if not."""
    lattice = element.lattice

    def gives(value: Any) -> bool:
        value = lattice.join(lattice.best, value)
        return lattice.covers(value, part) if exact else value != lattice.best

    if element.cut_short:
        yield _Cause("the budget ran out before it was solved", None)
        return
    alone = Replay(element, alone=True)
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
        pieces = [other.lattice.best, *other.lattice.parts(other.assumed), other.assumed]
        if isinstance(lattice, Dual) and other.lattice is lattice and lattice.covers(other.assumed, part):
            pieces.insert(1, part)  # a dual lattice cannot list its parts
        for piece in pieces:
            if gives(transfer(piece) if transfer else piece):
                yield _Cause(because, at) if piece is other.lattice.best else _Cause(because, at, other, piece)
                break
    if alone.asked:
        yield from _asked_causes(element, part, exact=exact, known=reason is not None)


def _asked_causes(element: Element[Any], part: Any, *, exact: bool, known: bool) -> Iterator[_Cause]:
    """The answers that `update` needs for `part`: each that suffices alone, or else a least set that does together."""
    whole = Replay(element)
    asked = [other for other in whole.asked if _moved(other)]
    reason = whole.reason_for(part)
    if not exact or len(asked) > _MOST_TRIALS:
        yield from (_Cause(*(reason or ("", None)), other, other.assumed) for other in asked)
        return
    suffices = False
    for other in asked:
        if alone := _replay_with(element, [other]).reason_for(part):
            same = other.lattice is element.lattice and element.lattice.covers(other.assumed, part)
            suffices = True
            yield _Cause(*alone, other, part if same else other.assumed)
    if reason and not suffices and not known:
        needed = list(asked)
        # What comes late in the solver's order may itself rest on `element`, so that is left out first. What
        # has no place in the order was settled on its first run.
        for other in sorted(asked, key=lambda other: (other._order is None, -(other._order or 0))):
            if without := _replay_with(element, set(needed) - {other}).reason_for(part):
                needed.remove(other)
                reason = without
        # An input of the element's own kind is what the value was made from; the others only allowed it.
        needed.sort(key=lambda other: type(other) is not type(element))
        for other in needed:
            yield _Cause(*reason, other, other.assumed, tuple(each for each in needed if each is not other))


def rebuild_causes(start: Element[Any], part: Any) -> Explanation:
    """Explain `part` by a shortest chain to a cause that rests on no other element, or a claim by its support."""
    lattice, headline = start.lattice, _claim(start)
    if part is None:
        part = next(iter(lattice.parts(start.assumed)), lattice.best)
    elif isinstance(lattice, Dual) and isinstance(lattice.original, SetOf):
        members = lattice.worst | part
        if not (missing := members - start.assumed):
            return Explanation(headline, _support(start, members, f"has {lattice.show(members)}"))
        part = ~next(iter(lattice.original.parts(missing)))
    elif not lattice.covers(start.assumed, part := lattice.join(lattice.best, part)):
        return Explanation(headline, (Step(f"nothing makes it {lattice.show(part)}"),))
    if part == lattice.best:
        return Explanation(headline, _support(start, start.assumed, None))
    # No cause suffices for a value that was widened, or that several edges make together.
    if not (chain := _search(start, part, exact=True)):
        chain = _search(start, part, exact=False)
        if widened := _widened_behind(start):
            note = Step(f"{widened.subject} kept changing, so it was widened", None, widened.position)
            return Explanation(headline, (*(_step(*link) for link in chain), note))
    return Explanation(headline, tuple(_step(*link) for link in _with_side_chains(chain)))


def _support(start: Element[Any], bound: Any, wording: str | None) -> tuple[Step, ...]:
    """The steps that show why `start` is no worse than `bound`: the elements that it rests on, nearest first."""
    steps: list[Step] = []
    queue, seen = [(start, bound)], {start}
    for element, limit in queue:
        if len(steps) == _MOST_SUPPORTS:
            steps.append(Step(f"what {element.subject} and any others rest on is not shown"))
            break
        replay = Replay(element)
        needed = _needed(element, replay.inputs, limit)
        if claims := list(map(_claim, [*needed, *replay.finals])):
            if len(claims) > _MOST_NAMED:
                claims[_MOST_NAMED:] = [f"{len(claims) - _MOST_NAMED} more"]
            text = f"rests on this: {', and '.join(claims)}"
        elif wording and limit is bound:
            text = f"{wording} by itself"
        else:
            text = f"is {element} by itself"
        at = next((edge[-1] for edge in replay.edges if edge[0] in needed), None)
        steps.append(Step(f"{element.subject} {text}", at, element.position))
        for other in needed:
            if other not in seen:
                seen.add(other)
                is_passed_on = limit is bound and other.lattice is start.lattice and _passes_on(element, other, bound)
                queue.append((other, bound if is_passed_on else other.assumed))
    return (*steps, Step("that is the optimistic assumption, and nothing refutes it"))


def _needed(element: Element[Any], inputs: list[Element[Any]], bound: Any) -> list[Element[Any]]:
    """The inputs without which `element` would be worse than `bound`; all of them if no single one decides that."""
    if len(inputs) > _MOST_TRIALS:
        return inputs
    if _stays_within(element, {other: other.known for other in inputs}, bound):
        return []
    return [other for other in inputs if not _stays_within(element, {other: other.known}, bound)] or inputs


def _passes_on(element: Element[Any], other: Element[Any], bound: Any) -> bool:
    """Whether `other` is within `bound`, and `element` needs no more of it than that."""
    return other.lattice.covers(bound, other.assumed) and _stays_within(element, {other: bound}, bound)


def _stays_within(element: Element[Any], supposed: dict[Element[Any], Any], bound: Any) -> bool:
    try:
        return element.lattice.covers(bound, Replay(element, supposed).value())
    except Exception:  # the user's code need not handle values that never occur
        return False


def _widened_behind(start: Element[Any]) -> Element[Any] | None:
    """The nearest element that `start` rests on, itself included, that was widened."""

    def inputs(element: Element[Any]) -> list[Element[Any]]:
        return Replay(element).inputs

    path = (
        shortest_path(start, inputs, lambda element: element._widened) if start.lattice.patience is not None else None
    )
    return path[-1] if path else None


_Link = tuple[Element[Any], _Cause]


def _search(start: Element[Any], part: Any, *, exact: bool) -> list[_Link]:
    reached: dict[Element[Any], _Link | None] = {start: None}
    queue = deque([(start, part)])
    while queue:
        element, part = queue.popleft()
        for cause in _causes(element, part, exact=exact):
            if cause.source is None:
                chain = [(element, cause)]
                while link := reached[chain[-1][0]]:
                    chain.append(link)
                return chain[::-1]
            if cause.source not in reached:
                reached[cause.source] = (element, cause)
                queue.append((cause.source, cause.part))
                if cause.also and type(cause.source) is type(element):
                    break  # the other inputs that it needs get side chains
    return []


def _with_side_chains(chain: list[_Link]) -> list[_Link]:
    """After a chain, those of the further inputs of the same kind that its steps need."""
    links, told, added = list(chain), {element for element, _ in chain}, 0
    for element, cause in links:
        for other in cause.also:
            if other not in told and type(other) is type(element) and added < _MOST_SIDE_CHAINS:
                side = [link for link in _search(other, other.assumed, exact=True) if link[0] not in told]
                told.update(link[0] for link in side)
                links += side
                added += 1
    return links


def _claim(element: Element[Any]) -> str:
    return f"{element._author} of {element.subject} is {element.lattice.show(element.assumed)}"


def _step(element: Element[Any], cause: _Cause) -> Step:
    """A step states only final values. A reason that the element gave only on other inputs may be false of these."""
    if element.cut_short:
        return Step(f"{element.subject} {cause.because}", None, element.position)
    whole = Replay(element)
    said = [*(join[1] for join in whole.joins), *(edge[3] for edge in whole.edges)]
    if cause.because and cause.because in said:
        text = cause.because
    elif cause.source:
        text = f"depends on this: {', and '.join(map(_claim, (cause.source, *cause.also)))}"
    elif (own := Replay(element, alone=True).value()) == element.assumed:
        text = f"is {element.lattice.show(own)} by itself"
    else:
        text = f"would be {element.lattice.show(own)} with all its inputs at their best"
    return Step(f"{element.subject} {text}", cause.at, element.position)
