"""What the memory analyses all need to know: which values point to memory, and which ops make it."""

from __future__ import annotations

from typing import Any

from dfx import Facts, InputError
from dfx.explorer import Explorer, Node, Role, Slot
from dfx.ir import Op, Value

HEAP_ALLOCATIONS = frozenset({"memref.alloc", "memref.realloc", "gpu.alloc", "bufferization.clone"})
AUTOMATIC_ALLOCATIONS = frozenset({"memref.alloca", "llvm.alloca"})


def is_pointer(node: Node) -> bool:
    """Whether `node` is a memref or an LLVM pointer."""
    return node.type.text.startswith(("memref<", "!llvm.ptr"))


def require_pointer(analysis: str, key: Any) -> Any:
    if not (isinstance(key, Value | Slot) and is_pointer(key)):
        message = f"{analysis} is about memrefs and LLVM pointers, and {key} is neither"
        raise InputError(message, getattr(key, "location", None))
    return key


def facts_of(facts: Facts) -> Facts:
    """`element.shared(facts_of)` gives an element its facts, for functions that read final answers."""
    return facts


def is_parameter(explorer: Explorer, value: Value) -> bool:
    block = value.block
    return value.owner is block and block.index == 0 and explorer.role(block.parent) is Role.FUNCTION


def is_asynchronous(op: Op) -> bool:
    """Whether `op` may still be at work when the next op starts."""
    return bool(op.results) and op.results[-1].type.text == "!gpu.async.token"


def constant_of(value: Value) -> int | None:
    op = value.defining_op
    number = op.attribute("value") if op and op.name in ("arith.constant", "llvm.mlir.constant") else None
    return number if type(number) is int else None
