"""One call as a sequence of steps, with what is allocated and what is in use at each."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

from analyses.footprint._amounts import Stack, amount, guess, source_of
from analyses.footprint._contents import Contents, Tensor
from analyses.footprint._held import ALLOCATIONS, STAGING, HeldAllocation, Holding, Path, order, with_allocations
from analyses.footprint._records import Allocation, TimelineBuffer, TimelineStep
from analyses.footprint._residents import Resident
from analyses.footprint._runs import COPY, Run, RunCounts
from analyses.footprint._uses import Site, Storage, Use, uses_by
from analyses.formulas import Formula
from analyses.storage import Origins
from dfx import Facts
from dfx.dialects import Slot
from dfx.ir import Op, Value
from dfx.solver import ANYTHING

EXECUTE = "stream.cmd.execute"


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


def site_of(held: HeldAllocation, path: Path) -> Site:
    def is_latest(each: HeldAllocation) -> bool:
        return each.site is held.site and each.site_stack == held.site_stack and held.site.results[0] in each.holders

    return Site(held.site, held.site_stack, not is_latest(held) and any(map(is_latest, path.held)))


class Timeline:
    def __init__(self, facts: Facts, function: Op, runs: RunCounts, arguments: Mapping[Value, Resident]) -> None:
        self._facts, self._function = facts, function
        self.is_known = True
        self.highs: list[tuple[Path, int]] = []
        """What is held just after each allocation, on each path, with the next step."""
        self.moments: list[Moment] = []
        self.uses: list[Use] = []
        self.step_of: dict[Run, int] = {}
        for op, stack in runs.ops:
            if op.name in ALLOCATIONS:
                self.highs += [
                    (with_allocations(facts, op, path), len(self.moments)) for path in self._paths(op, stack)
                ]
            elif op.name == EXECUTE:
                self._read_region(op, stack)
        self.contents = Contents(self.uses)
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
        path, body = max(paths, key=lambda each: guess(total(on_devices(each)))), region.regions[0][0]
        storage = {each: self._storage(region.operand(each.index), path) for each in body.arguments}
        for outer in body.ops[:-1]:
            for command in outer.walk():
                self.step_of[command, stack] = len(self.moments)
                self.uses += uses_by(self._facts, command, stack, len(self.moments), storage)
            self.moments.append(Moment(outer, region, path))

    def _name_copies(self, arguments: Mapping[Value, Resident]) -> None:
        """A whole tensor and its copy have one shape, whichever of the two it is known of."""

        def whole(use: Use) -> Resident | Tensor | None:
            found = arguments.get(use.storage) if isinstance(use.storage, Value) else self.contents.found.get(use)
            return found if found and found.size == use.length else None

        copies = [pair for pair in pairwise(self.uses) if pair[0].op is pair[1].op and pair[0].op.name == COPY]
        for known, other in (*copies, *(pair[::-1] for pair in reversed(copies))):
            if (named := whole(known)) and isinstance(tensor := whole(other), Tensor):
                tensor.shape = tensor.shape or named.shape

    def _storage(self, value: Value, path: Path) -> Storage:
        if held := next((each for each in path.held if value in each.holders), None):
            return site_of(held, path)
        origins = self._facts[Origins, value]
        outside: list[Storage] = [each for each in origins if isinstance(each, Slot) or each.home is self._function]
        return outside[0] if len(outside) == 1 else value

    def _allocation_spans(self) -> list[_Span]:
        spans: list[_Span] = []
        latest: dict[tuple[Site, int], _Span] = {}
        sites = {path: [(site_of(each, path), each) for each in on_devices(path)] for _, _, path in set(self.moments)}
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
            else:
                # What is left in an allocation that the program does not free may be a result, and is never dead.
                is_freed = any(op.name == "stream.resource.dealloca" for op, _ in span.site.op.results[0].uses)
                kept = set() if is_freed else set(lasting)
                steps = [
                    (
                        tensor,
                        max(tensor.first, span.first),
                        span.last if tensor in kept else min(tensor.last, span.last),
                    )
                    for tensor in own
                ]
            for tensor, first, last in steps:
                if first <= last:
                    yield Placed(_buffer(tensor, span.held.place, first, last), tensor, span.site)


def _buffer(tensor: Tensor, device: str | None, first: int, last: int) -> TimelineBuffer:
    size, op = amount(tensor.size), tensor.op
    return TimelineBuffer(
        size=size, shape=tensor.shape, op=op, source=source_of(op), device=device, first=first, last=last
    )
