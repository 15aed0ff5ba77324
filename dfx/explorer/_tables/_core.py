"""builtin, func, arith, math and ub."""

from __future__ import annotations

from dfx.explorer._flows import FlowKind
from dfx.explorer._semantics import Dialect, Role, Runs, Semantics, passes

DIALECTS = (
    Dialect("builtin", {"builtin.module": Semantics(runs=Runs.NEVER, role=Role.SYMBOL_TABLE)}),
    Dialect(
        "func",
        {
            "func.func": Semantics(runs=Runs.NEVER, role=Role.FUNCTION),
            "func.return": Semantics(role=Role.RETURN),
            "func.call": Semantics(role=Role.CALL, symbol="callee"),
            "func.constant": Semantics(role=Role.REFERENCE),
            "func.call_indirect": Semantics(role=Role.INDIRECT),
        },
    ),
    Dialect("arith", {"arith.select": Semantics(passes(FlowKind.SELECT, 1, 2))}, others_are_plain=True),
    Dialect("math", {}, others_are_plain=True),
    Dialect("ub", {}, others_are_plain=True),
)
