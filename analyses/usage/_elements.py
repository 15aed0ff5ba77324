"""The usage analysis as elements at storage groups.

Whether a transfer passes bits is not monotone, so there are two stages. The first leaves out the transfers, and decides
which of them the second may use.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from analyses.usage._annotations import usage_annotations
from analyses.usage._bits import EVERY_BIT, EXTERNAL, POSSIBLE, Lifetime, Usage, UsageLattice, is_resource
from analyses.usage._edges import UsageEdge, UsageEdges
from analyses.usage._groups import Group
from analyses.usage._summary import UsageSummary, overview_of, summary_of, why_copy
from analyses.usage._why import UsageChains, explain_usage
from dfx import Annotation, Facts, ProgramElement
from dfx.ir import Op, Program, Value
from dfx.solver import Explanation
from dfx.toolchain import require_stream_phase


class _GroupUsage(ProgramElement[int]):
    lattice = UsageLattice()
    position: Group

    @classmethod
    def locate(cls, facts: Facts, key: Any) -> Group:
        edges = facts.shared(UsageEdges)
        return edges.representative(key if key.__class__ is Group else edges.storage.group_of(key))

    def initialize(self) -> None:
        group = self.position
        if group.declared:
            self.know(POSSIBLE[group.declared])
        self.join(group._seed | EXTERNAL if group.declared is Lifetime.EXTERNAL else group._seed)
        for edge in self._edges_in(self.shared(UsageEdges)):
            self.inherit(type(self), edge.source, None if edge.mask == EVERY_BIT else edge.mask.__and__)

    def _edges_in(self, edges: UsageEdges) -> Iterable[UsageEdge]:
        return edges.copies.get(self.position, ())


class _LocalUsage(_GroupUsage):
    """Usage before anything has crossed a transfer."""

    @property
    def answer(self) -> int:
        return self.assumed


class _BitNames(list[str]):
    separator = "|"


class ResourceUsage(_GroupUsage):
    """The Usage of a resource, which is that of its storage group."""

    name = "usage"
    _favor_transients = False

    @property
    def answer(self) -> Usage:
        return Usage(self.assumed)

    @property
    def known_usage(self) -> Usage:
        """Every use that the declared lifetime leaves possible."""
        return Usage(self.known)

    @cached_property
    def lifetime(self) -> Lifetime | None:
        """The lifetime that `refine_usage` writes; None if a budget ran out first."""
        group = self.position
        return group.declared or (None if self.cut_short else group._decide(self.assumed)[0])

    def _edges_in(self, edges: UsageEdges) -> Iterable[UsageEdge]:
        copies = edges.copies.get(self.position, ())
        if self.position not in edges.transfers:
            return copies
        return (*copies, *self._open_transfers(edges, self.position, lambda group: self.final(_LocalUsage, group)))

    @classmethod
    def _open_transfers(cls, edges: UsageEdges, group: Group, local: Callable[[Group], int]) -> Iterator[UsageEdge]:
        return edges.open_transfers(group, local, favor_transients=cls._favor_transients)

    @classmethod
    def positions(cls, facts: Facts) -> Iterable[Value]:
        return filter(is_resource, facts.program.values())

    @classmethod
    def describe(cls, facts: Facts, key: Any) -> dict[str, Any]:
        state = facts.state(cls, key)
        return {"lifetime": state.lifetime, "usage": _BitNames(state.answer.labels)}

    @classmethod
    def explain(cls, facts: Facts, key: Any, part: Any = None) -> Explanation:
        """`part` is one Usage bit; by default, the bit that decided the lifetime."""
        return explain_usage(facts, cls, key, part)

    @classmethod
    def precondition(cls, program: Program) -> None:
        require_stream_phase(program)

    @classmethod
    def overview(cls, facts: Facts) -> Mapping[str, Any]:
        return overview_of(summary_of(facts, cls, ResourceUsage), facts.program)

    @classmethod
    def annotations(cls, facts: Facts) -> Iterator[Annotation]:
        """A program with no resource gets none."""
        if any(map(is_resource, facts.program.values())):
            yield from usage_annotations(facts, cls, summarize(facts, cls))

    @classmethod
    def explain_op(cls, facts: Facts, op: Op) -> Explanation | None:
        return why_copy(facts, op, cls, ResourceUsage)

    @classmethod
    def causes(cls, facts: Facts) -> UsageChains:
        """What `why` says, for whoever wants it of every value."""
        return facts.shared(cls._find_causes)

    @classmethod
    def _find_causes(cls, facts: Facts) -> UsageChains:
        edges = facts.shared(UsageEdges)

        def into(group: Group) -> Iterable[UsageEdge]:
            transfers = cls._open_transfers(edges, group, lambda group: facts[_LocalUsage, group])
            return (*edges.copies.get(group, ()), *transfers)

        return UsageChains(facts, cls, into)


class ResourceUsageFavoringTransients(ResourceUsage):
    """Like ResourceUsage, but being external never crosses a transfer: more copies, and more transient buffers."""

    name = "usage_favoring_transients"
    _favor_transients = True


def summarize(facts: Facts, kind: type[ResourceUsage] = ResourceUsage) -> UsageSummary:
    """What the program will allocate and copy if it is refined by `kind`. An op in a loop counts once."""
    kind.precondition(facts.program)
    return summary_of(facts, kind, ResourceUsage)
