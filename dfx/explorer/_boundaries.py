"""The open ends of the flow graph."""

from __future__ import annotations

import enum
from typing import NamedTuple

from dfx.dialects import Node
from dfx.ir import Op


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
