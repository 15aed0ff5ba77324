"""The copies that a program needs, but that IREE's clean-up after refinement could take away.

That clean-up drops a clone between equal lifetimes when the source value has no later use, whatever else holds its
storage, and it reads a copy of a copy from the first source, at the later time. So suppose that every copy is dropped.
Where a write in place may then hit something that is still needed, the copies around its buffer have to stay.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import NamedTuple

from analyses.usage._bits import Lifetime, is_resource
from analyses.usage._groups import Storage
from analyses.usage._reach import reached
from analyses.usage._rules import READ_ONLY_TIES
from dfx import Facts
from dfx.dialects import FlowKind, Node, Role, Runs, Slot
from dfx.explorer import Explorer
from dfx.ir import Op, Value

CAST, CLONE, TRANSFER = "stream.async.cast", "stream.async.clone", "stream.async.transfer"


class Endangered(NamedTuple):
    copy: Op
    follows_copy: bool
    """Whether its source may be the result of another copy."""
    feeds_copy: bool
    """Whether its result may be the source of another copy."""


def endangered_copies(facts: Facts, lifetime: Callable[[Node], Lifetime]) -> list[Endangered]:
    """The clones and transfers to protect, if each resource gets its `lifetime`."""
    explorer = facts.explorer
    copies = [op for op in explorer.ops(CLONE, TRANSFER) if lifetime(op.result) is not Lifetime.STAGING]
    if not copies:
        return []
    changes: list[tuple[Node, Node]] = [(op.operand(0), op.result) for op in copies]
    changes += [(cut.source, cut.target) for cut in facts.shared(Storage).cuts]
    shared, writes = [], []
    for source, target, kind, op, _ in explorer.flows:
        if not (is_resource(source) or is_resource(target)):
            continue
        if op.name == CAST and lifetime(source) is not lifetime(target):
            changes.append((source, target))
        elif kind is not FlowKind.TIE or op.name in READ_ONLY_TIES:
            shared.append((source, target))
        elif not (op.regions or ((callee := explorer.callee(op)) and callee.has_body)):
            writes.append((source, op))
    buffer, merged = _components(shared), _components(shared + changes)
    # Folding sees through branches and selects, but not through calls and globals.
    local = [edge for edge in shared if _is_within_function(*edge)]
    copied_to = reached((target for _, target in changes), local)
    copied_from = reached((source for source, _ in changes), ((target, source) for source, target in local))
    source_lifetimes = {(merged(source)[0], lifetime(source)) for source, _ in changes}
    candidates = [Endangered(op, op.operand(0) in copied_to, op.result in copied_from) for op in copies]
    around: dict[Node, list[Op]] = defaultdict(list)
    for op, follows_copy, feeds_copy in candidates:
        source, result = op.operand(0), op.result
        on_one_device = op.name == CLONE or op.attribute("source_affinity") == op.attribute("target_affinity")
        is_droppable = on_one_device and lifetime(source) is lifetime(result) is not Lifetime.CONSTANT
        may_fold = follows_copy and (on_one_device or source.defining_op is not None)
        if is_droppable or (feeds_copy and lifetime(source) is not Lifetime.CONSTANT):
            around[buffer(source)[0]].append(op)
        if is_droppable or (may_fold and (merged(result)[0], lifetime(result)) in source_lifetimes):
            around[buffer(result)[0]].append(op)
    found, holders = set(_restoring(explorer)), _Holders(explorer)
    for target, op in writes:
        if (first := buffer(target)[0]) in around and holders.need(merged(target), op):
            found.update(around.pop(first))
    return [candidate for candidate in candidates if candidate.copy in found]


def _is_within_function(source: Node, target: Node) -> bool:
    return isinstance(source, Value) and isinstance(target, Value) and source.function is target.function


def _restoring(explorer: Explorer) -> Iterator[Op]:
    """The copies that give a global its old value back. Without them IREE takes the store to change nothing."""
    for slot in filter(is_resource, map(explorer.storage, explorer.with_role(Role.GLOBAL))):
        stores, loads = explorer.flows_to(slot), {flow.op for flow in explorer.flows_from(slot)}
        for store in stores if len(stores) > 1 else ():
            chain = [store.op, store.op.operand(0).home]
            while chain[-1].name in (CAST, CLONE, TRANSFER) and chain[-1] not in chain[:-1]:
                chain.append(chain[-1].operand(0).home)
            if chain[-1] in loads:
                yield from [op for op in chain if op.name in (CLONE, TRANSFER)][:1]


def _components(edges: Iterable[tuple[Node, Node]]) -> Callable[[Node], list[Node]]:
    members: dict[Node, list[Node]] = {}
    for edge in edges:
        small, large = sorted((members.setdefault(node, [node]) for node in reversed(edge)), key=len)
        if small is not large:
            large += small
            members.update(dict.fromkeys(small, large))
    return lambda node: members.get(node, [node])


class _Holders:
    """Whether a value or a global may be needed after an op. Where that is hard to tell, it is."""

    def __init__(self, explorer: Explorer) -> None:
        self._explorer, self._calls = explorer, explorer.with_role(Role.CALL)
        self._last_use = cache(lambda value: max((user.index for user, _ in value.uses), default=-1))

    def need(self, holders: list[Node], write: Op) -> bool:
        if any(self._is_needed(node, write) for node in holders):
            return True
        return sum(operand in holders for operand in write.operands if is_resource(operand)) > 1

    def _is_needed(self, node: Node, write: Op) -> bool:
        if isinstance(node, Slot):
            return not self._is_replaced(node, write) if node.role == "global" else self._explorer.is_open(node.op)
        if not is_resource(node):
            return False
        is_lent = node.home.name == "stream.tensor.import" and "consume" not in node.home.attributes
        if (
            is_lent
            or self._explorer.entries_at(node)
            or (node.function is write.function and self._is_live(node, write))
        ):
            return True
        calls = self._calls if write.function and self._explorer.calls_to(write.function) else ()
        return any(call.function is node.function and self._is_live(node, call) for call in calls)

    def _is_live(self, value: Value, op: Op) -> bool:
        block, nest = value.block, [op, *op.ancestors]
        inside = nest[: nest.index(block.parent)] if block.parent in nest else []
        if not inside or not inside[-1].block or inside[-1].block.region != block.region:
            return False
        if inside[-1].block is not block:
            return any(user.block is not block for user, _ in value.uses)
        if value.defining_op and value.defining_op.index >= inside[-1].index:
            return False
        if len(block.parent.regions[block.region]) > 1 and any(user.block is not block for user, _ in value.uses):
            return True
        loops = [outer for outer in inside[1:] if self._explorer.runs(outer) not in (Runs.ONCE, Runs.AT_MOST_ONCE)]
        return bool(self._last_use(value) > (loops[-1] if loops else op).index)

    def _is_replaced(self, slot: Slot, write: Op) -> bool:
        """Whether the global gets a new value after the write, before anything can load it."""
        stores = [flow.op for flow in self._explorer.flows_to(slot) if flow.op.index > write.index]
        outer = next((op for op in (write, *write.ancestors) for store in stores if store.block is op.block), None)
        if outer is None:
            return False
        end = min(store.index for store in stores if store.block is outer.block)
        readers = (*(flow.op for flow in self._explorer.flows_from(slot)), *self._calls)
        return not any(outer.index < reader.index < end for reader in readers)
