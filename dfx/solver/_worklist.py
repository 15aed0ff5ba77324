"""The elements of one kind, the order in which they run, and the order in which kinds are solved."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Hashable, Iterable, Iterator
from heapq import heappop, heappush
from itertools import count
from typing import Any

from dfx.graphs import reachable, weak_topological_order
from dfx.solver._element import Element, ElementError, RuleBroken

_positions_taken = count(1)


class OrderedQueue:
    """The default. A new element runs first, which shows what it depends on. The others run in weak topological order.

    So an element runs after those that it reads, and a cycle settles before anything after it runs (Bourdoncle,
    "Efficient chaotic iteration strategies with widenings", 1993).
    """

    def __init__(self) -> None:
        self.new: deque[Element[Any]] = deque()
        self.unordered: list[Element[Any]] = []
        self._heap: list[tuple[int, int, Element[Any]]] = []

    def append(self, element: Element[Any]) -> None:
        if not element._initialized:
            self.new.append(element)
        elif (order := element._order) is None:
            self.unordered.append(element)
        elif element._went_around:  # the head of a cycle waits for the rest of it, and for the cycles within
            heappush(self._heap, (2 * element._cycle_end + 1, -order, element))
        else:
            heappush(self._heap, (2 * order, -order, element))

    def popleft(self) -> Element[Any]:
        return self.new.popleft() if self.new else heappop(self._heap)[-1]

    def clear(self) -> None:
        for waiting in (self.new, self.unordered, self._heap):
            waiting.clear()

    def __len__(self) -> int:
        return len(self.new) + len(self.unordered) + len(self._heap)

    def __iter__(self) -> Iterator[Element[Any]]:
        return iter([*self.new, *self.unordered, *(entry[-1] for entry in self._heap)])


def put_in_order(queues: Collection[OrderedQueue], kinds: Collection[type]) -> None:
    """Give a position to each waiting element that has none, and to all of `kinds` that depend on those.

    They go before all that have one already, since those were not made until an earlier element asked for them.
    """

    def dependents(element: Element[Any]) -> list[Element[Any]]:
        return [other for other in element._dependents() if other._order is None and type(other) in kinds]

    # Where the search enters a cycle becomes its head, so it starts at those that were woken first: next to the
    # sources.
    starts = [element for queue in queues for element in queue.unordered]
    order, ends = weak_topological_order(starts, dependents)
    first = -next(_positions_taken) << 32
    for position, element in enumerate(order, first):
        element._order = element._cycle_end = position
    for head, end in ends.items():
        head._cycle_end = first + end
    for queue in queues:
        for element in queue.unordered:
            queue.append(element)
        queue.unordered.clear()


class RankedQueue:
    """For a kind with a `rank` of its own: the lowest rank first, and among equals the earliest."""

    def __init__(self) -> None:
        self._heap: list[tuple[Any, int, Element[Any]]] = []
        self._tickets = count()

    def append(self, element: Element[Any]) -> None:
        heappush(self._heap, (element.rank(), next(self._tickets), element))

    def popleft(self) -> Element[Any]:
        return heappop(self._heap)[-1]

    def clear(self) -> None:
        self._heap.clear()

    def __len__(self) -> int:
        return len(self._heap)

    def __iter__(self) -> Iterator[Element[Any]]:
        return (entry[-1] for entry in self._heap)


class ShuffledQueue(deque[Element[Any]]):
    """A random order, to test that the order does not matter."""

    def __init__(self, seed: int) -> None:
        import random

        super().__init__()
        self._random = random.Random(seed)

    def popleft(self) -> Element[Any]:
        self.rotate(self._random.randrange(len(self)))
        return super().popleft()


class Stage:
    def __init__(self, kind: type[Element[Any]], shuffle: int | None) -> None:
        if not (isinstance(kind, type) and issubclass(kind, Element) and hasattr(kind, "lattice")):
            raise ElementError(f"{getattr(kind, '__name__', kind)} is not a subclass of Element with a `lattice`")
        self.kind = kind
        self.elements: dict[Hashable, Element[Any]] = {}
        self.queue: OrderedQueue | RankedQueue | ShuffledQueue
        if shuffle is not None:
            self.queue = ShuffledQueue(shuffle)
        else:
            self.queue = OrderedQueue() if kind.rank is Element.rank else RankedQueue()
        self.to_narrow: dict[Element[Any], None] = {}
        """The elements that were widened, or that read one that has since been narrowed."""
        self.reads: dict[Stage, bool] = {}
        """The stages that this one depends on directly, and whether through `final`."""
        self.needs = [self]
        """This stage and all that it depends on, the most distant first."""


def link(reader: Stage, read: Stage, stages: Iterable[Stage], *, final: bool) -> None:
    """Record that one kind depends on another, and refuse a cycle through `final`."""
    reader.reads[read] = final
    stages = list(stages)
    for stage in stages:
        stage.needs = list(reachable([stage], lambda needed: needed.reads))[::-1]
    for stage in stages:
        for other, is_final in stage.reads.items():
            if is_final and stage in other.needs:
                first, second = stage.kind.__name__, other.kind.__name__
                raise RuleBroken(f"a cycle through `final`: {first} needs the final {second}, which depends on {first}")
