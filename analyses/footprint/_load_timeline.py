"""The loading of a module as one sequence of steps: the commands of each initializer, and then its end."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate

from analyses.commands import typical_size
from analyses.footprint._amounts import amount, greatest, source_of
from analyses.footprint._footprint import _copies
from analyses.footprint._held import HeldAllocation
from analyses.footprint._loading import Initializer, Loading, _allocated
from analyses.footprint._model_shapes import ModelShapes
from analyses.footprint._records import Amount, CopyCommand, Share, TimelineBuffer, TimelineStep
from analyses.footprint._timeline import total
from analyses.formulas import Formula
from dfx import Facts
from dfx.dialects import stream
from dfx.ir import Op


@dataclass(frozen=True, kw_only=True)
class LoadTimeline:
    """Its fields mean what those of a Footprint do. What is only mapped is not allocated, and does not show."""

    peak: Amount
    kept: Amount
    """What stays allocated for the calls."""
    steps: tuple[TimelineStep, ...]
    peak_step: int | None
    buffers: tuple[TimelineBuffer, ...]
    live: tuple[Share, ...]
    copies: tuple[CopyCommand, ...]


def load_timeline(facts: Facts) -> LoadTimeline:
    """What a scheduled program allocates and copies while it loads. It has no steps if that cannot be told."""
    loading = facts.shared(Loading)
    initializers = loading.initializers if amount(loading.peak).number is not None else []
    initializers = [each for each in initializers if each.timeline.moments or each.kept]
    end = sum(len(each.timeline.moments) + 1 for each in initializers) - 1
    allocated: list[tuple[Op, Formula]] = []
    buffers: list[TimelineBuffer] = []
    copies: list[CopyCommand] = []
    kept = Formula()
    for each in initializers:
        start = len(allocated)
        allocated += ((op, kept + size) for op, size in _allocated_at_steps(each))
        buffers += _buffers(each, start, end)
        copies += (
            replace(copy, step=start + copy.step)
            for _, _, copy in _copies(facts, each.runs, each.timeline, {}, ModelShapes(facts, None))[0]
        )
        kept += total(each.kept)
    changes = [0] * (len(allocated) + 1)
    for buffer in buffers:
        changes[buffer.first] += buffer.size.number or 0
        changes[buffer.last + 1] -= buffer.size.number or 0
    in_use = list(accumulate(changes))
    ranks = [(typical_size(size), used) for (_, size), used in zip(allocated, in_use, strict=False)]
    peak_step = ranks.index(max(ranks)) if ranks else None
    return LoadTimeline(
        peak=amount(loading.peak),
        kept=amount(loading.kept),
        steps=tuple(
            TimelineStep(op=op, allocated=amount(size), in_use=Amount(number=used))
            for (op, size), used in zip(allocated, in_use, strict=False)
        ),
        peak_step=peak_step,
        buffers=tuple(buffers),
        live=tuple(
            Share(buffer=each, size=each.size, is_in_use=True)
            for each in buffers
            if peak_step is not None and each.first <= peak_step <= each.last
        ),
        copies=tuple(copies),
    )


def _allocated_at_steps(initializer: Initializer) -> Iterator[tuple[Op, Formula]]:
    """The most that it holds during each step. An allocation that no command touches counts for the next step."""
    timeline = initializer.timeline
    sizes = [[total(_allocated(moment.path))] for moment in timeline.moments] + [[total(initializer.kept)]]
    for path, step in timeline.highs:
        sizes[step].append(total(_allocated(path)))
    ops = [moment.command for moment in timeline.moments] + [initializer.function.regions[0][-1].ops[-1]]
    return zip(ops, map(greatest, sizes), strict=True)


def _buffers(initializer: Initializer, start: int, end: int) -> Iterator[TimelineBuffer]:
    """Its tensors, with their steps counted from `start`. Those that it leaves in globals last until `end`."""
    timeline, kept = initializer.timeline, {each.site: each for each in initializer.kept}
    lasting = {tensor for tensors in timeline.contents.current.values() for tensor in tensors}
    written = set()
    for buffer, tensor, site in timeline.placed:
        if site.op.name != stream.CmdParameterLoad.name:
            written.add(site.op)
            last = end if site.op in kept and tensor in lasting else start + buffer.last
            yield replace(buffer, first=start + buffer.first, last=last)
    # An allocation that no command writes is filled from a file, or left for the calls to write.
    first_steps = {each.op: each.first for each in reversed(list(timeline.allocations()))}
    for op in (op for op in kept if op not in written):
        yield _whole(kept[op], start + first_steps.get(op, len(timeline.moments)), end)


def _whole(held: HeldAllocation, first: int, last: int) -> TimelineBuffer:
    op, size = held.site, amount(held.size)
    return TimelineBuffer(size=size, shape=None, op=op, source=source_of(op), device=held.place, first=first, last=last)
