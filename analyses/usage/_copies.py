"""The clones and transfers that are left once refinement and IREE's clean-up after it have run, and why."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from analyses.usage._bits import DECLARED, Lifetime, is_resource
from analyses.usage._groups import Storage
from analyses.usage._sharing import Sharing
from analyses.usage._sizes import static_size
from dfx import Facts
from dfx.explorer import FlowKind, Node
from dfx.ir import Op, Value

CAST, CLONE, TRANSFER = COPYING_OPS = ("stream.async.cast", "stream.async.clone", "stream.async.transfer")

_UNPLACED = "IREE could not tell which device it is on"
_NEEDS = {
    Lifetime.EXTERNAL: "it is shared with code outside the module",
    Lifetime.VARIABLE: "it is kept in a global that changes",
    Lifetime.CONSTANT: "it is wanted as a constant",
    Lifetime.TRANSIENT: "it is wanted as scratch memory",
}


class Copy(NamedTuple):
    """Bytes that move from one buffer to another."""

    op: Op
    """The clone, transfer or cast; or the op that refinement gives a transfer."""
    source: Value
    target: Node
    source_lifetime: Lifetime | None
    target_lifetime: Lifetime | None
    size: int | None
    cause: str


class _Candidate(NamedTuple):
    source: Value
    devices: tuple[str, str]
    is_clone: bool
    """Whether it is one, or IREE makes it one: a transfer within a device that is not to or from the host."""


class Copies:
    def __init__(self, facts: Facts, lifetime: Callable[[Node], Lifetime | None]) -> None:
        self._facts, self._lifetime = facts, lifetime
        self._same: dict[Value, Value] = {}
        self._moved: dict[Op, Value] = {}
        self._candidates: dict[Op | None, _Candidate] = {}
        self.remade: set[Value] = set()
        """The results that IREE computes afresh instead of copying them."""
        ops = facts.explorer.ops(*COPYING_OPS)
        for op in sorted(ops, key=lambda op: op.index):
            self._consider(op)
        self._sharing = Sharing(facts.explorer, self._same, self._moved)
        self.remaining = sorted((*self._kept(), *self._added()), key=lambda copy: copy.op.index)

    def _consider(self, op: Op) -> None:
        """Do to one op what refinement and then IREE's canonicalizer do."""
        source = self._same.get(op.operand(0), op.operand(0))
        want = self._lifetime(op.result)
        if op.name == CAST and self._lifetime(source) is want:
            self._same[op.result] = source
            return
        names = ("source_affinity", "target_affinity") if op.name == TRANSFER else ("affinity", "affinity")
        start, end = (str(op.attributes.get(name, "")) for name in names)
        earlier = self._candidates.get(source.defining_op)
        if op.name != CLONE and earlier and not earlier.is_clone and not self._is_local(source, op, start, end):
            source, start = earlier.source, earlier.devices[0]
            self._moved[op], earlier = source, self._candidates.get(source.defining_op)
        is_clone = op.name == CLONE or self._is_local(source, op, start, end)
        if is_clone and earlier and earlier.is_clone:
            source = self._moved[op] = earlier.source
        self._candidates[op] = _Candidate(source, (start, end), is_clone)

    def _is_local(self, source: Value, op: Op, start: str, end: str) -> bool:
        return start == end and Lifetime.STAGING not in (self._lifetime(source), self._lifetime(op.result))

    def _kept(self) -> Iterator[Copy]:
        needed = {candidate.source for candidate in self._candidates.values()}
        for op, (source, (start, end), is_clone) in self._candidates.items():
            assert op
            if op.result not in needed and not self._is_used(op.result):
                continue
            if is_clone and _is_cheap_to_remake(source):
                self.remade.add(op.result)
                continue
            have, want = self._lifetime(source), self._lifetime(op.result)
            if start != end and Lifetime.STAGING not in (have, want) and not is_clone:
                cause: str | None = "it moves to another device" if start and end else _UNPLACED
            elif have is not want or have is None:
                cause = self._change(have, want, op.result)
            else:
                cause = self._sharing.obstacle(op, source, have) if is_clone else None
            if cause:
                yield Copy(op, source, op.result, have, want, static_size(op.result), cause)

    def _is_used(self, value: Value) -> bool:
        pending = [value]
        while pending:
            for user, _ in pending.pop().uses:
                if user.name not in COPYING_OPS:
                    return True
                if user.result in self._same:
                    pending.append(user.result)
        return False

    def _added(self) -> Iterator[Copy]:
        """Refinement puts a transfer where a value is passed to something of another lifetime."""
        cuts = {(cut.op, cut.operand): cut for cut in self._facts.shared(Storage).cuts}
        for source, target, kind, op, _ in cuts.values():
            assert isinstance(source, Value)
            have, want = self._lifetime(source), self._lifetime(target)
            as_declared = (have, want) == (DECLARED[source.type.text], DECLARED[target.type.text])
            if have is want or (kind is FlowKind.TIE and as_declared):
                continue
            if Lifetime.STAGING in (have, want) or not _is_cheap_to_remake(source):
                yield Copy(op, source, target, have, want, static_size(source), self._change(have, want, target))

    def _change(self, have: Lifetime | None, want: Lifetime | None, target: Node) -> str:
        if have is None or want is None:
            return "the budget ran out before its lifetimes were solved"
        if want is Lifetime.STAGING:
            return "the host reads or writes it"
        if have is Lifetime.STAGING:
            return "it comes from the host"
        written = self._facts.shared(Storage).group_of(target).written
        is_scratch = want is Lifetime.TRANSIENT or have is Lifetime.CONSTANT
        return f"{'it is written in place' if written and is_scratch else _NEEDS[want]}, and its source is {have}"


def _is_cheap_to_remake(value: Value) -> bool:
    op = value.defining_op
    if op and op.name == "stream.async.dispatch":
        return not any(map(is_resource, op.operands))
    return op is not None and op.name in ("stream.async.alloca", "stream.async.splat")
