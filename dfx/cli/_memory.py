"""`dfx memory`: what a model needs and copies on the device, and which of its lines are to blame."""

from __future__ import annotations

import argparse
import json
import os
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from dfx._errors import DfxError
from dfx._files import read_bytes
from dfx.cli._models import add_memory_arguments, add_model_argument, add_plugin_argument, parse, running_tools
from dfx.cli._progress import progress
from dfx.cli._registry import Registry
from dfx.cli._sizes import parse_size
from dfx.cli._table import format_table, printable

if TYPE_CHECKING:
    from dfx.device import MemoryReport
    from dfx.device._saved import Figures

__all__ = ["configure", "parse", "run"]

_MOST_LINES, _LONGEST_LAYER = 12, 72


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "dfx memory MODEL_OR_IR [options] [IREE-COMPILE FLAGS]"
    add_model_argument(parser, "what iree-compile takes, an .onnx file, or IR of IREE's stream phase")
    parser.add_argument("--json", action="store_true", help="print a list with one object for each public function")
    parser.add_argument("--against", metavar="OTHER", help="show what changed since another model, or saved --json")
    for figure, summary in (("peak", "the peak"), ("total", "the whole process"), ("copied", "what a call copies")):
        summary = f"exit with 1 if {summary} is above SIZE, such as 64MiB, or is unknown"
        parser.add_argument(f"--max-{figure}", type=parse_size, metavar="SIZE", help=summary)
    add_memory_arguments(parser)
    add_plugin_argument(parser)


def run(args: argparse.Namespace) -> int:
    from dfx.device._memory import with_saving
    from dfx.device._models import Named
    from dfx.device._saved import change, figures_of, is_saved, read_saved

    dialects = Registry(args.plugin).dialects

    def analyse(path: str, *, wants_saving: bool = False) -> tuple[MemoryReport, MemoryReport | DfxError | None]:
        settings = args.compiler, args.flags, dict(args.shape), args.donate, progress
        return with_saving(
            Named(path),
            *settings,
            dialects=dialects,
            bound=args.bound,
            budget_peak=args.budget_peak,
            wants_saving=wants_saving,
            wants_least=wants_saving,
        )

    with running_tools(args):
        earlier: dict[str, Figures] | None = None
        if args.against is not None:
            may_be_model = os.path.isfile(args.against) and not args.against.lower().endswith(".json")
            is_model = may_be_model and not is_saved(read_bytes(args.against))
            earlier = (
                figures_of(analyse(args.against)[0].to_json())
                if is_model
                else read_saved(read_bytes(args.against), args.against)
            )
        report, planned = analyse(args.model, wants_saving=not args.json)
    objects = report.to_json()
    if earlier is not None:
        for each, figures in zip(objects, figures_of(objects).values(), strict=True):
            each["against"] = change(earlier.get(each["function"]), figures)
    if args.json:
        print(json.dumps(objects, indent=2))
    else:
        gone = [name for name in earlier or () if name not in {each["function"] for each in objects}]
        print("\n".join(map(printable, _text(report, objects, gone, planned))))
    failures = list(_failures(report, args))
    # A torch export has an asynchronous twin of each function, which fails alike.
    failures = [each for each in failures if "$async" not in each or each.replace("$async", "") not in failures]
    for failure in failures:
        print(f"dfx: error: {printable(failure)}", file=sys.stderr)
    return int(bool(failures))


def _text(
    report: MemoryReport,
    objects: Sequence[dict[str, Any]],
    gone: Sequence[str],
    planned: MemoryReport | DfxError | None,
) -> Iterator[str]:
    from dfx.device._tables import headline, sections, shown

    by_name = {each["function"]: each for each in objects}
    for footprint in shown(report.footprints):
        yield headline(footprint)
        for title, rows in sections(footprint):
            yield from _section(title, rows)
        if "against" in by_name[footprint.function]:
            yield from _changes(by_name[footprint.function])
        yield ""
    yield from (f"{name} is gone." for name in gone)
    yield "An asynchronous driver can need more, as the host may run ahead of the device."
    yield "No code was generated, so the module may yet fail to build."
    if isinstance(planned, DfxError):
        yield f"What `dfx compile` would save is unknown: {planned.message}"
    elif planned:
        yield from _savings(report, planned)
    yield from _budget(planned if planned and not isinstance(planned, DfxError) else report)


def _section(title: str, rows: Sequence[dict[str, str]]) -> Iterator[str]:
    yield f"  {title}:" if rows else f"  {title}"
    yield from (f"    {line}" for line in format_table(rows, _LONGEST_LAYER).splitlines())


