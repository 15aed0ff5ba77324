"""Which bytes of which buffer each op reads and writes, with each buffer under one name.

A cast, a wait, an import or the capture of a region gives a buffer a new name and nothing else. All such names of a
value have one root. A write in place starts a new root, since the old contents are gone, and so does a merge.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass

from analyses.formulas import Formula, formula_of
from analyses.storage._origins import Arguments, calls_a_body, escaping_uses, is_handle, origins_of, passes_storage
from dfx import Facts
from dfx.dialects import AccessKind, Flow, FlowKind, MemoryEffect, Node, Role, Slot, stream
from dfx.ir import Op, Value

WRITE_BACK = "dfx.write_back"
"""The attribute of a write that the model asks for, into the storage of an argument."""
_ACCESSES = (AccessKind.READ, AccessKind.WRITE, AccessKind.FREE)
_NEW_NAMES = (FlowKind.TIE, FlowKind.CAST, FlowKind.VIEW, FlowKind.REGION, FlowKind.BRANCH)


@dataclass(eq=False, slots=True)
class ByteAccess:
    """An op reads, writes or passes on bytes of the buffer that is one of its operands. A free counts as a write."""

    op: Op
    operand: int
    _: KW_ONLY
    start: Formula | None = None
    length: Formula | None = None
    """With `start`, the bytes. None is any of them."""
    reads: bool = False
    writes: bool = False

    @property
    def value(self) -> Value:
        return self.op.operand(self.operand)

    def may_overlap(self, other: ByteAccess) -> bool:
        """Whether two accesses to one buffer may have a byte in common."""
        if self.start is None or other.start is None or self.length is None or other.length is None:
            return True
        # A variable may be negative, but not a product of variables that makes up one of the two lengths.
        sizes = [set(terms[0][1]) for length in (self.length, other.length) if len(terms := length.terms) == 1]
        return not any(
            all(factor > 0 and (not variables or set(variables) in sizes) for factor, variables in gap.terms)
            for gap in (other.start - self.start - self.length, self.start - other.start - other.length)
        )


def byte_accesses(facts: Facts, op: Op) -> list[ByteAccess] | None:
    """One for each range of a buffer that the row of `op` says it touches. None if the row does not say."""
    if (effects := facts.explorer.row(op).effects_of(op)) is None:
        return None
    found: dict[object, ByteAccess] = {}
    for effect in effects:
        if not (isinstance(effect, MemoryEffect) and effect.kind in _ACCESSES):
            continue
        value = effect.target(op)
        if not (isinstance(value, Value) and is_handle(value) and value.defining_op is not op and value in op.operands):
            continue
        operand = effect.on if isinstance(effect.on, int) else op.operands.index(value)
        if (access := found.get(key := (operand, effect.offset, effect.length))) is None:
            access = found[key] = ByteAccess(op, operand)
            if effect.offset is not None and effect.length is not None:
                access.start, access.length = formula_of(facts, effect.offset), formula_of(facts, effect.length)
        access.reads |= effect.kind is AccessKind.READ
        access.writes |= effect.kind is not AccessKind.READ
    return list(found.values())


class Handles:
    """The roots of a program's buffers, and the accesses to each. Get it with `facts.shared(Handles)`."""

    def __init__(self, facts: Facts) -> None:
        self._facts, explorer = facts, facts.explorer
        self.writes: dict[Op, list[ByteAccess]] = {}
        """The writes and frees of storage that was there before the op."""
        self.uses: dict[Op, list[ByteAccess]] = defaultdict(list)
        """The accesses for which a buffer must still be as it was."""
        self.uses_of: dict[Value, list[ByteAccess]] = defaultdict(list)
        """The same, by root."""
        self.flows: dict[Op, list[Flow]] = defaultdict(list)
        """The selects, loads, stores and ties that make a new root or give a global its value."""
        self.self_copies: set[Op] = set()
        """The write-backs of a value that already lies in the argument."""
        self.globals = [slot for slot in map(explorer.storage, explorer.with_role(Role.GLOBAL)) if is_handle(slot)]
        self._earlier_name: dict[Value, Value] = {}
        self._first_version: dict[Value, Value] = {}
        self._flows_by_use: dict[tuple[Op, int | None], list[Flow]] = defaultdict(list)
        self._has_views = False
        for flow in explorer.flows:
            if passes_storage(explorer, flow):
                self._flows_by_use[flow.op, flow.operand].append(flow)
            if flow.kind is FlowKind.VIEW and is_handle(flow.target) and not explorer.row(flow.op).view:
                self._has_views = True
        values = list(filter(is_handle, facts.program.values()))
        users = {user: None for value in values for user, _ in value.uses}
        accesses = {op: self._record_writes(op) for op in users}
        for value in values:
            self._name(value)
        for op, own in accesses.items():
            for access in (*own, *self._passed_on(op)):
                if not self._replaces_argument(access):
                    self.uses[op].append(access)
                    self.uses_of[self.root(access.value)].append(access)

    def root(self, value: Value) -> Value:
        """The first name of the buffer that `value` names, since it was last written in place."""
        path: dict[Value, None] = {}
        while value in self._earlier_name and value not in path:  # names can form a cycle in unreachable code
            path[value], value = None, self._earlier_name[value]
        self._earlier_name.update((name, value) for name in path if name is not value)
        return value

    def first_version(self, value: Value) -> Value:
        """The root that `value` is made from by writes in place."""
        versions = [self.root(value)]
        while versions[-1] not in self._first_version:
            latest = versions[-1]
            self._first_version[latest] = latest
            if tie := next((flow for flow in self.flows.get(latest.home, ()) if _is_tie_to(flow, latest)), None):
                versions.append(self.root(tie.op.operand(tie.operand or 0)))
        self._first_version.update(dict.fromkeys(versions, first := self._first_version[versions[-1]]))
        return first

    def is_write_back(self, op: Op) -> bool:
        return op in self.writes and op.attribute(WRITE_BACK) is not None

    def _node(self, node: Node) -> Node:
        return node if isinstance(node, Slot) else self.root(node)

    def _record_writes(self, op: Op) -> list[ByteAccess]:
        """Record the writes of an op, and give all its accesses."""
        explorer = self._facts.explorer
        is_unseen_call = explorer.role(op) is Role.CALL and op.dialect != "stream" and not calls_a_body(explorer, op)
        accesses = None if is_unseen_call else byte_accesses(self._facts, op)
        if accesses is None:  # it may read any of its buffers, and writes those that are tied
            accesses = [ByteAccess(op, index, reads=True) for index, each in enumerate(op.operands) if is_handle(each)]
            for access in accesses:
                access.writes = any(
                    flow.kind is FlowKind.TIE and flow.op is op and flow.operand == access.operand
                    for flow in explorer.flows_from(access.value)
                )
        for access in accesses if self._has_views else ():  # offsets into different views of a buffer do not compare
            access.start = access.length = None
        if written := [access for access in accesses if access.writes]:
            if op.attribute(WRITE_BACK) is not None and self._is_self_copy(op):
                self.self_copies.add(op)
                return []
            self.writes[op] = written
        return accesses

    def _replaces_argument(self, access: ByteAccess) -> bool:
        """Whether it writes all of a caller's buffer, and so has no use for what that held."""
        write = access.writes and (stream.Update.match(access.op) or stream.Fill.match(access.op))
        if not write or access.length != formula_of(self._facts, write.target_size):
            return False
        return self.root(access.value) in self._facts.shared(Arguments).lent

    def _is_self_copy(self, op: Op) -> bool:
        facts, update = self._facts, stream.Update.match(op)
        if update is None or self._has_views:
            return False
        target, source = origins_of(facts, update.target), origins_of(facts, update.source)
        is_one_buffer = set(source) == set(target) and 0 < len(target) == len({each.function for each in target})
        return is_one_buffer and formula_of(facts, update.target_size) == formula_of(facts, update.source_size)

    def _name(self, value: Value) -> None:
        explorer, op = self._facts.explorer, value.home
        flows = [flow for flow in explorer.flows_to(value) if passes_storage(explorer, flow)]
        is_renamed = len(flows) == 1 and flows[0].kind in _NEW_NAMES and not explorer.entries_at(value)
        if op in self.self_copies:
            self._earlier_name[value] = stream.Update(op).source
        elif is_renamed and op not in self.writes:
            assert isinstance(flows[0].source, Value)
            self._earlier_name[value] = flows[0].source
        elif value.defining_op and not op.regions:
            self.flows[op] += [flow for flow in flows if flow.kind is not FlowKind.RESULT]

    def _passed_on(self, op: Op) -> Iterator[ByteAccess]:
        """The operands that go into a merge, a global or code out of sight, and so must hold their contents."""
        escaping = self._facts.shared(escaping_uses)
        for index, value in enumerate(op.operands):
            if is_handle(value) and ((flows := self._flows_by_use.get((op, index), ())) or (op, value) in escaping):
                self.flows[op] += [flow for flow in flows if flow.kind is FlowKind.STORE]
                merges = any(flow.target not in self._earlier_name for flow in flows) and op not in self.writes
                if merges or (op, value) in escaping:
                    yield ByteAccess(op, index)


def _is_tie_to(flow: Flow, value: Value) -> bool:
    return flow.kind is FlowKind.TIE and flow.target is value
