"""A footprint for people to read: a headline and a few short tables, for a terminal or a notebook."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from analyses.footprint import Amount, CopyCommand, DeviceFootprint, Footprint, Share, Weight
from dfx._errors import Location

Rows = list[dict[str, str]]
_MOST_ROWS, _LONGEST_FORMULA = 12, 120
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
    return f"{count} x {size_text(size)}" if count > 1 else size_text(size)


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
    for reason in footprint.unknowns:
        yield f"Unknown: {reason}.", []
    if footprint.peak.formula or footprint.copied.formula:
        yield "argN[i] is dimension i of argument N; --shape N=DIMS gives them values.", []
    if len(footprint.devices) > 1:
        yield "Devices", list(map(_device, footprint.devices))
    if footprint.live:
        yield "Live at the peak", _live(footprint.live, several_devices=len(footprint.devices) > 1)
    if footprint.copies:
        yield "Copies", _copies(footprint.copies)
        for remedy, count in Counter(copy.remedy for copy in footprint.copies if copy.remedy).most_common(3):
            yield f"To remove {count} of them: {remedy}.", []
    if derived := _derived(footprint.weights):
        yield "Copies of parameters, made while loading", derived
    parameters = [each for each in footprint.weights if each.name.startswith("parameter ")]
    if largest := sorted(parameters, key=lambda each: -(each.size.number or 0))[:3]:
        rows = [{"size": size_text(each.size), "name": each.name.removeprefix("parameter ")} for each in largest]
        yield "Largest parameters", rows
    yield from ((sentence, []) for sentence in _arguments(footprint))
    if footprint.warnings is None:
        yield "Whether a write destroys a value cannot be told from scheduled IR; give the model.", []
    for fault in footprint.warnings or ():
        needed = f" (read at {line_text(fault.needed_at)})" if fault.needed_at else ""
        yield f"{line_text(fault.source)}: warning: {fault.message}{needed}", []


def _whole(footprint: Footprint) -> Iterator[str]:
    process = footprint.process
    parts = {
        "constants": process.constants,
        "parameters": process.parameters,
        "derived weights and state": process.derived,
        "arguments": footprint.argument_size,
        "the caller's scratch": process.scratch,
        "the call": footprint.peak,
    }
    listed = ", ".join(f"{name} {_brief(size)}" for name, size in parts.items() if size.number != 0)
    yield f"Total {_brief(process.total)}" + (f": {listed}." if listed else ".")
    loading = f"Loading peaks at {_brief(process.load_peak)}. " if process.load_peak.number != 0 else ""
    yield f"{loading}The largest allocation is {_brief(process.largest_allocation)}."
    if footprint.peak.formula and footprint.peak.most is not None:
        yield f"Within the bounds on its dimensions, the peak is at most {byte_text(footprint.peak.most)}."


def _brief(size: Amount) -> str:
    return size_text(size) if size.most is None else f"at most {byte_text(size.most)}"


def _folded(name: str | None) -> str:
    """With a star for the number of its block, so that equal layers make one row."""
    return re.sub(r"(?<=\.)\d+(?=\.|$)", "*", name) if name else "-"


def _derived(weights: Iterable[Weight]) -> Rows:
    alike = Counter((each.size, _folded(each.name)) for each in weights if each.is_derived)
    ranked = sorted(alike.items(), key=lambda item: -(item[0][0].number or 0) * item[1])
    rows = [{"size": _repeated(size, count), "name": name} for (size, name), count in ranked[:_MOST_ROWS]]
    if rest := [size for (size, _), count in ranked[_MOST_ROWS:] for _ in range(count)]:
        rows.append({"size": _total(rest), "name": f"{len(rest)} more"})
    return rows


def _device(device: DeviceFootprint) -> dict[str, str]:
    sizes = {"peak": device.peak, "copied": device.copied, "weights": device.weight_size}
    return {"device": device.name} | {name: size_text(size) for name, size in sizes.items()}


def _live(shares: Sequence[Share], *, several_devices: bool) -> Rows:
    alike: dict[tuple[Amount, str | None, str, str, str | None], list[str | None]] = defaultdict(list)
    for share in (each for each in shares if each.is_in_use):
        buffer = share.buffer
        alike[share.size, buffer.shape, _folded(buffer.layer), line_text(buffer.source), buffer.device].append(
            buffer.layer
        )
    ranked = sorted(alike.items(), key=lambda item: -(item[0][0].number or 0) * len(item[1]))
    rows = [
        {
            "size": _repeated(size, len(layers)),
            "tensor": shape or "-",
            "layer": layers[0] or "-" if len(set(layers)) == 1 else folded,
            "line": line,
            "device": device or "-",
        }
        for (size, shape, folded, line, device), layers in ranked[:_MOST_ROWS]
    ]
    rest = [size for (size, *_), layers in ranked[_MOST_ROWS:] for _ in layers]
    idle = [share.size for share in shares if not share.is_in_use]
    for sizes, text in ((rest, f"{len(rest)} more"), (idle, "not in use")):
        if sizes:
            rows.append({"size": _total(sizes), "tensor": text, "layer": "", "line": "", "device": ""})
    is_shown = {"layer": any(share.buffer.layer for share in shares), "device": several_devices}
    return [{column: cell for column, cell in row.items() if is_shown.get(column, True)} for row in rows]


def _total(sizes: Iterable[Amount]) -> str:
    listed = list(sizes)
    if any(each.number is None for each in listed):
        return size_text(listed[0]) if len(listed) == 1 else "dynamic"
    return byte_text(sum(each.number or 0 for each in listed))


def _copies(copies: Sequence[CopyCommand]) -> Rows:
    alike = Counter(
        (copy.size, copy.times, copy.shape, line_text(copy.source), copy.cause, copy.is_counted) for copy in copies
    )

    def rank(item: tuple[tuple[Amount, Amount, str | None, str, str, bool], int]) -> float:
        (size, times, *_), count = item
        return -(size.number or 1 << 40) * (times.number or 1 << 10) * count

    ranked = sorted(alike.items(), key=rank)
    rows = [
        {
            "size": _repeated(size, count),
            "times": str(times),
            "tensor": shape or "-",
            "line": line,
        }
        | {"cause": cause + ("" if is_counted else " (on another path)")}
        for (size, times, shape, line, cause, is_counted), count in ranked[:_MOST_ROWS]
    ]
    if rest := sum(count for _, count in ranked[_MOST_ROWS:]):
        rows.append({"size": "", "times": "", "tensor": f"{rest} more", "line": "", "cause": "--json lists them all"})
    return rows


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
            yield f"{'Arguments' if len(found) > 1 else 'Argument'} {', '.join(map(str, found))}: {outcome}."
    if not footprint.overwritten_arguments:
        yield "No argument is overwritten."