def _changes(now: dict[str, Any]) -> Iterator[str]:
    from dfx.device._tables import byte_text

    def text(size: int | None) -> str:
        return "unknown" if size is None else byte_text(size)

    def difference(before: int | None, after: int | None) -> str:
        if before is None or after is None:
            return "unknown"
        return f"+{byte_text(after - before)}" if after > before else byte_text(after - before)

    if (earlier := now["against"]) is None:
        yield "  This function is new."
        return
    for name in ("peak", "copied"):
        before, after, lines = earlier[f"{name}_bytes"], now[f"{name}_bytes"], earlier[f"{name}_by_line"]
        rows = [
            {
                "change": difference(row["before"], row["after"]),
                "before": text(row["before"]),
                "after": text(row["after"]),
            }
            | {"line": row["source"].removeprefix(os.getcwd() + os.sep)}
            for row in lines[:_MOST_LINES]
        ]
        if len(lines) > _MOST_LINES:
            rows.append({"change": "", "before": "", "after": "", "line": f"{len(lines) - _MOST_LINES} more"})
        yield from _section(
            f"Change of {name}, from {text(before)} to {text(after)} ({difference(before, after)})", rows
        )


def _savings(report: MemoryReport, planned: MemoryReport) -> Iterator[str]:
    from dfx.device._tables import shown, size_text, worst_case_text

    for before in shown(report.footprints):
        after, parts = planned[before.function], []
        for name, old, new in (("peak", before.peak, after.peak), ("copied", before.copied, after.copied)):
            parts.append(f"{name} {size_text(new)}{'' if before.warnings else _ratio(old.number, new.number)}")
        old, new = before.process.total, after.process.total
        parts.append(f"total {worst_case_text(new)}{'' if before.warnings else _ratio(old.number, new.number)}")
        if before.warnings:
            parts.append("and no warning")
        yield f"With `dfx compile`, {before.function}: {', '.join(parts)}."
        if destroyed := sorted({each.argument for each in before.warnings or () if each.argument is not None}):
            listed = ",".join(map(str, destroyed))
            copied, them = (f"arguments {listed}", "them") if len(destroyed) > 1 else (f"argument {listed}", "it")
            yield f"dfx compile copies {copied} to preserve {them}. Pass --donate={listed} to update {them} in place."


def _budget(report: MemoryReport) -> Iterator[str]:
    from dfx.device._budget import highest_peak
    from dfx.device._tables import byte_text

    if report.budget is not None:
        yield f"This is the module of `dfx compile --max-peak={_as_flag(report.budget)}`."
    elif report._least_peak is not None and report._least_peak < highest_peak(report):
        flag = f"--max-peak={_as_flag(report._least_peak, rounds_up=True)}"
        yield f"In chunks, the peak can come down to {byte_text(report._least_peak)}: `dfx compile {flag}`."
    elif report._least_peak is not None:
        yield "No chunks were found that lower the peak, so `dfx compile --max-peak` cannot reach less."


def _as_flag(size: int, *, rounds_up: bool = False) -> str:
    for unit, name in ((1 << 20, "MiB"), (1 << 10, "KiB")):
        if size and (size % unit == 0 or (rounds_up and size >= 8 * unit)):
            return f"{-(-size // unit)}{name}"
    return str(size)


def _ratio(old: int | None, new: int | None) -> str:
    if not old or not new:
        return ""
    return " (<0.01x)" if new * 100 < old else f" ({new / old:.2f}x)"


def _failures(report: MemoryReport, args: argparse.Namespace) -> Iterator[str]:
    from dfx.device._budget import TURBINE_ADVICE

    for footprint in report:
        if footprint.function.endswith("_transients_size"):  # IREE's query of a size, which touches no buffer
            continue
        gates = (
            ("has a peak of", footprint.peak, "peak", args.max_peak),
            ("has a total of", footprint.process.total, "total", args.max_total),
            ("copies", footprint.copied, "copied", args.max_copied),
        )
        for verb, amount, flag, limit in gates:
            if limit is None:
                continue
            if amount.most is not None:
                if amount.most > limit:
                    yield f"{footprint.function} {verb} up to {amount.most:,} bytes, and --max-{flag} is {limit:,}"
            elif amount.number is None:
                reason = (
                    f"give its dimensions with --shape, or a --bound ({TURBINE_ADVICE})"
                    if amount.formula
                    else "; ".join(footprint.unknowns) or "it depends on data"
                )
                yield f"--max-{flag} cannot be checked for {footprint.function}, as the figure is unknown: {reason}"
            elif amount.number > limit:
                yield f"{footprint.function} {verb} {amount.number:,} bytes, and --max-{flag} is {limit:,}"
