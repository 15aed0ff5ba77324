"""The explorer: questions about the flow graph, calls and symbols of one program."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

from dfx.explorer._checks import checked
from dfx.explorer._dominance import Dominance
from dfx.explorer._flows import Boundary, Flow, Node, Slot
from dfx.explorer._graph import Graph
from dfx.explorer._semantics import PLAIN, Dialect, Role, Runs, Semantics
from dfx.explorer._symbols import Symbols
from dfx.explorer._tables import BUILT_IN
from dfx.ir import Op, Program, StaleError, Symbol, Value

T = TypeVar("T")


class Action(enum.Enum):
    """How the explorer treats an op."""

    RECURSE = enum.auto()
    """Visit it and its regions. The default."""
    SHALLOW = enum.auto()
    """Visit it but not its regions; what enters or leaves it makes a walk incomplete."""
    IGNORE = enum.auto()
    """Act as if neither it nor its regions were there."""


class Walk(NamedTuple, Generic[T]):
    """What a transitive walk found, and the places where it could see no further."""

    found: Sequence[T]
    boundaries: Sequence[Boundary]

    @property
    def complete(self) -> bool:
        return not self.boundaries


class Explorer:
    """`dialects` add to the built-in tables. `actions` maps the name of an op or of a dialect to an Action."""

    def __init__(
        self, program: Program, *, dialects: Iterable[Dialect] = (), actions: Mapping[str, Action] | None = None
    ) -> None:
        self.program = program
        self._module = program.module
        tables = (*BUILT_IN, *map(checked, dialects))
        self._rows: dict[str, Semantics | None] = {name: row for table in tables for name, row in table.ops.items()}
        self._plain = {table.name for table in tables if table.others_are_plain}
        self._bodies = {table.name: Semantics(runs=table.others_run) for table in tables if table.others_run}
        self._hidden: set[Op] = set()
        self._shallow: dict[Op, None] = {}
        for op in program.ops() if actions else ():
            action = actions.get(op.name, actions.get(op.dialect)) if actions and op not in self._hidden else None
            if action is Action.IGNORE:
                self._hidden.update(op.walk())
            elif action is Action.SHALLOW and op.regions:
                self._shallow[op] = None
                self._hidden.update(op.walk()[1:])

    def ops(self, *names: str) -> Sequence[Op]:
        """The ops that it visits: all, or those with one of `names`."""
        self._check_fresh()
        ops = self.program.ops(*names)
        return [op for op in ops if op not in self._hidden] if self._hidden else ops

    def semantics(self, op: Op) -> Semantics | None:
        """The table's row for `op`; None if it is unknown."""
        if op.name not in self._rows:
            plain = PLAIN if op.dialect in self._plain and not op.successors else None
            self._rows[op.name] = self._bodies.get(op.dialect) if op.regions else plain
        return None if op in self._shallow else self._rows[op.name]

    def role(self, op: Op) -> Role | None:
        semantics = self.semantics(op)
        return semantics.role if semantics else None

    def with_role(self, role: Role) -> Sequence[Op]:
        """The ops that have `role`, in text order."""
        names = [name for name, row in self._rows.items() if row and row.role is role]
        return [op for op in self.ops(*names) if op not in self._shallow] if names else ()

    def runs(self, op: Op) -> Runs | None:
        """How `op` runs its regions; None if that is not known."""
        semantics = self.semantics(op)
        return semantics.runs if semantics else None

    @property
    def flows(self) -> Sequence[Flow]:
        return self._graph.flows

    @property
    def entries(self) -> Sequence[Boundary]:
        """The nodes that may hold something from out of sight."""
        return self._graph.entries

    @property
    def exits(self) -> Sequence[Boundary]:
        """The nodes whose value may go out of sight."""
        return self._graph.exits

    def flows_from(self, node: Node) -> Sequence[Flow]:
        return self._by_source.get(node, ())

    def flows_to(self, node: Node) -> Sequence[Flow]:
        return self._by_target.get(node, ())

    def entries_at(self, node: Node) -> Sequence[Boundary]:
        return self._entries_by_node.get(node, ())

    def exits_at(self, node: Node) -> Sequence[Boundary]:
        return self._exits_by_node.get(node, ())

    def defining_ops(self, value: Value) -> Walk[Op]:
        """The ops whose results may be `value`: its own, and those further back along flows."""
        nodes = _closure(value, lambda node: (flow.source for flow in self.flows_to(node)))
        ops = (node.defining_op for node in nodes if isinstance(node, Value))
        found = [op for op in dict.fromkeys(ops) if op and op not in self._hidden]
        return Walk(found, [boundary for node in nodes for boundary in self.entries_at(node)])

    def transitive_uses(self, value: Value) -> Walk[tuple[Op, int]]:
        """Each op, with the operand's index, that may take `value` or something that it flows to."""
        nodes = _closure(value, lambda node: (flow.target for flow in self.flows_from(node)))
        found = [use for node in nodes if isinstance(node, Value) for use in node.uses if use[0] not in self._hidden]
        return Walk(found, [boundary for node in nodes for boundary in self.exits_at(node)])

    def lookup(self, op: Op, symbol: Symbol) -> Op | None:
        """What `symbol` names, seen from `op`."""
        return self._symbols.lookup(op, symbol)

    def symbol_scope(self, op: Op) -> Op:
        """The nearest symbol table around `op`."""
        return self._symbols.scope(op)

    def mentions(self, symbol: Op) -> Sequence[Op]:
        """Every op that names `symbol` in any attribute or property."""
        return self._mentions.get(symbol, ())

    def callee(self, call: Op) -> Op | None:
        """The function or declaration that `call` calls; None for an indirect call or any other op."""
        return self._callees.get(call)

    def calls_to(self, function: Op) -> Sequence[Op]:
        return self._graph.calls.get(function, ())

    def is_open(self, symbol: Op) -> bool:
        """Whether code out of sight can call this function or use this global."""
        return symbol in self._graph.opened

    def parameters(self, function: Op) -> Sequence[Node]:
        """The entry block's arguments, or for a declaration slots that stand for them."""
        return self._graph.parameters(function)

    def results(self, function: Op) -> Sequence[Slot]:
        return self._graph.slots(function, "result")

    def storage(self, global_op: Op) -> Slot:
        return self._graph.slots(global_op, "global")[0]

    @cached_property
    def dominance(self) -> Dominance:
        return Dominance(self)

    def _enters(self, op: Op) -> bool:
        return op not in self._hidden and op not in self._shallow

    def _check_fresh(self) -> None:
        if self.program.module is not self._module:
            raise StaleError("the program was edited after it was explored; solve it again")

    @cached_property
    def _graph(self) -> Graph:
        return Graph(self)

    @cached_property
    def _symbols(self) -> Symbols:
        self._check_fresh()
        names = [name for name, row in self._rows.items() if row and row.role is Role.SYMBOL_TABLE]
        return Symbols(self.program.ops(*names))

    @cached_property
    def _by_source(self) -> dict[Node, list[Flow]]:
        return _index((flow.source, flow) for flow in self.flows)

    @cached_property
    def _by_target(self) -> dict[Node, list[Flow]]:
        return _index((flow.target, flow) for flow in self.flows)

    @cached_property
    def _entries_by_node(self) -> dict[Node, list[Boundary]]:
        return _index((boundary.node, boundary) for boundary in self.entries)

    @cached_property
    def _exits_by_node(self) -> dict[Node, list[Boundary]]:
        return _index((boundary.node, boundary) for boundary in self.exits)

    @cached_property
    def _callees(self) -> dict[Op, Op]:
        return {call: function for function, calls in self._graph.calls.items() for call in calls}

    @cached_property
    def _mentions(self) -> dict[Op | None, list[Op]]:
        self._check_fresh()
        return _index((self.lookup(op, symbol), op) for op in self.program.ops() for symbol in op.mentioned_symbols)


Key = TypeVar("Key")


def _index(entries: Iterable[tuple[Key, T]]) -> dict[Key, list[T]]:
    index: dict[Key, list[T]] = {}
    for key, entry in entries:
        index.setdefault(key, []).append(entry)
    return index


def _closure(start: Node, neighbours: Callable[[Node], Iterable[Node]]) -> list[Node]:
    nodes, seen = [start], {start}
    for node in nodes:
        for neighbour in neighbours(node):
            if neighbour not in seen:
                seen.add(neighbour)
                nodes.append(neighbour)
    return nodes
