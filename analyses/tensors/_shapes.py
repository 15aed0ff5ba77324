"""The dimensions of tensors as numbers and formulas, so that dynamic ones can be compared and divided too."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from math import inf, prod
from typing import Any, NamedTuple

from analyses.formulas import Formula
from analyses.ranges import range_of
from analyses.tensors._control import Carried, always_runs, carried
from analyses.tensors._integers import Integers
from analyses.tensors._loops import is_tensor, loop_nest
from dfx import Facts
from dfx.dialects import Apply
from dfx.graphs import reachable
from dfx.ir import DenseElements, Op, Value

Size = int | Formula
"""A number where the type states one. Otherwise a polynomial in integer values and in `Dimension`s."""
EXPAND, COLLAPSE, CAST = "tensor.expand_shape", "tensor.collapse_shape", "tensor.cast"
RESHAPES = (EXPAND, COLLAPSE, CAST)
PASSING_ON = (
    "hal.tensor.alias",
    "hal.tensor.barrier",
    "hal.tensor.transients",
    "flow.tensor.barrier",
    "flow.tensor.transfer",
)
"""Each result is the operand of its index. The dynamic dimensions of a single such operand follow it."""
_NO_BOUND = (1 << 31) - 1
"""A range that reaches this far only says how wide a number is."""
DYNAMIC = -(1 << 63)
"""How an op's list of static sizes marks one that is an operand."""
_ARGUMENT_DIMENSION = "hal.buffer_view.dim"
_INTEGER = re.compile(r"i\d+")
_LIKE_OUTPUTS = (
    "linalg.softmax",
    *(f"iree_linalg_ext.{name}" for name in ("arg_compare", "gather", "online_attention", "scan", "scatter", "topk")),
)
"""Ops that are no loop nests, and whose last operands give the results their shapes."""


class Dimension(NamedTuple):
    """A dimension that the program does not compute from others."""

    tensor: Value
    dim: int

    def __str__(self) -> str:
        return f"dim({self.tensor}, {self.dim})"


def shape_of(facts: Facts, tensor: Value) -> tuple[Size, ...]:
    shape: Any = tensor.type.shape
    return facts.shared(_Shapes).of(tensor) if None in shape else shape


def size_of(facts: Facts, integer: Value) -> Formula:
    """The formula of an integer, in the same variables as shapes."""
    return facts.shared(_Shapes).integers.of(integer)


def number_of(size: Size) -> int | None:
    return size if isinstance(size, int) else size.number


def equal_sizes(facts: Facts, op: Op) -> list[tuple[Size, Size]]:
    """Pairs of sizes that must be equal for `op` to be defined."""
    return list(facts.shared(_Shapes).equal_sizes(op))


def slice_lists(op: Op) -> list[list[int | Value]]:
    """The offsets, the sizes and the strides of a `tensor.extract_slice` or a `tensor.insert_slice`."""
    lists = []
    for segment, name in enumerate(("offsets", "sizes", "strides"), 2 if op.name == "tensor.insert_slice" else 1):
        dynamic = map(op.operand, op.segment(segment))
        lists.append([next(dynamic) if each == DYNAMIC else each for each in op.attribute(f"static_{name}")])
    return lists


def slice_ends(facts: Facts, op: Op) -> list[Size]:
    """For each dimension of the source of a `tensor.extract_slice`, the index after the last one that it reads."""
    offsets, sizes, strides = (
        facts.shared(_Shapes).listed(op.attribute(f"static_{name}"), map(op.operand, op.segment(group)))
        for group, name in enumerate(("offsets", "sizes", "strides"), 1)
    )
    return [0 if n == 0 else first + (n - 1) * step + 1 for first, n, step in zip(offsets, sizes, strides, strict=True)]


def is_from_dimensions(facts: Facts, integer: Value) -> bool:
    """Whether it depends on the shapes of tensors alone, and not on their elements or on other arguments."""
    return facts.shared(_Shapes).integers.are_dimensions([size_of(facts, integer)])


def declared_bounds(facts: Facts, assumed: Value) -> tuple[int, int] | None:
    """For a result of `util.assume.int`, the least and the most that it is as an unsigned number."""
    expression: Any = facts.explorer.expression(assumed)
    return expression and expression.operands[1:]  # type: ignore[no-any-return]


