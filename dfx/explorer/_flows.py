"""The edges of the flow graph, its nodes that are not values, and its open ends."""

from __future__ import annotations

import enum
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


class BoundaryKind(enum.Enum):
    PUBLIC = "a public symbol"
    DECLARATION = "a function without a body"
    INDIRECT = "an indirect call or global"
    UNKNOWN_OP = "an op that no table describes"
    SHALLOW = "an op that the explorer was told not to enter"


class Boundary(NamedTuple):
    """A place where `node` comes from, or goes to, something that cannot be seen."""

    node: Node
    kind: BoundaryKind
    op: Op
