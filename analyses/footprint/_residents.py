"""The storage that a call does not allocate: its arguments, and the module's weights and state."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from analyses.footprint._amounts import UNKNOWN, device_name, greatest, in_terms_of_arguments, shape_in, size_of_shape
from analyses.formulas import Formula
from analyses.storage import Handles, Origins
from dfx import Facts
from dfx.dialects import Slot
from dfx.ir import Op, Value

LOAD, GATHER, READ = (f"stream.cmd.parameter.{name}" for name in ("load", "gather", "read"))


class Resident(NamedTuple):
    name: str
    size: Formula
    shape: str | None = None
    device: str | None = None
    is_state: bool = False
    slots: frozenset[Slot] = frozenset()
    offset: int | None = None
    """Of a parameter that is one of several in its storage."""


def arguments_of(facts: Facts, function: Op) -> dict[Value, Resident]:
    """Each parameter that is a buffer. One that no op imports has its shape from the check that it gets."""
    found = {}
    for parameter in function.regions[0][0].arguments:
        if parameter.type.text.startswith(("!hal.buffer", "!stream.resource")):
            found[parameter] = _argument(facts, parameter, parameter, ()) or _declared(function, parameter)
    return found


def _argument(facts: Facts, parameter: Value, value: Value, stack: tuple[Op, ...]) -> Resident | None:
    for op, index in value.uses:
        callee, sizes = facts.explorer.callee(op), facts.explorer.row(op).byte_sizes
        if size := op.operands[-1] if op.name == "stream.tensor.import" else sizes and sizes(op).get(value):
            shape = shape_in(str(op.attribute("result_encoding")))
            return Resident(f"argument {parameter.index}", in_terms_of_arguments(facts, size, stack), shape)
        inner = callee.regions[0][0].arguments[index] if callee and callee.has_body and op not in stack else None
        if inner and (found := _argument(facts, parameter, inner, (*stack, op))):
            return found
    return None


def _declared(function: Op, parameter: Value) -> Resident:
    """An argument that the function never reads."""
    declaration = str((function.attribute("iree.reflection") or {}).get("iree.abi.declaration"))
    stated = re.findall(r"%\w+: (tensor<[^>]*>|[^ ,)]+)", declaration.partition(" -> ")[0])
    shape = shape_in(stated[parameter.index]) if parameter.index < len(stated) else None
    axes = (axis for axis, dimension in enumerate((shape or "").split("x")) if dimension == "?")
    size = size_of_shape(shape, (Formula(f"arg{parameter.index}[{axis}]") for axis in axes))
    return Resident(f"argument {parameter.index}", size, shape)


def weights_of(facts: Facts) -> list[Resident]:
    """What the initializers leave in globals. Globals that lie in one allocation count once."""
    explorer = facts.explorer
    by_storage: dict[frozenset[Value], set[Slot]] = {}
    for slot in facts.shared(Handles).globals:
        stores = [flow for flow in explorer.flows_to(slot) if flow.op.function and flow.op.function.symbol is None]
        origins = frozenset(each for flow in stores for each in facts[Origins, flow.source] if isinstance(each, Value))
        if origins:
            by_storage.setdefault(origins, set()).add(slot)
    return [each for origins, slots in by_storage.items() for each in _weights(facts, origins, frozenset(slots))]


def _weights(facts: Facts, origins: frozenset[Value], slots: frozenset[Slot]) -> Iterator[Resident]:
    """A constant has two origins: it is mapped if the device can, and else allocated."""
    first = max(origins, key=lambda origin: origin.home.index)
    rows = [(origin, facts.explorer.row(origin.home).byte_sizes) for origin in origins]
    sizes = [each for origin, stated in rows if stated and (each := stated(origin.home).get(origin))]
    size = greatest(in_terms_of_arguments(facts, each, ()) for each in sizes) if sizes else UNKNOWN
    names = sorted(map(str, slots))
    name = ", ".join(names[:2]) + f" and {len(names) - 2} more" * (len(names) > 2)
    is_state = any(slot.op.attribute("is_mutable") for slot in slots)
    whole = Resident(name, size, None, device_name(first.home), is_state, slots)
    if first.home.name == LOAD:
        yield whole._replace(name=_keys(first.home)[first.index])
        return
    for op, _ in first.uses:
        if op.name in (GATHER, READ):
            count = len(_keys(op))
            target = op.operands.index(first)
            offsets, lengths = (op.operands[target + 2 + n * count :][:count] for n in (0, 1))
            for key, offset, length in zip(_keys(op), offsets, lengths, strict=True):
                part = in_terms_of_arguments(facts, length, ())
                yield whole._replace(name=key, size=part, offset=in_terms_of_arguments(facts, offset, ()).number)
                size -= part
    if size != Formula():
        yield whole._replace(size=size)


def _keys(op: Op) -> list[str]:
    """`scope::key` for each parameter that an op reads."""
    scope, keys = ([str(op.operand(index).home.attribute("value", "?")) for index in op.segment(n)] for n in (0, 1))
    return ["parameter " + "::".join([*scope, key]) for key in keys]
