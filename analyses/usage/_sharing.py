"""Whether a clone can share its source's storage, judged as IREE's `iree-stream-elide-async-copies` judges it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property

from analyses.usage._bits import Lifetime, is_resource
from dfx.explorer import Explorer, Flow, FlowKind, Node
from dfx.ir import Op, Value

_ONE_REGION_RUNS = ("scf.if", "scf.index_switch")


class Sharing:
    """For the program as refinement leaves it.

    `same` maps the result of each cast that goes away to its source; `moved` maps each op that IREE makes read from
    further back to its new source.
    """

    def __init__(self, explorer: Explorer, same: Mapping[Value, Value], moved: Mapping[Op, Value]) -> None:
        self._explorer, self._same, self._moved = explorer, same, moved
        self._last_users: dict[Value, set[Op]] = {}

    def obstacle(self, clone: Op, source: Value, lifetime: Lifetime) -> str | None:
        """Why a clone between equal lifetimes must stay, or None if IREE will remove it."""
        mutated = self._mutated_constants if lifetime is Lifetime.CONSTANT else self._mutated
        if lifetime is not Lifetime.CONSTANT and source in self._by_reference:
            return "its source is an argument that whoever passed it may use again"
        if clone.result in mutated and lifetime is Lifetime.CONSTANT:
            return "it is written in place or handed out, and its source is constant"
        if clone.result in mutated and source in self._borrowed:
            return "it is written in place or handed out, and its source may be the caller's buffer"
        if lifetime is not Lifetime.CONSTANT and clone in self._last_users_of(source):
            return None
        if clone.result in mutated:
            return "it is written in place or handed out, and its source may be used again"
        return "its source is written in place or handed out" if source in mutated else None

    @cached_property
    def _flows(self) -> Sequence[Flow]:
        """A cast that becomes a copy passes nothing on."""
        flows = (flow for flow in self._explorer.flows if is_resource(flow.source) and is_resource(flow.target))
        return [flow for flow in flows if flow.kind is not FlowKind.CAST or flow.target in self._same]

    @cached_property
    def _mutated_constants(self) -> set[Node]:
        """IREE takes most ties for writes, and an export too."""
        ties = (flow for flow in self._flows if flow.kind is FlowKind.TIE and flow.op.dialect != "scf")
        tied = [tie.source for tie in ties if tie.op.name != "util.optimization_barrier"]
        tied += (op.operand(0) for op in self._explorer.ops("stream.tensor.export"))
        return _reached(tied, ((flow.target, flow.source) for flow in self._flows))

    @cached_property
    def _mutated(self) -> set[Node]:
        unseen = (exit.node for exit in self._explorer.exits)
        return self._mutated_constants | _reached(unseen, ((flow.target, flow.source) for flow in self._flows))

    @cached_property
    def _borrowed(self) -> set[Node]:
        imported = (op.result for op in self._explorer.ops("stream.tensor.import") if "consume" not in op.attributes)
        unseen = (entry.node for entry in self._explorer.entries)
        return _reached((*imported, *unseen), ((flow.source, flow.target) for flow in self._flows))

    @cached_property
    def _by_reference(self) -> set[Node]:
        """The block arguments that may be given something that is still used afterwards."""
        lent = [entry.node for entry in self._explorer.entries if _is_argument(entry.node)]
        passed: list[tuple[Node, Node]] = []
        for source, target, kind, op, _ in self._flows:
            if kind is not FlowKind.TIE and _is_argument(target) and isinstance(source, Value):
                source = self._same.get(source, source)
                passed.append((source, target))
                if op not in self._last_users_of(source):
                    lent.append(target)
        return _reached(lent, passed)

    @cached_property
    def _users(self) -> dict[Value, list[Op]]:
        users: dict[Value, list[Op]] = {}
        for value in filter(is_resource, self._explorer.program.values()):
            for user, _ in value.uses:
                if not (user.results and user.result in self._same):
                    users.setdefault(self._moved.get(user) or self._same.get(value, value), []).append(user)
        return users

    def _last_users_of(self, value: Value) -> set[Op]:
        if value not in self._last_users:
            self._last_users[value] = _last_users(value, self._users.get(value, ()))
        return self._last_users[value]


def _last_users(value: Value, users: Sequence[Op]) -> set[Op]:
    """The users after which no other can run."""
    home = value.block.parent
    nests = {user: _nest(user, lambda op: op.parent is home) for user in users}
    outermost = {nest[-1] for nest in nests.values()}
    if len({op.block for op in outermost}) != 1:
        return set()
    last = max(outermost, key=lambda op: op.index)
    by_region: dict[int | None, list[Op]] = {}
    for user, nest in nests.items():
        if nest[-1] is last:
            block = nest[-2].block if last.name in _ONE_REGION_RUNS and len(nest) > 1 else None
            by_region.setdefault(block.region if block else None, []).append(user)
    return {rivals[0] for rivals in by_region.values() if len(rivals) == 1}


def _nest(op: Op, is_outermost: Callable[[Op], bool]) -> list[Op]:
    nest = [op]
    while not is_outermost(nest[-1]) and (parent := nest[-1].parent):
        nest.append(parent)
    return nest


def _is_argument(node: Node) -> bool:
    return isinstance(node, Value) and node.defining_op is None


def _reached(starts: Iterable[Node], edges: Iterable[tuple[Node, Node]]) -> set[Node]:
    successors: dict[Node, list[Node]] = {}
    for source, target in edges:
        successors.setdefault(source, []).append(target)
    reached = set(starts)
    pending = list(reached)
    while pending:
        for node in successors.get(pending.pop(), ()):
            if node not in reached:
                reached.add(node)
                pending.append(node)
    return reached
