"""Storage groups: the values that must have one type, and so one lifetime; and the usage that each starts with."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from analyses.usage._bits import (
    CONSTANT,
    DECLARED,
    EXTERNAL,
    GLOBAL,
    MUTATED,
    TRANSFER_WRITE,
    Lifetime,
    decide,
    is_resource,
)
from analyses.usage._rules import READ_ONLY_TIES, RULES, Bits, Copies, Rule, UsageRule, is_write
from dfx import Facts, InputError
from dfx.dialects import Flow, FlowKind, Node, Role, Slot, stream
from dfx.explorer import Boundary, BoundaryKind, Explorer
from dfx.ir import Op, Value


class Group:
    """Values and slots that are tied, selected, passed or sliced to each other."""

    __slots__ = ("_copies_state", "_pinned", "_returned", "_seed", "declared", "members", "written")

    def __init__(self, first: Node, declared: Lifetime | None) -> None:
        self.members = [first]
        self.declared = declared
        """The lifetime that a member's type, or a boundary, dictates."""
        self.written = False
        """Whether it is written in place outside an initializer, which a constant must not be."""
        self._seed = 0
        self._copies_state = self._pinned = self._returned = False

    def _decide(self, bits: int) -> tuple[Lifetime | None, int]:
        """As `decide`, but a written clone of a variable that meets a constant and is never stored is scratch."""
        is_scratch = self._copies_state and self.written and bits & CONSTANT and not self._seed & GLOBAL
        return decide(bits & ~GLOBAL if is_scratch else bits, self.written)

    def __str__(self) -> str:
        return f"the storage group of {self.members[0]}"


class StorageGroups:
    """The groups of one program. Get it with `facts.shared(StorageGroups)`."""

    def __init__(self, facts: Facts) -> None:
        self.cuts: list[Flow] = []
        """The flows whose two ends cannot share a lifetime, and so are in different groups."""
        self._explorer = facts.explorer
        self._seeds = Seeds(facts.explorer)
        self._group_of: dict[Node, Group] = {}
        self._groups: list[Group] = []

        flows = self._sharing()
        waiting = self._contested(flows)
        self._links = [flow for flow in flows if flow not in waiting] if waiting else flows
        for flow in self._links:
            self._unite(flow.source, flow.target)
        group_of = self._group_of
        for node in chain(facts.program.values(), self._slots()):
            if node not in group_of and node.type.text in DECLARED:
                self._start(node)
        self._seed()
        self._settle(list(waiting))
        for clone in self._explorer.ops(stream.Clone.name):
            group_of[clone.result]._copies_state |= group_of[clone.operand(0)].declared is Lifetime.VARIABLE
        self.groups: Sequence[Group] = [group for group in self._groups if group.members]

    def group_of(self, node: Any) -> Group:
        if (group := self._group_of.get(node)) is not None:
            return group
        if hasattr(node, "type") and is_resource(node):
            raise InputError(f"{node} is not of the program as these facts saw it; look it up again")
        has_type = f": its type is {node.type}" if hasattr(node, "type") else ""
        raise InputError(f"{node} is not a stream resource{has_type}", getattr(node, "location", None))

    def _sharing(self) -> list[Flow]:
        """The flows whose two ends should have one type."""
        seeds = self._seeds
        stored = {flow.target for flow in seeds.of_kind(FlowKind.STORE)}
        tie, load, cast = FlowKind.TIE, FlowKind.LOAD, FlowKind.CAST
        flows, role = [], self._explorer.role
        for flow in seeds.flows:
            source, target, kind, op, _ = flow
            if kind is tie:  # where a body or a callee shows what happens, a tie between two types adds nothing
                shares = source.type is target.type or not (
                    op.regions or (op.dialect == "util" and role(op) is Role.CALL)
                )
            elif kind is load:  # as in IREE, the loads of a global are connected only through its stores
                shares = source in stored or seeds.declared(source) is None
            else:  # the callee of a stream.async.call may take any lifetime
                shares = kind is not cast and not (op.dialect == "stream" and role(op) is Role.CALL)
            if shares:
                flows.append(flow)
        for name, rule in seeds.rules.items():
            if rule.copies is Copies.SLICE or rule.same_type:
                flows += [flow for op in self._explorer.ops(name) for flow in _same_type(op)]
        return flows

    def _contested(self, flows: list[Flow]) -> dict[Flow, None]:
        """The flows that may have to be cut. There are none if all join equal types, as they almost always do."""
        declared = self._seeds.declared
        if not self._seeds.released and all(flow.source.type is flow.target.type for flow in flows):
            return {}
        return {
            flow: None
            for flow in flows
            if declared(flow.source) is not declared(flow.target)
            or (not declared(flow.source) and flow.kind is not FlowKind.TIE)
        }

    def _slots(self) -> Iterator[Node]:
        explorer = self._explorer
        yield from map(explorer.storage, explorer.with_role(Role.GLOBAL))
        for function in explorer.with_role(Role.FUNCTION):
            yield from (*explorer.parameters(function), *explorer.results(function))

    def _start(self, node: Node) -> Group:
        declared = DECLARED[node.type.text]
        group = self._group_of[node] = Group(node, None if declared and node in self._seeds.released else declared)
        self._groups.append(group)
        return group

    def _unite(self, source: Node, target: Node) -> None:
        group_of = self._group_of
        kept, other = group_of.get(source) or self._start(source), group_of.get(target)
        if other is None:
            kept.members.append(target)
            group_of[target] = kept
        elif other is not kept:
            if len(other.members) > len(kept.members):
                kept, other = other, kept
            kept.members += other.members
            group_of.update(dict.fromkeys(other.members, kept))
            other.members = []
            kept.declared = kept.declared or other.declared
            kept._seed |= other._seed
            kept.written |= other.written
            kept._pinned |= other._pinned
            kept._returned |= other._returned

    def _seed(self) -> None:
        group_of = self._group_of
        for node, bits, op in self._seeds:
            group = group_of[node]
            group._seed |= bits
            if bits & MUTATED and not group.written and is_write(bits) and not in_initializer(op):
                group.written = True
        for node in self._seeds.released:
            group_of[node].written = True
        for flow in self._seeds.of_kind(FlowKind.STORE):
            # A global whose lifetime we choose is state, not a constant, once a function stores to it.
            if not self._seeds.declared(flow.target) and not in_initializer(flow.op):
                group_of[flow.target].written = True
        for boundary in self._seeds.boundaries():
            group = group_of[boundary.node]
            group._seed |= EXTERNAL
            if _is_public_result(boundary):
                group._returned = True
            else:
                group._pinned = True

    def _settle(self, contested: list[Flow]) -> None:
        """Join what can be joined, ties first, and cut the rest."""
        # An operand that flows to several places gets at most one transfer, so those places go together.
        first_target: dict[tuple[object, int | None], Node] = {}
        for flow in contested:
            if flow.kind is FlowKind.REGION:
                self._unite(first_target.setdefault((flow.op, flow.operand), flow.target), flow.target)
        for flow in sorted(contested, key=lambda flow: (flow.operand is not None, flow.kind is not FlowKind.TIE)):
            source, target = self._group_of[flow.source], self._group_of[flow.target]
            if source is target or flow.operand is None or _can_share(source, target, tied=flow.kind is FlowKind.TIE):
                self._links.append(flow)
                self._unite(flow.source, flow.target)
            else:
                self.cuts.append(flow)
        self._pin_shared_results()
        for group in self._groups:
            if group._pinned and not group.declared:
                group.declared = Lifetime.EXTERNAL

    def _pin_shared_results(self) -> None:
        """IREE lets a public function return a constant. One caller's constant must not do that to another's result."""
        explorer = self._explorer
        for function in explorer.with_role(Role.FUNCTION):
            if len(explorer.calls_to(function)) + explorer.is_open(function) > 1:
                for node in filter(is_resource, (*explorer.parameters(function), *explorer.results(function))):
                    if (group := self._group_of.get(node)) and group._returned:
                        group._pinned = True


