"""Finding what a symbol names."""

from __future__ import annotations

from collections.abc import Iterable

from dfx.ir import Op, Symbol


class Symbols:
    def __init__(self, tables: Iterable[Op]) -> None:
        self._tables: dict[Op, dict[str, Op] | None] = dict.fromkeys(tables)

    def scope(self, op: Op) -> Op:
        """The nearest symbol table around `op`; for the top module, itself."""
        outer = (op.function or op).parent
        while outer and outer not in self._tables:
            outer = outer.parent
        return outer or op

    def lookup(self, op: Op, symbol: Symbol) -> Op | None:
        found: Op | None = self.scope(op)
        for name in symbol.path:
            found = self.members(found).get(name) if found in self._tables and found else None
        return found

    def members(self, table: Op) -> dict[str, Op]:
        if (members := self._tables[table]) is None:
            ops = (op for region in table.regions for block in region for op in block.ops)
            members = self._tables[table] = {name: op for op in ops if (name := op.symbol) is not None}
        return members
