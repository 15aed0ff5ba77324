"""One pass over a module that fills a snapshot: in C where that was built at install, and otherwise in Python."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

from dfx.ir._bindings import C_WALKER, ir, listed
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
    with_deep_stack(_walk_in_python if C_WALKER is None else _walk_in_c, root, snapshot)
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


def _walk_in_c(root: Any, snapshot: Snapshot) -> None:
    def new_type(capsule: object) -> object:
        return snapshot.types.intern(ir.Type._CAPICreate(capsule).maybe_downcast())

    tables = snapshot.ops, snapshot.blocks, snapshot.values, snapshot.by_name, snapshot.ends
    C_WALKER.walk(root._CAPIPtr, snapshot, *tables, new_type, snapshot.not_entered, Op, Value, Block)


def _walk_in_python(root: Any, snapshot: Snapshot) -> None:
    pending = [_read_ops(snapshot, None, [root])]
    while pending:
        if (op := next(pending[-1], None)) is None:
            pending.pop()
        else:
            pending.append(_read_regions(snapshot, op))


def _read_ops(snapshot: Snapshot, block: Block | None, handles: Any) -> Iterator[Op]:
    """Read a block, pausing at each op with regions."""
    ops, by_name = snapshot.ops, snapshot.by_name
    members: list[Op] = []
    if block:
        block.ops = members
    for view in handles:
        op = object.__new__(Op)
        handle = view.operation
        op._capsule = handle._CAPIPtr
        op._snapshot, op.block, op.index, op._operands, op.regions = snapshot, block, len(ops), None, ()
        op.name = name = sys.intern(handle.name)
        op.results = _read_values(snapshot, op, handle.results)
        by_name.setdefault(name, []).append(op)
        ops.append(op)
        members.append(op)
        if len(handle.regions) and name not in snapshot.not_entered:
            yield op


def _read_regions(snapshot: Snapshot, op: Op) -> Iterator[Op]:
    regions = []
    for number, region in enumerate(op._handle.regions):
        blocks = []
        for index, handle in enumerate(region):
            block = Block(op, number, index)
            blocks.append(block)
            snapshot.blocks.append(block)
            block.arguments = _read_values(snapshot, block, handle.arguments)
            yield from _read_ops(snapshot, block, handle)
        regions.append(tuple(blocks))
    op.regions = tuple(regions)
    snapshot.ends[op] = len(snapshot.ops)


def _read_values(snapshot: Snapshot, owner: Op | Block, handles: Any) -> tuple[Value, ...]:
    values = []
    for index, handle in enumerate(listed(handles)):
        values.append(Value(owner, index, snapshot.types.intern(handle.type), handle._CAPIPtr))
    snapshot.values += values
    return tuple(values)