def _same_type(op: Op) -> Iterator[Flow]:
    """Links between all the resources of an op that wants one type for them."""
    ends = [*resource_operands(op), *((None, result) for result in op.results if is_resource(result))]
    return (Flow(value, ends[-1][1], FlowKind.VIEW, op, index) for index, value in ends[:-1])


def _is_public_result(boundary: Boundary) -> bool:
    return boundary.kind is BoundaryKind.PUBLIC and isinstance(boundary.node, Slot)


def _can_share(a: Group, b: Group, *, tied: bool) -> bool:
    lifetimes = {group.declared for group in (a, b)} - {None}
    if not tied:  # a boundary gives way to a tie, which cannot be cut without losing a write
        lifetimes.update(Lifetime.EXTERNAL for group in (a, b) if group._seed & EXTERNAL and not group.declared)
    if len(lifetimes) > 1 or Lifetime.STAGING in lifetimes:
        return False
    return Lifetime.CONSTANT not in lifetimes or not any(group.written and not group.declared for group in (a, b))


# Seeds

Seed = tuple[Node, int, Op]
"""A node, its bits, and the op that they come from."""


def in_initializer(op: Op) -> bool:
    """An initializer is the one kind of function that has no name."""
    return op.function is not None and op.function.symbol is None


def resource_operands(op: Op) -> list[tuple[int, Value]]:
    return [(index, value) for index, value in enumerate(op.operands) if value.type.text in DECLARED]


def _rule_of(explorer: Explorer, op: Op) -> Rule | None:
    own = explorer.row(op).rule(UsageRule)
    return Rule(int(own.takes), int(own.gives), int(own.tied)) if own else RULES.get(op.name)


