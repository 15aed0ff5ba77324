"""The elements of one kind, their worklist, and the order in which kinds must be solved."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any

from dfx.graphs import reachable
from dfx.solver._element import Element
from dfx.solver._errors import ElementError, RuleBroken
from dfx.solver._queues import OrderedQueue, RankedQueue, ShuffledQueue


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
