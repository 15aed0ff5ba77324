"""What the page of `dfx report` shows of usage: each resource's lifetime and chains, and the program's summary."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from analyses.sizes import size_of
from analyses.usage._bits import Lifetime, Usage
from analyses.usage._groups import Group, StorageGroups
from analyses.usage._summary import UNKNOWN, Total, UsageSummary
from analyses.usage._why import Hop, UsageChains
from dfx import Annotation, ByteSize, Chain, Facts, Mark
from dfx.dialects import Node
from dfx.ir import Value

_MARKS = {
    Lifetime.EXTERNAL: Mark("E", "external", "Shared with code outside the module", "orange"),
    Lifetime.STAGING: Mark("S", "staging", "Read or written by the host", "pink"),
    Lifetime.TRANSIENT: Mark("T", "transient", "Scratch memory within one call", "blue"),
    Lifetime.VARIABLE: Mark("V", "variable", "Kept in a global that changes", "yellow"),
    Lifetime.CONSTANT: Mark("C", "constant", "Never written once it is made", "green"),
    None: Mark("?", "unsolved", "No lifetime was found", "grey"),
}
_COPY = Mark("▲", "copy", "An op that will copy bytes", "grey")
_BITS = "Usage bits"
_LARGEST = 50


def usage_annotations(facts: Facts, kind: Any, summary: UsageSummary) -> Iterator[Annotation]:
    """`kind` is the usage element that decides the lifetimes."""
    is_known = not any(copy.cause.startswith(UNKNOWN) for copy in summary.copies)
    remain = "will remain" if is_known else "may remain"
    yield from _tables(summary, f"Copies that {remain}")
    chains = _Chains(kind.causes(facts))
    sizes = {buffer.value: buffer.size for buffer in summary.buffers if buffer.size is not None}
    for group in facts.shared(StorageGroups).groups:
        yield from _of_group(facts, group, facts.state(kind, group), chains, sizes)
    for copy in summary.copies:
        line = [copy.source, " → ", copy.target, ", ", ByteSize(copy.size), f": {copy.cause}."]
        yield Annotation(subject=copy.op, title=f"Copy that {remain}", lines=[line], mark=_COPY)


def _tables(summary: UsageSummary, title_of_copies: str) -> Iterator[Annotation]:
    totals = [[_MARKS[each.lifetime], each.buffers, _total_size(each)] for each in summary.totals]
    yield Annotation(title="Buffers by lifetime", columns=["Lifetime", "Buffers", "Static size"], lines=totals)
    largest = [
        [each.value, ByteSize(each.size), each.op.source or each.op.name.removeprefix("stream.")]
        for each in summary.buffers[:_LARGEST]
    ]
    yield Annotation(title="Largest buffers", columns=["Value", "Size", "From"], lines=largest)
    copies = [
        [[each.source, " → ", each.target], ByteSize(each.size), [f"{each.cause} ", each.op.source or ""]]
        for each in summary.copies
    ]
    yield Annotation(title=title_of_copies, columns=["Copy", "Size", "Cause"], lines=copies)


def _total_size(total: Total) -> object:
    if total.dynamic == total.buffers:
        return ByteSize(None)
    size = ByteSize(total.static_bytes)
    return [size, f" + {total.dynamic} dynamic"] if total.dynamic else size


def _of_group(facts: Facts, group: Group, state: Any, chains: _Chains, sizes: dict[Node, int]) -> Iterator[Annotation]:
    mark = _MARKS[state.lifetime]
    reason, deciding = chains.causes.decision(group.members[0])
    why = ((f"{reason[0].upper()}{reason[1:]}.",),)
    label = deciding.labels[0] if deciding & state.answer else ""
    others = [] if state.cut_short else [(bit.labels[0], bit) for bit in state.answer if bit is not deciding]
    members = (group.members,) if len(group.members) > 1 else (("No other value must share its lifetime.",),)
    for node in group.members:
        chain = chains.of(node, deciding) if deciding else None
        title = f"Why {mark.word}"
        yield Annotation(subject=node, title=title, lines=why, mark=mark, chain=chain, choice=(_BITS, label))
        for name, bit in others:
            yield Annotation(subject=node, title=f"Why {name}", chain=chains.of(node, bit), choice=(_BITS, name))
        size = size_of(facts, node).number if isinstance(node, Value) else None
        yield Annotation(subject=node, title="Size", lines=[[ByteSize(sizes.get(node, size))]])
        yield Annotation(subject=node, title=f"Storage group of {len(group.members):,}", lines=members)


class _Chains:
    """Each hop becomes one Chain, which all the chains through it share. So the page is linear in the program."""

    def __init__(self, causes: UsageChains) -> None:
        self.causes = causes
        self._made: dict[tuple[Node | None, Usage], Chain] = {}

    def of(self, start: Node, bit: Usage) -> Chain | None:
        new: list[tuple[Node, Hop]] = []
        node: Node | None = start
        while node and (node, bit) not in self._made and (hop := self.causes.hop(node, bit)):
            new.append((node, hop))
            node = hop.onward
        chain = self._made.get((node, bit))
        for node, hop in reversed(new):
            pieces = [hop.source, f" {hop.verb} ", hop.target] if hop.target else [hop.source, f" {hop.verb}"]
            chain = self._made[node, bit] = Chain(pieces, hop.op, chain)
        return chain
