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
    least = attempt(build, None)
    if least.peak <= budget:
        return least.module
    if least.peak == inf:
        raise BudgetError(_unknown(least.highest), Location(name))
    aim, too_high = budget, inf
    for correction in range(_CORRECTIONS + 2):
        found = attempt(build, aim)
        if found.peak <= budget:
            return _coarser(budget, build, found, aim, too_high).module
        least = found if found.peak <= least.peak else least
        if aim == 0:
            break
        is_last = correction == _CORRECTIONS or found.obstacles or found.peak == inf
        step = (found.peak - budget + _MARGIN * budget) * 2**correction
        aim, too_high = 0 if is_last else int(max(aim - step, aim / 2)), aim
    error = BudgetError("\n  ".join(_out_of_reach(least, budget)), Location(name))
    error.least = int(least.peak)
    raise error


def _coarser(budget: int, build: Build[T], best: Attempt[T], aim: int, too_high: float) -> Attempt[T]:
    """Aim higher while much of the budget is unused, as fewer chunks are quicker."""
    for _ in range(_REFINEMENTS):
        if aim and best.peak >= _CLOSE_ENOUGH * budget:
            break
        higher = int(min(max(aim, best.peak / 2) * budget / max(best.peak, 1), (aim + too_high) / 2))
        if (found := attempt(build, higher)).peak > budget:
            too_high = higher
        else:
            best, aim = found, higher
    return best


def _unknown(footprint: Footprint) -> str:
    advice = f"give its dimensions with --shape, or declare their bounds in the model ({TURBINE_ADVICE})"
    reason = advice if footprint.peak.formula else "; ".join(footprint.unknowns) or "it depends on data"
    return f"no budget can be promised for {footprint.function}, as its peak is unknown: {reason}"


def _out_of_reach(least: Attempt[T], budget: int) -> Iterator[str]:
    footprint, peak = least.highest, int(least.peak)
    found = f"the least peak found is {byte_text(peak)} ({peak:,} bytes)"
    yield f"{footprint.function} does not fit in {byte_text(budget)}; {found}"
    shares = sorted((each for each in footprint.live if each.is_in_use), key=lambda each: -(each.size.number or inf))
    for share in shares[:_MOST_NAMED]:
        buffer = share.buffer
        layer = f" of {buffer.layer}" if buffer.layer else ""
        yield f"live then: {size_text(share.size)}, {buffer.shape or 'a buffer'}{layer} at {_line(buffer.source)}"
    if len(shares) > _MOST_NAMED:
        yield f"live then: {len(shares) - _MOST_NAMED} smaller buffers"
    for remark in least.obstacles[:_MOST_NAMED]:
        cause = f": {remark.cause.name} at {_line(remark.cause.source)}" if remark.cause else ""
        yield f"{remark.op.name} at {_line(remark.op.source)} {remark.message}{cause}"


def _line(source: Location | None) -> str:
    return line_text(source) if source else "an unknown line"
