"""The charts of one memory plan: one for a call of each public function, and one for loading the module.

A chart has steps, buffers and copies, each tied to a line of the page, and the rows of the tables beside it.
"""

from __future__ import annotations

import argparse
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, groupby

from analyses.footprint import (
    Amount,
    CopyCommand,
    Footprint,
    LoadTimeline,
    TimelineBuffer,
    load_timeline,
)
from analyses.footprint._layers import without_numbers
from dfx._facts import Facts
from dfx.cli._report._index import Entry, Index
from dfx.cli._report._stand_ins import StandIn, StandIns, dimensions_of, given_shape, has_formula, has_negative_size
from dfx.device import MemoryReport
from dfx.device._tables import beside_the_call, byte_text, layer_rows, line_text, shown, size_text, warning_text
from dfx.dialects import Dialect
from dfx.ir import Op
from dfx.ir._diagnostics import is_in_framework

Placing = Callable[[Op], Op | None]
"""From an op of the scheduled program to the op of the page that stands for it."""
_MOST_TICKS, _SCALES = 5, 12


def charts(
    report: MemoryReport, args: argparse.Namespace, dialects: Sequence[Dialect], index: Index, place: Placing
) -> list[Entry]:
    stand_ins = StandIns(report.program, dict(args.shape), dialects)
    found = []
    for footprint in shown(report.footprints):
        stand_in = stand_ins.of(footprint) if has_formula(footprint) else None
        found.append(_of_call(footprint, stand_in, args, index, place))
    loading = load_timeline(Facts(report.program, dialects=dialects))
    if loading.peak.number != 0:
        found.append(_of_loading(loading, index, place))
    return found


def _of_call(
    given: Footprint, stand_in: StandIn | None, args: argparse.Namespace, index: Index, place: Placing
) -> Entry:
    drawn, notes, problem = given, [f"Unknown: {reason}." for reason in given.unknowns], None
    if stand_in:
        drawn = _with_words_of(given, stand_in)
    if given.peak.formula or given.copied.formula:
        figures = f"the peak is {_size_text(given.peak)}, and a call copies {_size_text(given.copied)}"
        notes.insert(0, f"With argN[i] for dimension i of argument N, {figures}. Give values with --shape.")
    if given.peak.formula and given.peak.most is not None:
        notes.append(f"Within the bounds on its dimensions, the peak is at most {byte_text(given.peak.most)}.")
    headline = f"peak {_brief(drawn.peak)}, copied {_brief(drawn.copied)}"
    if stand_in:
        headline += f", with {stand_in.dimension} for each dynamic dimension"
    elif has_negative_size(given):
        problem = "These shapes give a buffer a negative size, so no call can have them."
        unknown = Amount(number=None)
        drawn = replace(given, peak=unknown, peak_step=None, steps=(), buffers=(), live=(), copies=())
        headline = "peak unknown, copied unknown"
    elif given.peak.formula:
        problem = "The sizes depend on dynamic dimensions, and no one value fits them all. Give them with --shape."
    if shapes := _shapes_text(given, stand_in, args):
        notes.insert(0, f"In this chart, {shapes}.")
    if len(drawn.devices) > 1 and not problem:
        peaks = ", ".join(f"{each.name} {_size_text(each.peak)}" for each in drawn.devices)
        notes.insert(0, f"The chart adds up all devices. Their own peaks are: {peaks}.")
    if given.warnings is None:
        notes.append("Whether a write destroys a value cannot be told from scheduled IR; give the model.")
    if not drawn.steps and not problem:
        problem = "It runs nothing on a device."

    def placed(op: Op) -> Op | None:
        original = stand_in.original(op) if stand_in else op
        return original and place(original)

    sizes = [each.size for each in given.allocations] + [each.size for each in given.copies]
    is_static = all(size.number is not None for size in sizes)
    whole = [] if has_negative_size(given) and not stand_in else _whole_process(given)
    return _Drawing(drawn, index, placed).entry() | {
        "name": index.string(given.function),
        "headline": index.string(headline),
        "shapes": index.string(shapes or ("static shapes" if is_static else "dynamic shapes")),
        "problem": problem and index.string(problem),
        "whole": [[index.string(name), index.string(_size_text(size))] for name, size in whole],
        "layers": [list(map(index.string, row.values())) for row in layer_rows(given.layers)] if whole else [],
        "notes": list(map(index.string, notes)),
        "warnings": [index.string(warning_text(each)) for each in given.warnings or ()],
    }


