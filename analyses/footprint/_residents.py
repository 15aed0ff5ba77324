"""The storage that a call does not allocate: its arguments, and its caller's scratch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from analyses.commands import typical_size
from analyses.footprint._amounts import UNKNOWN, in_terms_of_arguments, shape_of
from analyses.footprint._contents import PlacedAccess
from analyses.footprint._held import is_device_buffer
from analyses.formulas import Formula
from analyses.sizes import size_of_type
from analyses.storage import declared_type
from dfx import Facts
from dfx.dialects import Slot, stream
from dfx.ir import Op, Value

Shapes = Mapping[int, Sequence[int]]
"""The dimensions of arguments, by their index."""


class Resident(NamedTuple):
    name: str
    size: Formula
    shape: str | None = None
    device: str | None = None
    is_state: bool = False
    slots: frozenset[Slot] = frozenset()
    offset: int | None = None
    """Of a parameter that is one of several in its storage."""
    key: str | None = None
    """Of the parameter that it is, or that it is derived from."""
    is_derived: bool = False

    def holds(self, access: PlacedAccess) -> bool:
        """Whether an access to its storage starts within it."""
        if self.offset is None or access.bounds is None:
            return self.offset is None
        return self.offset <= access.bounds[0] < self.offset + typical_size(self.size)


def arguments_of(facts: Facts, function: Op, shapes: Shapes) -> dict[Value, Resident]:
    """Each parameter that is a buffer, but for storage that is given as scratch."""
    parameters = [each for each in function.regions[0][0].arguments if is_device_buffer(each) and not is_scratch(each)]
    return {
        each: _as_used(facts, each, each, ()) or _as_declared(facts, each, shapes.get(each.index))
        for each in parameters
    }


def is_scratch(parameter: Value) -> bool:
    """Whether it is the storage of `iree.abi.transients`."""
    imports = filter(None, (stream.Import.match(op) for op, _ in parameter.uses))
    return any(stream.lifetime_of(each.result) == "transient" for each in imports)


def scratch_of(facts: Facts, function: Op) -> Formula:
    """What the caller must provide. IREE adds a function that says so, which takes the same arguments."""
    if not any(map(is_scratch, function.regions[0][0].arguments)):
        return Formula()
    for query in facts.program.functions():
        if query.symbol == f"{function.symbol}_transients_size" and len(query.regions[0]) == 1:
            return sum(
                (in_terms_of_arguments(facts, each, ()) for each in query.regions[0][0].ops[-1].operands), Formula()
            )
    return UNKNOWN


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


def _as_declared(facts: Facts, parameter: Value, given: Sequence[int] | None) -> Resident:
    """An argument that the function never reads."""
    name, type = f"argument {parameter.index}", declared_type(facts, parameter.home, parameter.index, is_result=False)
    if type is None:
        return Resident(name, UNKNOWN)
    axes = [axis for axis, size in enumerate(type.shape or ()) if size is None]
    if given is not None and len(given) == len(type.shape or ()):
        size = size_of_type(type, (Formula(given[axis]) for axis in axes))
    else:
        size = size_of_type(type, (Formula(f"arg{parameter.index}[{axis}]") for axis in axes))
    return Resident(name, size or UNKNOWN, shape_of(type))
