"""One call as a sequence of steps, with what is allocated and what is in use at each."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise
from operator import itemgetter
from typing import NamedTuple

from analyses.commands import typical_size
from analyses.footprint._amounts import Stack, amount, source_of
from analyses.footprint._contents import Contents, PlacedAccess, Site, Storage, Tensor, placed_accesses, subview_bounds
from analyses.footprint._held import ALLOCATIONS, STAGING, HeldAllocation, Holding, Path, order, with_allocations
from analyses.footprint._layers import trace_parameters
from analyses.footprint._records import Allocation, TimelineBuffer, TimelineStep
from analyses.footprint._residents import Resident
from analyses.footprint._runs import Run, RunCounts
from analyses.formulas import Formula, quotient
from analyses.storage import Origins
from dfx import Facts
from dfx.dialects import Slot, stream
from dfx.ir import Op, Value
from dfx.solver import ANYTHING


class Moment(NamedTuple):
    command: Op
    region: Op
    path: Path
    """The one that holds most there."""


class Placed(NamedTuple):
    buffer: TimelineBuffer
    tensor: Tensor
    site: Site


@dataclass
class _Span:
    site: Site
    held: HeldAllocation
    first: int
    last: int


def total(held: Iterable[HeldAllocation]) -> Formula:
    return sum((each.size for each in held), Formula())


def on_devices(path: Path) -> list[HeldAllocation]:
    held = (each for each in path.held if each.place != STAGING)
    return sorted(held, key=lambda each: (each.site.index, len(each.holders)))


def sites_of(path: Path) -> list[tuple[Site, HeldAllocation]]:
    """What a path holds, in text order. Of several allocations by one op, the latest is held by its result."""
    latest = {(each.site, each.site_stack) for each in path.held if each.site.results[0] in each.holders}

    def site(each: HeldAllocation) -> Site:
        is_older = each.site.results[0] not in each.holders and (each.site, each.site_stack) in latest
        return Site(each.site, each.site_stack, is_older)

    return [(site(each), each) for each in sorted(path.held, key=lambda each: (each.site.index, len(each.holders)))]


class Timeline:
    def __init__(
        self,
        facts: Facts,
        function: Op,
        runs: RunCounts,
        arguments: Mapping[Value, Resident],
        key_at: Callable[[PlacedAccess], str | None],
    ) -> None:
        """`key_at` gives the parameter that an access is to, if it is to one or to a weight derived from one."""
        self._facts, self._function = facts, function
        self.is_known = True
        self.highs: list[tuple[Path, int]] = []
        """What is held just after each allocation, on each path, with the next step."""
        self.moments: list[Moment] = []
        self.accesses: list[PlacedAccess] = []
        self.step_of: dict[Run, int] = {}
        for op, stack in runs.ops:
            if op.name in ALLOCATIONS:
                self.highs += [
                    (with_allocations(facts, op, path), len(self.moments)) for path in self._paths(op, stack)
                ]
            elif op.name == stream.CmdExecute.name:
                self._read_region(op, stack)
        self.contents = Contents(self.accesses, facts.shared(subview_bounds))
        trace_parameters(self.accesses, self.contents, key_at)
        self._name_copies(arguments)
        self._spans = self._allocation_spans()
        self.placed = list(self._placed())
        changes = [Formula() for _ in range(len(self.moments) + 1)]
        for buffer, tensor, _ in self.placed:
            changes[buffer.first] += tensor.size
            changes[buffer.last + 1] -= tensor.size
        self.in_use = list(accumulate(changes))
        """At each step, and after the last."""

    def allocations(self) -> Iterator[Allocation]:
        for span in self._spans:
            size, device = amount(span.held.size), span.held.place
            yield Allocation(size=size, op=span.site.op, device=device, first=span.first, last=span.last)

    def steps(self) -> Iterator[TimelineStep]:
        allocated = {path: amount(total(on_devices(path))) for path in {moment.path for moment in self.moments}}
        for moment, in_use in zip(self.moments, self.in_use, strict=False):
            yield TimelineStep(op=moment.command, allocated=allocated[moment.path], in_use=amount(in_use))

    def _paths(self, op: Op, stack: Stack) -> list[Path]:
        if (paths := self._facts[Holding, op]) is ANYTHING:
            self.is_known, paths = False, ()
        return sorted((path for path in paths if (path.function, path.stack) == (self._function, stack)), key=order)

    def _read_region(self, region: Op, stack: Stack) -> None:
        paths = self._paths(region, stack) or [Path(self._function, stack, frozenset())]
        path, body = max(paths, key=lambda each: typical_size(total(on_devices(each)))), region.regions[0][0]
        sites = sites_of(path)
        held = {holder: site for site, allocation in sites for holder in allocation.holders}
        given = zip(body.arguments, region.operands, strict=False)
        storage = {name: held.get(value) or self._storage(value) for name, value in given}
        for outer in body.ops[:-1]:
            for command in outer.walk():
                self.step_of[command, stack] = len(self.moments)
                self.accesses += placed_accesses(self._facts, command, stack, len(self.moments), storage)
            self.moments.append(Moment(outer, region, path))

    def _name_copies(self, arguments: Mapping[Value, Resident]) -> None:
        """A whole tensor and its copy have one shape, whichever of the two it is known of."""

        def whole(access: PlacedAccess) -> Resident | Tensor | None:
            found = (
                arguments.get(access.storage) if isinstance(access.storage, Value) else self.contents.found.get(access)
            )
            return found if found and found.size == access.length else None

        copies = [
            pair
            for pair in pairwise(self.accesses)
            if pair[0].op is pair[1].op and pair[0].op.name == stream.CmdCopy.name
        ]
        for known, other in (*copies, *(pair[::-1] for pair in reversed(copies))):
            if (named := whole(known)) and isinstance(tensor := whole(other), Tensor):
                tensor.shape = tensor.shape or named.shape

    def _storage(self, value: Value) -> Storage:
        """The storage of a value that no allocation of the call holds."""
        origins = self._facts[Origins, value]
        outside: list[Storage] = [each for each in origins if isinstance(each, Slot) or each.home is self._function]
        return outside[0] if len(outside) == 1 else value

    def _allocation_spans(self) -> list[_Span]:
        spans: list[_Span] = []
        latest: dict[tuple[Site, int], _Span] = {}
        paths = {moment.path for moment in self.moments}
        sites = {path: [(site, held) for site, held in sites_of(path) if held.place != STAGING] for path in paths}
        for step, moment in enumerate(self.moments):
            seen: Counter[Site] = Counter()
            for site, held in sites[moment.path]:
                seen[site] += 1
                if (span := latest.get((site, seen[site]))) is None or span.last != step - 1:
                    span = latest[site, seen[site]] = _Span(site, held, step, step)
                    spans.append(span)
                span.last = step
        return spans

    def _placed(self) -> Iterator[Placed]:
        by_storage: dict[Storage, list[Tensor]] = defaultdict(list)
        for tensor in self.contents.tensors:
            by_storage[tensor.storage].append(tensor)
        for span in self._spans:
            own, lasting = by_storage[span.site], self.contents.current[span.site._replace(is_older=False)]
            if span.site.is_older or not any(span.first <= tensor.first <= span.last for tensor in own):
                steps = [(tensor, span.first, span.last) for tensor in lasting]  # from another trip or branch
            elif len(own) == 1 and _is_filled_by_a_loop(own[0], span):
                steps = [(own[0], span.first, span.last)]
                _grow(own[0], span.held.size)
            else:
                # What is left in an allocation that the program does not free may be a result, and is never dead.
                is_freed = any(op.name == stream.Dealloca.name for op, _ in span.site.op.results[0].uses)
                kept = set() if is_freed else set(lasting)
                lasts = (span.last if tensor in kept else min(tensor.last, span.last) for tensor in own)
                steps = [(tensor, max(tensor.first, span.first), last) for tensor, last in zip(own, lasts, strict=True)]
            for tensor, first, last in steps:
                if first <= last:
                    yield Placed(_buffer(tensor, span.held.place, first, last), tensor, span.site)


def _is_filled_by_a_loop(tensor: Tensor, span: _Span) -> bool:
    """Whether it is written in parts, in another block than its allocation. It then holds what earlier trips wrote."""
    region = next(op for op in tensor.op.ancestors if op.name == stream.CmdExecute.name)
    return tensor.is_made_in_parts and region.block is not span.site.op.block


def _grow(tensor: Tensor, whole: Formula) -> None:
    """Where its first write has the size and shape of some leading rows, give it those of all rows."""
    if tensor.size == whole:
        return
    rows, _, rest = (tensor.shape or "").partition("x")
    all_rows = quotient(whole * int(rows), tensor.size) if rows.isdigit() else None
    tensor.shape = f"{all_rows}x{rest}" if isinstance(all_rows, int) else None
    tensor.size, tensor.start, tensor.end, tensor.views = whole, 0, typical_size(whole), []


def _buffer(tensor: Tensor, device: str | None, first: int, last: int) -> TimelineBuffer:
    size, op, source = amount(tensor.size), tensor.op, source_of(tensor.op)
    return TimelineBuffer(
        size=size, shape=tensor.shape, op=op, source=source, layer=tensor.layer, device=device, first=first, last=last
    )


# The peak


class Part(NamedTuple):
    """A share of the peak, with its size as a formula."""

    buffer: TimelineBuffer
    size: Formula
    is_in_use: bool


def peak_of(timeline: Timeline) -> tuple[int | None, list[Part]]:
    """Of the steps at which most is allocated, the one that has most of it in use."""
    if not timeline.highs:
        return None, []
    sizes = [typical_size(total(on_devices(path))) for path, _ in timeline.highs]
    most = max(sizes)
    highest = (high for high, size in zip(timeline.highs, sizes, strict=True) if size == most)
    candidates = ((path, step) for path, start in highest for step in _region_from(timeline, start))
    path, step = max(candidates, key=lambda each: typical_size(timeline.in_use[each[1]]))
    by_site = defaultdict(list)
    for each in timeline.placed:
        by_site[each.site.op, each.site.stack].append(each)
    sites = ((site, held) for site, held in sites_of(path) if held.place != STAGING)
    parts = [part for site, held in sites for part in _parts(by_site[site.op, site.stack], site, held, step)]
    parts.sort(key=lambda part: (not part.is_in_use, -typical_size(part.size), part.buffer.op.index))
    return step if step < len(timeline.moments) else None, parts


def _region_from(timeline: Timeline, step: int) -> Iterator[int]:
    moments = timeline.moments
    yield step
    while step + 1 < len(moments) and moments[step + 1].region is moments[step].region:
        yield (step := step + 1)


def _parts(placed: list[Placed], site: Site, held: HeldAllocation, step: int) -> Iterator[Part]:
    """Each byte of an allocation goes to the tensor that uses it at `step`, or else to the one nearest in time."""

    def distance(each: Placed) -> tuple[bool, int, int]:
        return (
            each.site != site,
            max(each.buffer.first - step, step - each.buffer.last, 0),
            -typical_size(each.tensor.size),
        )

    own = sorted(placed, key=distance)
    free, rest = [(0, typical_size(held.size))], held.size
    for buffer, tensor, _ in own:
        met = slice(
            bisect_right(free, tensor.start, key=itemgetter(1)), bisect_left(free, tensor.end, key=itemgetter(0))
        )
        taken = sum(min(end, tensor.end) - max(start, tensor.start) for start, end in free[met])
        sides = (side for a, b in free[met] for side in ((a, tensor.start), (tensor.end, b)))
        free[met], is_in_use = (
            [(start, end) for start, end in sides if start < end],
            buffer.first <= step <= buffer.last,
        )
        # Where the layout is dynamic, only a whole tensor has a size that can be named.
        if taken and (held.size.number is not None or (is_in_use and taken == typical_size(tensor.size))):
            size = tensor.size if held.size.number is None else Formula(taken)
            rest -= size
            yield Part(buffer, size, is_in_use)
    if rest != Formula():
        op, device = held.site, held.place
        unused = TimelineBuffer(
            size=amount(rest), shape=None, op=op, source=source_of(op), device=device, first=step, last=step
        )
        yield Part(own[0].buffer if own else unused, rest, False)
