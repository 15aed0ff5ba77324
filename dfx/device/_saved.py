"""The JSON of `dfx memory`, which is also a stored format: `--against` reads it. docs/device-memory.md describes it.

Later versions may add keys. One that changes what a key means must raise `FORMAT`, and go on reading the earlier ones.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Mapping
from math import inf
from typing import Any, NamedTuple

from analyses.footprint import Amount, Footprint
from dfx._errors import InputError, Location

FORMAT = 1


def to_object(footprint: Footprint, compiler: str) -> dict[str, Any]:
    process = footprint.process
    warnings = footprint.warnings and [
        {"message": each.message, "source": _place(each.source), "needed_at": _place(each.needed_at)}
        | {"argument": each.argument}
        for each in footprint.warnings
    ]
    return {
        "format": FORMAT,
        "function": footprint.function,
        "compiler": compiler,
        **_amount("peak_", footprint.peak),
        **_amount("argument_", footprint.argument_size),
        **_amount("weight_", footprint.weight_size),
        **_amount("staging_", footprint.staging),
        **_amount("copied_", footprint.copied),
        **_amount("total_", process.total),
        **_amount("constant_", process.constants),
        **_amount("parameter_", process.parameters),
        **_amount("derived_", process.derived),
        **_amount("retained_", process.retained),
        **_amount("load_peak_", process.load_peak),
        **_amount("scratch_", process.scratch),
        **_amount("largest_allocation_", process.largest_allocation),
        "live": [
            _amount("", each.size)
            | {"shape": each.buffer.shape, "source": _place(each.buffer.source), "op": each.buffer.op.name}
            | {"layer": each.buffer.layer, "device": each.buffer.device, "in_use": each.is_in_use}
            | {"model_shape": each.buffer.model_shape, "note": each.buffer.note}
            | {"library_source": _place(each.buffer.library_source)}
            for each in footprint.live
        ],
        "copies": [
            _amount("", each.size)
            | _amount("times_", each.times, "times")
            | {"counted": each.is_counted, "shape": each.shape, "source": _place(each.source), "device": each.device}
            | {"layer": each.layer, "cause": each.cause, "remedy": each.remedy}
            | {"model_shape": each.model_shape, "library_source": _place(each.library_source)}
            for each in footprint.copies
        ],
        "overwritten_arguments": footprint.overwritten_arguments,
        "arguments": [
            {"index": each.index, "shape": each.shape, **_amount("", each.size), "donation": each.donation}
            for each in footprint.arguments
        ],
        "weights": [
            {"name": each.name, **_amount("", each.size), "mutable": each.is_state, "device": each.device}
            | {"layer": each.layer, "derived": each.is_derived}
            for each in footprint.weights
        ],
        "layers": [
            {"layer": each.name}
            | _amount("parameter_", each.parameters)
            | _amount("derived_", each.derived)
            | _amount("live_", each.live)
            for each in footprint.layers
        ],
        "devices": [
            {"device": each.name}
            | _amount("peak_", each.peak)
            | _amount("copied_", each.copied)
            | _amount("weight_", each.weight_size)
            for each in footprint.devices
        ],
        "warnings": None if warnings is None else list(warnings),
        "unknowns": list(footprint.unknowns),
    }


def _amount(prefix: str, amount: Amount, key: str = "") -> dict[str, Any]:
    found: dict[str, Any] = {key or f"{prefix}bytes": amount.number}
    if amount.formula:
        found[f"{prefix}formula"] = amount.formula
    if amount.most is not None:
        found[f"{prefix}most"] = amount.most
    if amount.is_upper_bound:
        found[f"{prefix}is_upper_bound"] = True
    return found


def _place(source: Location | None) -> str | None:
    return None if source is None else str(source)


class Figures(NamedTuple):
    """What is compared of one function: each total, and its parts by source line."""

    totals: dict[str, int | None]
    lines: dict[str, dict[str, int | None]]


def is_saved(data: bytes) -> bool:
    """MLIR never starts with a bracket, but for that of its section of resources."""
    start = data[:256].decode(json.detect_encoding(data), errors="replace").lstrip()
    return start.startswith(("[", "{")) and not start.startswith("{-#")


def read_saved(data: bytes, name: str) -> dict[str, Figures]:
    try:
        return figures_of(json.loads(data))
    except json.JSONDecodeError as error:
        raise InputError(f"this is no JSON: {error.msg}", Location(name, error.lineno, error.colno)) from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"this is not what `dfx memory --json` writes: {error}", Location(name)) from None


def figures_of(objects: Any) -> dict[str, Figures]:
    """By function. Raises ValueError."""
    if not (isinstance(objects, list) and objects):
        raise ValueError("it is no list of functions")
    found = {}
    for each in objects:
        if _field(each, "format", int) > FORMAT:
            raise ValueError(f"it has format {each['format']}, which only a later dfx reads")
        live = [(part, _size(part, "bytes")) for part in _field(each, "live", list)]
        copies = [(part, _copied(part)) for part in _field(each, "copies", list) if _field(part, "counted", bool)]
        totals = {"peak": _size(each, "peak_bytes"), "copied": _size(each, "copied_bytes")}
        found[_field(each, "function", str)] = Figures(totals, {"peak": _by_line(live), "copied": _by_line(copies)})
    return found


def _copied(copy: Any) -> int | None:
    size, times = _size(copy, "bytes"), _size(copy, "times")
    return None if size is None or times is None else size * times


def _field(holder: Any, key: str, kind: Any) -> Any:
    if not (isinstance(holder, dict) and key in holder):
        raise ValueError(f'an object has no "{key}"')
    if not isinstance(holder[key], kind) or (isinstance(holder[key], bool) and kind is not bool):
        raise ValueError(f'"{key}" has the wrong type')
    return holder[key]


def _size(holder: Any, key: str) -> int | None:
    size: int | None = _field(holder, key, int | None)
    if size is not None and not 0 <= size < 1 << 128:
        raise ValueError(f'"{key}" is out of range')
    return size


def _by_line(parts: list[tuple[Any, int | None]]) -> dict[str, int | None]:
    sums: Counter[str] = Counter()
    unknown = []
    for part, size in parts:
        place = _field(part, "source", str | None) or "unknown"
        line = place.rpartition(":")[0] if re.search(r":\d+:\d+$", place) else place
        sums[line] += size or 0
        if size is None:
            unknown.append(line)
    return {**sums, **dict.fromkeys(unknown)}


def change(before: Figures | None, after: Figures) -> dict[str, Any] | None:
    """What has changed from one report to another, in all and by source line, as JSON. None if the function is new."""
    if before is None:
        return None
    found: dict[str, Any] = {f"{name}_bytes": before.totals[name] for name in after.totals}
    for name in after.totals:
        found[f"{name}_by_line"] = _changed_lines(before.lines[name], after.lines[name])
    return found


def _changed_lines(before: Mapping[str, int | None], after: Mapping[str, int | None]) -> list[dict[str, Any]]:
    rows = [
        {"source": line, "before": before.get(line, 0), "after": after.get(line, 0)} for line in {**before, **after}
    ]
    changed = [row for row in rows if row["before"] != row["after"] or row["after"] is None]

    def difference(row: dict[str, Any]) -> float:
        return inf if None in (row["before"], row["after"]) else abs(row["after"] - row["before"])

    return sorted(changed, key=difference, reverse=True)
