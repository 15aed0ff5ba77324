"""The flow graph: one-hop flows between values and slots, and the boundaries at which it is incomplete."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from dfx.dialects import Flow, FlowKind, Node, Role, Row, Slot, may_be_replaced
from dfx.dialects._linkage import is_public
from dfx.explorer._rows import Rows
from dfx.ir import Op, Type


class BoundaryKind(enum.Enum):
    PUBLIC = "a public symbol"
    DECLARATION = "a function without a body"
    INDIRECT = "an indirect call or global"
    UNKNOWN_OP = "an op that no table describes"
    SHALLOW = "an op that the explorer was told not to enter"


class Boundary(NamedTuple):
    """A place where `node` comes from, or goes to, something that cannot be seen."""

    node: Node
    kind: BoundaryKind
    op: Op


class Slots:
    """The slots for the parameters and results of functions, and for the storage of globals."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._known: dict[Op, tuple[Sequence[Slot], Sequence[Slot]]] = {}

    def parameters(self, function: Op) -> Sequence[Node]:
        return function.regions[0][0].arguments if function.has_body else self._of_function(function)[0]

    def results(self, function: Op) -> Sequence[Slot]:
        return self._of_function(function)[1]

    def storage(self, global_op: Op) -> Slot:
        if global_op not in self._known:
            type = global_op.attribute("type") or global_op.attribute("global_type")
            self._known[global_op] = (), [Slot(global_op, "global", 0, type)]
        return self._known[global_op][1][0]

    def _of_function(self, function: Op) -> tuple[Sequence[Slot], Sequence[Slot]]:
        if function not in self._known:
            inputs, outputs = self._signature(function)
            parameters = () if function.has_body else [Slot(function, "parameter", *item) for item in enumerate(inputs)]
            self._known[function] = parameters, [Slot(function, "result", *item) for item in enumerate(outputs)]
        return self._known[function]

    def _signature(self, function: Op) -> tuple[Sequence[Type], Sequence[Type]]:
        declared = function.attribute("function_type")
        if isinstance(declared, Type) and declared.signature:
            return declared.signature
        # The bindings cannot take LLVM's function type apart. A declaration gets no slots, so each call is a boundary.
        ends = (block.ops[-1] for region in function.regions for block in region if block.ops)
        end = next((end for end in ends if self._rows.general(end).role is Role.RETURN), None)
        return (), [operand.type for operand in end.operands] if end else ()


