"""What the memory analyses all need to know: which values point to memory, and which ops make it."""

from __future__ import annotations

from typing import Any

from dfx import InputError
from dfx.dialects import AccessKind, MemoryEffect, Node, Role
from dfx.explorer import Explorer
from dfx.ir import Op, Value

ALLOCATIONS = (AccessKind.ALLOCATE, AccessKind.ALLOCATE_AUTOMATIC)


def is_pointer(node: Node) -> bool:
    """Whether `node` is a memref or an LLVM pointer."""
    return node.type.text.startswith(("memref<", "!llvm.ptr"))


def require_pointer(analysis: str, key: Any) -> Any:
    if not (isinstance(key, Node) and is_pointer(key)):
        message = f"{analysis} is about memrefs and LLVM pointers, and {key} is neither"
        raise InputError(message, getattr(key, "location", None))
    return key


def is_allocated(explorer: Explorer, value: Value) -> bool:
    """Whether the op that defines `value` makes new memory for it."""
    if op := value.defining_op:
        for effect in explorer.row(op).effects_of(op) or ():
            if isinstance(effect, MemoryEffect) and effect.kind in ALLOCATIONS and effect.target(op) is value:
                return True
    return False


def is_parameter(explorer: Explorer, value: Value) -> bool:
    block = value.block
    return value.owner is block and block.index == 0 and explorer.role(block.parent) is Role.FUNCTION


def is_asynchronous(op: Op) -> bool:
    """Whether `op` may still be at work when the next op starts."""
    return bool(op.results) and op.results[-1].type.text == "!gpu.async.token"
