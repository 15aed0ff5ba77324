"""Builds the page: collects its contents from a program or a model, and embeds them in the viewer."""

from __future__ import annotations

import argparse
import base64
import hashlib
import html
import json
import os
from collections.abc import Iterable, Sequence
from importlib.resources import files
from string import Template
from typing import Any

import rewrites
from analyses.usage import is_resource
from dfx._elements import ProgramElement
from dfx._errors import DfxError, blamed
from dfx._facts import Facts
from dfx._files import STANDARD_STREAM, display_name
from dfx._rewrite import Rewrite
from dfx._version import __version__
from dfx.cli._inputs import facts_for, load_facts
from dfx.cli._progress import progress
from dfx.cli._registry import ANNOTATING, Registry
from dfx.cli._report._index import Entry, Index, shown
from dfx.cli._report._listing import listing
from dfx.cli._report._timeline import Drawn, by_source, host_code, timelines, with_numbers
from dfx.cli._report._usage import usage_facts
from dfx.device._memory import with_saving
from dfx.device._models import Named
from dfx.ir import Op, Program, Value
from dfx.pipeline import FlagError
from dfx.toolchain._elision import time_limit

_Kinds = Sequence[type[ProgramElement[Any]]]


def contents(args: argparse.Namespace, registry: Registry, analyses: _Kinds) -> dict[str, Any]:
    """IR with stream resources or annotated memory is listed as it is. Any other input is compiled as a model."""
    name = display_name(args.file)
    model: Named | Program = Named(args.file)
    if not name.lower().endswith(".onnx"):
        facts = load_facts(args, registry)
        index, page = _of_ir(facts, analyses, registry)
        if page["usage"] and not args.no_timeline:
            page |= _timeline_of_ir(args, facts.program, index)
        if page["usage"] or page["is_annotated"] or (page["has_sections"] and not _has_tensors(facts.program)):
            return _completed(name, index, page)
        model = facts.program if args.file == STANDARD_STREAM or not os.path.isfile(args.file) else model
    scheduled, drawn = _memory(args, model)
    program, place = host_code(scheduled, name)
    index, page = _of_ir(facts_for(program, args, registry), analyses, registry)
    return _completed(
        name, index, page | {"timelines": timelines(drawn, index, place, is_model=True), "is_model": True}
    )


def _has_tensors(program: Program) -> bool:
    return any(type.text.startswith(("tensor<", "!torch.vtensor<")) for type in program.types())


def _of_ir(facts: Facts, analyses: _Kinds, registry: Registry) -> tuple[Index, dict[str, Any]]:
    with progress("solving and making the page"):
        program, index = facts.program, Index(facts.program)
        usage = usage_facts(facts, index) if any(map(is_resource, program.values())) else None
        counts = {kind: _annotate(facts, index, kind) for kind in analyses}
        is_annotated = any(counts[registry.analysis(name)] for name in ANNOTATING)
        hoisting = (rewrites.hoist_loop_allocations, rewrites.hoist_enzyme_regions) if is_annotated else ()
        page = {"usage": usage, "is_annotated": is_annotated, "has_sections": any(counts.values())}
        return index, page | {"remarks": _remarks(facts, index, hoisting)}


def _completed(name: str, index: Index, page: dict[str, Any]) -> dict[str, Any]:
    page |= listing(index)  # which may still add values
    tables = {"ops": index.ops, "values": index.values, "marks": index.marks, "strings": index.strings}
    return {"name": shown(os.path.basename(name)), "version": __version__, **page, **tables}


def _timeline_of_ir(args: argparse.Namespace, program: Program, index: Index) -> dict[str, Any]:
    """If IREE's passes fail on the IR or take too long, the page has the reason in place of the timeline."""
    try:
        _, drawn = _memory(args, _without_weights(program), time_limit(program))
    except FlagError:
        raise
    except DfxError as error:
        if args.shape or args.donate:  # the user asked for a timeline, and may have made the mistake
            raise
        return {"no_timeline": shown(error.message)}
    return {"timelines": timelines(drawn, index, by_source(program), is_model=False)}


def _without_weights(program: Program) -> bytes:
    """Text in which each op keeps its `loc(...)`, or else says where it stands in the user's text."""
    from dfx.ir._document.writing import elided_text

    return elided_text(program._document.intact_module(), locations=True)


def _memory(args: argparse.Namespace, model: Any, cpu_seconds: int | None = None) -> tuple[Program, list[Drawn]]:
    shapes = dict(args.shape)
    report, _ = with_saving(model, args.compiler, args.flags, shapes, args.donate, progress, cpu_seconds=cpu_seconds)
    return report.program, with_numbers(report)


def _annotate(facts: Facts, index: Index, kind: type[ProgramElement[Any]]) -> int:
    """Add an analysis's annotations to the entries of their subjects, and count them."""
    count = 0
    with blamed(kind.__name__):
        for annotation in kind.annotations(facts):
            subject, count = annotation.subject, count + 1
            if not isinstance(subject, Op | Value):
                raise TypeError(f"the subject of an Annotation is a value or an op, and not {subject!r}")
            entry = index.ops[subject.index] if isinstance(subject, Op) else index.entry(subject)
            lines = [_line(pieces, index) for pieces in annotation.lines]
            entry.setdefault("sections", []).append([index.string(annotation.title), *lines])
            if annotation.mark and "kind" not in entry:
                sign, entry["kind"], meaning = map(shown, annotation.mark)
                index.marks.setdefault(entry["kind"], {"sign": sign, "meaning": meaning})
    return count


def _line(pieces: Sequence[object], index: Index) -> list[int | Entry]:
    return [_piece(piece, index) for piece in ([pieces] if isinstance(pieces, str) else pieces)]


def _piece(piece: object, index: Index) -> int | Entry:
    if isinstance(piece, Value):
        return {"value": index.number(piece)}
    return {"op": piece.index} if isinstance(piece, Op) else index.string(piece)


def _remarks(facts: Facts, index: Index, rewrites: Iterable[Rewrite]) -> list[Entry]:
    remarks = [
        {"op": remark.op.index, "kind": "hoisted" if remark.applied else "stays", "rewrite": rewrite.name}
        | {"message": index.string(remark.message), "cause": remark.cause and remark.cause.index}
        for rewrite in rewrites
        for remark in rewrite.plan(facts).remarks
    ]
    return sorted(remarks, key=lambda remark: remark["op"])


_SCRIPTS = ("parts.js", "listing.js", "panel.js", "summary.js", "timeline.js", "main.js")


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
