"""The search for chunks that keep a module within a budget.

The rewrite that chunks tensors only estimates the peak, since IREE has yet to fuse ops and dfx to pack them. So each
attempt goes to the end of the stream phase, where the peak is exact, and the next is aimed by how far that was off.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import inf
from typing import Generic, TypeVar

from analyses.footprint import Footprint
from dfx._errors import DfxError, Location
from dfx.device._tables import byte_text, line_text, shown, size_text
from dfx.ir import Remark
from dfx.pipeline._driver import Stage
from dfx.pipeline._stages import chunking_stages

T = TypeVar("T")
Build = Callable[[list[Stage]], tuple[T, Sequence[Footprint]]]
"""Takes a model to the end of the stream phase, with further stages on its tensors."""
_CORRECTIONS = 2
_REFINEMENTS = 2
_MARGIN = 0.03
_FAR_OFF = 1.5
"""With a peak so many times the budget, and an obstacle, no correction will do."""
_CLOSE_ENOUGH = 0.75
"""A peak above this share of the budget leaves no room for fewer chunks."""
_MOST_NAMED = 5
TURBINE_ADVICE = "iree-turbine exports Dim(max=) only with import_symbolic_shape_expressions=True"


class BudgetError(DfxError):
    """The peak cannot be brought within the budget. `least` is the least that was found, in bytes, if any was."""

    least: int | None = None


@dataclass(frozen=True)
class Attempt(Generic[T]):
    module: T
    footprints: Sequence[Footprint]
    obstacles: Sequence[Remark] = ()
    """What the rewrite could not chunk."""

    @property
    def highest(self) -> Footprint:
        return max(shown(self.footprints), key=_peak_of)

    @property
    def peak(self) -> float:
        return highest_peak(self.footprints)


def highest_peak(footprints: Iterable[Footprint]) -> float:
    """The most bytes that a call of any function can need. It is infinite if that is not known."""
    return max(map(_peak_of, footprints), default=0)


def _peak_of(footprint: Footprint) -> float:
    return next((each for each in (footprint.peak.number, footprint.peak.most) if each is not None), inf)


def attempt(build: Build[T], aim: int | None) -> Attempt[T]:
    """With chunks for an estimated peak of `aim` bytes. With 0 they are the smallest that help, with None none."""
    remarks: list[Remark] = []
    module, footprints = build([] if aim is None else chunking_stages(aim, remarks.append))
    return Attempt(module, footprints, [each for each in remarks if not each.applied])


def fit(budget: int, build: Build[T], name: str) -> T:
    """The module with the fewest chunks found whose functions all keep the budget."""
    if isinstance(budget, bool) or not isinstance(budget, int) or budget < 0:
        raise ValueError(f"a budget is a number of bytes, and not {budget!r}")
    search = _Search(build)
    whole = search.attempt(None)
    if whole.peak <= budget:
        return whole.module
    if whole.peak == inf:
        raise BudgetError(_unknown(whole.highest), Location(name))
    if (aim := search.fitting_aim(budget)) is not None:
        return search.coarsest(budget, aim).module
    least = search.least()
    error = BudgetError("\n  ".join(_out_of_reach(least, budget)), Location(name))
    error.least = int(least.peak)
    raise error


class _Search(Generic[T]):
    def __init__(self, build: Build[T]) -> None:
        self._build = build
        self._attempts: dict[int | None, Attempt[T]] = {}

    def attempt(self, aim: int | None) -> Attempt[T]:
        if aim not in self._attempts:
            self._attempts[aim] = attempt(self._build, aim)
        return self._attempts[aim]

    def fitting_aim(self, budget: int) -> int | None:
        """It starts at the budget, and aims lower by as much as each attempt was too high."""
        aim = budget
        for correction in range(_CORRECTIONS + 1):
            found = self.attempt(aim)
            if found.peak <= budget:
                return aim
            if found.peak == inf or (found.obstacles and found.peak > _FAR_OFF * budget):
                break
            step = (found.peak - budget + _MARGIN * budget) * 2**correction
            aim = int(max(aim - step, aim / 2))
        return 0 if self.attempt(0).peak <= budget else None

    def coarsest(self, budget: int, aim: int) -> Attempt[T]:
        """Aim higher while much of the budget is unused, as fewer chunks are quicker."""
        best = self.attempt(aim)
        for _ in range(_REFINEMENTS):
            if aim and best.peak >= _CLOSE_ENOUGH * budget:
                break
            too_high = min((each for each in self._attempts if each and each > aim), default=inf)
            higher = int(min(max(aim, best.peak / 2) * budget / max(best.peak, 1), (aim + too_high) / 2))
            if (found := self.attempt(higher)).peak <= budget:
                best, aim = found, higher
        return best

    def least(self) -> Attempt[T]:
        """The attempt with the least peak that a search finds again when that peak is its budget."""
        sure = min(self.attempt(0), self.attempt(None), key=lambda each: each.peak)
        lowest = min(self._attempts.values(), key=lambda each: each.peak)
        return lowest if lowest.peak < sure.peak and self.fitting_aim(int(lowest.peak)) is not None else sure


def _unknown(footprint: Footprint) -> str:
    advice = f"give its dimensions with --shape, or declare their bounds in the model ({TURBINE_ADVICE})"
    reason = advice if footprint.peak.formula else "; ".join(footprint.unknowns) or "it depends on data"
    return f"no budget can be promised for {footprint.function}, as its peak is unknown: {reason}"


def _out_of_reach(least: Attempt[T], budget: int) -> Iterator[str]:
    footprint, peak = least.highest, int(least.peak)
    found = f"the least peak found is {byte_text(peak)} ({peak:,} bytes)"
    yield f"{footprint.function} does not fit in {byte_text(budget)}; {found}"
    shares = sorted(footprint.live, key=lambda each: -(each.size.number or inf))
    for share in shares[:_MOST_NAMED]:
        buffer = share.buffer
        layer = f" of {buffer.layer}" if buffer.layer else ""
        state, shape = "live" if share.is_in_use else "set aside", buffer.model_shape or buffer.shape or "a buffer"
        yield f"{state} then: {size_text(share.size)}, {shape}{layer} at {_line(buffer.source)}"
    if len(shares) > _MOST_NAMED:
        yield f"and {len(shares) - _MOST_NAMED} more"
    for remark in least.obstacles[:_MOST_NAMED]:
        cause = f": {remark.cause.name} at {_line(remark.cause.source)}" if remark.cause else ""
        yield f"{remark.op.name} at {_line(remark.op.source)} {remark.message}{cause}"


def _line(source: Location | None) -> str:
    return line_text(source) if source else "an unknown line"
