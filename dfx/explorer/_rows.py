"""The ops of one program that the explorer visits, the row of each, and the symbols that they name."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from dfx.dialects import Dialect, Role, Row
from dfx.dialects._row import UNKNOWN
from dfx.dialects._tables import Tables
from dfx.ir import Op, Program, StaleError, Symbol


class Action(enum.Enum):
    """How the explorer treats an op."""

    RECURSE = enum.auto()
    """Visit it and its regions. The default."""
    SHALLOW = enum.auto()
    """Visit it but not its regions; what enters or leaves it makes a walk incomplete."""
    IGNORE = enum.auto()
    """Act as if neither it nor its regions were there."""


class Rows:
    def __init__(self, program: Program, dialects: Iterable[Dialect], actions: Mapping[str, Action] | None) -> None:
        self.program = program
        self.snapshot, tables = program.module._snapshot, Tables(dialects)
        self.by_name = {name: tables.row(ops[0]) for name, ops in self.snapshot.by_name.items()}
        self.tables = tables
        self.snapshot.add_function_names(self.names_with(Role.FUNCTION))
        self._specialized: dict[Op, Row] = {}
        self.hidden: set[Op] = set()
        self.shallow: dict[Op, None] = {}
        for op in program.ops() if actions else ():
            action = actions.get(op.name, actions.get(op.dialect)) if actions and op not in self.hidden else None
            if action is Action.IGNORE:
                self.hidden.update(op.walk())
            elif action is Action.SHALLOW and op.regions:
                self.shallow[op] = None
                self.hidden.update(op.walk()[1:])

    def check_fresh(self) -> None:
        if self.snapshot.stale:
            raise StaleError("the program was edited after it was explored; solve it again")

    def ops(self, *names: str) -> Sequence[Op]:
        self.check_fresh()
        ops = self.program.ops(*names)
        return [op for op in ops if op not in self.hidden] if self.hidden else ops

    def names_with(self, role: Role) -> list[str]:
        return [name for name, row in self.by_name.items() if row.role is role]

    def general(self, op: Op) -> Row:
        """The row that `op` shares with the others of its name, which is enough for its flows and regions."""
        return UNKNOWN if op in self.shallow else self.by_name.get(op.name, UNKNOWN)

    def exact(self, op: Op) -> Row:
        row = self.general(op)
        if row.specialize is None:
            return row
        if op not in self._specialized:
            self._specialized[op] = row.specialize(op, self.target(op)) or row
        return self._specialized[op]

    def target(self, op: Op) -> Op | None:
        """The op that is named by the `symbol` attribute of its row."""
        name = self.general(op).symbol
        symbol = op.attribute(name) if name else None
        return self.lookup(op, symbol) if isinstance(symbol, Symbol) else None

    def enters(self, op: Op) -> bool:
        return op not in self.hidden and op not in self.shallow

    def scope(self, op: Op) -> Op:
        """The nearest symbol table around `op`; for the top module, itself."""
        outer = (op.function or op).parent
        while outer and outer not in self._symbol_tables:
            outer = outer.parent
        return outer or op

    def lookup(self, op: Op, symbol: Symbol) -> Op | None:
        found: Op | None = self.scope(op)
        for name in symbol.path:
            found = self._members(found).get(name) if found and found in self._symbol_tables else None
        return found

    def _members(self, table: Op) -> dict[str, Op]:
        if (members := self._symbol_tables[table]) is None:
            ops = (op for region in table.regions for block in region for op in block.ops)
            members = self._symbol_tables[table] = {name: op for op in ops if (name := op.symbol) is not None}
        return members

    @cached_property
    def _symbol_tables(self) -> dict[Op, dict[str, Op] | None]:
        """The members of each symbol table, or None until one is looked up."""
        self.check_fresh()
        return dict.fromkeys(self.program.ops(*self.names_with(Role.SYMBOL_TABLE)))
