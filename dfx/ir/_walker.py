"""One pass over a module that fills a snapshot: in C where that was built at install, and otherwise in Python."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from dfx.ir._document import ir
from dfx.ir._nodes import Block, Op, Value

if TYPE_CHECKING:
    from dfx.ir._snapshot import Snapshot

_REGION_LIMITS = {
    # Device code: often most of a module, and nothing flows between it and the host code that we analyse.
    **dict.fromkeys(("stream.executable", "hal.executable", "flow.executable"), 0),
    # These carry a second, empty region while they are loaded, so that symbols can be looked up through them.
    **dict.fromkeys(("enzyme.autodiff_region", "enzyme.fwddiff_region"), 1),
}


def _load_c_walker() -> Any:
    try:
        walker = import_module("dfx.ir._c_walker")
    except ImportError:
        return None
    bindings = sys.modules["iree.compiler._mlir_libs._mlir"].__file__
    return walker if bindings and walker.connect(os.fsencode(bindings)) else None


C_WALKER = _load_c_walker()


def walk(root: Any, snapshot: Snapshot) -> None:
    if C_WALKER is None:
        _walk_in_python(root, snapshot)
        return
    tables = snapshot.ops, snapshot.blocks, snapshot.values, snapshot.by_name, snapshot.ends

    def new_type(capsule: object) -> object:
        return snapshot.types.intern(ir.Type._CAPICreate(capsule).maybe_downcast())

    C_WALKER.walk(root._CAPIPtr, snapshot, *tables, new_type, _REGION_LIMITS, Op, Value, Block)


def identity(node: Op | Value) -> int:
    """A number for its address, which can be had also after it was erased. For a value it is its handle's hash."""
    if C_WALKER is not None:
        return int(C_WALKER.address(node._binding))
    # The hash of an op's handle is no address: it is worked out from the op, which may have been changed or freed.
    return hash(node._binding) if isinstance(node, Value) else _address_reader()(node._binding._CAPIPtr)


@cache
def _address_reader() -> Callable[[object], int]:
    from ctypes import PYFUNCTYPE, c_char_p, c_void_p, py_object, pythonapi

    name = PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", pythonapi))
    pointer = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", pythonapi))
    return lambda capsule: int(pointer(capsule, name(capsule)))


def binding_of(handle: Any) -> Any:
    """What the walker would keep for an op."""
    return handle if C_WALKER is None else handle._CAPIPtr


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
        op._binding = handle = view.operation
        op._snapshot, op.block, op.index, op._operands, op.regions = snapshot, block, len(ops), None, ()
        op.name = name = sys.intern(handle.name)
        op.results = _read_values(snapshot, op, handle.results)
        by_name.setdefault(name, []).append(op)
        ops.append(op)
        members.append(op)
        if len(handle.regions) and _REGION_LIMITS.get(name) != 0:
            yield op


def _read_regions(snapshot: Snapshot, op: Op) -> Iterator[Op]:
    regions = []
    for number, region in enumerate(list(op._handle.regions)[: _REGION_LIMITS.get(op.name)]):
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
    for index in range(len(handles)):  # iterating ends with a C++ exception, which is far slower
        handle = handles[index]
        values.append(Value(owner, index, snapshot.types.intern(handle.type), handle))
    snapshot.values += values
    return tuple(values)
