"""Loads whose value is surely that of an earlier store."""

from __future__ import annotations

from analyses._pointers import is_allocated, is_pointer
from analyses.alias._terms import term_of
from dfx import Facts
from dfx.dialects import AccessKind, MemoryEffect
from dfx.explorer import Explorer
from dfx.ir import Op, Value

# The ops that move one element: a load takes the cell and its indices, and a store the element first.
_LOADS = ("memref.load", "llvm.load")
_STORES = ("memref.store", "llvm.store")


def forwarded_stores(facts: Facts) -> dict[Op, Op]:
    """For loads of pointers, the store that they read, where no other name or thread can reach the cell in between."""
    loads = [op for op in facts.explorer.ops(*_LOADS) if is_pointer(op.result)]
    found = {}
    for cell in dict.fromkeys(load.operand(0) for load in loads):
        if _is_private(facts.explorer, cell):
            store = None
            for op, _ in cell.uses:  # in text order, so a store nested between the two is seen
                if op.name in _STORES:
                    store = op
                elif (
                    op.name in _LOADS
                    and store
                    and op.block is store.block is cell.block
                    and _reads(facts.explorer, op, store)
                ):
                    found[op] = store
    return found


def _is_private(explorer: Explorer, cell: Value) -> bool:
    if not is_allocated(explorer, cell) or explorer.flows_to(cell):
        return False
    return all(
        op.name in _LOADS or (op.name in _STORES and index == 1) or _only_frees(explorer, op) for op, index in cell.uses
    )


def _only_frees(explorer: Explorer, op: Op) -> bool:
    effects = list(explorer.row(op).effects_of(op) or ())
    return (
        len(effects) == 1
        and isinstance(effects[0], MemoryEffect)
        and effects[0].kind is AccessKind.FREE
        and not op.results
    )


def _reads(explorer: Explorer, load: Op, store: Op) -> bool:
    if load.attribute("volatile_") or load.result.type is not store.operand(0).type:
        return False
    indices = [[term_of(explorer, index, load) for index in each] for each in (load.operands[1:], store.operands[2:])]
    return indices[0] == indices[1]
