"""The llvm dialect."""

from __future__ import annotations

from collections.abc import Iterable

from dfx.explorer._flows import Flow, FlowKind
from dfx.explorer._semantics import Dialect, Role, Runs, Semantics, pairs, passes
from dfx.explorer._tables._control import branch
from dfx.ir import Op


def _pointer_cast(op: Op) -> Iterable[Flow]:
    """On anything but a pointer, these ops make a new value."""
    return pairs(op, 0, op.results, FlowKind.CAST) if op.result.type.text.startswith("!llvm.ptr") else ()


_CASTS = ("addrspacecast", "bitcast", "freeze", "intr.ssa.copy", "intr.launder.invariant.group", "intr.ptr.annotation")
_VIEWS = ("getelementptr", "intr.ptrmask", "intr.threadlocal.address")
_REFERENCES = (
    "blockaddress",
    "dso_local_equivalent",
    "mlir.addressof",
    "mlir.global_ctors",
    "mlir.global_dtors",
    "mlir.ifunc",
)
_INDIRECT = ("call_intrinsic", "extractvalue", "inline_asm", "insertvalue", "inttoptr", "ptrtoint", "resume", "va_arg")

_ROWS = {
    **dict.fromkeys(_CASTS, Semantics(_pointer_cast)),
    **dict.fromkeys(_VIEWS, Semantics(passes(FlowKind.VIEW, 0))),
    **dict.fromkeys(_REFERENCES, Semantics(role=Role.REFERENCE)),
    **dict.fromkeys(_INDIRECT, Semantics(role=Role.INDIRECT)),
    "func": Semantics(runs=Runs.NEVER, role=Role.FUNCTION),
    "return": Semantics(role=Role.RETURN),
    "call": Semantics(role=Role.CALL, symbol="callee"),
    "mlir.global": Semantics(runs=Runs.NEVER, role=Role.GLOBAL),
    "br": Semantics(branch(controls=0)),
    "cond_br": Semantics(branch(controls=1)),
    "switch": Semantics(branch(controls=1)),
    "select": Semantics(passes(FlowKind.SELECT, 1, 2)),
}

DIALECTS = (Dialect("llvm", {f"llvm.{name}": row for name, row in _ROWS.items()}, others_are_plain=True),)
