"""What the page says of stream resources: the summary, the storage groups, and each resource's next hops."""

from __future__ import annotations

from typing import Any

from analyses.sizes import size_of
from analyses.usage import Group, Hop, ResourceUsage, StorageGroups, Usage, summarize
from dfx._facts import Facts
from dfx.cli._report._index import Entry, Index
from dfx.ir import Value

_LARGEST = 50


def usage_facts(facts: Facts, index: Index) -> dict[str, Any]:
    summary = summarize(facts)
    groups = [
        _describe_group(facts, group, number, index) for number, group in enumerate(facts.shared(StorageGroups).groups)
    ]
    for buffer in summary.buffers:
        if buffer.size is not None:
            index.entry(buffer.value)["size"] = _size(buffer.size)
    return {
        "groups": groups,
        "totals": [
            {"kind": lifetime or "unsolved", "buffers": buffers, "size": _size(size), "dynamic": dynamic}
            for lifetime, buffers, size, dynamic in summary.totals
        ],
        "largest": [index.number(buffer.value) for buffer in summary.buffers[:_LARGEST]],
        "copies": [
            {"op": copy.op.index, "source": index.number(copy.source), "target": index.number(copy.target)}
            | {"size": _size(copy.size), "cause": index.string(copy.cause)}
            for copy in summary.copies
        ],
    }


def _describe_group(facts: Facts, group: Group, number: int, index: Index) -> Entry:
    state, causes = facts.state(ResourceUsage, group), ResourceUsage.causes(facts)
    reason, deciding = causes.decision(group.members[0])
    explained = [] if state.cut_short else [(bit.labels[0], bit) for bit in Usage(state.answer | deciding)]
    for node in group.members:
        entry = index.entry(node)
        entry.update(kind=state.lifetime or "unsolved", group=number)
        entry["hops"] = {name: _describe_hop(hop, index) for name, bit in explained if (hop := causes.hop(node, bit))}
        if isinstance(node, Value) and (size := size_of(facts, node).number) is not None:
            entry["size"] = _size(size)
    return {"bits": state.answer.labels, "deciding": next(iter(deciding.labels), None), "reason": index.string(reason)}


def _describe_hop(hop: Hop, index: Index) -> list[int | None]:
    target, onward = (None if node is None else index.number(node) for node in (hop.target, hop.onward))
    return [index.number(hop.source), index.string(hop.verb), target, hop.op.index, onward]


def _size(size: int | None) -> str | None:
    """As digits, because JavaScript's numbers would round the largest."""
    return None if size is None else str(size)