class Seeds:
    """The bits that each resource gets directly from the ops that touch it, before any are passed on."""

    def __init__(self, explorer: Explorer) -> None:
        self._explorer = explorer
        firsts = (ops[0] for name in explorer.program.op_names() if (ops := explorer.ops(name)))
        rules = ((op.name, _rule_of(explorer, op)) for op in firsts)
        self.rules = {name: rule for name, rule in rules if rule is not None}
        self.flows = [
            flow for flow in explorer.flows if flow.source.type.text in DECLARED and flow.target.type.text in DECLARED
        ]
        self.ties = self.of_kind(FlowKind.TIE)
        self.released: set[Node] = set()
        """Values declared constant that hold the result of a write. Their lifetime is found afresh."""
        self._diverted: dict[tuple[Op, int | None], Node] = {}
        constant = Lifetime.CONSTANT.type_text
        on_constants = sorted(
            [tie for tie in self.ties if tie.source.type.text == constant], key=lambda tie: tie.op.index
        )
        writers = {tie.op for tie in on_constants if self._writes(tie) and not in_initializer(tie.op)}
        writers.update([outer for op in writers for outer in op.ancestors])  # an execution region writes what it ties
        for tie in on_constants:
            self._release(tie, writes=tie.op in writers)
        self._tied_to_writer: set[Node] | None = None

    def of_kind(self, kind: FlowKind) -> list[Flow]:
        return [flow for flow in self.flows if flow.kind is kind]

    def declared(self, node: Node) -> Lifetime | None:
        return None if self.released and node in self.released else DECLARED[node.type.text]

    def _release(self, tie: Flow, *, writes: bool) -> None:
        if writes and tie.source not in self.released:
            self._diverted[tie.op, tie.operand] = tie.target  # the op will write a copy, not the constant
        if writes or tie.source in self.released:
            self.released.add(tie.target)
            if tie.op.regions and tie.operand is not None:
                self.released.add(tie.op.regions[0][0].arguments[tie.operand])

    def _writes(self, tie: Flow) -> bool:
        rule = self.rules.get(tie.op.name, Rule())
        return is_write(rule.tied | _evaluate(rule.takes, tie.op, 0, None))

    def is_written_clone(self, result: Value) -> bool:
        """Whether an op writes a clone's own result in place. Such a clone is a fresh buffer; any other is a cast."""
        if self._tied_to_writer is None:
            self._tied_to_writer = {tie.source for tie in self.ties if tie.op.name not in READ_ONLY_TIES}
        return result in self._tied_to_writer

    def __iter__(self) -> Iterator[Seed]:
        return chain.from_iterable(self._batches())

    def _batches(self) -> Iterator[list[Seed]]:
        for name, rule in self.rules.items():
            ops = self._explorer.ops(name)
            if rule.takes:
                yield self._taken(ops, rule.takes)
            if rule.gives:
                yield self._given(ops, rule.gives)
            if rule.copies is Copies.CLONE:
                yield [(op.result, TRANSFER_WRITE, op) for op in ops if self.is_written_clone(op.result)]
        tied = {name: rule.tied for name, rule in self.rules.items() if rule.tied}
        yield [(tie.target, tied[tie.op.name], tie.op) for tie in self.ties if tie.op.name in tied]

    def _taken(self, ops: Sequence[Op], bits: Bits) -> list[Seed]:
        if not callable(bits) and not self._diverted:
            return [(value, bits, op) for op in ops for value in op.operands if value.type.text in DECLARED]
        return [
            (self._diverted.get((op, index), value), _evaluate(bits, op, number, self.declared(value)), op)
            for op in ops
            for number, (index, value) in enumerate(resource_operands(op))
        ]

    def _given(self, ops: Sequence[Op], bits: Bits) -> list[Seed]:
        if not callable(bits):
            return [(value, bits, op) for op in ops for value in op.results if value.type.text in DECLARED]
        return [(op.result, bits(op, 0, self.declared(op.result)), op) for op in ops if is_resource(op.result)]

    def boundaries(self) -> Iterator[Boundary]:
        """The resources of unknown lifetime that are shared with code out of sight."""
        for boundary in (*self._explorer.entries, *self._explorer.exits, *self._without_rule()):
            node = boundary.node
            # A public global is visible to the linker, not to callers, so it need not be external.
            linked = boundary.kind is BoundaryKind.PUBLIC and isinstance(node, Slot) and node.role == "global"
            if is_resource(node) and self.declared(node) is None and not linked:
                yield boundary

    def _without_rule(self) -> Iterator[Boundary]:
        explorer = self._explorer
        for name in explorer.program.op_names():
            rule, ops = self.rules.get(name), explorer.ops(name)
            row = explorer.row(ops[0]) if ops else None
            only_passes_on = row is not None and not row.is_opaque and bool(row.flows or row.runs or row.role)
            if rule.external if rule else not only_passes_on and not (ops and ops[0].is_terminator):
                for op in ops:
                    yield from (Boundary(value, BoundaryKind.UNKNOWN_OP, op) for value in (*op.operands, *op.results))


def _evaluate(bits: Bits, op: Op, number: int, lifetime: Lifetime | None) -> int:
    return bits(op, number, lifetime) if callable(bits) else bits
