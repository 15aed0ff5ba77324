"""The remarks of the two hoisting rewrites, as annotations for the page of `dfx report`."""

from __future__ import annotations

from collections.abc import Iterator

from dfx import Annotation, Facts, Mark
from dfx.ir import Op
from rewrites._enzyme.hoist_enzyme_regions import hoist_enzyme_regions
from rewrites._enzyme.hoist_loop_allocations import hoist_loop_allocations

_HOISTED = Mark("↑", "hoisted", "An op that hoisting would move", "green")
_STAYS = Mark("■", "stays", "An op that hoisting would leave, with a reason", "yellow")


def hoisting_annotations(facts: Facts) -> Iterator[Annotation]:
    """Each rewrite is planned once, with its default options, on the program as it is. Neither is applied."""
    rewrites = hoist_loop_allocations, hoist_enzyme_regions
    remarks = [(remark, rewrite.name) for rewrite in rewrites for remark in rewrite.plan(facts).remarks]
    rows: list[list[object]] = []
    decided: dict[Op, list[list[object]]] = {}
    for (op, is_applied, message, cause), name in sorted(remarks, key=lambda each: each[0].op.index):
        mark = _HOISTED if is_applied else _STAYS
        reason = [f" {message}: ", cause] if cause and cause is not op else [f" {message}."]
        lines = [[mark, f" by --{name}"], [f"This {op.name}", *reason]]
        yield Annotation(subject=op, title="Hoisting", lines=lines, mark=mark)
        rows.append([mark, [op, *reason]])
        if cause and cause is not op:
            decided.setdefault(cause, []).append([mark, " ", op, f" {message}."])
    for cause, lines in decided.items():
        yield Annotation(subject=cause, title="Hoisting that it decides", lines=lines)
    if rows:
        moved = sum(remark.applied for remark, _ in remarks)
        title = f"Hoisting: {moved} to move, {len(rows) - moved} to stay"
        yield Annotation(title=title, columns=["Decision", "Remark"], lines=rows)
