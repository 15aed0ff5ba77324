"""A row: all that is known about one op. A dialect's table is made of them."""

from __future__ import annotations

import enum
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from dfx.dialects._control import Counter, RegionEdge
from dfx.dialects._effects import UNDEFINED, Effect, Effects
from dfx.dialects._expressions import Computes, Expression
from dfx.dialects._flows import Flows
from dfx.dialects._views import View
from dfx.ir import Op, Value

Rule = TypeVar("Rule")


class Runs(enum.Enum):
    """How often an op runs each of its regions, each time that it runs itself."""

    ONCE = enum.auto()
    AT_MOST_ONCE = enum.auto()
    """At most one of its regions, once."""
    LOOP = enum.auto()
    """Any number of times, one after the other."""
    PARALLEL = enum.auto()
    """Any number of times, perhaps at the same time."""
    NEVER = enum.auto()
    """The regions are definitions, like the body of a function or a module."""


class Role(enum.Enum):
    """What an op does with symbols."""

    SYMBOL_TABLE = enum.auto()
    FUNCTION = enum.auto()
    RETURN = enum.auto()
    CALL = enum.auto()
    GLOBAL = enum.auto()
    LOAD = enum.auto()
    STORE = enum.auto()
    REFERENCE = enum.auto()
    """It takes a symbol's address, so that the symbol may be used from anywhere."""
    INDIRECT = enum.auto()
    """It calls, loads or stores through an address or a container."""


@dataclass(frozen=True, kw_only=True, slots=True, eq=False)
class Row:
    """What an op does. Whatever is left out gets the conservative answer, except that no flows means none."""

    # Values
    flows: Flows | None = None
    """Where its operands go on to. Those of an op with regions include its terminators'."""
    is_opaque: bool = False
    """Whether its flows are unknown: anything may come out of it, and what goes in may go anywhere."""
    constant: str = ""
    """The attribute that holds its result, if it is a constant."""
    computes: Computes | None = None
    """An expression for each of its integer results and block arguments that has one."""

    # Control
    runs: Runs | None = None
    region_edges: Callable[[Op], Iterable[RegionEdge]] | None = None
    """The ways through its regions, where they are fewer than `runs` and `counters` imply."""
    counters: Callable[[Op], Sequence[Counter]] | None = None
    """Those of a loop that runs its region once for each combination of their values. Without any, it may not end."""
    conditions: Callable[[Op], Sequence[Expression]] | None = None
    """For each successor of a branch, what is true exactly when it is taken."""
    asserts: Callable[[Op], Expression] | None = None
    """What is true once it has run. 0 says that control never gets past it."""

    # Symbols
    role: Role | None = None
    symbol: str = ""
    """The attribute that names the function of a CALL, or the target of a LOAD, STORE or REFERENCE."""
    specialize: Callable[[Op, Op | None], Row | None] | None = None
    """A more exact row for one op, given what its `symbol` names: for a call of `malloc`, one that allocates."""
    describes_callee: bool = False
    """Whether `effects` and `captures` cover all that the called function does."""
    calls_on_copies: bool = False
    """Whether it runs the function that its `symbol` names, on copies of what its operands hold."""

    # Memory
    effects: Effects | None = None
    """Its own, without those of its regions and its callee. None is anything at all."""
    captures: Container[int] | Callable[[Op, int], bool] | None = None
    """The operands of which it may keep a pointer, apart from its flows. None is all of them."""
    view: Callable[[Op, Value], View | None] | None = None
    """Which part of an operand a result is. Without it, a result that an operand flows to may be any part."""
    has_distinct_results: bool = False
    """Whether it promises that no two of its results share memory."""
    size_operands: Callable[[Op], Sequence[int]] | None = None
    """The operands that give the dynamic sizes of what it makes, in the order of the axes."""
    byte_sizes: Callable[[Op], Mapping[Value, Value]] | None = None
    """For each operand or result whose type has no size, such as a stream resource, the value that gives it."""
    is_allocation_scope: bool = False
    """Whether stack allocations in its regions are released when the region ends."""

    rules: Sequence[object] = ()
    """Entries for the tables that single analyses own. Each analysis finds its own by their class."""

    def effects_of(self, op: Op) -> Iterable[Effect] | None:
        return self.effects(op) if callable(self.effects) else self.effects

    def may_capture(self, op: Op, operand: int) -> bool:
        if callable(self.captures):
            return self.captures(op, operand)
        return self.captures is None or operand in self.captures

    def rule(self, kind: type[Rule]) -> Rule | None:
        return next((rule for rule in self.rules if isinstance(rule, kind)), None)


class Dialect(NamedTuple):
    """With `others_are_plain`, an unlisted op that has no regions or successors passes no value on."""

    name: str
    ops: Mapping[str, Row]
    others_are_plain: bool = False
    others_run: Runs | None = None
    """How an unlisted op with regions runs them, if all such ops pass no value in or out."""


# The rows that many ops share.
UNKNOWN = Row(is_opaque=True)
"""Nothing is known about it."""
ANY_EFFECT = Row()
"""It passes no value on, and may do anything else."""
PURE = Row(effects=())
"""It only computes its results, and does so for all operands."""
PARTIAL = Row(effects=UNDEFINED)
"""It only computes its results, but some operands make it undefined."""
FUNCTION = Row(runs=Runs.NEVER, role=Role.FUNCTION, effects=())
RETURN = Row(role=Role.RETURN, effects=())
SYMBOL_TABLE = Row(runs=Runs.NEVER, role=Role.SYMBOL_TABLE, effects=())
UNREACHABLE = Row(effects=UNDEFINED, asserts=lambda op: 0)


def table(dialect: str, *groups: tuple[str, Row], others_are_plain: bool = True) -> Dialect:
    """A built-in table. Each group gives the row of the ops that it names, without their dialect."""
    rows: dict[str, Row] = {}
    for names, row in groups:
        for name in names.split():
            assert f"{dialect}.{name}" not in rows, f"{dialect}.{name} has two rows"
            rows[f"{dialect}.{name}"] = row
    return Dialect(dialect, rows, others_are_plain)
