"""How many bytes a memref, a tensor or a stream resource has.

    size_of(facts, value).number  # 32, or None if it is only known when the program runs

A shaped value has the size that `Type.byte_size` gives, with the operands of its allocation for dynamic dimensions.
The type of a resource says nothing: the ops that make and take it have its size as an operand.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from analyses.formulas import Formula, formula_of
from dfx import Facts
from dfx.dialects import FlowKind
from dfx.ir import Op, Type, Value

__all__ = ["size_of", "size_of_type", "size_operand"]


class _Unknown(NamedTuple):
    """A variable for the size of `value`, or for one of its dimensions."""

    value: Value
    axis: int | None = None

    def __str__(self) -> str:
        return f"size({self.value})" if self.axis is None else f"dim({self.value}, {self.axis})"


def size_of(facts: Facts, value: Value) -> Formula:
    """The size in bytes. What the program does not state is a variable that equals only itself."""
    if value.type.shape is not None:
        size = size_of_type(value.type, _dynamic_dimensions(facts, value))
    else:
        stated = next(filter(None, _stated_sizes(facts, value)), [])
        formulas = [formula_of(facts, each) for each in stated]
        size = min(formulas, key=lambda formula: formula.number is None, default=None)
    return Formula(_Unknown(value)) if size is None or (size.number or 0) < 0 else size


def size_of_type(type: Type, dynamic: Iterable[Formula] = ()) -> Formula | None:
    """The size in bytes of a type whose dynamic dimensions are `dynamic`; None if that is not enough to tell."""
    element = type.element
    if element and element.bit_width in (2, 4) and type.text.startswith("tensor<"):  # IREE may pack these
        return None
    if type.byte_size is not None:
        return Formula(type.byte_size)
    if type.shape is None or element is None or element.byte_size is None:
        return None
    if type.text.startswith("vector<") or element.text.startswith(("memref<", "tensor<")):
        return None
    size, given = Formula(element.byte_size), iter(dynamic)
    for dimension in type.shape:
        if (factor := next(given, None) if dimension is None else Formula(dimension)) is None:
            return None
        size *= factor
    return size


def portable_size(element: Type) -> Formula | int:
    """The bytes from one element to the next on every target. For an index, a vector or an odd width, a variable."""
    return element.byte_size or 0 if element.bit_width in (8, 16, 32, 64) else Formula(element)


def size_operand(facts: Facts, resource: Value, at: Op) -> Value | None:
    """A value that is the size of `resource`, and that a new op just before `at` can take."""
    is_available = facts.explorer.dominance.is_available
    return next((size for sizes in _stated_sizes(facts, resource) for size in sizes if is_available(size, at)), None)


def _dynamic_dimensions(facts: Facts, value: Value) -> Iterator[Formula]:
    op = value.defining_op
    operands = facts.explorer.row(op).size_operands if op else None
    given = (op.operand(index) for index in operands(op)) if op and operands else iter(())
    for axis, dimension in enumerate(value.type.shape or ()):
        if dimension is None:
            operand = next(given, None)
            yield formula_of(facts, operand) if operand else Formula(_Unknown(value, axis))


def _stated_sizes(facts: Facts, resource: Value) -> Iterator[list[Value]]:
    """The sizes that ops state for `resource`, then those for the one value that it comes from, and so on."""
    explorer, seen = facts.explorer, set()
    while resource not in seen:
        seen.add(resource)
        ops = dict.fromkeys([resource.home, *(user for user, _ in resource.uses)])
        yield [size for op in ops if (sizes := explorer.row(op).byte_sizes) and (size := sizes(op).get(resource))]
        flows = explorer.flows_to(resource)
        if len(flows) == 1 and flows[0].kind is not FlowKind.VIEW and isinstance(flows[0].source, Value):
            resource = flows[0].source
