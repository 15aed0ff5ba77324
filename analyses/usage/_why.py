"""Why a resource has a bit: a shortest chain of flows and copies, from the value to the op that set it.

One search for each bit, outward from the ops that set it, gives every resource its next hop. So the chains of a whole
program take linear time and space, however long they are.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from analyses.usage._bits import CONSTANT, EXTERNAL, GLOBAL, STAGING, Lifetime, Usage
from analyses.usage._edges import UsageEdge
from analyses.usage._groups import Group, StorageGroups
from dfx import Facts, InputError
from dfx.dialects import FlowKind, Node, Role, Slot, stream
from dfx.explorer import BoundaryKind
from dfx.ir import Op
from dfx.solver import Explanation, Step

_DECIDING = {
    Lifetime.EXTERNAL: EXTERNAL,
    Lifetime.STAGING: STAGING,
    Lifetime.CONSTANT: CONSTANT,
    Lifetime.VARIABLE: GLOBAL,
}
_VERBS = {
    stream.Export.name: "is exported",
    stream.Import.name: "is imported",
    Role.LOAD: "is loaded from a global",
    Role.STORE: "is stored to a global",
}
_OUT_OF_BUDGET = "the budget ran out before it was solved"


class Hop(NamedTuple):
    """One link of a chain, which reads `source verb target` at `op`. The last link has no target."""

    source: Node
    verb: str
    target: Node | None
    op: Op
    onward: Node | None
    """The one of the two that the chain goes on from."""


class UsageChains:
    """The chains of a whole program, hop by hop. Get it with `ResourceUsage.causes(facts)`."""

    def __init__(self, facts: Facts, kind: Any, into: Callable[[Group], Iterable[UsageEdge]]) -> None:
        self._facts, self._kind = facts, kind
        self._storage = storage = facts.shared(StorageGroups)
        self._hops: dict[Usage, dict[Node, Hop]] = {}
        self._given_by: dict[Node, list[UsageEdge]] = {}
        for group in storage.groups:
            for edge in into(group):
                passed = edge.mask & facts.state(kind, edge.source).assumed
                self._given_by.setdefault(edge.source, []).append(edge._replace(mask=passed))
        for source, target, flow, op, _ in storage._links:
            verb = "has the type of" if flow is FlowKind.VIEW and op.name != stream.Subview.name else flow.value
            self._given_by.setdefault(target, []).append(UsageEdge(source, target, op, verb, False))
            self._given_by.setdefault(source, []).append(UsageEdge(target, source, op, verb, True))

    def decision(self, node: Node) -> tuple[str, Usage]:
        """Why `node` has its lifetime, and the bit whose chain shows it, if there is one."""
        state, group = self._facts.state(self._kind, node), self._storage.group_of(node)
        if state.cut_short:
            return _OUT_OF_BUDGET, Usage(0)
        deciding = _DECIDING.get(group.declared, 0) if group.declared else group._decide(state.assumed)[1]
        if bit := next(iter(Usage(deciding & state.assumed)), None):
            return f"decided by the bit {bit.labels[0]}", bit
        reason = "its type says so" if group.declared else "no bit asks for more"
        if group.written and state.assumed & CONSTANT:
            return f"{reason}; it is written in place, so it cannot be constant", Usage.MUTATED
        return reason, Usage(0)

    def hop(self, node: Node, bit: Usage) -> Hop | None:
        """The first link of the chain by which `node` gets `bit`; None if nothing leads there."""
        if bit not in self._hops:
            self._hops[bit] = self._search(bit)
        return self._hops[bit].get(node)

    def _search(self, bit: Usage) -> dict[Node, Hop]:
        hops: dict[Node, Hop] = {}
        queue: deque[Node] = deque()
        mask = int(bit)

        def start(ends: Iterable[tuple[Node, str, Op]]) -> None:
            for node, verb, op in ends:
                if node not in hops:
                    hops[node] = Hop(node, verb, None, op, None)
                    queue.append(node)

        def spread(node: Node) -> None:
            for target, source, op, verb, forward, passed in self._given_by.get(node, ()):
                if passed & mask and target not in hops:
                    first, second = (source, target) if forward else (target, source)
                    hops[target] = Hop(first, verb, second, op, source)
                    queue.append(target)

        seeds, gets = self._storage._seeds, f"gets {bit.labels[0]}"
        role = self._facts.explorer.role
        start((node, _VERBS.get(role(op) or op.name, gets), op) for node, bits, op in seeds if bits & mask)
        if bit is Usage.EXTERNAL:
            start((node, f"is shared with {_outside(kind)}", op) for node, kind, op in seeds.boundaries())
            # A cast to `external` is there for the export right behind it, so exports get a start of one hop.
            for _ in range(len(queue)):
                spread(queue.popleft())
            members = (node for group in self._storage.groups for node in group.members)
            declared = (node for node in members if seeds.declared(node) is Lifetime.EXTERNAL)
            start((node, "is declared external", _definer(node)) for node in declared)
        while queue:
            spread(queue.popleft())
        return hops


def explain_usage(facts: Facts, kind: Any, key: Any, part: Any) -> Explanation:
    state, causes = facts.state(kind, key), kind.causes(facts)
    node = key.members[0] if isinstance(key, Group) else key
    if state.cut_short:
        return Explanation(f"{node} has no known usage", (Step(_OUT_OF_BUDGET, None, node),))
    if part is None:
        reason, bit = causes.decision(node)
        headline = f"{node} is {state.lifetime}: {reason}"
    else:
        asked = _named_bit(part)
        bit = asked & state.answer
        headline = f"{node} {'has' if bit else 'does not have'} the bit {asked.labels[0]}"
    steps = tuple(_chain(causes, node, bit)) if bit else ()
    return Explanation(
        f"{headline} (usage: {state.answer})", steps or (Step(f"{node} is defined", _definer(node), node),)
    )


def _chain(causes: UsageChains, node: Node | None, bit: Usage) -> Iterator[Step]:
    while node and (hop := causes.hop(node, bit)):
        if hop.target is None:
            yield Step(f"{node} {hop.verb}", hop.op, node)
        else:
            yield Step(f"{_named(hop.source, hop.op)} {hop.verb} {_named(hop.target, hop.op)}", hop.op, node)
        node = hop.onward


def _named_bit(part: object) -> Usage:
    if not isinstance(part, int) or part not in list(Usage):
        raise InputError(f"{part} is not one usage bit")
    return Usage(part)


def _outside(boundary: BoundaryKind) -> str:
    return "code out of sight" if boundary is BoundaryKind.UNKNOWN_OP else boundary.value


def _definer(node: Node) -> Op:
    return node.op if isinstance(node, Slot) else node.home


def _named(node: Node, seen_from: Op) -> str:
    if isinstance(node, Slot) or node.function is None or node.function is seen_from.function:
        return str(node)
    return f"{node} of @{node.function.symbol}"
