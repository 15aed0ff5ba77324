"""A footprint for people to read: a headline and a few short tables, for a terminal or a notebook."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import PureWindowsPath
from typing import TypeVar

from analyses.footprint import (
    Amount,
    CopyCommand,
    DeviceFootprint,
    Footprint,
    Layer,
    OverwriteWarning,
    Share,
    TimelineBuffer,
    Weight,
)
from analyses.footprint._layers import folded, without_numbers
from dfx._errors import Location
from dfx.ir._diagnostics import is_in_framework

Rows = list[dict[str, str]]
T = TypeVar("T")
_MOST_ROWS, _MOST_WEIGHT_ROWS, _LONGEST_FORMULA = 12, 8, 120
_ARGUMENT = re.compile(r"\bargument (\d+)")
_UNITS = ("B", "KiB", "MiB", "GiB", "TiB")


def shown(footprints: Sequence[Footprint]) -> list[Footprint]:
    """Leave out the asynchronous twin that a torch export has of each function."""
    names = {each.function for each in footprints}
    return [each for each in footprints if not (each.function.endswith("$async") and each.function[:-6] in names)]


def byte_text(number: int) -> str:
    power = min(max(abs(number).bit_length() - 1, 0) // 10, len(_UNITS) - 1)
    return f"{number / 1024**power:.1f} {_UNITS[power]}" if power else f"{number} B"


def size_text(size: Amount) -> str:
    if size.number is None:
        if size.most is not None and not size.formula:
            return f"at most {byte_text(size.most)}"
        if len(size.formula or "") > _LONGEST_FORMULA:
            return f"a formula in {', '.join(sorted(set(re.findall(r'arg[0-9]+.[0-9]+.', str(size)))))} (see --json)"
        return f"{size} B" if size.formula else "unknown"
    return f"at most {byte_text(size.number)}" if size.is_upper_bound else byte_text(size.number)


def _repeated(size: Amount, count: int) -> str:
    text = size_text(size)
    if count == 1:
        return text
    is_sum = size.formula and text.endswith(" B") and (" + " in text or " - " in text)
    return f"{count} x ({text.removesuffix(' B')}) B" if is_sum else f"{count} x {text}"


def headline(footprint: Footprint) -> str:
    count = len(footprint.warnings or ())
    warnings = "" if count == 0 else ", 1 warning" if count == 1 else f", {count} warnings"
    return f"{footprint.function}: peak {size_text(footprint.peak)}, copied {size_text(footprint.copied)}{warnings}"


def line_text(source: Location | None) -> str:
    """Relative to the working folder, if it lies in it."""
    if source is None:
        return "unknown"
    return f"{source.file.removeprefix(os.getcwd() + os.sep)}:{source.line}"


def sections(footprint: Footprint) -> Iterator[tuple[str, Rows]]:
    """Titles, each with its rows; or a sentence, with none."""
    yield from ((sentence, []) for sentence in _whole(footprint))
    beside = {"arguments": footprint.argument_size, "weights": footprint.weight_size, "staging": footprint.staging}
    yield "Beside the peak: " + ", ".join(f"{name} {size_text(size)}" for name, size in beside.items()) + ".", []
    held = (footprint.process.parameters.number or 0) + (footprint.process.derived.number or 0)
    if footprint.weight_size.number is not None and footprint.weight_size.number < held:
        yield "The weights leave out the parameters that no call reads, such as those that only loading copies.", []
    for reason in footprint.unknowns:
        yield f"Unknown: {reason}.", []
    if footprint.peak.formula or footprint.copied.formula:
        yield "argN[i] is dimension i of argument N; --shape N=DIMS gives them values.", []
    if len(footprint.devices) > 1:
        yield "Devices", list(map(_device, footprint.devices))
    if any(each.parameters.number != 0 for each in footprint.layers):
        yield "Layers that cost most", layer_rows(footprint.layers)
    if footprint.live:
        yield "Live at the peak", _live(footprint.live, several_devices=len(footprint.devices) > 1)
    if footprint.copies:
        yield "Copies", _copies(footprint.copies)
        for remedy, count in Counter(copy.remedy for copy in footprint.copies if copy.remedy).most_common(3):
            yield f"To remove {count} of them: {remedy}.", []
    if derived := _derived(footprint.weights):
        yield "Copies of parameters, made while loading", derived
    yield from ((sentence, []) for sentence in _arguments(footprint))
    if footprint.warnings is None:
        yield "Whether a write destroys a value cannot be told from scheduled IR; give the model.", []
    for fault in footprint.warnings or ():
        yield warning_text(fault, "warning: "), []


def warning_text(warning: OverwriteWarning, label: str = "") -> str:
    place = f"{line_text(warning.source)}: " if warning.source else ""
    needed = f" (read at {line_text(warning.needed_at)})" if warning.needed_at else ""
    return f"{place}{label}{warning.message}{needed}"


def beside_the_call(footprint: Footprint) -> dict[str, Amount]:
    """The parts of the total other than the peak of the call, each by its name."""
    process = footprint.process
    return {
        "constants": process.constants,
        "parameters": process.parameters,
        "derived weights and state": process.derived,
        "state from earlier calls": process.retained,
        "arguments": footprint.argument_size,
        "the caller's scratch": process.scratch,
    }


def _whole(footprint: Footprint) -> Iterator[str]:
    process = footprint.process
    parts = {
        **beside_the_call(footprint),
        "the call": footprint.peak,
    }
    listed = ", ".join(f"{name} {worst_case_text(size)}" for name, size in parts.items() if size.number != 0)
    yield f"Total {worst_case_text(process.total)}" + (f": {listed}." if listed else ".")
    loading = f"Loading peaks at {worst_case_text(process.load_peak)}. " if process.load_peak.number != 0 else ""
    yield f"{loading}The largest allocation is {worst_case_text(process.largest_allocation)}."
    if footprint.peak.formula and footprint.peak.most is not None:
        yield f"Within the bounds on its dimensions, the peak is at most {byte_text(footprint.peak.most)}."


def worst_case_text(size: Amount) -> str:
    return size_text(size) if size.most is None else f"at most {byte_text(size.most)}"


def _worst_case(size: Amount) -> int | None:
    return size.most if size.number is None else size.number


def _growth(size: Amount) -> int:
    """0 if it has a worst case; or else its degree in the dimensions, which is 2 for the scores of attention."""
    if _worst_case(size) is not None:
        return 0
    return max(1, *(term.count("arg") for term in re.split(r" [-+] |, ", size.formula or "")))


def _grouped(items: Iterable[T], key: Callable[[T], Hashable], sizes: Callable[[T], Iterable[Amount]]) -> list[list[T]]:
    """The items of each row, with the largest worst case first. Before those come the rows that grow fastest."""

    def weight(group: list[T]) -> tuple[int, int]:
        own = [size for item in group for size in sizes(item)]
        return max(map(_growth, own)), sum(filter(None, map(_worst_case, own)))

    groups: dict[Hashable, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return sorted(groups.values(), key=weight, reverse=True)


def _row_name(names: Sequence[str], everyone: Iterable[str]) -> str:
    """`net.*` for all the names of that form, and `net.{0, 2}` for some of them or where a star would say nothing."""
    starred, pattern = folded(names), without_numbers(names[0])
    others = {name for name in everyone if without_numbers(name) == pattern and "*" not in name} - set(names)
    if starred.count("*") != 1 or not (others or starred.startswith("*")):
        return starred
    before, after = starred.split("*")
    numbers = [name.removeprefix(before).removesuffix(after) for name in names]
    return f"{before}{{{_listed(set(map(int, numbers)))}}}{after}" if all(map(str.isdigit, numbers)) else starred


def _without_empty_columns(rows: Rows, *optional: str) -> Rows:
    empty = [column for column in optional if all(row.get(column, "") in ("", "-") for row in rows)]
    return [{column: row.get(column, "") for column in rows[0] if column not in empty} for row in rows]


def layer_rows(layers: Sequence[Layer]) -> Rows:
    def parts(layer: Layer) -> tuple[Amount, ...]:
        return layer.parameters, layer.derived, layer.live

    def row(group: Sequence[Layer], name: str) -> dict[str, str]:
        sums = map(_total, zip(*map(parts, group), strict=True))
        sizes = [size for layer in group for size in parts(layer)]
        known = [size for size in sizes if size.number]
        total = f"at least {_total(known)}" if known and None in map(_worst_case, sizes) else _total(sizes)
        return {"total": total, **dict(zip(("parameters", "derived", "at peak"), sums, strict=True)), "layer": name}

    ranked = _grouped(layers, lambda each: (without_numbers(each.name), each.parameter_shapes), parts)
    rows = []
    for group in ranked[:_MOST_WEIGHT_ROWS]:
        count = sum("*" not in each.name for each in group)  # a star marks a tensor that several of them share
        name = _row_name([each.name for each in group], (each.name for each in layers))
        rows.append(row(group, name + (f" ({count} layers)" if count > 1 else "")))
    if rest := [layer for group in ranked[_MOST_WEIGHT_ROWS:] for layer in group]:
        rows.append(row(rest, f"{len(rest)} more"))
    return rows


def _derived(weights: Iterable[Weight]) -> Rows:
    derived = [each for each in weights if each.is_derived]
    ranked = _grouped(derived, lambda each: (without_numbers(each.name), each.size), lambda each: [each.size])
    rows = []
    for group in ranked[:_MOST_WEIGHT_ROWS]:
        name = _row_name([each.name for each in group], (each.name for each in derived))
        rows.append({"size": _repeated(group[0].size, len(group)), "name": name})
    if rest := [each.size for group in ranked[_MOST_WEIGHT_ROWS:] for each in group]:
        rows.append({"size": _total(rest), "name": f"{len(rest)} more"})
    return rows


def _device(device: DeviceFootprint) -> dict[str, str]:
    sizes = {"peak": device.peak, "copied": device.copied, "weights": device.weight_size}
    return {"device": device.name} | {name: size_text(size) for name, size in sizes.items()}


def _blame(alike: Sequence[TimelineBuffer | CopyCommand]) -> dict[str, str]:
    """The cells that say where tensors or copies come from. They differ at most in the numbers of their layers."""
    first, library = alike[0], alike[0].library_source
    return {
        "tensor": first.model_shape or first.shape or "-",
        "layer": folded([each.layer or "-" for each in alike]),
        "library": f"{PureWindowsPath(library.file).name}:{library.line}" if library else "-",  # either kind of slash
        "line": "-" if first.source and is_in_framework(first.source) else line_text(first.source),
    }


def _blame_key(each: TimelineBuffer | CopyCommand) -> tuple[str, ...]:
    cells = _blame([each])
    return tuple((cells | {"layer": without_numbers(cells["layer"])}).values())


def _live(shares: Sequence[Share], *, several_devices: bool) -> Rows:
    ranked = _grouped(
        (each for each in shares if each.is_in_use),
        lambda each: (each.size, _blame_key(each.buffer), each.buffer.device, each.buffer.note),
        lambda each: [each.size],
    )
    rows = [
        {"size": _repeated(group[0].size, len(group))}
        | _blame([each.buffer for each in group])
        | {"device": (several_devices and group[0].buffer.device) or "-", "note": group[0].buffer.note or ""}
        for group in ranked[:_MOST_ROWS]
    ]
    rest = [share.size for group in ranked[_MOST_ROWS:] for share in group]
    idle = [share.size for share in shares if not share.is_in_use]
    for sizes, text in ((rest, f"{len(rest)} more"), (idle, "not in use")):
        if sizes:
            rows.append({"size": _total(sizes), "tensor": text})
    return _without_empty_columns(rows, "layer", "library", "line", "device", "note")


def _total(sizes: Iterable[Amount]) -> str:
    listed = [each for each in sizes if each.number != 0]
    worst = list(map(_worst_case, listed))
    if None in worst:
        return size_text(listed[0]) if len(listed) == 1 else "dynamic"
    text = byte_text(sum(filter(None, worst)))
    return f"at most {text}" if any(each.number is None for each in listed) else text


def _copies(copies: Sequence[CopyCommand]) -> Rows:
    def key(copy: CopyCommand) -> Hashable:
        return copy.size, copy.times, _blame_key(copy), _ARGUMENT.sub("", copy.cause, count=1), copy.is_counted

    def argument(copy: CopyCommand) -> int | None:
        return int(found[1]) if (found := _ARGUMENT.search(copy.cause)) else None

    # A model has a cache in each layer. Where there are more than two, they share a row.
    arguments: dict[Hashable, set[int | None]] = defaultdict(set)
    for copy in copies:
        arguments[key(copy)].add(argument(copy))
    ranked = _grouped(
        copies,
        lambda copy: (key(copy), argument(copy) if len(arguments[key(copy)]) <= 2 else None),
        lambda copy: [Amount(number=(copy.size.number or 1 << 40) * (copy.times.number or 1 << 10))],
    )
    rows = []
    for group in ranked[:_MOST_ROWS]:
        first, cause = group[0], group[0].cause
        if len(indices := {index for index in map(argument, group) if index is not None}) > 1:
            cause = _ARGUMENT.sub(f"each of arguments {_listed(indices)}", cause, count=1)
        rows.append(
            {"size": _repeated(first.size, len(group)), "times": str(first.times)}
            | _blame(group)
            | {"cause": cause + ("" if first.is_counted else " (on another path)")}
        )
    if rest := sum(map(len, ranked[_MOST_ROWS:])):
        rows.append({"tensor": f"{rest} more", "cause": "--json lists them all"})
    return _without_empty_columns(rows, "layer", "library", "line")


def _listed(indices: Iterable[int]) -> str:
    """Such as `0, 1, 4 to 9`."""
    runs = groupby(enumerate(sorted(indices)), key=lambda pair: pair[1] - pair[0])
    numbers = ([str(index) for _, index in run] for _, run in runs)
    return ", ".join(f"{run[0]} to {run[-1]}" if len(run) > 3 else ", ".join(run) for run in numbers)


def _arguments(footprint: Footprint) -> Iterator[str]:
    outcomes = {
        "in place": "donated, and updated in place",
        "copied back": "donated, but the result is computed elsewhere and copied back",
        "unused": "donated, but not used",
        None: "overwritten, though not donated",
    }
    for donation, outcome in outcomes.items():
        found = [
            each.index
            for each in footprint.arguments
            if each.donation == donation and (donation or each.is_overwritten)
        ]
        if found:
            yield f"{'Arguments' if len(found) > 1 else 'Argument'} {_listed(found)}: {outcome}."
    if not footprint.overwritten_arguments:
        yield "No argument is overwritten."
