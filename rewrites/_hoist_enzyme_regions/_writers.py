"""The op to name in the remark on a buffer that receives active data."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Hashable
from itertools import takewhile

from analyses.activity import is_active
from analyses.effects import Access, AccessKind, effects_on, footprint
from dfx import Facts
from dfx.ir import Op, Value


class ActiveWriters:
    """All pointers into unknown memory have the same writers, so a search is made once for each footprint."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._writes: dict[Hashable, list[tuple[Op, Access]]] = {}
        self._first: dict[tuple[Hashable, Op], Op | None] = {}

    def first(self, buffer: Value, region: Op) -> Op | None:
        memory = buffer.function, frozenset(footprint(self._facts, Access(AccessKind.READ, buffer, strays=True)))
        if memory not in self._writes:
            self._writes[memory] = effects_on(self._facts, buffer, AccessKind.WRITE)
        if (memory, region) not in self._first:
            self._first[memory, region] = self._search(self._writes[memory], region)
        return self._first[memory, region]

    def _search(self, writes: list[tuple[Op, Access]], region: Op) -> Op | None:
        """A write of a constant is not to blame if there is another."""
        start = bisect_left(writes, region.index + 1, key=lambda write: write[0].index)
        later = (writes[number] for number in range(start, len(writes)))
        within = list(takewhile(lambda write: region.contains(write[0]), later))
        for op, access in within:
            if any(value is not access.on and is_active(self._facts, value, region) for value in op.operands):
                return op
        return within[0][0] if within else None
