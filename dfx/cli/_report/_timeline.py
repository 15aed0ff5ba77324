"""The memory timeline: each public function's steps, buffers and copies, tied to the lines of the page."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from analyses.footprint import Amount, Footprint, footprints
from analyses.formulas import TYPICAL_DIMENSION
from dfx._errors import Location
from dfx._facts import Facts
from dfx.cli._report._index import Entry, Index
from dfx.device import MemoryReport
from dfx.device._tables import headline, line_text, shown, size_text
from dfx.ir import Op, Program, load
from rewrites._stream.settings import bind_shapes

Placing = Callable[[Op], Op | None]
"""From an op of the scheduled program to the op of the page that stands for it."""


class Drawn(NamedTuple):
    footprint: Footprint
    """With numbers for its sizes, where they can be had."""
    headline: str
    notes: list[str]


def with_numbers(report: MemoryReport) -> list[Drawn]:
    """Sizes that are formulas cannot be drawn, so the dimensions that `--shape` left open get a typical value."""
    given = shown(report.footprints)
    shapes = {
        each.index: shape for footprint in given for each in footprint.arguments if (shape := _typical(each.shape))
    }
    is_open = any(each.peak.formula or each.copied.formula for each in given)
    drawn = {each.function: each for each in given}
    if is_open:
        bind_shapes(report.program, shapes=shapes)
        drawn = {each.function: each for each in footprints(Facts(report.program))}
    return [_drawn(each, replace(drawn[each.function], warnings=each.warnings)) for each in given]


def _drawn(given: Footprint, bound: Footprint) -> Drawn:
    title, notes = headline(bound), [f"Unknown: {reason}." for reason in given.unknowns]
    if given.peak.formula or given.copied.formula:
        title += f", with {TYPICAL_DIMENSION} for each dynamic dimension"
        notes.insert(0, f"--shape sets the dynamic dimensions. In terms of them, {headline(given)}.")
    if len(bound.devices) > 1:
        peaks = ", ".join(f"{each.name} {size_text(each.peak)}" for each in bound.devices)
        notes.insert(0, f"The chart adds up all devices. Their own peaks are: {peaks}.")
    return Drawn(bound, title, notes)


def _typical(shape: str | None) -> list[int] | None:
    dimensions = (shape or "").split("x")[:-1]
    return [TYPICAL_DIMENSION if each == "?" else int(each) for each in dimensions] if "?" in dimensions else None


def host_code(scheduled: Program, name: str) -> tuple[Program, Placing]:
    """The program to list for a model: a copy of the scheduled one, in which the device code is not entered."""
    with tempfile.TemporaryDirectory(prefix="dfx-") as folder:
        scheduled.save(path := os.path.join(folder, os.path.basename(name)), bytecode=True)
        copy = load(path)
    outside = (op for op in scheduled.ops() if not any(outer.name.endswith(".executable") for outer in op.ancestors))
    return copy, dict(zip(outside, copy.ops(), strict=True)).get


def by_source(program: Program) -> Placing:
    """For IR that the user gave. IREE's passes carry along each op's `loc(...)`, or else its place in the text."""
    at: dict[Location | tuple[int, int] | None, Op] = {}
    # Of the ops from one line of a model, one that makes a buffer says most.
    for op in sorted(program.ops(), key=lambda op: not any("resource" in each.type.text for each in op.results)):
        at.setdefault(op.source or op.location[1:], op)
    return lambda op: at.get(op.source) or at.get((op.source or op.location)[1:])


def timelines(drawn: Iterable[Drawn], index: Index, place: Placing, *, is_model: bool) -> list[Entry]:
    def site(op: Op, source: Location | None) -> Entry:
        own = place(op)
        is_of_a_model = is_model or own is None or own.source is not None  # and not a line of the IR on the page
        return {"op": own and own.index, "source": text(line_text(source)) if source and is_of_a_model else None}

    def text(words: str | None) -> int | None:
        return None if words is None else index.string(words)

    def size(amount: Amount) -> Entry:
        return {"bytes": amount.number, "size": index.string(size_text(amount))}

    def timeline(footprint: Footprint, title: str, notes: Sequence[str]) -> Mapping[str, object]:
        return {
            "function": text(footprint.function),
            "headline": text(title),
            "notes": list(map(text, notes)),
            "peak": size(footprint.peak) | {"step": footprint.peak_step},
            "steps": [[step.allocated.number, site(step.op, None)["op"]] for step in footprint.steps],
            "buffers": [
                size(each.size)
                | site(each.op, each.source)
                | {"shape": text(each.shape), "steps": [each.first, each.last]}
                | {"device": text(each.device) if len(footprint.devices) > 1 else None}
                for each in footprint.buffers
            ],
            "copies": [
                size(each.size)
                | site(each.op, each.source)
                | {"shape": text(each.shape), "step": each.step, "times": text(str(each.times))}
                | {"count": each.times.number, "cause": text(each.cause), "remedy": text(each.remedy)}
                for each in footprint.copies
            ],
            "warnings": [text(f"{line_text(each.source)}: {each.message}") for each in footprint.warnings or ()],
        }

    return [dict(timeline(*each)) for each in drawn]
