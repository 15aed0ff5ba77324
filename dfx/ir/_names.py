"""The user's names and positions for the ops and values of a snapshot, also after edits.

The parser keeps no names. They are recovered, when first asked for, from a second parse of the file, whose
ops and values pair up in order with those of the module as it was first read.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

from dfx._errors import Location
from dfx.ir._document import Document
from dfx.ir._nodes import Op, StaleError, Value
from dfx.ir._snapshot import Snapshot
from dfx.ir._sources import source_of
from dfx.ir._types import TypeTable

if TYPE_CHECKING:
    from dfx.ir._program import Program


class Originals:
    """The program as it was first read."""

    def __init__(self, document: Document, first: Snapshot) -> None:
        self.document, self._first = document, first
        self._locations: list[Any] | None = None

    @cached_property
    def twin(self) -> Snapshot:
        module = self.document.layout().module
        return Snapshot(module.operation, TypeTable(module.context), self.document)

    @cached_property
    def twin_values(self) -> dict[Value, Value]:
        return dict(zip(self._first.values, self.twin.values, strict=True))

    def keep_sources(self) -> None:
        """Read the ops' `loc(...)` before the first edit puts them out of reach."""
        if self._locations is None:
            has_sources = self.document.is_bytecode or b"loc(" in self.document.text
            self._locations = [op._handle.location for op in self._first.ops] if has_sources else []

    def source(self, op: Op) -> Location | None:
        self.keep_sources()
        return source_of(self._locations[op.index], self.document.name) if self._locations else None


Lineage = dict[Any, Any]
"""For each op and value that has one, its original."""


class Names:
    def __init__(self, originals: Originals, lineage: Lineage | None) -> None:
        self._originals, self._lineage = originals, lineage
        self._spellings: dict[type, dict[Op | Value, str]] = {}

    def original(self, node: Op | Value) -> Any:
        """The op or value of the first snapshot that `node` is, or was made for; None if there is none."""
        return node if self._lineage is None else self._lineage.get(node)

    def _twin_op(self, op: Op) -> Op | None:
        original = self.original(op)
        return self._originals.twin.ops[original.index] if original else None

    def _position(self, twin: Op | Value | None) -> Location | None:
        document = self._originals.document
        return None if twin is None or document.is_bytecode else document.layout().position(twin._handle)

    def position_in_text(self, subject: Op | Value) -> Location | None:
        if isinstance(subject, Value) and isinstance(subject.owner, Op):
            subject = subject.owner
        originals = self._originals
        twin = self._twin_op(subject) if isinstance(subject, Op) else originals.twin_values.get(self.original(subject))
        return originals.document.layout().position(twin._handle) if twin else None

    def op_location(self, op: Op) -> Location:
        return self._position(self._twin_op(op)) or Location(self._originals.document.name)

    def op_source(self, op: Op) -> Location | None:
        original = self.original(op)
        return self._originals.source(original) if original else None

    def op_symbol(self, op: Op) -> str | None:
        current = self._twin_op(op) if op._snapshot.stale else op
        return current.symbol if current else None

    def value_location(self, value: Value) -> Location:
        if isinstance(value.owner, Op):
            return self.op_location(value.owner)
        twin = self._originals.twin_values.get(self.original(value))
        return self._position(twin) or self.op_location(value.owner.parent)

    def value_name(self, value: Value) -> str:
        layout = self._originals.document.layout()
        twin = self._originals.twin_values.get(self.original(value))
        if twin and isinstance(twin.owner, Op):
            if twin.index < len(names := layout.result_names(twin.owner._handle)):
                return names[twin.index]
        elif twin and (name := layout.argument_name(twin._handle)):
            return name
        if isinstance(value.owner, Op):
            return f"%unnamed.{value.owner.index}" + (f"#{value.index}" if len(value.owner.results) > 1 else "")
        return f"%arg{value.index}"

    def spelling(self, node: Op | Value, program: Program) -> str:
        if type(node) not in self._spellings:
            self._spellings[type(node)] = _spell(program.ops() if isinstance(node, Op) else program.values(), program)
        if (spelling := self._spellings[type(node)].get(node)) is None:
            raise StaleError(f"{node.name} is not of the program as it is now; look it up again")
        return spelling


def _spell(nodes: Iterable[Op | Value], program: Program) -> dict[Op | Value, str]:
    function_name = cache(program.function_name)
    namesakes: dict[tuple[str, str], list[Op | Value]] = {}
    for node in nodes:
        namesakes.setdefault((function_name(node.function), node.name), []).append(node)
    spellings: dict[Op | Value, str] = {}
    for (_, name), group in namesakes.items():
        if len(group) == 1 and isinstance(group[0], Value):  # the name of an op says too little without its line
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
