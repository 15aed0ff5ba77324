"""What the memory analyses all need to know: which values point to memory, and which ops make it."""

from __future__ import annotations

from typing import Any

from dfx import InputError
from dfx.dialects import AccessKind, Memory, MemoryEffect, Node, Role
from dfx.explorer import Explorer
from dfx.ir import Op, Value

ALLOCATIONS = (AccessKind.ALLOCATE, AccessKind.ALLOCATE_AUTOMATIC)
USES = (AccessKind.READ, AccessKind.WRITE, AccessKind.FREE)


def is_pointer(node: Node) -> bool:
    """Whether `node` is a memref or an LLVM pointer."""
    return node.type.text.startswith(("memref<", "!llvm.ptr"))


def require_pointer(analysis: str, key: Any) -> Any:
    if not (isinstance(key, Node) and is_pointer(key)):
        message = f"{analysis} is about memrefs and LLVM pointers, and {key} is neither"
        raise InputError(message, getattr(key, "location", None))
    return key


def stated_accesses(explorer: Explorer, op: Op) -> list[tuple[AccessKind, Value | Memory]]:
    """The memory effects in the row of `op`, each with what it is on."""
    effects = explorer.row(op).effects_of(op) or ()
    return [(effect.kind, effect.target(op)) for effect in effects if isinstance(effect, MemoryEffect)]


def is_allocated(explorer: Explorer, value: Value) -> bool:
    """Whether the op that defines `value` makes new memory for it."""
    op = value.defining_op
    return op is not None and any(kind in ALLOCATIONS and on is value for kind, on in stated_accesses(explorer, op))


def only_frees(explorer: Explorer, op: Op) -> bool:
    """Whether `op` frees memory and has no other effect."""
    effects = explorer.row(op).effects_of(op) or ()
    return {effect.kind if isinstance(effect, MemoryEffect) else effect for effect in effects} == {AccessKind.FREE}


def ends_block(op: Op) -> bool:
    return op.block is not None and op is op.block.ops[-1]


def is_parameter(explorer: Explorer, value: Value) -> bool:
    block = value.block
    return value.owner is block and block.index == 0 and explorer.role(block.parent) is Role.FUNCTION


def is_asynchronous(op: Op) -> bool:
    """Whether `op` may still be at work when the next op starts."""
    return bool(op.results) and op.results[-1].type.text == "!gpu.async.token"
