"""Builds a program's flow graph from the dialect tables."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from dfx.explorer._flows import Boundary, BoundaryKind, Flow, FlowKind, Node, Slot
from dfx.explorer._semantics import Role, Semantics, terminators
from dfx.ir import Op, Type

if TYPE_CHECKING:
    from dfx.explorer._explorer import Explorer


def is_public(symbol: Op) -> bool:
    if symbol.dialect == "llvm" and _linkage(symbol) in ("private", "internal"):
        return False
    return symbol.symbol is not None and symbol.attribute("sym_visibility") != "private"


def _linkage(symbol: Op) -> str:
    return str(symbol.attribute("linkage", "")).removeprefix("#llvm.linkage<").removesuffix(">").strip('"')


def _may_be_replaced(symbol: Op) -> bool:
    """Whether the linker may choose another definition, which need not do the same."""
    return symbol.dialect == "llvm" and _linkage(symbol) in ("weak", "linkonce")


class Graph:
    def __init__(self, explorer: Explorer) -> None:
        self.flows: list[Flow] = []
        self.entries: list[Boundary] = []
        self.exits: list[Boundary] = []
        self.calls: dict[Op, list[Op]] = {}
        self.opened: dict[Op, tuple[BoundaryKind, Op]] = {}
        """The functions and globals that code out of sight can use, and why."""
        self._explorer = explorer
        self._slots: dict[tuple[Op, str], Sequence[Slot]] = {}
        self._symbols: list[Op] = []

        for name in explorer.program.op_names():
            self._add_namesakes(explorer.ops(name))
        for op in explorer._shallow:
            self._add_shallow(op)
        for symbol in self._symbols:
            self._add_symbol(symbol)

    def parameters(self, function: Op) -> Sequence[Node]:
        return function.regions[0][0].arguments if function.has_body else self.slots(function, "parameter")

    def slots(self, symbol: Op, role: str) -> Sequence[Slot]:
        if (symbol, role) not in self._slots:
            if role == "global":
                slots = [Slot(symbol, "global", 0, symbol.attribute("type") or symbol.attribute("global_type"))]
            elif role == "result":
                slots = [Slot(symbol, "result", *item) for item in enumerate(_signature(symbol)[1])]
            else:
                slots = [Slot(symbol, "parameter", *item) for item in enumerate(_signature(symbol)[0])]
            self._slots[symbol, role] = slots
        return self._slots[symbol, role]

    def _add_namesakes(self, ops: Sequence[Op]) -> None:
        explorer = self._explorer
        if explorer._shallow:
            ops = [op for op in ops if op not in explorer._shallow]
        if not ops:
            return
        semantics = explorer.semantics(ops[0])
        if semantics is None:
            for op in ops:
                self._add_opaque(op, BoundaryKind.UNKNOWN_OP)
            return
        if flows := semantics.flows:
            self.flows += [flow for op in ops for flow in flows(op)]
        if semantics.role:
            for op in ops:
                self._add_role(op, semantics)

    def _add_role(self, op: Op, semantics: Semantics) -> None:
        explorer, role = self._explorer, semantics.role
        target = (
            explorer.lookup(op, symbol) if semantics.symbol and (symbol := op.attribute(semantics.symbol)) else None
        )
        wanted = Role.FUNCTION if role is Role.CALL else Role.GLOBAL
        if semantics.symbol and not (target and explorer._enters(target) and explorer.role(target) is wanted):
            role = Role.INDIRECT
        if role is Role.INDIRECT or (target and _may_be_replaced(target)):
            self._add_opaque(op, BoundaryKind.INDIRECT)
        elif role in (Role.FUNCTION, Role.GLOBAL):
            self._symbols.append(op)
        elif role is Role.REFERENCE:
            self._open_mentioned(op, BoundaryKind.INDIRECT)
        elif role is Role.SYMBOL_TABLE:  # any attribute out here may register a symbol with someone
            for member in (op, *(member for region in op.regions for block in region for member in block.ops)):
                self._open_mentioned(member, BoundaryKind.INDIRECT)
        elif role is Role.RETURN and op.parent and explorer.role(op.parent) is Role.FUNCTION:
            self._send(op, self.slots(op.parent, "result"), FlowKind.RETURN)
        elif role is Role.CALL and target:
            self.calls.setdefault(target, []).append(op)
            self._send(op, self.parameters(target), FlowKind.CALL)
            self._receive(op, self.slots(target, "result"), FlowKind.RESULT)
        elif role is Role.STORE and target:
            self._send(op, self.slots(target, "global"), FlowKind.STORE)
        elif role is Role.LOAD and target:
            self._receive(op, self.slots(target, "global"), FlowKind.LOAD)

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
        if self._explorer.role(symbol) is Role.GLOBAL:
            if opened:
                self._cross(self.slots(symbol, "global"), self.slots(symbol, "global"), *opened)
        elif not symbol.has_body:
            self._cross(self.slots(symbol, "result"), self.parameters(symbol), BoundaryKind.DECLARATION, symbol)
        elif opened:
            self._cross(self.parameters(symbol), self.slots(symbol, "result"), *opened)

    def _add_opaque(self, op: Op, kind: BoundaryKind) -> None:
        """Anything may come out of this op or into its blocks; what it or its terminators take may go anywhere."""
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
            if target := self._explorer.lookup(op, symbol):
                self.opened.setdefault(target, (kind, op))

    def _cross(self, arriving: Iterable[Node], leaving: Iterable[Node], kind: BoundaryKind, op: Op) -> None:
        self.entries += [Boundary(node, kind, op) for node in arriving]
        self.exits += [Boundary(node, kind, op) for node in leaving]


def _signature(function: Op) -> tuple[Sequence[Type], Sequence[Type]]:
    if function.name == "llvm.func":
        # The bindings cannot take its type apart. A declaration gets no slots, so each call to it is a boundary.
        ends = list(terminators(function, "llvm.return"))
        return (), [operand.type for operand in ends[0].operands] if ends else ()
    declared = function.attribute("function_type")
    return (declared and declared.signature) or ((), ())
