"""How bits pass between groups: along copies always, and along transfers where IREE's conditions allow."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from analyses.usage._bits import EVERY_BIT, EXTERNAL, POSSIBLE, STAGING, Lifetime, UsageLattice
from analyses.usage._groups import Group, StorageGroups
from analyses.usage._rules import Copies
from dfx import Facts
from dfx.dialects import Node, stream
from dfx.ir import Op

_LATTICE = UsageLattice()


class UsageEdge(NamedTuple):
    """`target` gets the bits of `source` that are in `mask`."""

    target: Node
    source: Node
    op: Op
    verb: str
    forward: bool
    """Whether the source is the op's operand, and so the subject of `verb`."""
    mask: int = EVERY_BIT


class UsageEdges:
    """By the group that takes the bits."""

    def __init__(self, facts: Facts) -> None:
        self.copies: dict[Group, list[UsageEdge]] = {}
        self.transfers: dict[Group, list[UsageEdge]] = {}
        self._first_alike: dict[tuple[int, Lifetime | None, bool], Group] = {}
        self.storage = storage = facts.shared(StorageGroups)
        for name, rule in storage._seeds.rules.items():
            if rule.copies and rule.copies is not Copies.SLICE:  # a slice has its source's type, so they are one group
                table = self.transfers if rule.copies is Copies.TRANSFER else self.copies
                for op in facts.explorer.ops(name):
                    fresh = rule.copies is Copies.CLONE and storage._seeds.is_written_clone(op.result)
                    self._add(table, op.operand(0), op.result, op, rule.copies.value, forward=not fresh)
        for cut in storage.cuts:
            if Lifetime.STAGING not in (storage.group_of(end).declared for end in (cut.source, cut.target)):
                self._add(self.copies, cut.source, cut.target, cut.op, cut.kind.value, forward=True)

    def representative(self, group: Group) -> Group:
        """Groups with equal seeds and no incoming edges share one element, which is that of the first."""
        if group._copies_state or group in self.copies or group in self.transfers:
            return group
        return self._first_alike.setdefault((group._seed, group.declared, group.written), group)

    def _add(
        self, table: dict[Group, list[UsageEdge]], source: Node, result: Node, op: Op, verb: str, *, forward: bool
    ) -> None:
        group_of = self.storage._group_of
        table.setdefault(group_of[source], []).append(UsageEdge(source, result, op, verb, False))
        if forward:
            table.setdefault(group_of[result], []).append(UsageEdge(result, source, op, verb, True))

    def open_transfers(
        self, group: Group, local: Callable[[Group], int], *, favor_transients: bool
    ) -> Iterator[UsageEdge]:
        """The transfers that pass bits to `group`, decided from each side's `local` usage, before any transfer."""
        for edge in self.transfers.get(group, ()):
            own, other = local(group), local(self.storage._group_of[edge.source])
            if bool(own & STAGING) != bool(other & STAGING):
                continue
            mask = EVERY_BIT if own & STAGING else EVERY_BIT & ~STAGING
            if favor_transients or _changes_device(edge.op):
                if other & EXTERNAL and not own & EXTERNAL:
                    continue
                mask &= ~EXTERNAL  # the source may yet become external through another transfer
            if _LATTICE.is_valid((own | other) & POSSIBLE[group.declared]):
                yield edge._replace(mask=mask)


def _changes_device(transfer: Op) -> bool:
    source, target = stream.Transfer(transfer).affinities
    return bool(source != target)
