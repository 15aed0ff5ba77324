"""Builds the page: collects its contents from a program or a model, and embeds them in the viewer."""

from __future__ import annotations

import argparse
import base64
import hashlib
import html
import json
import os
import tempfile
from collections.abc import Sequence
from importlib.resources import files
from string import Template
from typing import Any

from dfx._errors import DfxError, blamed
from dfx._facts import Facts
from dfx._files import STANDARD_STREAM, display_name
from dfx._version import __version__
from dfx.cli._inputs import facts_for, load_facts, warn_of_missing_rows
from dfx.cli._progress import progress
from dfx.cli._registry import Registry
from dfx.cli._report._annotations import Annotations
from dfx.cli._report._index import Entry, Index, shown
from dfx.cli._report._listing import listing
from dfx.cli._report._plans import MemoryPlan, plans_for, reports
from dfx.cli._report._timeline import Placing, charts
from dfx.device._models import Named
from dfx.dialects import stream
from dfx.ir import Op, Program, load
from dfx.ir._tags import host_ops, tagged_text, tags_of
from dfx.toolchain._elision import time_limit

_MOST_OPS_FOR_ALL_PLANS = 3000
"""On larger IR, a plan that the user did not ask for can take many times as long as the rest of the page."""


def contents(args: argparse.Namespace, registry: Registry) -> Entry:
    """IR that the analyses have something to say about is listed as it is. Any other input is compiled as a model.

    The page has a list of `programs`, and a list of `plans`, each of which names the program that its charts lead to.
    """
    for each in args.analysis:
        registry.analysis(each)  # which refuses a wrong name before any work is done
    name = display_name(args.file)
    model: Named | Program = Named(args.file)
    if not name.lower().endswith(".onnx"):
        facts = load_facts(args, registry, warns=False)  # of a model's ops, it is IREE that must know
        annotated = _Annotated(facts, args, registry)
        if annotated.by_default or (annotated.on_request and not _has_tensors(facts.program)):
            warn_of_missing_rows(facts)
            has_timeline = not args.no_timeline and any(map(stream.is_resource, facts.program.values()))
            plans = _plans_of_ir(args, registry, annotated.index) if has_timeline else []
            return _page(args, [annotated], plans, is_model=False)
        if args.file == STANDARD_STREAM or not os.path.isfile(args.file):
            model = facts.program
    programs: list[_Annotated] = []
    plans = []
    for plan, report in reports(args, model, registry.dialects):
        if isinstance(report, DfxError):
            plans.append(_failed(plan, report))
            continue
        program, place = _host_code(report.program, name)
        programs.append(_Annotated(facts_for(program, args, registry), args, registry))
        drawn = charts(report, args, registry.dialects, programs[-1].index, place)
        plans.append(_named(plan) | {"program": len(programs) - 1, "charts": drawn})
    return _page(args, programs, plans, is_model=True)


class _Annotated:
    """A program to list, with all that the analyses say about it."""

    def __init__(self, facts: Facts, args: argparse.Namespace, registry: Registry) -> None:
        defaults = registry.default_annotators()
        asked_for = [registry.analysis(name).annotations for name in (*args.analysis, *registry.elements)]
        counts = {}
        with progress("solving and making the page"):
            self.index = Index(facts.program)
            self._annotations = Annotations(self.index)
            for annotator in dict.fromkeys([*defaults, *asked_for]):
                with blamed(getattr(annotator, "__self__", annotator).__name__):
                    counts[annotator] = self._annotations.add(annotator(facts))
        self.by_default = sum(counts.pop(annotator) for annotator in defaults)
        self.on_request = sum(counts.values())
        """How many annotations it has of either kind."""

    def entry(self) -> Entry:
        index = self.index
        listed = listing(index)  # which may still add values
        return (
            listed | self._annotations.contents() | {"ops": index.ops, "values": index.values, "strings": index.strings}
        )


def _has_tensors(program: Program) -> bool:
    return any(type.text.startswith(("tensor<", "!torch.vtensor<")) for type in program.types())


def _page(args: argparse.Namespace, programs: Sequence[_Annotated], plans: list[Entry], *, is_model: bool) -> Entry:
    settings = [f"--donate={','.join(args.donate)}", *args.flags] if args.donate else args.flags
    return {
        "name": shown(os.path.basename(display_name(args.file))),
        "version": __version__,
        "is_model": is_model,
        "settings": shown(" ".join(settings)),
        "programs": [each.entry() for each in programs],
        "plans": plans,
        "first_plan": plans_for(args)[1].name,
    }


def _named(plan: MemoryPlan) -> Entry:
    return {"name": plan.name, "label": plan.label}


def _failed(plan: MemoryPlan, error: DfxError) -> Entry:
    return _named(plan) | {"charts": [], "failure": shown(error.message)}


def _plans_of_ir(args: argparse.Namespace, registry: Registry, index: Index) -> list[Entry]:
    """If IREE's passes fail on the IR or take too long, the page has the reason in place of the charts."""
    program = index.program
    is_large = len(program.ops()) > _MOST_OPS_FOR_ALL_PLANS
    found = reports(args, tagged_text(program), registry.dialects, time_limit(program), is_large=is_large)
    place = _by_tag(program)
    return [
        _failed(plan, report)
        if isinstance(report, DfxError)
        else _named(plan) | {"program": 0, "charts": charts(report, args, registry.dialects, index, place)}
        for plan, report in found
    ]


def _by_tag(program: Program) -> Placing:
    """For IR that the user gave. Of several ops that became one, the first that makes a buffer says most."""
    ops = host_ops(program)

    def place(op: Op) -> Op | None:
        origins = [ops[tag] for tag in tags_of(op)]
        return min(origins, key=lambda each: not any(map(stream.is_resource, each.results)), default=None)

    return place


def _host_code(scheduled: Program, name: str) -> tuple[Program, Placing]:
    """The program to list for a model: a copy of the scheduled one, in which the device code is not entered."""
    with tempfile.TemporaryDirectory(prefix="dfx-") as folder:
        scheduled.save(path := os.path.join(folder, os.path.basename(name)), bytecode=True)
        copy = load(path, allow_unregistered=True)
    return copy, dict(zip(host_ops(scheduled), copy.ops(), strict=True)).get


_SCRIPTS = ("parts.js", "listing.js", "panel.js", "summary.js", "chart.js", "timeline.js", "main.js")


def render(contents: dict[str, Any]) -> bytes:
    style, script = _asset("page.css"), "\n".join(map(_asset, _SCRIPTS))
    # Only our own script and style may run, nothing may be fetched, and no string may be turned into markup.
    policy = (
        f"default-src 'none'; script-src '{_digest(script)}'; style-src '{_digest(style)}'; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    # HTML looks for nothing but `<` inside a script element.
    data = json.dumps(contents, separators=(",", ":")).replace("<", "\\u003c")
    parts = {"title": html.escape(contents["name"]), "policy": policy, "style": style, "script": script, "data": data}
    return Template(_asset("page.html")).substitute(parts).encode()


def _asset(name: str) -> str:
    return files("dfx.cli._report").joinpath(name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}"
