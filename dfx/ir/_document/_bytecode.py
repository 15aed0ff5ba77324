"""Reading bytecode. MLIR's reader trusts its input, so a process that may crash tries it first."""

from __future__ import annotations

import os
from typing import Any, NoReturn

from dfx._errors import InputError, Location
from dfx.ir._document._bindings import all_ops, ir, new_context
from dfx.ir._document._diagnostics import input_error
from dfx.ir._document._enzyme_bytecode import disguise, undisguise
from dfx.ir._document._nesting import MAX_DEPTH
from dfx.ir._document._stack import STACK_BYTES, on_new_stack
from dfx.ir._document._writing import elided_text, printed

_TRIAL_SECONDS = 5  # and as many again for each 2 MB
_TRIAL_MEMORY = 1 << 30  # and 100 times the size of the file
_READ, _REFUSED = b"+", b"-"


def parse_bytecode(data: bytes, name: str, allow_unregistered: bool) -> Any:
    if hasattr(os, "fork"):
        _try_in_a_child(data, name, allow_unregistered)
    return _parse(data, name, allow_unregistered)


def text_of_enzyme_bytecode(data: bytes, name: str) -> bytes:
    """Enzyme's ops are brought into the form that dfx holds them in by way of generic text."""
    try:
        module = parse_bytecode(disguise(data), name, allow_unregistered=True)
    except InputError as error:
        raise InputError(undisguise(error.message.encode(errors="replace")).decode(), error.location) from None
    return undisguise(b"".join(printed(module, print_generic_op_form=True, enable_debug_info=True)))


def _parse(data: bytes, name: str, allow_unregistered: bool) -> Any:
    try:
        return ir.Module.parse(data, new_context(allow_unregistered=allow_unregistered))
    except ir.MLIRError as error:
        cause = input_error(error, name)
    origin = f" (from {cause.location})" if cause.location and cause.location.line else ""
    raise InputError(f"cannot read the bytecode: {cause.message}{origin}", Location(name))


def _try_in_a_child(data: bytes, name: str, allow_unregistered: bool) -> None:
    import warnings
    from contextlib import suppress

    reader, writer = os.pipe()
    with open(reader, "rb") as answers:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # about other threads, whose locks the child does not take
                child = os.fork()
            if child == 0:
                _be_the_child(data, name, allow_unregistered, writer)
        except OSError as error:
            raise InputError(f"cannot start a process to try the bytecode: {error.strerror}", Location(name)) from None
        finally:
            os.close(writer)
        answer = answers.read()
        with suppress(ChildProcessError):  # the host program may reap its children itself
            os.waitpid(child, 0)
    if answer.startswith(_REFUSED):
        raise InputError(answer[1:].decode(), Location(name))
    if answer != _READ:
        raise InputError("cannot read the bytecode: it is damaged, or nested too deeply", Location(name))


def _be_the_child(data: bytes, name: str, allow_unregistered: bool, answers: int) -> NoReturn:
    try:
        _confine(len(data))
        try:
            # What fits in a part of the stack is sure to fit in the whole, whatever is done with it later.
            on_new_stack(STACK_BYTES // 4, _exercise, data, name, allow_unregistered)
            os.write(answers, _READ)
        except InputError as error:
            os.write(answers, _REFUSED + error.message.encode(errors="replace"))
    finally:
        os._exit(0)


def _confine(size: int) -> None:
    """Keep a damaged length from taking all memory or time, and a crash from leaving anything behind."""
    import faulthandler
    import gc
    import resource
    from contextlib import suppress

    faulthandler.disable()
    gc.disable()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    limits = {resource.RLIMIT_CORE: 0, resource.RLIMIT_CPU: _TRIAL_SECONDS * (1 + size // 2_000_000)}
    with suppress(OSError), open("/proc/self/statm") as sizes:
        limits[resource.RLIMIT_AS] = int(sizes.read().split()[0]) * resource.getpagesize() + _TRIAL_MEMORY + 100 * size
    for kind, limit in limits.items():
        with suppress(ValueError, OSError):  # there is a lower limit already
            resource.setrlimit(kind, (limit, limit))


def _exercise(data: bytes, name: str, allow_unregistered: bool) -> None:
    module = _parse(data, name, allow_unregistered)
    depths = {None: -1}
    ops = all_ops(module.operation)
    for op in ops:
        if len(op.regions):
            depths[op] = depths[op.parent] + 1
            if depths[op] >= MAX_DEPTH:
                raise InputError(f"regions are nested more than {MAX_DEPTH:,} deep, the limit")
    elided_text(module, locations=True)
