"""What each op does with the buffers that it is given, with each buffer under one name.

A cast, a wait, an import or the capture of a region gives a buffer a new name and nothing else. All such names of a
value have one root. A write in place starts a new root, since the old contents are gone, and so does a merge.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from analyses.formulas import Formula, formula_of
from analyses.storage._arguments import Arguments
from analyses.storage._origins import escapes, is_handle, origins_of, passes_storage
from dfx import Facts
from dfx.dialects import AccessKind, Flow, FlowKind, MemoryEffect, Node, Role, Slot
from dfx.ir import Op, Value

WRITE_BACK = "dfx.write_back"
"""The attribute of a write that the model asks for, into the storage of an argument."""
_ACCESSES = (AccessKind.READ, AccessKind.WRITE, AccessKind.FREE)
_VIEWS = ("stream.resource.subview", "hal.buffer.subspan", "hal.buffer_view.create", "util.buffer.subspan")
_NEW_NAMES = (FlowKind.TIE, FlowKind.CAST, FlowKind.VIEW, FlowKind.REGION, FlowKind.BRANCH)


@dataclass(frozen=True, slots=True)
class OperandAccess:
    """An op reads, writes, frees or passes on the buffer of one of its operands."""

    op: Op
    operand: int
    start: Formula | None = None
    length: Formula | None = None
    """With `start`, the bytes. None is any of them."""

    @property
    def value(self) -> Value:
        return self.op.operand(self.operand)

    def may_overlap(self, other: OperandAccess) -> bool:
        """Of two accesses to one buffer."""
        if self.start is None or other.start is None or self.length is None or other.length is None:
            return True
        gaps = other.start - self.start - self.length, self.start - other.start - other.length
        return not any(gap.number is not None and gap.number >= 0 for gap in gaps)


class Handles:
    """Get it with `facts.shared(Handles)`."""

    def __init__(self, facts: Facts) -> None:
        self._facts, explorer = facts, facts.explorer
        self.writes: dict[Op, list[OperandAccess]] = defaultdict(list)
        """The writes and frees of storage that was there before the op."""
        self.uses: dict[Op, list[OperandAccess]] = defaultdict(list)
        """The accesses for which a buffer must still be as it was."""
        self.uses_of: dict[Value, list[OperandAccess]] = defaultdict(list)
        """The same, by root."""
        self.flows: dict[Op, list[Flow]] = defaultdict(list)
        """The selects, loads, stores and ties that make a new root or give a global its value."""
        self.self_copies: set[Op] = set()
        """The write-backs of a value that already lies in the argument."""
        self.globals = [slot for slot in map(explorer.storage, explorer.with_role(Role.GLOBAL)) if is_handle(slot)]
        self._earlier: dict[Value, Value] = {}
        self._has_views = bool(explorer.ops(*_VIEWS))
        values = list(filter(is_handle, facts.program.values()))
        users = {user: None for value in values for user, _ in value.uses}
        touched = {op: self._read_effects(op) for op in users}
        for value in values:
            self._name(value)
        for op, accesses in touched.items():
            for access in (*accesses, *self._passed_on(op)):
                if not self._replaces_argument(access):
                    self.uses[op].append(access)
                    self.uses_of[self.root(access.value)].append(access)

    def root(self, value: Value) -> Value:
        path: dict[Value, None] = {}
        while value in self._earlier and value not in path:  # names can form a cycle in unreachable code
            path[value], value = None, self._earlier[value]
        self._earlier.update((name, value) for name in path if name is not value)
        return value

    def node(self, node: Node) -> Node:
        return node if isinstance(node, Slot) else self.root(node)

    def is_write_back(self, op: Op) -> bool:
        return op in self.writes and op.attribute(WRITE_BACK) is not None

    def _read_effects(self, op: Op) -> list[OperandAccess]:
        """Record the writes of an op, and give its uses."""
        facts, explorer = self._facts, self._facts.explorer
        effects, callee = explorer.row(op).effects_of(op), explorer.callee(op)
        handles = {value: index for index, value in enumerate(op.operands) if is_handle(value)}
        if effects is None or (op.name == "util.call" and not (callee and callee.has_body)):
            tied = [flow for value in handles for flow in explorer.flows_from(value) if flow.kind is FlowKind.TIE]
            if written := [OperandAccess(op, flow.operand or 0) for flow in tied if flow.op is op]:
                self.writes[op] = written
            return [OperandAccess(op, index) for index, value in enumerate(op.operands) if value in handles]
        uses = []
        for effect in effects:
            if (
                isinstance(effect, MemoryEffect)
                and effect.kind in _ACCESSES
                and (value := effect.target(op)) in handles
            ):
                assert isinstance(value, Value)
                # Offsets into different views of a buffer do not compare.
                is_vague = effect.offset is None or effect.length is None or self._has_views
                ends: Any = () if is_vague else (effect.offset, effect.length)
                index = effect.on if isinstance(effect.on, int) else handles[value]
                access = OperandAccess(op, index, *(formula_of(facts, end) for end in ends))
                if effect.kind is not AccessKind.READ:
                    self.writes[op].append(access)
                uses.append(access)
        if self.is_write_back(op) and self._is_self_copy(op):
            self.self_copies.add(op)
            del self.writes[op]
            return []
        return uses

    def _replaces_argument(self, access: OperandAccess) -> bool:
        """Whether it writes all of a caller's buffer, and so has no use for what that held."""
        op = access.op
        if op.name not in ("stream.async.update", "stream.async.fill") or access not in self.writes.get(op, ()):
            return False
        is_whole = access.length == formula_of(self._facts, op.operand(1))
        return is_whole and self.root(access.value) in self._facts.shared(Arguments).lent

    def _is_self_copy(self, op: Op) -> bool:
        if op.name != "stream.async.update" or self._has_views:
            return False
        target, source = (origins_of(self._facts, op.operand(index)) for index in (0, 4))
        if (
            not target
            or not source
            or set(source) != set(target)
            or len({each.function for each in target}) < len(target)
        ):
            return False
        return formula_of(self._facts, op.operand(1)) == formula_of(self._facts, op.operand(5))

    def _name(self, value: Value) -> None:
        explorer, op = self._facts.explorer, value.home
        flows = [flow for flow in explorer.flows_to(value) if passes_storage(explorer, flow)]
        if op in self.self_copies:
            self._earlier[value] = op.operand(4)
        elif (
            len(flows) == 1 and flows[0].kind in _NEW_NAMES and op not in self.writes and not explorer.entries_at(value)
        ):
            assert isinstance(flows[0].source, Value)
            self._earlier[value] = flows[0].source
        elif value.defining_op and not op.regions:
            self.flows[op] += [flow for flow in flows if flow.kind is not FlowKind.RESULT]

    def _passed_on(self, op: Op) -> Iterator[OperandAccess]:
        explorer = self._facts.explorer
        for index, value in enumerate(op.operands):
            if not is_handle(value):
                continue
            flows = self._facts.shared(_flows_by_use).get((op, index), ())
            self.flows[op] += [flow for flow in flows if flow.kind is FlowKind.STORE]
            merges = any(flow.target not in self._earlier for flow in flows) and op not in self.writes
            if merges or escapes(explorer, op, value):
                yield OperandAccess(op, index)


def _flows_by_use(facts: Facts) -> dict[tuple[Op, int | None], list[Flow]]:
    found = defaultdict(list)
    for flow in facts.explorer.flows:
        if passes_storage(facts.explorer, flow):
            found[flow.op, flow.operand].append(flow)
    return found
