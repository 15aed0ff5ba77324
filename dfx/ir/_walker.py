"""One pass over a module that fills a snapshot. The pass itself is in _c_walker.c."""

from __future__ import annotations

from typing import Any

from dfx.ir._bindings import C_WALKER, ir
from dfx.ir._guards.disguise import PREFIX, real_name
from dfx.ir._guards.threads import with_deep_stack
from dfx.ir._nodes import Block, Op, Snapshot, Value
from dfx.ir._types import TypeTable

# Device code: often most of a module, and nothing flows between it and the host code that we analyse.
_NOT_ENTERED = frozenset(["stream.executable", "hal.executable", "flow.executable"])


def take_snapshot(root: Any, types: TypeTable, owner: object, *, enters_executables: bool = False) -> Snapshot:
    """Of the op `root` and all that is in it. `owner` keeps them alive."""
    snapshot = Snapshot(types, owner)
    snapshot.not_entered = frozenset() if enters_executables else _NOT_ENTERED
    with_deep_stack(_walk, root, snapshot)
    _restore_real_names(snapshot)
    snapshot.function_names = frozenset(name for name, ops in snapshot.by_name.items() if _is_function(ops[0]))
    return snapshot


def _restore_real_names(snapshot: Snapshot) -> None:
    if any(name.startswith(PREFIX) for name in snapshot.by_name):
        snapshot.by_name = {}
        for op in snapshot.ops:
            op.name = real_name(op.name)
            snapshot.by_name.setdefault(op.name, []).append(op)


def _is_function(op: Op) -> bool:
    """Every op that implements MLIR's FunctionOpInterface has a region and this attribute."""
    return bool(op.regions) and op.attribute("function_type") is not None


def _walk(root: Any, snapshot: Snapshot) -> None:
    def new_type(capsule: object) -> object:
        return snapshot.types.intern(ir.Type._CAPICreate(capsule).maybe_downcast())

    tables = snapshot.ops, snapshot.blocks, snapshot.values, snapshot.by_name, snapshot.ends
    C_WALKER.walk(root._CAPIPtr, snapshot, *tables, new_type, snapshot.not_entered, Op, Value, Block)
