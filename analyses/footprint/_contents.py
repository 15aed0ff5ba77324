"""The tensors inside allocations, read off the commands that write and read their bytes.

An allocation has a location that is fused from all that it holds. A command keeps its own, so a tensor is named by the
command that first writes it.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from analyses.footprint._amounts import guess
from analyses.footprint._uses import Site, Storage, Use
from analyses.formulas import Formula
from dfx.ir import Op


@dataclass(eq=False)
class Tensor:
    op: Op
    storage: Storage
    start: int
    size: Formula
    shape: str | None
    first: int
    last: int
    is_read: bool = False
    is_changed: bool = False
    """Whether a later command writes into it."""

    @property
    def end(self) -> int:
        return self.start + guess(self.size)


class Contents:
    def __init__(self, uses: Sequence[Use]) -> None:
        self.tensors: list[Tensor] = []
        self.current: dict[Storage, list[Tensor]] = defaultdict(list)
        """What each storage holds at the end."""
        self.found: dict[Use, Tensor] = {}
        """The tensor that each use is of, or is of a part of."""
        self.last_write = {use.storage: use.step for use in uses if use.writes}
        self._reads: dict[Storage, list[Use]] = defaultdict(list)
        for use in uses:
            self._reads[use.storage] += [use] * use.reads
        for use in uses:
            self._apply(use)
        for use in uses:  # what an earlier trip of a loop left is what the last step leaves
            if isinstance(use.storage, Site) and use not in self.found and use.start is not None:
                left = self.current[use.storage._replace(is_older=False)]
                if tensor := next((each for each in left if use.overlaps(each.start, each.end)), None):
                    self.found[use] = tensor

    def next_read(self, use: Use) -> Use | None:
        reads = self._reads[use.storage]
        later = (reads[index] for index in range(bisect_right(reads, use.step, key=lambda each: each.step), len(reads)))
        return next((each for each in later if use.start is None or each.overlaps(use.start, use.end)), None)

    def _apply(self, use: Use) -> None:
        current = self.current[use.storage]
        hit = [each for each in current if use.overlaps(each.start, each.end)]
        if use.writes and not (hit and self._changes(use, hit)):
            tensor = Tensor(use.op, use.storage, use.start or 0, use.length, use.shape, use.step, use.step)
            current[:] = [*(each for each in current if each not in hit), tensor]
            self.tensors.append(tensor)
            hit = [tensor]
        for tensor in hit:
            tensor.last, tensor.is_read = use.step, tensor.is_read or use.reads
            tensor.is_changed |= use.writes and tensor.op is not use.op
            if tensor.start == use.start and tensor.size == use.length:
                tensor.shape = tensor.shape or use.shape
        if hit:
            self.found[use] = next((each for each in hit if each.size == use.length), hit[0])

    def _changes(self, write: Use, hit: list[Tensor]) -> bool:
        """Whether a write changes the tensors that it meets, and does not start a new one in their bytes."""
        if write.start is None:
            return True
        if not write.reads:
            return self._changes_part(write, hit[0])
        # The first part of a concatenation updates bytes that were never set. What lies there has been used up.
        is_within = hit[0].start <= write.start and write.end <= hit[0].end
        return is_within or not all(each.is_read for each in hit)

    def _changes_part(self, write: Use, tensor: Tensor) -> bool:
        """Whether a write goes into a tensor that stays in use, and not into bytes that a dead one has left."""
        if not (tensor.start <= (write.start or 0) and write.end <= tensor.end and write.length != tensor.size):
            return False
        read = self.next_read(write)
        return (
            read is None
            or (read.start, read.length) == (tensor.start, tensor.size)
            or (not tensor.is_read and tensor.last < write.step)
        )