def _with_words_of(given: Footprint, stand_in: StandIn) -> Footprint:
    """The stand-in's figures, with what only the report knows: the model's own shapes, and the compiler's remedies."""
    bound, original = stand_in.footprint, stand_in.original
    by_op: dict[Op | None, list[TimelineBuffer]] = {}
    for buffer in given.buffers:
        by_op.setdefault(buffer.op, []).append(buffer)
    described = {}
    for buffer in bound.buffers:
        same = next((each for each in by_op.get(original(buffer.op), ()) if each.shape == buffer.shape), buffer)
        described[id(buffer)] = replace(buffer, model_shape=same.model_shape, note=same.note)
    copies: dict[Op | None, CopyCommand] = {each.op: each for each in given.copies}
    pairs = ((each, copies.get(original(each.op), each)) for each in bound.copies)
    return replace(
        bound,
        buffers=tuple(described.values()),
        live=tuple(replace(each, buffer=described.get(id(each.buffer), each.buffer)) for each in bound.live),
        copies=tuple(replace(each, model_shape=same.model_shape, remedy=same.remedy) for each, same in pairs),
    )


def _of_loading(loading: LoadTimeline, index: Index, place: Placing) -> Entry:
    note = "Constants and parameters that the device can map are not allocated, and are not drawn."
    return _Drawing(loading, index, place).entry() | {
        "name": index.string("loading"),
        "headline": index.string(f"peak {_size_text(loading.peak)}, of which {_size_text(loading.kept)} stays"),
        "shapes": index.string("once, as the module loads"),
        "problem": None if loading.steps else index.string("What loading allocates cannot be told."),
        "whole": [],
        "layers": [],
        "notes": [index.string(note)],
        "warnings": [],
    }


def _whole_process(footprint: Footprint) -> list[tuple[str, Amount]]:
    process = footprint.process
    parts = {
        **{name.capitalize(): size for name, size in beside_the_call(footprint).items()},
        "The peak of the call": footprint.peak,
        "The peak of loading": process.load_peak,
        "The largest allocation": process.largest_allocation,
    }
    return [("Total", process.total), *((name, size) for name, size in parts.items() if size.number != 0)]


def _shapes_text(footprint: Footprint, stand_in: StandIn | None, args: argparse.Namespace) -> str:
    """The dynamic arguments, each with the shape that the chart is for and where that comes from."""
    parts = []
    for argument in footprint.arguments:
        if None not in dimensions_of(argument):
            continue
        shape, origin = given_shape(argument, dict(args.shape)), "from --shape"
        if stand_in and shape is None:
            shape, origin = stand_in.shapes[argument.index], "assumed"
        text = f"{argument.shape}" if shape is None else f"{'x'.join(map(str, shape))} ({origin})"
        parts.append(f"argument {argument.index} is {text}")
    return ", ".join(parts)


def _size_text(size: Amount) -> str:
    """As in `dfx memory`, except that the page has room for any formula."""
    return f"{size} B" if size.number is None and size.formula else size_text(size)


def _brief(size: Amount) -> str:
    """For a headline, where the notes have the formula."""
    return "dynamic" if size.number is None and size.formula else size_text(size)


