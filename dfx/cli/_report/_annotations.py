"""What analyses declare for the page, and what rewrites would do, as its contents."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from dfx._elements import ProgramElement
from dfx._errors import blamed
from dfx._facts import Facts
from dfx._rewrite import Rewrite
from dfx.cli._report._index import Entry, Index, shown
from dfx.ir import Op, Value


def annotate(facts: Facts, index: Index, kind: type[ProgramElement[Any]]) -> int:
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


def remarks_of(facts: Facts, index: Index, rewrites: Iterable[Rewrite]) -> list[Entry]:
    remarks = [
        {"op": remark.op.index, "kind": "hoisted" if remark.applied else "stays", "rewrite": rewrite.name}
        | {"message": index.string(remark.message), "cause": remark.cause and remark.cause.index}
        for rewrite in rewrites
        for remark in rewrite.plan(facts).remarks
    ]
    return sorted(remarks, key=lambda remark: remark["op"])
