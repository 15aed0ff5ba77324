"""The words that dialect tables are written in."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from dfx.explorer._flows import Flow, FlowKind
from dfx.ir import Op, Value

Flows = Callable[[Op], Iterable[Flow]]


class Runs(enum.Enum):
    """How often an op runs each of its regions, each time that it runs itself."""

    ONCE = enum.auto()
    AT_MOST_ONCE = enum.auto()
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


class Semantics(NamedTuple):
    """One row of a table. An op with regions says how it `runs` them, and its `flows` include its terminators'."""

    flows: Flows | None = None
    runs: Runs | None = None
    role: Role | None = None
    symbol: str = ""
    """The attribute that names the function of a CALL, or the global of a LOAD or STORE."""


PLAIN = Semantics()


class Dialect(NamedTuple):
    """With `others_are_plain`, an unlisted op that has no regions or successors passes no value on."""

    name: str
    ops: Mapping[str, Semantics]
    others_are_plain: bool = False
    others_run: Runs | None = None
    """How an unlisted op with regions runs them, if all such ops pass no value in or out."""


def passes(kind: FlowKind, *operands: int, result: int = 0) -> Flows:
    """The flows of an op whose `result` may be any of `operands`."""

    def flows(op: Op) -> list[Flow]:
        return [Flow(op.operand(index), op.results[result], kind, op, index) for index in operands]

    return flows


def pairs(op: Op, first: int, targets: Iterable[Value], kind: FlowKind = FlowKind.REGION) -> list[Flow]:
    """Flows from the operands of `op`, starting at index `first`, to `targets`, one each."""
    operands, flows = op.operands, []
    for target in targets:  # the hottest loop of the explorer; `tuple.__new__` is twice as fast as `Flow(...)`
        flows.append(tuple.__new__(Flow, (operands[first], target, kind, op, first)))
        first += 1
    return flows


def terminators(op: Op, name: str) -> Iterator[Op]:
    """The ops called `name` that end the blocks of `op`."""
    return (block.ops[-1] for region in op.regions for block in region if block.ops and block.ops[-1].name == name)


def yields(name: str) -> Flows:
    """The flows of an op whose results are the operands of its terminators."""
    return lambda op: (flow for end in terminators(op, name) for flow in pairs(end, 0, op.results))
