"""How an op passes values on: the edges of the flow graph, and its nodes that are not values."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple

from dfx.ir import Op, Type, Value


class Slot(NamedTuple):
    """A place that holds values but is none: a global, a function's result, or a declaration's parameter.

    Passing through a slot keeps the graph linear: n stores and m loads make n + m edges.
    """

    op: Op
    role: Literal["global", "result", "parameter"]
    number: int
    type: Type

    def __str__(self) -> str:
        return f"@{self.op.symbol}" if self.role == "global" else f"{self.role} {self.number} of @{self.op.symbol}"


Node = Value | Slot


class FlowKind(enum.Enum):
    """Each value reads between the names of a flow's source and its target."""

    TIE = "is tied to"
    VIEW = "is viewed as"
    CAST = "is cast to"
    SELECT = "may be selected as"
    BRANCH = "is passed by a branch to"
    REGION = "is passed on to"
    CALL = "is passed by a call to"
    RETURN = "is returned as"
    RESULT = "reaches a caller as"
    STORE = "is stored to"
    LOAD = "is loaded as"


class Flow(NamedTuple):
    """One hop: `target` may be `source`, or a view of it, because of `op`."""

    source: Node
    target: Node
    kind: FlowKind
    op: Op
    operand: int | None
    """The index of `source` among the operands of `op`; None when the source is a slot."""


Flows = Callable[[Op], Iterable[Flow]]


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


def each_to_its_result(kind: FlowKind) -> Flows:
    return lambda op: pairs(op, 0, op.results, kind)


def branch(*, controls: int) -> Flows:
    """After `controls` operands that choose the way, each successor's arguments follow in turn."""

    def flows(op: Op) -> list[Flow]:
        targets = [argument for block in op.successors for argument in block.arguments]
        return pairs(op, controls, targets, FlowKind.BRANCH)

    return flows


def counted_loop(op: Op) -> Iterator[Flow]:
    """A loop whose last operands start its carried values, which are its body's last arguments."""
    body, count = op.regions[0][0], len(op.results)
    if count:
        for targets in (body.arguments[-count:], op.results):
            yield from pairs(op, len(op.operands) - count, targets)
            yield from pairs(body.ops[-1], 0, targets)
