"""What each resource gets directly from the ops that touch it, before anything is shared or propagated."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from analyses.usage._bits import DECLARED, TRANSFER_WRITE, Lifetime, is_resource
from analyses.usage._rules import READ_ONLY_TIES, RULES, Copies, Rule, is_write
from dfx.explorer import Boundary, BoundaryKind, Explorer, Flow, FlowKind, Node, Slot
from dfx.ir import Op, Value

Seed = tuple[Node, int, Op]
"""A node, its bits, and the op that they come from."""


def in_initializer(op: Op) -> bool:
    return op.function is not None and op.function.name == "util.initializer"


def resource_operands(op: Op) -> list[tuple[int, Value]]:
    return [(index, value) for index, value in enumerate(op.operands) if value.type.text in DECLARED]


class Seeds:
    def __init__(self, explorer: Explorer) -> None:
        self._explorer = explorer
        self.rules = {name: RULES[name] for name in explorer.program.op_names() if name in RULES}
        self.flows = [
            flow for flow in explorer.flows if flow.source.type.text in DECLARED and flow.target.type.text in DECLARED
        ]
        self.ties = [flow for flow in self.flows if flow.kind is FlowKind.TIE]
        self.released: set[Node] = set()
        """Values declared constant that hold the result of a write. Their lifetime is found afresh."""
        self._diverted: dict[tuple[Op, int | None], Node] = {}
        for tie in sorted((tie for tie in self.ties if self.declared(tie.source) is Lifetime.CONSTANT), key=_order):
            self._release(tie)
        self._tied_to_writer: set[Node] | None = None

    def declared(self, node: Node) -> Lifetime | None:
        return None if self.released and node in self.released else DECLARED[node.type.text]

    def _release(self, tie: Flow) -> None:
        if tie.source in self.released:
            self.released.add(tie.target)
        elif self._writes(tie) and not in_initializer(tie.op):
            self.released.add(tie.target)
            self._diverted[tie.op, tie.operand] = tie.target  # the op will write a copy, not the constant

    def _writes(self, tie: Flow) -> bool:
        rule = self.rules.get(tie.op.name, Rule())
        return is_write(rule.tied | (rule.takes(tie.op, 0, None) if callable(rule.takes) else rule.takes))

    def is_written_clone(self, result: Value) -> bool:
        """Whether an op writes a clone's own result in place. Such a clone is a fresh buffer; any other is a cast."""
        if self._tied_to_writer is None:
            self._tied_to_writer = {tie.source for tie in self.ties if tie.op.name not in READ_ONLY_TIES}
        return result in self._tied_to_writer

    def __iter__(self) -> Iterator[Seed]:
        for name, rule in self.rules.items():
            ops = self._explorer.ops(name)
            if rule.takes:
                yield from self._taken(ops, rule)
            if gives := rule.gives:
                for op in ops:
                    for result in op.results:
                        if result.type.text in DECLARED:
                            yield result, gives(op, 0, self.declared(result)) if callable(gives) else gives, op
            if rule.copies is Copies.CLONE:
                yield from ((op.result, TRANSFER_WRITE, op) for op in ops if self.is_written_clone(op.result))
        for source, _, _, op, index in self.ties:
            if op.name in self.rules and (bits := self.rules[op.name].tied):
                yield self._diverted.get((op, index), source), bits, op

    def _taken(self, ops: Sequence[Op], rule: Rule) -> Iterator[Seed]:
        takes, segment, diverted = rule.takes, rule.segment, self._diverted
        for op in ops:
            number = 0
            for index in range(len(op.operands)) if segment is None else op.segment(segment):
                value = op.operand(index)
                if value.type.text in DECLARED:
                    bits = takes(op, number, self.declared(value)) if callable(takes) else takes
                    yield diverted.get((op, index), value) if diverted else value, bits, op
                    number += 1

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
            semantics = explorer.semantics(ops[0]) if ops else None
            only_passes_on = semantics is not None and any(semantics[:3])
            if rule.external if rule else not only_passes_on and not (ops and ops[0].is_terminator):
                for op in ops:
                    yield from (Boundary(value, BoundaryKind.UNKNOWN_OP, op) for value in (*op.operands, *op.results))


def _order(tie: Flow) -> int:
    return tie.op.index
