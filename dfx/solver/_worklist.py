"""The elements of one kind, the order in which they run, and the order in which kinds are solved."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Hashable, Iterable, Iterator
from heapq import heappop, heappush
from itertools import count
from typing import Any

from dfx.graphs import reachable, weak_topological_order
from dfx.solver._element import Element, ElementError, RuleBroken, refuse_misspelt_methods

_orderings = count(1)


class Worklist:
    """The waiting elements of one kind. New ones run first, which shows what they depend on.

    The others run in weak topological order. So an element runs after those that it reads, and a cycle settles before
    anything after it runs (Bourdoncle, "Efficient chaotic iteration strategies with widenings", 1993).
    """

    def __init__(self) -> None:
        self.new: deque[Element[Any]] = deque()
        self.unordered: list[Element[Any]] = []
        self.ordered: list[tuple[int, int, Element[Any]]] = []

    def append(self, element: Element[Any]) -> None:
        if not element._initialized:
            self.new.append(element)
        elif (order := element._order) is None:
            self.unordered.append(element)
        elif element._went_around:  # the head of a cycle waits for the rest of it, and for the cycles within
            heappush(self.ordered, (2 * element._cycle_end + 1, -order, element))
        else:
            heappush(self.ordered, (2 * order, -order, element))

    def pop(self) -> Element[Any]:
        return self.new.popleft() if self.new else heappop(self.ordered)[-1]

    def pop_lone(self) -> Element[Any] | None:
        """One waiting element needs no order. It gets one if it waits again, so that cycles are found."""
        if len(self.unordered) > 1 or self.ordered or self.unordered[0]._ran_alone:
            return None
        self.unordered[0]._ran_alone = True
        return self.unordered.pop()

    def take_all(self) -> Iterator[Element[Any]]:
        yield from (*self.new, *self.unordered, *(entry[-1] for entry in self.ordered))
        for waiting in (self.new, self.unordered, self.ordered):
            waiting.clear()


class ShuffledWorklist(Worklist):
    """Runs the elements in a random order, to test that the order does not matter."""

    def __init__(self, seed: int) -> None:
        import random

        super().__init__()
        self._random = random.Random(seed)

    def append(self, element: Element[Any]) -> None:
        element._went_around = True  # with no order to show the cycles, any change may have come around one
        self.new.append(element)

    def pop(self) -> Element[Any]:
        self.new.rotate(self._random.randrange(len(self.new)))
        return self.new.popleft()


class Stage:
    """The solver's data for one kind of element."""

    def __init__(self, kind: type[Element[Any]], shuffle: int | None) -> None:
        if not (isinstance(kind, type) and issubclass(kind, Element) and hasattr(kind, "lattice")):
            raise ElementError(f"{getattr(kind, '__name__', kind)} is not a subclass of Element with a `lattice`")
        refuse_misspelt_methods(kind)
        self.kind = kind
        self.has_update = kind.update is not Element.update
        self.by_position: dict[Hashable, Element[Any]] = {}
        self.by_key: dict[Any, Element[Any]] = {}
        """The element for each key that has been located."""
        self.worklist = Worklist() if shuffle is None else ShuffledWorklist(shuffle)
        self.to_narrow: dict[Element[Any], None] = {}
        """The elements that were widened, or that read one that has since been narrowed."""
        self.reads: dict[Stage, bool] = {}
        """The stages that this one depends on directly, and whether through `final`."""
        self.inputs: dict[type, dict[Any, Element[Any]]] = {}
        """The `by_key` of each kind in `reads`."""
        self.needs = [self]
        """This stage and all that it depends on, the most distant first."""


def link(reader: Stage, read: Stage, stages: Iterable[Stage], *, final: bool) -> None:
    """Record that one kind depends on another, and refuse a cycle through `final`."""
    reader.reads[read], reader.inputs[read.kind] = final, read.by_key
    stages = list(stages)
    for stage in stages:
        stage.needs = list(reachable([stage], lambda needed: needed.reads))[::-1]
    for stage in stages:
        for other, is_final in stage.reads.items():
            if is_final and stage in other.needs:
                first, second = stage.kind.__name__, other.kind.__name__
                raise RuleBroken(f"a cycle through `final`: {first} needs the final {second}, which depends on {first}")


def put_in_order(stages: Collection[Stage]) -> None:
    """Number each waiting element that has no place in the order yet, and every element that depends on one.

    They go before all that are numbered already, since those were not made until an earlier element asked for them.
    """
    kinds = {stage.kind for stage in stages}

    def dependents(element: Element[Any]) -> list[Element[Any]]:
        return [
            other
            for other in element._dependents()
            if other._order is None and other._published is not other.known and type(other) in kinds
        ]

    # The element at which the search enters a cycle becomes its head. The first to be woken are next to the sources.
    starts = [element for stage in stages for element in stage.worklist.unordered]
    order, ends = weak_topological_order(starts, dependents)
    first = -next(_orderings) << 32
    for number, element in enumerate(order, first):
        element._order = element._cycle_end = number
    for head, end in ends.items():
        head._cycle_end = first + end
    for stage in stages:
        for element in stage.worklist.unordered:
            stage.worklist.append(element)
        stage.worklist.unordered.clear()
