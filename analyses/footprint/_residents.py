"""The storage that a call does not allocate: its arguments, and the module's weights and state."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from analyses.footprint._amounts import UNKNOWN, device_name, greatest, in_terms_of_arguments, shape_of
from analyses.footprint._held import is_device_buffer
from analyses.formulas import Formula
from analyses.sizes import size_of_type
from analyses.storage import Handles, Origins, declared_type, is_state
from dfx import Facts
from dfx.dialects import Slot, stream
from dfx.ir import Op, Value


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
    """Each parameter that is a buffer."""
    parameters = filter(is_device_buffer, function.regions[0][0].arguments)
    return {each: _as_used(facts, each, each, ()) or _as_declared(facts, each) for each in parameters}


def _as_used(facts: Facts, parameter: Value, value: Value, stack: tuple[Op, ...]) -> Resident | None:
    """With the size that an op states for `value`, which is the parameter in the callee that `stack` leads to."""
    for op, index in value.uses:
        callee, sizes = facts.explorer.callee(op), facts.explorer.row(op).byte_sizes
        imported = stream.Import.match(op)
        if size := imported.result_size if imported else sizes and sizes(op).get(value):
            shape = shape_of(imported.tensor_type) if imported else None
            return Resident(f"argument {parameter.index}", in_terms_of_arguments(facts, size, stack), shape)
        inner = callee.regions[0][0].arguments[index] if callee and callee.has_body and op not in stack else None
        if inner and (found := _as_used(facts, parameter, inner, (*stack, op))):
            return found
    return None


def _as_declared(facts: Facts, parameter: Value) -> Resident:
    """An argument that the function never reads."""
    name, type = f"argument {parameter.index}", declared_type(facts, parameter.home, parameter.index, is_result=False)
    if type is None:
        return Resident(name, UNKNOWN)
    axes = (axis for axis, size in enumerate(type.shape or ()) if size is None)
    size = size_of_type(type, (Formula(f"arg{parameter.index}[{axis}]") for axis in axes))
    return Resident(name, size or UNKNOWN, shape_of(type))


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
    name = ", ".join(names) if len(names) <= 2 else f"{', '.join(names[:2])} and {len(names) - 2} more"
    whole = Resident(name, size, None, device_name(first.home), any(map(is_state, slots)), slots)
    if load := stream.CmdParameterLoad.match(first.defining_op):
        yield whole._replace(name=_parameter_name(load.scope, load.keys[first.index]))
        return
    for op, _ in first.uses:
        if read := stream.CmdParameterGather.match(op) or stream.CmdParameterRead.match(op):
            for key, *bounds in zip(read.keys, read.target_offsets, read.target_lengths, strict=True):
                offset, length = (in_terms_of_arguments(facts, each, ()) for each in bounds)
                yield whole._replace(name=_parameter_name(read.scope, key), size=length, offset=offset.number)
                size -= length
    if size != Formula():
        yield whole._replace(size=size)


def _parameter_name(scope: Value | None, key: Value) -> str:
    return "parameter " + "::".join(str(each.home.attribute("value", "?")) for each in (scope, key) if each)
