"""The user's names and positions for the ops and values of a snapshot, also after edits.

The parser keeps no names, so they are recovered from the text when first asked for. In an unedited module with no
`loc(...)`, MLIR's locations point at them. Everything else takes a second parse of the file, whose ops and values pair
up in order with those of the module as it was first read.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

from dfx._errors import Location, StaleError
from dfx.ir._bindings import address_in, ir, lazy
from dfx.ir._diagnostics import Provenance, provenance_of, source_of
from dfx.ir._document import Document
from dfx.ir._document.source_map import PLACED_LATE, VALUE_NAME
from dfx.ir._guards.threads import MLIR_LOCK
from dfx.ir._nodes import Op, Snapshot, Value
from dfx.ir._text import Source
from dfx.ir._types import TypeTable
from dfx.ir._walker import take_snapshot


class _FoundInText(NamedTuple):
    """What can be found without a second parse."""

    places: dict[Op | Value, tuple[int, int]]
    """The line and column of ops and block arguments."""
    names: dict[Value, str]


def _read_written(snapshot: Snapshot, text: bytes) -> _FoundInText:
    """Find the block arguments' names, and those of lone results whose op starts a line."""
    places: dict[Op | Value, tuple[int, int]] = {}
    names: dict[Value, str] = {}
    starts, in_file, op_handle = Source(text).line_starts, ir.FileLineColLoc, ir.Operation._CAPICreate
    statement = re.compile(rb'[ \t]*+(%%%s) = ("?([\w$.-]++))' % VALUE_NAME).match
    for op in snapshot.ops:
        location = op_handle(op._capsule).location
        if type(location) is not in_file or op.name == PLACED_LATE:
            continue
        line, column = places[op] = location.start_line, location.start_col
        if line and len(op.results) == 1 and (found := statement(text, start := starts[line - 1])):
            # An implicit op has its parent's location, and the text may leave out an op's dialect.
            written = found[3].decode()
            if found.start(2) == start + column - 1 and (written == op.name or op.name.endswith(f".{written}")):
                names[op.results[0]] = found[1].decode()
    argument_name = re.compile(b"%" + VALUE_NAME).match
    for argument in (argument for block in snapshot.blocks for argument in block.arguments):
        location = argument._handle.location
        if type(location) is in_file and location.start_line:
            line, column = places[argument] = location.start_line, location.start_col
            if found := argument_name(text, starts[line - 1] + column - 1):
                names[argument] = found[0].decode()
    return _FoundInText(places, names)


class Originals:
    """The program as it was first read."""

    def __init__(self, document: Document, first: Snapshot) -> None:
        self.document, self._first = document, first
        self._erased_locations: dict[int, Any] = {}
        """The `loc(...)` of each op that an edit has erased, by its address, if the file has any."""
        self._result_names: dict[Op, list[str]] = {}
        self._provenances: dict[int, Provenance] = {}
        """By the address of a location. The layers of a model share theirs."""

    @lazy
    def by_address(self) -> dict[int, Op | Value]:
        return {**self._first.values_by_address, **{address_in(op._capsule): op for op in self._first.ops}}

    @lazy
    def written(self) -> _FoundInText:
        document = self.document
        with MLIR_LOCK:
            if document.is_edited or not document.is_verbatim or document.has_locations:
                return _FoundInText({}, {})
            return _read_written(self._first, document.text)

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
        return source_of(self._location(op), self.document.name)

    def provenance(self, op: Op) -> Provenance:
        if not self.document.has_locations:
            return Provenance()
        location = self._location(op)
        if (found := self._provenances.get(key := hash(location.attr))) is None:
            found = self._provenances[key] = provenance_of(location, self.document.name)
        return found

    def _location(self, op: Op) -> Any:
        with MLIR_LOCK:
            return self._erased_locations.get(address_in(op._capsule)) or op._handle.location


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

    def _reparsed(self, node: Op | Value) -> Any:
        if (original := self.original(node)) is None:
            return None
        originals = self.originals
        return originals.reparsed.ops[original.index] if isinstance(node, Op) else originals.reparsed_values[original]

    def position_in_text(self, node: Op | Value) -> Location | None:
        if isinstance(node, Value) and isinstance(node.owner, Op):
            node = node.owner
        document, places = self.originals.document, self.originals.written.places
        if place := places.get(node) or places.get(self.original(node)):
            return Location(document.name, *place) if place[0] else None
        reparsed = self._reparsed(node)
        return document.source_map().position(reparsed._handle) if reparsed else None

    def location(self, node: Op | Value) -> Location:
        document = self.originals.document
        if not document.is_bytecode and (position := self.position_in_text(node)):
            return position
        return self.location(node.home) if isinstance(node, Value) else Location(document.name)

    def op_source(self, op: Op) -> Location | None:
        original = self.original(op)
        return self.originals.source(original) if original else None

    def op_provenance(self, op: Op) -> Provenance:
        original = self.original(op)
        return self.originals.provenance(original) if original else Provenance()

    def op_symbol(self, op: Op) -> str | None:
        current = self._reparsed(op) if op._snapshot.stale else op
        return current.symbol if current else None

    def value_name(self, value: Value) -> str:
        names = self.originals.written.names
        return names.get(value) or names.get(self.original(value)) or self._reparsed_name(value)

    def _reparsed_name(self, value: Value) -> str:
        reparsed: Value | None = self._reparsed(value)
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
