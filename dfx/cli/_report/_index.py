"""The page's tables of ops and values, which everything else on it refers to by number."""

from __future__ import annotations

import re
from typing import Any

from dfx.cli._table import printable
from dfx.dialects import Node, Slot
from dfx.ir import Op, Program, Value

Entry = dict[str, Any]


def shown(text: str) -> str:
    """Escape control characters and bytes that are not UTF-8, which a browser would hide or refuse."""
    if text.isprintable():
        return text
    return printable(re.sub("[\udc80-\udcff]", lambda byte: f"\\x{ord(byte[0]) - 0xDC00:x}", text))


class Index:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.values: list[Entry] = []
        self._strings: dict[str, int] = {}
        self._numbers: dict[Node, int] = {}
        self._links: set[str] = set()
        self._function_names = {function: program.function_name(function) for function in (*program.functions(), None)}
        self.ops = [self._describe_op(op) for op in program.ops()]
        for op in program.ops():  # so the results of an op have numbers in a row
            for value in (*op.results, *(v for region in op.regions for block in region for v in block.arguments)):
                self.number(value)

    @property
    def strings(self) -> list[str]:
        return list(map(shown, self._strings))

    def string(self, text: object) -> int:
        """Intern a text that many entries share, such as a type, and return its number."""
        return self._strings.setdefault(str(text), len(self._strings))

    def number(self, node: Node) -> int:
        if node not in self._numbers:
            self._numbers[node] = len(self.values)
            self.values.append(self._describe_slot(node) if isinstance(node, Slot) else self._describe_value(node))
        return self._numbers[node]

    def entry(self, node: Node) -> Entry:
        return self.values[self.number(node)]

    def _describe_op(self, op: Op) -> Entry:
        place = self.program._position_in_text(op)
        entry: Entry = {"name": self.string(op.name), "line": place.line if place else 0}
        if op.function:
            entry["function"] = op.function.index
        if op.function is op:
            entry["symbol"] = shown(self._function_names[op])
        elif op.function is None and op.symbol:
            entry["global"] = shown(f"@{op.symbol}")
        if op.source:
            entry["source"] = self.string(op.source)
        return entry

    def _describe_value(self, value: Value) -> Entry:
        op, place = value.home, self.program._position_in_text(value)
        link = f"{self._function_names[value.function]}/{self.program.spelling(value)[1:]}"
        entry = self._describe(value, op, link) | {"line": place.line if place else self.ops[op.index]["line"]}
        return entry if value.defining_op else entry | {"argument": True}

    def _describe_slot(self, slot: Slot) -> Entry:
        link = f"@{slot.op.symbol}" + ("" if slot.role == "global" else f"/{slot.role}={slot.number}")
        return self._describe(slot, slot.op, link) | {"line": self.ops[slot.op.index]["line"], "argument": True}

    def _describe(self, node: Node, op: Op, link: str) -> Entry:
        if (link := shown(link)) in self._links:  # as for globals of one name in two nested modules
            link += f"~{len(self.values)}"
        self._links.add(link)
        return {"name": shown(str(node)), "link": link, "type": self.string(node.type), "op": op.index}
