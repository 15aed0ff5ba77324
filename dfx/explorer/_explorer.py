"""The explorer: questions about the flow graph, calls and symbols of one program."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

from dfx.dialects import Dialect, Expression, Flow, Node, Role, Row, Runs, Slot
from dfx.dialects._row import UNKNOWN
from dfx.explorer._call_graph import CallGraph
from dfx.explorer._control_flow import ControlFlow, Nesting
from dfx.explorer._dominance import Dominance
from dfx.explorer._flows import Boundary, FlowGraph, Slots
from dfx.explorer._rows import Action, Rows
from dfx.graphs import reachable
from dfx.ir import Op, Program, Symbol, Value

T = TypeVar("T")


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
        self._rows = Rows(program, dialects, actions)
        rows = {} if self._rows.shallow else self._rows.by_name
        self._common_rows = {name: row for name, row in rows.items() if row.specialize is None}  # a fast path
        self._slots = Slots(self._rows)
        self.control_flow = ControlFlow(self._rows, self.callee)
        """The order in which ops can run."""
        self._expressions: dict[Op, Mapping[Value, Expression]] = {}

    def ops(self, *names: str) -> Sequence[Op]:
        """The visited ops: all, or those with one of `names`."""
        return self._rows.ops(*names)

    def ops_where(self, test: Callable[[Row], object]) -> Sequence[Op]:
        """The ops whose name has a row that passes `test`, in text order. No other op is looked at."""
        names = self.names_where(test)
        return self.ops(*names) if names else ()

    def names_where(self, test: Callable[[Row], object]) -> set[str]:
        """The names of the program's ops whose rows pass `test`."""
        shallow = {op.name for op in self._rows.shallow} if test(UNKNOWN) else set()
        return shallow | {name for name, row in self._rows.by_name.items() if test(row)}

    @property
    def names_without_rows(self) -> list[str]:
        """The names of the visited ops that no table describes, in alphabetical order."""
        firsts = (op for name in self._rows.by_name for op in self.ops(name)[:1])
        return sorted(op.name for op in firsts if not self._rows.tables.describes(op))

    def row(self, op: Op) -> Row:
        """What `op` does."""
        row = self._common_rows.get(op.name)
        return self._rows.exact(op) if row is None else row

    def role(self, op: Op) -> Role | None:
        return self._rows.general(op).role

    def with_role(self, role: Role) -> Sequence[Op]:
        """The ops that have `role`, in text order."""
        return [op for op in self.ops_where(lambda row: row.role is role) if op not in self._rows.shallow]

    def runs(self, op: Op) -> Runs | None:
        """How `op` runs its regions; None if that is not known."""
        return self._rows.general(op).runs

    def expression(self, value: Value) -> Expression | None:
        """How the op that defines `value` computes it, if its row says. For an integer constant, its number."""
        op = value.home
        if (known := self._expressions.get(op)) is None:
            row = self._common_rows.get(op.name) or self._rows.general(op)
            number = op.attribute(row.constant) if row.constant and op.results else None
            known = {op.result: int(number)} if isinstance(number, int) else row.computes(op) if row.computes else {}
            self._expressions[op] = known
        return known.get(value)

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
        start: Node = value
        nodes: Iterable[Node] = reachable([start], lambda node: (flow.source for flow in self.flows_to(node)))
        ops = (node.defining_op for node in nodes if isinstance(node, Value))
        found = [op for op in dict.fromkeys(ops) if op and op not in self._rows.hidden]
        return Walk(found, [boundary for node in nodes for boundary in self.entries_at(node)])

    def lookup(self, op: Op, symbol: Symbol) -> Op | None:
        """Resolve `symbol` in the scope of `op`."""
        return self._rows.lookup(op, symbol)

    def target(self, op: Op) -> Op | None:
        """The function or global that `op` calls, loads, stores or takes the address of."""
        return self._rows.target(op)

    def symbol_scope(self, op: Op) -> Op:
        """The nearest symbol table around `op`."""
        return self._rows.scope(op)

    def mentions(self, symbol: Op) -> Sequence[Op]:
        """Every op that names `symbol` in any attribute or property."""
        return self._mentions.get(symbol, ())

    def callee(self, call: Op) -> Op | None:
        """The function or declaration that `call` calls; None for an indirect call or any other op."""
        return self._graph.callees.get(call) if self.role(call) is Role.CALL else None

    def calls_to(self, function: Op) -> Sequence[Op]:
        return self._graph.calls.get(function, ())

    @cached_property
    def call_graph(self) -> CallGraph:
        launches = ((self.target(op), op) for op in self.ops_where(lambda row: row.calls_on_copies))
        return CallGraph(self._graph.calls, _index((callee, op) for callee, op in launches if callee))

    @property
    def recursive_functions(self) -> Collection[Op]:
        """The functions on a cycle of direct calls or launches."""
        return self.call_graph._recursive

    def is_open(self, symbol: Op) -> bool:
        """Whether code out of sight can call this function or use this global."""
        return symbol in self._graph.opened

    def parameters(self, function: Op) -> Sequence[Node]:
        """The entry block's arguments, or for a declaration slots that stand for them."""
        return self._slots.parameters(function)

    def results(self, function: Op) -> Sequence[Slot]:
        return self._slots.results(function)

    def storage(self, global_op: Op) -> Slot:
        return self._slots.storage(global_op)

    @cached_property
    def dominance(self) -> Dominance:
        return Dominance(self._rows, self.control_flow, self.nesting)

    @cached_property
    def nesting(self) -> Nesting:
        return Nesting(self._rows)

    @cached_property
    def _graph(self) -> FlowGraph:
        return FlowGraph(self._rows, self._slots)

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
    def _mentions(self) -> dict[Op | None, list[Op]]:
        self._rows.check_fresh()
        return _index((self.lookup(op, symbol), op) for op in self.program.ops() for symbol in op.mentioned_symbols)


Key = TypeVar("Key")


def _index(entries: Iterable[tuple[Key, T]]) -> dict[Key, list[T]]:
    index: dict[Key, list[T]] = {}
    for key, entry in entries:
        index.setdefault(key, []).append(entry)
    return index
