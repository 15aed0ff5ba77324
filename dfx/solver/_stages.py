"""The elements of one kind, their worklist, and the order in which kinds must be solved."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Iterable, Iterator
from heapq import heappop, heappush
from itertools import count
from typing import Any

from dfx.solver._element import Element
from dfx.solver._errors import ElementError, RuleBroken


class ShuffledQueue(deque[Element[Any]]):
    """A worklist that hands out its elements in a random order."""

    def __init__(self, seed: int) -> None:
        import random

        super().__init__()
        self._random = random.Random(seed)

    def popleft(self) -> Element[Any]:
        self.rotate(self._random.randrange(len(self)))
        return super().popleft()


class RankedQueue:
    """A worklist that hands out the element of the lowest rank, and among equals the earliest."""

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


class Stage:
    def __init__(self, kind: type[Element[Any]], shuffle: int | None) -> None:
        if not (isinstance(kind, type) and issubclass(kind, Element) and hasattr(kind, "lattice")):
            raise ElementError(f"{getattr(kind, '__name__', kind)} is not a subclass of Element with a `lattice`")
        self.kind = kind
        self.elements: dict[Hashable, Element[Any]] = {}
        self.queue: deque[Element[Any]] | RankedQueue = deque() if kind.rank is Element.rank else RankedQueue()
        if shuffle is not None:
            self.queue = ShuffledQueue(shuffle)
        self.reads: dict[Stage, bool] = {}
        """The stages that this one depends on directly, and whether through `final`."""
        self.needs = [self]
        """This stage and all that it depends on, the most distant first."""


def link(reader: Stage, read: Stage, stages: Iterable[Stage], *, final: bool) -> None:
    """Record that one kind depends on another, and refuse a cycle through `final`."""
    reader.reads[read] = final
    stages = list(stages)
    for stage in stages:
        needs = [stage]
        for needed in needs:
            needs.extend([other for other in needed.reads if other not in needs])
        stage.needs = needs[::-1]
    for stage in stages:
        for other, is_final in stage.reads.items():
            if is_final and stage in other.needs:
                first, second = stage.kind.__name__, other.kind.__name__
                raise RuleBroken(f"a cycle through `final`: {first} needs the final {second}, which depends on {first}")