class FlowGraph:
    def __init__(self, rows: Rows, slots: Slots) -> None:
        self.flows: list[Flow] = []
        self.entries: list[Boundary] = []
        self.exits: list[Boundary] = []
        self.calls: dict[Op, list[Op]] = {}
        self.callees: dict[Op, Op] = {}
        self.opened: dict[Op, tuple[BoundaryKind, Op]] = {}
        """The functions and globals that code out of sight can use, and why."""
        self._rows = rows
        self._slots = slots
        self._symbols: list[Op] = []

        for name, row in rows.by_name.items():
            if row.flows or row.role or row.is_opaque:
                self._add_all([op for op in rows.ops(name) if op not in rows.shallow], row)
        for op in rows.shallow:
            self._add_shallow(op)
        for symbol in self._symbols:
            self._add_symbol(symbol)

    def _add_all(self, ops: Sequence[Op], row: Row) -> None:
        if row.is_opaque:
            for op in ops:
                self._add_opaque(op, BoundaryKind.UNKNOWN_OP)
            return
        if flows := row.flows:
            self.flows += [flow for op in ops for flow in flows(op)]
        if row.role:
            for op in ops:
                self._add_role(op, row)

    def _add_role(self, op: Op, row: Row) -> None:
        rows, role, target = self._rows, row.role, None
        if row.symbol and role is not Role.REFERENCE:
            target, wanted = rows.target(op), Role.FUNCTION if role is Role.CALL else Role.GLOBAL
            if not (target and rows.enters(target) and rows.general(target).role is wanted) or may_be_replaced(target):
                role = Role.INDIRECT
        if role is Role.INDIRECT:
            self._add_opaque(op, BoundaryKind.INDIRECT)
        elif role in (Role.FUNCTION, Role.GLOBAL):
            self._symbols.append(op)
        elif role is Role.REFERENCE:
            self._open_mentioned(op, BoundaryKind.INDIRECT)
        elif role is Role.SYMBOL_TABLE:  # any attribute at module level may expose a symbol
            for member in (op, *(member for region in op.regions for block in region for member in block.ops)):
                self._open_mentioned(member, BoundaryKind.INDIRECT)
        elif role is Role.RETURN and op.parent and rows.general(op.parent).role is Role.FUNCTION:
            self._send(op, self._slots.results(op.parent), FlowKind.RETURN)
        elif role is Role.CALL and target:
            self.calls.setdefault(target, []).append(op)
            self.callees[op] = target
            self._send(op, self._slots.parameters(target), FlowKind.CALL)
            self._receive(op, self._slots.results(target), FlowKind.RESULT)
        elif role is Role.STORE and target:
            self._send(op, [self._slots.storage(target)], FlowKind.STORE)
        elif role is Role.LOAD and target:
            self._receive(op, [self._slots.storage(target)], FlowKind.LOAD)

    def _send(self, op: Op, targets: Sequence[Node], kind: FlowKind) -> None:
        sent = enumerate(zip(op.operands, targets, strict=False))
        self.flows += [Flow(source, target, kind, op, index) for index, (source, target) in sent]
        self._cross((), op.operands[len(targets) :], BoundaryKind.INDIRECT, op)  # variadic arguments

    def _receive(self, op: Op, slots: Sequence[Slot], kind: FlowKind) -> None:
        self.flows += [Flow(slot, result, kind, op, None) for slot, result in zip(slots, op.results, strict=False)]
        self._cross(op.results[len(slots) :], (), BoundaryKind.INDIRECT, op)

    def _add_symbol(self, symbol: Op) -> None:
        if is_public(symbol):
            self.opened.setdefault(symbol, (BoundaryKind.PUBLIC, symbol))
        opened = self.opened.get(symbol)
        if self._rows.general(symbol).role is Role.GLOBAL:
            if opened:
                self._cross([self._slots.storage(symbol)], [self._slots.storage(symbol)], *opened)
        elif not symbol.has_body:
            self._cross(self._slots.results(symbol), self._slots.parameters(symbol), BoundaryKind.DECLARATION, symbol)
        elif opened:
            self._cross(self._slots.parameters(symbol), self._slots.results(symbol), *opened)

    def _add_opaque(self, op: Op, kind: BoundaryKind) -> None:
        """Make its results and block arguments entries, and the operands of it and of its terminators exits."""
        blocks = [block for region in op.regions for block in region]
        entered = [*op.successors, *(block for block in blocks if block.index == 0)]
        ends = [block.ops[-1] for block in blocks if block.terminator and not block.successors]
        arriving = [*op.results, *(argument for block in entered for argument in block.arguments)]
        self._cross(arriving, [operand for user in (op, *ends) for operand in user.operands], kind, op)
        self._open_mentioned(op, kind)

    def _add_shallow(self, op: Op) -> None:
        self._cross(op.results, [operand for user in op.walk() for operand in user.operands], BoundaryKind.SHALLOW, op)
        for user in op.walk():
            self._open_mentioned(user, BoundaryKind.SHALLOW)

    def _open_mentioned(self, op: Op, kind: BoundaryKind) -> None:
        for symbol in op.mentioned_symbols:
            if target := self._rows.lookup(op, symbol):
                self.opened.setdefault(target, (kind, op))

    def _cross(self, arriving: Iterable[Node], leaving: Iterable[Node], kind: BoundaryKind, op: Op) -> None:
        self.entries += [Boundary(node, kind, op) for node in arriving]
        self.exits += [Boundary(node, kind, op) for node in leaving]