def _scale(top: int) -> Entry:
    """An axis. Its ticks are multiples of a power of two, which need no rounding, so no two labels are equal."""
    ticks = range(0, top + 1, 1 << (top // _MOST_TICKS).bit_length())
    return {"top": top, "ticks": [[tick, byte_text(tick)] for tick in ticks]}


class _Drawing:
    """What the chart of a call and that of loading have in common."""

    def __init__(self, timeline: Footprint | LoadTimeline, index: Index, place: Placing) -> None:
        self._timeline, self._index, self._place = timeline, index, place
        self._has_devices = len({each.device for each in timeline.buffers}) > 1
        self._families: dict[Hashable, int] = {}

    def entry(self) -> Entry:
        timeline = self._timeline
        top = self._top()
        return {
            "peak": self._size(timeline.peak) | {"step": timeline.peak_step},
            "scales": [_scale(top >> halvings) for halvings in range(_SCALES)],
            "steps": [[step.allocated.number, step.in_use.number, self._op(step.op)] for step in timeline.steps],
            "blocks": list(self._blocks()),
            "buffers": list(map(self._buffer, timeline.buffers)),
            "copies": list(map(self._copy, timeline.copies)),
            **self._at_peak(),
        }

    def _top(self) -> int:
        """The height of the chart in bytes. Where a size is unknown, it leaves room above those that are known."""
        timeline = self._timeline
        changes = [0] * (len(timeline.steps) + 1)
        for buffer in timeline.buffers:
            changes[buffer.first] += buffer.size.number or 0
            changes[buffer.last + 1] -= buffer.size.number or 0
        allocated = [step.allocated.number for step in timeline.steps]
        top = max(timeline.peak.number or 0, *accumulate(changes), *filter(None, allocated))
        return top * 3 // 2 if None in allocated else top

    def _text(self, words: str | None) -> int | None:
        return None if words is None else self._index.string(words)

    def _size(self, amount: Amount) -> Entry:
        return {"bytes": amount.number, "size": self._text(_size_text(amount))}

    def _op(self, op: Op) -> int | None:
        own = self._place(op)
        return own.index if own else None

    def _item(self, item: TimelineBuffer | CopyCommand, *more_to_match: Hashable) -> Entry:
        """Items of one `family` differ only in the number of their layer and in their steps, and share a row."""
        own = self._place(item.op)
        # An op of the user's IR that has no location of its own is its own source, which the page already links to.
        source = line_text(item.source) if item.source and item.source.file != self._index.program.name else None
        if item.source and is_in_framework(item.source):
            source = None
        device, role = item.device if self._has_devices else None, item.layer and without_numbers(item.layer)
        shape, library = item.model_shape or item.shape, item.library_source and line_text(item.library_source)
        family = item.size, shape, library, role or source or own, device, *more_to_match
        texts = {
            "source": source,
            "library": library,
            "shape": shape,
            "layer": item.layer,
            "role": role,
            "device": device,
        }
        return (
            self._size(item.size)
            | {"op": own and own.index, "family": self._families.setdefault(family, len(self._families))}
            | {name: self._text(text) for name, text in texts.items() if text is not None}
        )

    def _buffer(self, buffer: TimelineBuffer) -> Entry:
        return self._item(buffer, buffer.note) | {"steps": [buffer.first, buffer.last], "note": self._text(buffer.note)}

    def _copy(self, copy: CopyCommand) -> Entry:
        cause = copy.cause if copy.is_counted else f"{copy.cause} (on another path)"
        # A model has a cache in each layer, and each is another argument.
        return self._item(copy, copy.times, re.sub(r"\bargument \d+", "", cause)) | {
            "step": copy.step,
            "times": self._text(str(copy.times)),
            "count": copy.times.number,
            "cause": self._text(cause),
            "remedy": self._text(copy.remedy),
        }

    def _at_peak(self) -> Entry:
        """The buffers in use, each with its share of the peak, and the size of the rest."""
        timeline = self._timeline
        numbers = {id(buffer): number for number, buffer in enumerate(timeline.buffers)}
        in_use = [each for each in timeline.live if each.is_in_use]
        live = [self._size(each.size) | {"buffer": numbers[id(each.buffer)]} for each in in_use]
        sizes = [each.size.number for each in in_use]
        if timeline.peak.number is not None and None not in sizes:
            rest = timeline.peak.number - sum(filter(None, sizes))
            idle = byte_text(rest) if rest > 0 else None
        else:
            idle = "unknown" if len(in_use) < len(timeline.live) else None
        return {"live": live, "idle": self._text(idle)}

    def _blocks(self) -> Iterator[list[object]]:
        """Runs of steps that work on one numbered block of the model: the first, the end, the number and the name."""
        written: dict[int, Counter[tuple[str, str]]] = {}
        for buffer in self._timeline.buffers:
            layer = buffer.layer or ""
            outer, star, _ = without_numbers(layer).partition("*")
            if star and (number := re.match(r"\d+", layer[len(outer) :])):
                block = number[0], outer + number[0]
                written.setdefault(buffer.first, Counter())[block] += buffer.size.number or 0
        # A step can work on many blocks at once, and then belongs to one only if most of its bytes do.
        block_at = {
            step: block for step, sizes in written.items() for block, size in sizes.items() if 2 * size > sizes.total()
        }
        for (label, name), run in groupby(sorted(block_at), key=block_at.__getitem__):
            steps = list(run)
            yield [steps[0], steps[-1] + 1, label, self._text(name)]
