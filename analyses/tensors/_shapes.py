"""The dimensions of tensors as numbers and formulas, so that dynamic ones can be compared and divided too."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from math import inf, prod
from typing import Any, NamedTuple

from analyses.formulas import Formula, expanded
from analyses.ranges import range_of
from analyses.tensors._loops import is_tensor, loop_nest
from dfx import Facts
from dfx.ir import Op, Value

Size = int | Formula
"""A number where the type states one. Otherwise a polynomial in integer values and in `Dimension`s."""
EXPAND, COLLAPSE, CAST = "tensor.expand_shape", "tensor.collapse_shape", "tensor.cast"
RESHAPES = (EXPAND, COLLAPSE, CAST)
_NO_BOUND = (1 << 31) - 1
"""A range that reaches this far only says how wide a number is."""
_LIKE_LAST_OPERAND = ("iree_linalg_ext.scatter", "linalg.softmax")


class Dimension(NamedTuple):
    """A dimension that the program does not compute from others."""

    tensor: Value
    dim: int

    def __str__(self) -> str:
        return f"dim({self.tensor}, {self.dim})"


def shape_of(facts: Facts, tensor: Value) -> tuple[Size, ...]:
    shape: Any = tensor.type.shape
    return facts.shared(_Shapes).of(tensor) if None in shape else shape


def size_of_integer(facts: Facts, integer: Value) -> Formula:
    """In the terms that shapes have, so that the two can be compared."""
    return facts.shared(_Shapes)._size(integer)


def product(sizes: Iterable[Size]) -> Size:
    found: Size = prod(sizes)
    return found


def quotient(size: Size, divisor: Size) -> Size | None:
    """None unless `divisor` divides `size` whatever values their variables have."""
    if isinstance(size, int) and isinstance(divisor, int):
        return size // divisor if divisor and size % divisor == 0 else None
    if size == divisor:
        return 1
    terms, divisor_terms = (Formula(0) + size).terms, (Formula(0) + divisor).terms
    if len(divisor_terms) != 1:
        return None
    (by, removed), found = divisor_terms[0], Formula(0)
    for factor, variables in terms:
        if factor % by or Counter(removed) - Counter(variables):
            return None
        found += product(map(Formula, (Counter(variables) - Counter(removed)).elements())) * (factor // by)
    return found if found.number is None else found.number


def largest(facts: Facts, size: Size) -> float:
    """The most that `size` can be under the bounds that the program declares, which may be infinite."""
    return size if isinstance(size, int) else size.interval(facts.shared(_Shapes).interval)[1]


def largest_bytes(facts: Facts, tensor: Value) -> float:
    if (static := tensor.type.byte_size) is not None:
        return static
    element = tensor.type.element
    return largest(facts, product(shape_of(facts, tensor))) * ((element and element.byte_size) or 1)


def groups_of(reshape: Op) -> Sequence[Sequence[int]]:
    """For each dimension of the tensor of lower rank, those that it stands for in the other."""
    if reshape.name == CAST:
        return [(dim,) for dim in range(len(reshape.result.type.shape or ()))]
    groups: Sequence[Sequence[int]] = reshape.attribute("reassociation")
    return groups


class _Shapes:
    """The dynamic shapes of one program. They are found in text order, so that no chain of ops needs recursion."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._known: dict[Value, tuple[Size, ...]] = {}
        self._bounds: dict[Formula, float] = {}
        for op in facts.program.ops():
            if op.name == "util.assume.int" and op.parent is op.function and op.block and op.block.index == 0:
                for result in op.results:
                    size, most = self._size(result), self._range(result)[1]
                    self._bounds[size] = min(most, self._bounds.get(size, inf))
            for result in op.results:
                if (
                    is_tensor(result)
                    and None in (shape := result.type.shape or ())
                    and (found := self._derived(result))
                ):
                    self._known[result] = tuple(
                        Formula(0) + size if static is None else static
                        for static, size in zip(shape, found, strict=True)
                    )

    def of(self, tensor: Value) -> tuple[Size, ...]:
        stated = enumerate(tensor.type.shape or ())
        return self._known.get(tensor) or tuple(Formula(Dimension(tensor, n)) if s is None else s for n, s in stated)

    def interval(self, variable: object) -> tuple[float, float]:
        least, most = self._range(variable) if isinstance(variable, Value) else (0, inf)
        if (declared := self._bounds.get(Formula(variable))) is not None:
            return max(least, 0), min(most, declared)
        return (least, most) if most < inf else (0, self._bound_of_minimum(variable))

    def _bound_of_minimum(self, variable: object) -> float:
        op = variable.defining_op if isinstance(variable, Value) else None
        if op is None or op.name not in ("arith.minui", "arith.minsi"):
            return inf
        return min(self._size(each).interval(self.interval)[1] for each in op.operands)

    def _range(self, value: Value) -> tuple[float, float]:
        least, most = range_of(self._facts, value, value.home).signed or (0, 0)
        return least if least > -_NO_BOUND else 0, most if most < _NO_BOUND else inf

    def _size(self, value: Value) -> Formula:
        """The formula of an integer, or the integer as a variable if its formula is no polynomial."""
        formula = expanded(self._facts, value)
        variables = {variable for _, each in formula.terms for variable in each}
        if not all(isinstance(each, Value) for each in variables):
            return Formula(value)
        return formula.substitute({each: dim for each in variables if (dim := self._dimension_read(each))})

    def _dimension_read(self, value: Value) -> Formula | None:
        if (op := value.defining_op) is None or op.name != "tensor.dim" or not is_tensor(op.operand(0)):
            return None
        shape, dim = self.of(op.operand(0)), self._facts.explorer.expression(op.operand(1))
        return Formula(0) + shape[dim] if isinstance(dim, int) and 0 <= dim < len(shape) else None

    def _with_operands(self, result: Value, operands: Iterable[Value]) -> list[Size]:
        given = map(self._size, operands)
        return [next(given) if size is None else size for size in result.type.shape or ()]

    def _derived(self, result: Value) -> Sequence[Size] | None:
        op = result.home
        if nest := loop_nest(self._facts, op):
            has_outputs = nest.inputs < len(op.operands)
            return self.of(op.operand(nest.inputs + result.index) if has_outputs else op.operands[-1])
        if op.name in _LIKE_LAST_OPERAND:
            return self.of(op.operands[-1])
        match op.name:
            case "tensor.empty":
                return self._with_operands(result, op.operands)
            case "tensor.splat" | "tensor.expand_shape":
                return self._with_operands(result, op.operands[1:])
            case "hal.tensor.import":
                return self._with_operands(result, map(op.operand, op.segment(1)))
            case "tensor.extract_slice":
                return self._with_operands(result, map(op.operand, op.segment(2)))
            case "tensor.insert_slice":
                return self.of(op.operand(1))
            case "tensor.cast" if is_tensor(op.operand(0)):
                return self.of(op.operand(0))
            case "tensor.collapse_shape":
                return [product(self.of(op.operand(0))[dim] for dim in group) for group in groups_of(op)]
            case "tensor.concat":
                joined, parts = op.attribute("dim"), list(map(self.of, op.operands))
                return [sum(each) if dim == joined else each[0] for dim, each in enumerate(zip(*parts, strict=True))]
            case "tensor.pad" if len(op.operands) == 1:
                sides = zip(
                    self.of(op.operand(0)), op.attribute("static_low"), op.attribute("static_high"), strict=True
                )
                return [size + low + high for size, low, high in sides]
        return None
