"""The liveness of values."""

from __future__ import annotations

from typing import Any

import dfx
from dfx.ir import Op, Value
from dfx.solver import SetOf


class LiveValues(dfx.Backward[Any]):
    """The values that some path from here uses before it defines them again."""

    name = "liveness"
    lattice = SetOf(Value)

    def transfer(self, op: Op, after: Any, /) -> Any:
        return after - op.results | op.operands
