"""Reading bytecode. MLIR's reader trusts its input, so a process that may crash tries it first."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from dfx._errors import InputError, Location
from dfx.ir._document._aligned import parse_aligned
from dfx.ir._document._bindings import all_ops, ir, new_context
from dfx.ir._document._diagnostics import Refusal, diagnosed, input_error
from dfx.ir._document._encoding import with_readable_names
from dfx.ir._document._enzyme_bytecode import disguise, undisguise
from dfx.ir._document._nesting import MAX_DEPTH
from dfx.ir._document._text import Malformed
from dfx.ir._document._trial import try_in_a_child
from dfx.ir._document._writing import elided_text, printed


def parse_bytecode(data: bytes, name: str, allow_unregistered: bool) -> Any:
    crash = InputError("cannot read the bytecode: it is damaged, or nested too deeply", Location(name))
    try_in_a_child(lambda: _exercise(data, name, allow_unregistered), len(data), crash=crash)
    return _parse(data, name, allow_unregistered)


def text_of_enzyme_bytecode(data: bytes, name: str) -> bytes:
    """Enzyme's ops are brought into the form that dfx holds them in by way of generic text."""
    try:
        module = parse_bytecode(disguise(data), name, allow_unregistered=True)
    except InputError as error:
        raise InputError(undisguise(error.message.encode(errors="replace")).decode(), error.location) from None
    return undisguise(b"".join(printed(module, print_generic_op_form=True, enable_debug_info=True)))


def _parse(data: bytes, name: str, allow_unregistered: bool) -> Any:
    context = new_context(allow_unregistered=allow_unregistered)
    try:
        try:
            return diagnosed(context, lambda: ir.Module.parse(data, context))
        except Refusal as error:
            if "is not aligned" not in error.message:
                raise
        return diagnosed(context, lambda: parse_aligned(data, context))
    except Refusal as error:
        cause = input_error(error, name)
    origin = f" (from {cause.location})" if cause.location and cause.location.line else ""
    raise InputError(f"cannot read the bytecode: {cause.message}{origin}", Location(name))


def _exercise(data: bytes, name: str, allow_unregistered: bool) -> None:
    module = _parse(data, name, allow_unregistered)
    depths = {None: -1}
    ops = all_ops(module.operation)
    for op in ops:
        if len(op.regions):
            depths[op] = depths[op.parent] + 1
            if depths[op] >= MAX_DEPTH:
                raise InputError(f"regions are nested more than {MAX_DEPTH:,} deep, the limit")
    text = elided_text(module, locations=True)
    with suppress(Malformed):
        if with_readable_names(text) is text:
            return
    raise InputError("cannot read the bytecode: the name of an op, a symbol, an attribute or a file is not UTF-8")
