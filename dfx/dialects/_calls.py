"""What a call's own attributes and its callee's declaration promise, in LLVM's terms."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from dfx.dialects._effects import (
    Effect,
    Hazard,
    Memory,
    allocates,
    frees,
    reads,
    reads_through,
    writes,
    writes_through,
)
from dfx.dialects._row import Role, Row
from dfx.ir import Op, Value

_CALL = Row(role=Role.CALL, symbol="callee", effects=())
_DESCRIBED = replace(_CALL, describes_callee=True, captures=())
# As in LLVM, the allocator's own state counts for nothing, and a size that is too large only gives a null pointer.
_C_LIBRARY = {
    ("malloc", "n", "p"): replace(_DESCRIBED, effects=[allocates()], size_operands=lambda op: [0]),
    ("aligned_alloc", "nn", "p"): replace(_DESCRIBED, effects=[allocates()], size_operands=lambda op: [1]),
    ("calloc", "nn", "p"): replace(_DESCRIBED, effects=lambda op: [allocates(), writes_through(op.result)]),
    ("strdup", "p", "p"): replace(
        _DESCRIBED, effects=lambda op: [reads_through(0), allocates(), writes_through(op.result)]
    ),
    ("free", "p", ""): replace(_DESCRIBED, effects=[frees(0)]),
}
"""By the name, the operands and the results, where `n` is a number and `p` a pointer."""
_UNNAMED_MEMORY = {"other": Memory.REACHABLE, "errnoMem": Memory.REACHABLE}
"""What each location of `memory_effects` is. The others are inaccessible, except for `argMem`."""
_BY_VALUE = ("llvm.byval", "llvm.inalloca", "llvm.preallocated")


def _specialize(call: Op, callee: Op | None) -> Row | None:
    if callee is None or call.attribute("op_bundle_sizes"):  # an operand bundle may do anything
        return None
    if callee.has_body:
        copied = _copied_arguments(call, callee)
        return replace(_CALL, effects=copied) if copied else None
    shape = (callee.symbol or "", _kinds(call.operands), _kinds(call.results))
    if shape in _C_LIBRARY and not _either_has(call, callee, "nobuiltin"):
        return _C_LIBRARY[shape]
    fresh: list[Effect] = [allocates(n) for n in range(len(call.results)) if _is_fresh(call, callee, n)]
    if not (promise := _either_has(call, callee, "memory_effects")):
        return replace(_CALL, effects=fresh) if fresh else None
    effects = [
        *fresh,
        *_copied_arguments(call, callee),
        *_accesses(call, callee, str(promise)),
        *_hazards(call, callee),
    ]
    kept = [n for n in range(len(call.operands)) if "llvm.nocapture" not in _said(call, callee, "arg_attrs", n)]
    return replace(_DESCRIBED, effects=effects, captures=kept)


CALL = replace(_CALL, specialize=_specialize)


def _is_pointer(value: Value) -> bool:
    return value.type.text.startswith(("!llvm.ptr", "memref<"))


def _kinds(values: Sequence[Value]) -> str:
    return "".join(
        "p" if each.type.text.startswith("!llvm.ptr") else "?" if each.type.element else "n" for each in values
    )


def _either_has(call: Op, callee: Op, name: str) -> Any:
    return call.attribute(name) or callee.attribute(name)


def _said(call: Op, callee: Op, side: str, number: int) -> Mapping[str, Any]:
    """The attributes of one argument or result, at the call and on the callee."""
    lists = (op.attribute(side, ()) for op in (callee, call))
    return {name: value for entries in lists if number < len(entries) for name, value in entries[number].items()}


def _copied_arguments(call: Op, callee: Op) -> list[Effect]:
    """The call itself reads what it passes by value."""
    if not _either_has(call, callee, "arg_attrs"):
        return []
    operands = range(len(call.operands))
    return [reads_through(n) for n in operands if not _said(call, callee, "arg_attrs", n).keys().isdisjoint(_BY_VALUE)]


def _is_fresh(call: Op, callee: Op, result: int) -> bool:
    return _is_pointer(call.results[result]) and "llvm.noalias" in _said(call, callee, "res_attrs", result)


def _accesses(call: Op, callee: Op, promise: str) -> Iterator[Effect]:
    """In LLVM, freeing counts as writing."""
    may_free = not _either_has(call, callee, "no_free")
    for location, mode in re.findall(r"(\w+) = (\w+)", promise):
        if location == "argMem":
            places = [(_pointee(value), _said(call, callee, "arg_attrs", n)) for n, value in enumerate(call.operands)]
        else:
            places = [(_UNNAMED_MEMORY.get(location, Memory.INACCESSIBLE), {})]
        for on, said in places:
            if on is None or "llvm.readnone" in said:
                continue
            if "read" in mode and "llvm.writeonly" not in said:
                yield reads(on, may_exceed_view=True)
            if "write" in mode and "llvm.readonly" not in said:
                yield writes(on, may_exceed_view=True)
                if may_free and location in ("argMem", "other") and "llvm.nofree" not in said:
                    yield from (frees(on), Hazard.MAY_BE_UNDEFINED)


def _pointee(argument: Value) -> Value | Memory | None:
    """An aggregate or a vector may hold pointers, to anything that was captured."""
    return argument if _is_pointer(argument) else Memory.REACHABLE if "ptr" in argument.type.text else None


def _hazards(call: Op, callee: Op) -> Iterator[Effect]:
    if not _either_has(call, callee, "speculatable"):
        yield Hazard.MAY_BE_UNDEFINED
    if not _either_has(call, callee, "will_return"):
        yield from (Hazard.MAY_NOT_TERMINATE, Hazard.MAY_ABORT)
    if not _either_has(call, callee, "no_unwind"):
        yield Hazard.MAY_ABORT
    if _either_has(call, callee, "convergent"):  # it meets the other threads that run it
        yield writes(Memory.INACCESSIBLE)
