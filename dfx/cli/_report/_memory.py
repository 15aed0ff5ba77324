"""What the page says of memrefs and pointers: where they point, what ops do to them, and what hoisting would do."""

from __future__ import annotations

from typing import Any

import rewrites
from analyses.alias import PointsTo, Target, is_pointer
from analyses.effects import Access, AccessKind, Effects
from analyses.escape import Escape
from dfx._facts import Facts
from dfx.cli._report._index import Entry, Index
from dfx.ir import Op, Value
from dfx.solver import ANYTHING


def memory_facts(facts: Facts, index: Index) -> dict[str, Any]:
    for value in filter(is_pointer, facts.program.values()):
        index.entry(value).update(_describe_pointer(facts, value, index))
    ops = Effects.positions(facts)
    facts.states(Effects, ops)
    for op in ops:
        effects = facts[Effects, op]
        accesses = [_describe_access(access, index) for kind in AccessKind for access in effects.of_kind(kind)]
        index.ops[op.index].update(accesses=accesses, hazards=sorted(effects.hazards))
    remarks = [
        {"op": remark.op.index, "kind": "hoisted" if remark.applied else "stays", "rewrite": rewrite.name}
        | {"message": index.string(remark.message), "cause": remark.cause and remark.cause.index}
        for rewrite in (rewrites.hoist_loop_allocations, rewrites.hoist_enzyme_regions)
        for remark in rewrite.plan(facts).remarks
    ]
    return {"remarks": sorted(remarks, key=lambda remark: remark["op"])}


def _describe_pointer(facts: Facts, value: Value, index: Index) -> Entry:
    found, span = facts[PointsTo, value], facts[Escape, value]
    targets = [] if found is ANYTHING else [target for part in PointsTo.lattice.parts(found) for target in part]
    kinds = {target.base.kind for target in targets}
    left_by = span.leaves(value.block.parent)
    escape = "is captured" if span.captured_by else "is returned" if span.returned_as else "leaves its region"
    return {
        "kind": "mixed" if len(kinds) > 1 else next(iter(kinds), "unknown"),
        "targets": None if found is ANYTHING else [_describe_target(target, index) for target in targets],
        "escape": left_by and [index.string(escape), left_by.index],
    }


def _describe_target(target: Target, index: Index) -> Entry:
    window = index.string(target.window or "anywhere")
    return {"kind": target.base.kind, "on": _subject(target.base.site, index), "window": window}


def _describe_access(access: Access, index: Index) -> Entry:
    return {"kind": access.kind, "on": _subject(access.on, index)}


def _subject(subject: object, index: Index) -> Entry:
    if isinstance(subject, Value):
        return {"value": index.number(subject)}
    if isinstance(subject, Op):
        return {"op": subject.index, "text": index.string(f"@{subject.symbol}")}
    return {"text": index.string(subject)}
