"""Enzyme-JAX's pointer casts, copy and wrapper. Its other ops are unknown."""

from __future__ import annotations

from dataclasses import replace

from dfx.dialects._effects import Effect, is_memref, reads_through, writes_through
from dfx.dialects._flows import FlowKind, passes, terminators
from dfx.dialects._linkage import may_be_replaced
from dfx.dialects._row import Role, Row, table
from dfx.dialects._views import Offset, View, Whole
from dfx.ir import Op, Type, Value


def _from_pointer(op: Op, result: Value) -> View:
    """A pointer has no size to give. Enzyme defines the way from a memref to its pointer and back as a `memref.cast`,
    if the new type leaves only the outermost size open.
    """
    maker = op.operand(0).defining_op
    if maker and maker.name == "enzymexla.memref2pointer":
        old, new = maker.operand(0).type, result.type
        are_dense = old.shape and new.shape and _has_no_layout(old) and _has_no_layout(new)
        if are_dense and old.shape and old.element is new.element and new.shape == (None, *old.shape[1:]):
            return Whole(maker.operand(0))
    return Offset(op.operand(0))


def _has_no_layout(memref: Type) -> bool:
    return "strided<" not in memref.text and "affine_map<" not in memref.text


# The function gets tensors with the contents of the buffers, never the buffers.
_WRAPPER = Row(role=Role.REFERENCE, symbol="fn", calls_on_copies=True, captures=())


def _wrapper(wrapper: Op, function: Op | None) -> Row | None:
    """A wrapper reads all its buffers, and writes those that its function does not hand back as they came."""
    if function is None or may_be_replaced(function):
        return None
    arguments = function.regions[0][0].arguments if function.has_body else ()
    returns = list(terminators(function, "func.return"))
    effects: list[Effect] = []
    for index, buffer in enumerate(wrapper.operands):
        if is_memref(buffer) or buffer.type.text.startswith("!llvm.ptr"):
            unchanged = returns and all(
                index < min(len(arguments), len(end.operands)) and end.operand(index) is arguments[index]
                for end in returns
            )
            effects += [reads_through(index), *([] if unchanged else [writes_through(index)])]
    return replace(_WRAPPER, effects=effects)


_CAST = Row(flows=passes(FlowKind.CAST, 0), effects=())

TABLE = table(
    "enzymexla",
    ("memref2pointer", replace(_CAST, view=lambda op, result: Offset(op.operand(0)))),
    ("pointer2memref", replace(_CAST, view=_from_pointer)),
    ("memcpy", Row(effects=[writes_through(-3), reads_through(-2)], captures=())),
    ("xla_wrapper", replace(_WRAPPER, specialize=_wrapper)),
    others_are_plain=False,
)