def product(sizes: Iterable[Size]) -> Size:
    found: Size = prod(sizes)
    return found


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
    """The dynamic shapes of one program. They are found in text order, so that no chain of ops needs recursion.

    A tensor that a loop carries is taken to keep its shape. If it then comes back with another, the walk starts again.
    """

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._varying: set[tuple[Carried, int]] = set()
        """The dimensions that differ between the trips of a loop, or between the arms of a branch."""
        while True:
            count = len(self._varying)
            self._walk()
            if len(self._varying) == count:
                return

    def _walk(self) -> None:
        self.integers = Integers()
        self._known: dict[Value, tuple[Size, ...]] = {}
        passed: dict[Op, list[tuple[Carried, int]]] = defaultdict(list)
        for op in self._facts.program.ops():
            for result in op.results:
                if is_tensor(result):
                    self._define_tensor(result)
                elif result.type.text == "index" or _INTEGER.fullmatch(result.type.text):
                    self._define_integer(result)
            for slot in carried(op):
                for user, index in slot.sources:
                    passed[user].append((slot, index))
            for slot, index in passed.pop(op, ()):
                self._pass(slot, self.of(op.operand(index)), is_first=op is slot.sources[0][0])
            if op.name in ("cf.assert", "util.assume.int") and always_runs(op):
                self._learn(op)

    def _pass(self, slot: Carried, shape: Sequence[Size], *, is_first: bool) -> None:
        if not is_first:
            self._varying |= {(slot, dim) for dim, size in enumerate(self.of(slot.values[0])) if size != shape[dim]}
            return

        def is_kept(dim: int) -> bool:
            variables = (Formula(0) + shape[dim]).variables
            homes = ((each.tensor if isinstance(each, Dimension) else each).home for each in variables)
            return (slot, dim) not in self._varying and not any(op is slot.op or slot.op.contains(op) for op in homes)

        for value in slot.values:
            self._known[value] = tuple(shape[dim] if is_kept(dim) else own for dim, own in enumerate(self.of(value)))

    def of(self, tensor: Value) -> tuple[Size, ...]:
        if tensor not in self._known:
            stated = enumerate(tensor.type.shape or ())
            self._known[tensor] = tuple(
                self.integers.dimension(Dimension(tensor, dim)) if size is None else size for dim, size in stated
            )
        return self._known[tensor]

    def interval(self, variable: object) -> tuple[float, float]:
        """Of a variable in a size."""
        least, most = self.integers.bounds(variable)
        if most == inf and isinstance(variable, Value) and variable.home.name != _ARGUMENT_DIMENSION:
            least, most = range_of(self._facts, variable, variable.home).signed or (0, 0)
        return least if least > -_NO_BOUND else 0, most if most < _NO_BOUND else inf

    def equal_sizes(self, op: Op) -> Iterator[tuple[Size, Size]]:
        if nest := loop_nest(self._facts, op):
            loops: dict[int, Size] = {}
            for operand, indices in zip(op.operands, nest.maps, strict=True):
                for index, size in zip(indices, self.of(operand), strict=True):
                    if isinstance(index, int):
                        yield loops.setdefault(index, size), size
        elif op.name == "cf.assert":
            yield from ((left, right) for test, left, right in self._comparisons(op.operand(0)) if test == "eq")
        elif op.results and op.operands and is_tensor(op.result) and is_tensor(op.operand(0)):
            source, result = self.of(op.operand(0)), self.of(op.result)
            if op.name in (CAST, "flow.tensor.tie_shape"):
                yield from zip(source, result, strict=True)
            elif op.name == EXPAND and source:
                yield from zip(source, (product(result[dim] for dim in group) for group in groups_of(op)), strict=True)
            elif op.name == "tensor.reshape":
                yield product(source), product(result)
            elif op.name == "tensor.concat":
                for part in map(self.of, op.operands):
                    yield from (
                        each for dim, each in enumerate(zip(result, part, strict=True)) if dim != op.attribute("dim")
                    )
            elif op.name == "tensor.insert_slice" and len(source) == len(result):
                sizes = self.listed(op.attribute("static_sizes"), map(op.operand, op.segment(3)))
                yield from zip(source, sizes, strict=True)

    def _define_integer(self, value: Value) -> None:
        op = value.home
        if op.name == _ARGUMENT_DIMENSION:
            self.integers.dimension(value)
        elif op.name == "tensor.dim":
            shape, dim = self.of(op.operand(0)), self.integers.of(op.operand(1)).number
            if is_tensor(op.operand(0)) and dim is not None and 0 <= dim < len(shape):
                self.integers.set(value, Formula(0) + shape[dim])
        elif (expression := self._facts.explorer.expression(value)) is not None:
            self.integers.define(value, expression)

    def _define_tensor(self, tensor: Value) -> None:
        if None in (stated := tensor.type.shape or ()) and (found := self._derived(tensor)):
            self._known[tensor] = tuple(
                Formula(0) + size if static is None else static for static, size in zip(stated, found, strict=True)
            )

    def _learn(self, op: Op) -> None:
        """What holds after an op that every call runs, since the call would otherwise fail or be undefined."""
        if op.name == "cf.assert":
            for comparison in self._comparisons(op.operand(0)):
                self.integers.assume(*comparison)
        else:
            for result in op.results:
                size, (least, most) = self.integers.of(result), declared_bounds(self._facts, result) or (0, inf)
                # The bounds are unsigned, so without an upper one they say nothing of a number that may be negative.
                if most < 1 << (result.type.bit_width or 64) - 1 or self.integers.interval(size)[0] >= 0:
                    self.integers.narrow(size, least, most if most < _NO_BOUND else inf)

    def _comparisons(self, condition: Value) -> Iterator[tuple[str, Formula, Formula]]:
        """Some that are true if `condition` is."""
        for value in reachable([condition], lambda each: each.home.operands if each.home.name == "arith.andi" else ()):
            test = self._facts.explorer.expression(value) if value.home.name == "arith.cmpi" else None
            if isinstance(test, Apply) and value.home.operand(0).type.bit_width != 1:
                left, right = map(self.integers.of, value.home.operands)
                yield test.function, left, right

    def _with_operands(self, result: Value, operands: Iterable[Value]) -> list[Size]:
        given = map(self.integers.of, operands)
        return [next(given) if size is None else size for size in result.type.shape or ()]

    def listed(self, static: Iterable[int], operands: Iterable[Value]) -> list[Size]:
        """From a list of numbers in which some stand for operands."""
        given = map(self.integers.of, operands)
        return [next(given) if size == DYNAMIC else size for size in static]

    def _derived(self, result: Value) -> Sequence[Size] | None:
        op = result.home
        if nest := loop_nest(self._facts, op):
            has_outputs = nest.inputs < len(op.operands)
            return self.of(op.operand(nest.inputs + result.index) if has_outputs else op.operands[-1])
        if op.dialect in ("linalg", "iree_linalg_ext") and len(op.operands) > len(op.results):
            output = op.operands[result.index - len(op.results)]
            return self.of(output) if op.name in _LIKE_OUTPUTS and output.type is result.type else None
        match op.name:
            case "tensor.empty" | "tensor.generate":
                return self._with_operands(result, op.operands)
            case "tensor.splat" | "flow.tensor.tie_shape":
                return self._with_operands(result, op.operands[1:])
            case "tensor.expand_shape":
                return self.listed(op.attribute("static_output_shape"), op.operands[1:])
            case "hal.tensor.import":
                return self._with_operands(result, map(op.operand, op.segment(1)))
            case "tensor.extract_slice":
                return self._with_operands(result, map(op.operand, op.segment(2)))
            case "tensor.insert_slice" | "tensor.insert":
                return self.of(op.operand(1))
            case name if name in (CAST, *PASSING_ON) and is_tensor(op.operand(result.index)):
                return self.of(op.operand(result.index))
            case "tensor.collapse_shape":
                return [product(self.of(op.operand(0))[dim] for dim in group) for group in groups_of(op)]
            case "tensor.reshape":
                return self._elements(op.operand(1))
            case "tensor.concat":
                joined, parts = op.attribute("dim"), list(map(self.of, op.operands))
                return [sum(each) if dim == joined else each[0] for dim, each in enumerate(zip(*parts, strict=True))]
            case "tensor.pad":
                low = self.listed(op.attribute("static_low"), map(op.operand, op.segment(1)))
                high = self.listed(op.attribute("static_high"), map(op.operand, op.segment(2)))
                return [sum(each) for each in zip(self.of(op.operand(0)), low, high, strict=True)]
        return None

    def _elements(self, shape: Value) -> Sequence[Size] | None:
        """Those of a tensor that lists dimensions."""
        op = shape.home
        if op.name == "tensor.from_elements":
            return list(map(self.integers.of, op.operands))
        return (
            list(value)
            if op.name == "arith.constant" and isinstance(value := op.attribute("value"), DenseElements)
            else None
        )
