"""The user's names and positions for the ops and values of a snapshot, also after edits.

The parser keeps no names. They are recovered, when first asked for, from a second parse of the file, whose
ops and values pair up in order with those of the module as it was first read.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache
from typing import Any

from dfx._errors import Location, StaleError
from dfx.ir._bindings import address_in
from dfx.ir._diagnostics import source_of
from dfx.ir._document import Document
from dfx.ir._guards.threads import MLIR_LOCK, lazy
from dfx.ir._nodes import Op, Snapshot, Value
from dfx.ir._types import TypeTable
from dfx.ir._walker import take_snapshot


class Originals:
    """The program as it was first read."""

    def __init__(self, document: Document, first: Snapshot) -> None:
        self.document, self._first = document, first
        self._erased_locations: dict[int, Any] = {}
        """The `loc(...)` of each op that an edit has erased, by its address, if the file has any."""
        self._result_names: dict[Op, list[str]] = {}

    @lazy
    def by_address(self) -> dict[int, Op | Value]:
        return {**self._first.values_by_address, **{address_in(op._capsule): op for op in self._first.ops}}

    @lazy
    def reparsed(self) -> Snapshot:
        """The snapshot of the second parse."""
        module = self.document.source_map().module
        return take_snapshot(module.operation, TypeTable(module.context), self.document)

    @lazy
    def reparsed_values(self) -> dict[Value, Value]:
        return dict(zip(self._first.values, self.reparsed.values, strict=True))

    def result_names(self, reparsed: Op) -> list[str]:
        if (names := self._result_names.get(reparsed)) is None:
            names = self.document.source_map().result_names(reparsed._handle)
            if len(names) > 1:
                self._result_names[reparsed] = names
        return names

    def keep_locations(self, erased: dict[int, Any]) -> None:
        """Call this with the ops, by address, that an edit is about to free."""
        if self.document.has_locations:
            for address, handle in erased.items():
                self._erased_locations.setdefault(address, handle.location)

    def source(self, op: Op) -> Location | None:
        if not self.document.has_locations:
            return None
        with MLIR_LOCK:
            location = self._erased_locations.get(address_in(op._capsule)) or op._handle.location
        return source_of(location, self.document.name)


class NameTracker:
    """Traces the ops and values of one snapshot to their originals, by address.

    A node that no edit created still has the address of its original. `made` maps the address of each created node to
    that of its original, or to None. So an address that MLIR has reused is always in `made`.
    """

    def __init__(self, originals: Originals, made: dict[int, int | None] | None = None) -> None:
        self.originals, self._made = originals, made
        self._spellings: dict[Op | Value, str] = {}
        self._rivals: dict[type, dict[Op | Value, list[Op | Value]]] = {}

    def after_edit(self, models: dict[int, Op | Value | None]) -> NameTracker:
        """The names of the next snapshot. `models` maps the address of each new node to the one it replaces."""
        made = {address: self._original_address(model) if model else None for address, model in models.items()}
        return NameTracker(self.originals, {**(self._made or {}), **made})

    def _original_address(self, node: Op | Value) -> int | None:
        address = address_in(node._capsule)
        return self._made.get(address, address) if self._made else address

    def original(self, node: Op | Value) -> Any:
        """The op or value of the first snapshot that `node` is, or was made for; None if there is none."""
        model = node._snapshot.models.get(node, node)
        if model is None or self._made is None:
            return model
        address = self._original_address(model)
        return address and self.originals.by_address.get(address)

    def _reparsed_op(self, op: Op) -> Op | None:
        original = self.original(op)
        return self.originals.reparsed.ops[original.index] if original else None

    def _position(self, reparsed: Op | Value | None) -> Location | None:
        document = self.originals.document
        return None if reparsed is None or document.is_bytecode else document.source_map().position(reparsed._handle)

    def position_in_text(self, subject: Op | Value) -> Location | None:
        if isinstance(subject, Value) and isinstance(subject.owner, Op):
            subject = subject.owner
        originals = self.originals
        reparsed = (
            self._reparsed_op(subject)
            if isinstance(subject, Op)
            else originals.reparsed_values.get(self.original(subject))
        )
        return originals.document.source_map().position(reparsed._handle) if reparsed else None

    def op_location(self, op: Op) -> Location:
        return self._position(self._reparsed_op(op)) or Location(self.originals.document.name)

    def op_source(self, op: Op) -> Location | None:
        original = self.original(op)
        return self.originals.source(original) if original else None

    def op_symbol(self, op: Op) -> str | None:
        current = self._reparsed_op(op) if op._snapshot.stale else op
        return current.symbol if current else None

    def value_location(self, value: Value) -> Location:
        if isinstance(value.owner, Op):
            return self.op_location(value.owner)
        reparsed = self.originals.reparsed_values.get(self.original(value))
        return self._position(reparsed) or self.op_location(value.owner.parent)

    def value_name(self, value: Value) -> str:
        reparsed = self.originals.reparsed_values.get(self.original(value))
        if reparsed and isinstance(reparsed.owner, Op):
            if reparsed.index < len(names := self.originals.result_names(reparsed.owner)):
                return names[reparsed.index]
        elif reparsed and (name := self.originals.document.source_map().argument_name(reparsed._handle)):
            return name
        if isinstance(value.owner, Op):
            return f"%unnamed.{value.owner.index}" + (f"#{value.index}" if len(value.owner.results) > 1 else "")
        return f"%unnamed.{value.owner.parent.index}.arg{value.index}"

    def spelling(self, node: Op | Value, snapshot: Snapshot) -> str:
        """Return a unique name for `node`. Names are costly to recover, so only those that could clash are."""
        if node not in self._spellings:
            kind = type(node)
            if kind not in self._rivals:
                self._rivals[kind] = _rivals(snapshot.ops if kind is Op else snapshot.values)
            if node not in self._rivals[kind]:
                raise StaleError(f"{node.name} is from before the program was edited; look it up again")
            self._spellings.update(_spell(self._rivals[kind][node]))
        return self._spellings[node]


def function_name(function: Op | None) -> str:
    if function is None:
        return "@<module>"
    symbol = function._snapshot.names.op_symbol(function)
    return "@<initializer>" if symbol is None else f"@{symbol}"


def _rivals(nodes: Iterable[Op | Value]) -> dict[Op | Value, list[Op | Value]]:
    """Map each node to those whose names could clash with its own: the values, or like-named ops, of its function."""
    name_of = cache(function_name)
    groups: dict[tuple[str, str], list[Op | Value]] = defaultdict(list)
    for node in nodes:
        groups[name_of(node.function), node.name if isinstance(node, Op) else ""].append(node)
    return {node: group for group in groups.values() for node in group}


def _spell(nodes: Iterable[Op | Value]) -> dict[Op | Value, str]:
    by_name: dict[str, list[Op | Value]] = defaultdict(list)
    for node in nodes:
        by_name[node.name].append(node)
    spellings: dict[Op | Value, str] = {}
    for name, group in by_name.items():
        if len(group) == 1 and isinstance(group[0], Value):  # an op's spelling always has its line
            spellings[group[0]] = name
            continue
        places = [node.location[1:] for node in group]
        on_line, at_place = Counter(line for line, _ in places), Counter(places)
        for number, (node, (line, column)) in enumerate(zip(group, places, strict=True), 1):
            if not line or at_place[line, column] > 1:
                spellings[node] = f"{name}/{number}"
            else:
                spellings[node] = f"{name}:{line}" if on_line[line] == 1 else f"{name}:{line}:{column}"
    return spellings
