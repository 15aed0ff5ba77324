"""MLIR's Python bindings, and the few things that every module here asks of them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from dfx._startup import import_bindings

if TYPE_CHECKING:
    from iree.compiler import ir
else:
    ir = import_bindings()

__all__ = ["all_ops", "ir", "new_context"]


def new_context(*, allow_unregistered: bool) -> Any:
    """A context that loads dialects as it meets them."""
    context = ir.Context(load_on_create_dialects=[])
    context.enable_multithreading(False)  # the stacks of MLIR's own threads are too small for deep nesting
    context.allow_unregistered_dialects = allow_unregistered
    return context


def all_ops(root: Any) -> list[Any]:
    """`root` and every op inside it, each before those that it holds."""
    ops: list[Any] = []
    advance = ir.WalkResult.ADVANCE

    def visit(op: Any) -> Any:
        ops.append(op)
        return advance

    root.walk(visit, ir.WalkOrder.PRE_ORDER)
    return ops
