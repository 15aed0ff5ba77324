"""Loads whose value is surely that of an earlier store."""

from __future__ import annotations

from analyses._pointers import AUTOMATIC_ALLOCATIONS, is_pointer
from analyses.alias._terms import term_of
from dfx import Facts
from dfx.ir import Op, Value

_LOADS = ("memref.load", "llvm.load")
_STORES = ("memref.store", "llvm.store")


def forwarded_stores(facts: Facts) -> dict[Op, Op]:
    """For loads of pointers, the store that they read, where no other name or thread can reach the cell in between."""
    loads = [op for op in facts.explorer.ops(*_LOADS) if is_pointer(op.result)]
    found = {}
    for cell in dict.fromkeys(load.operand(0) for load in loads):
        if _is_private(cell):
            store = None
            for op, _ in cell.uses:  # in text order, so a store nested between the two is seen
                if op.name in _STORES:
                    store = op
                elif op.name in _LOADS and store and op.block is store.block is cell.block and _reads(op, store):
                    found[op] = store
    return found


def _is_private(cell: Value) -> bool:
    maker = cell.defining_op
    if not maker or not (maker.name in AUTOMATIC_ALLOCATIONS or maker.name == "memref.alloc"):
        return False
    return all(op.name in (*_LOADS, "memref.dealloc") or (op.name in _STORES and index == 1) for op, index in cell.uses)


def _reads(load: Op, store: Op) -> bool:
    if load.attribute("volatile_") or load.result.type is not store.operand(0).type:
        return False
    return list(map(term_of, load.operands[1:])) == list(map(term_of, store.operands[2:]))
