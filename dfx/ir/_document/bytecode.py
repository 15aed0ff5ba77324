"""Reads bytecode. MLIR's reader can crash on damaged input, so a child process tries it first."""

from __future__ import annotations

from contextlib import suppress
from ctypes import PYFUNCTYPE, Structure, addressof, c_char, c_char_p, c_size_t, c_void_p, py_object, pythonapi
from functools import partial
from mmap import ACCESS_COPY, mmap
from typing import Any

from dfx._errors import InputError, Location
from dfx.ir._bindings import address_in, all_ops, c_function, ir, is_known_dialect, new_context
from dfx.ir._diagnostics import MlirError, diagnosed, input_error
from dfx.ir._document.bytecode_format import NameTables
from dfx.ir._document.parsing import DATA_LAYOUT, ENZYME_DIALECTS, Parsed, parse
from dfx.ir._document.writing import elided_text, printed
from dfx.ir._enzyme import Spelling
from dfx.ir._guards.disguise import disguised, without_disguises
from dfx.ir._guards.nesting import MAX_DEPTH
from dfx.ir._guards.trial import try_in_a_child
from dfx.ir._text import Malformed, Source, with_readable_names


def try_bytecode(data: mmap, name: str, allow_unregistered: bool) -> None:
    """Raise an InputError unless `parse_bytecode` is safe, and its module can be printed."""
    crash = InputError("cannot read the bytecode: it is damaged, or nested too deeply", Location(name))
    try_in_a_child(partial(_exercise, data, name, allow_unregistered), len(data), crash=crash)


def parse_bytecode(data: mmap, name: str, allow_unregistered: bool) -> Parsed:
    module, unknown_dialects = _parse(data, name, allow_unregistered)
    if unknown_dialects.isdisjoint(ENZYME_DIALECTS):
        return Parsed(module, Source(b""), None, is_placed=True)
    # Only text can turn the properties of Enzyme's ops into attributes.
    text = without_disguises(b"".join(printed(module, print_generic_op_form=True, enable_debug_info=True)))
    parsed = parse(text, name, new_context(allow_unregistered=True))
    spelling = parsed.spelling or Spelling()
    spelling.prefer_custom()
    return parsed._replace(spelling=spelling)


def _parse(data: mmap, name: str, allow_unregistered: bool) -> tuple[Any, set[str]]:
    """The module, and the dialects in it that the bindings lack."""
    context = new_context(allow_unregistered=allow_unregistered)
    unknown: set[str] = set()
    with suppress(LookupError, ValueError):  # MLIR says what is damaged
        tables = NameTables(memoryview(data))
        unknown = {dialect for dialect in tables.dialects if not is_known_dialect(dialect, context)}
        if unknown == {DATA_LAYOUT} or not unknown.isdisjoint(ENZYME_DIALECTS):
            context.allow_unregistered_dialects = True
        if unknown and context.allow_unregistered_dialects:
            renamed = tables.renamed(partial(disguised, context=context))
            data = aligned(renamed) if renamed else data
    try:
        return diagnosed(context, partial(parse_aligned, data, context)), unknown
    except MlirError as error:
        cause = input_error(error, name)
    origin = f" (from {cause.location})" if cause.location and cause.location.line else ""
    raise InputError(f"cannot read the bytecode: {cause.message}{origin}", Location(name))


def _exercise(data: mmap, name: str, allow_unregistered: bool) -> None:
    module, _ = _parse(data, name, allow_unregistered)
    depths = {None: -1}
    for op in all_ops(module.operation):
        if len(op.regions):
            depths[op] = depths[op.parent] + 1
            if depths[op] >= MAX_DEPTH:
                raise InputError(f"regions are nested more than {MAX_DEPTH:,} deep, the limit")
    text = elided_text(module, locations=True)
    with suppress(Malformed):
        if with_readable_names(text) is text:
            return
    raise InputError("cannot read the bytecode: the name of an op, a symbol, an attribute or a file is not UTF-8")


_MODULE = b"iree.compiler.ir.Module._CAPIPtr"


class _StringRef(Structure):
    _fields_ = (("data", c_void_p), ("length", c_size_t))


def aligned(data: bytes) -> mmap:
    """Copy `data` to page-aligned memory. Weights may need more alignment than `bytes` has."""
    pages = mmap(-1, len(data), access=ACCESS_COPY)
    pages.write(data)
    return pages


def parse_aligned(pages: mmap, context: Any) -> Any:
    """Parse `pages` in place through MLIR's C API, as the bindings take only `bytes`. Return False on an error."""
    parse = c_function("mlirModuleCreateParse", c_void_p, c_void_p, _StringRef)
    new_capsule = PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", pythonapi))
    module = parse(address_in(context._CAPIPtr), _StringRef(addressof(c_char.from_buffer(pages)), len(pages)))
    return ir.Module._CAPICreate(new_capsule(module, _MODULE, None)) if module else False
