"""What each resource gets directly from the ops that touch it, before anything is shared or propagated."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain

from analyses.usage._bits import DECLARED, TRANSFER_WRITE, Lifetime, is_resource
from analyses.usage._rules import READ_ONLY_TIES, RULES, Bits, Copies, Rule, UsageRule, is_write
from dfx.dialects import Flow, FlowKind, Node, Slot
from dfx.explorer import Boundary, BoundaryKind, Explorer
from dfx.ir import Op, Value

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
