"""Integer expressions, in which rows say what an op computes, when an edge is taken and how a loop counts."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from dfx.ir import Op, Type, Value

T = TypeVar("T")

PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
"""By their number in `arith.cmpi` and `llvm.icmp`."""
_DYNAMIC = -(1 << 63)


class Apply:
    """A function of other expressions, such as `Apply("addi", x, 1)`. docs/dialects.md lists the functions.

    Arithmetic has the names of the arith dialect and wraps around. A plain number takes the width of what is beside it.
    """

    __slots__ = ("function", "operands")

    def __init__(self, function: str, *operands: Expression) -> None:
        self.function, self.operands = function, operands

    def __repr__(self) -> str:
        return fold(self, str, lambda function, operands: f"{function}({', '.join(operands)})")


Expression = int | Value | Type | Apply
"""A Type is an operand of `sizeof` and `offsetof` only."""
Computes = Callable[[Op], Mapping[Value, Expression]]


def fold(expression: Expression, leaf: Callable[[int | Value | Type], T], apply: Callable[[str, list[T]], T]) -> T:
    """Evaluate `expression` from its leaves up. It does not recurse, as an affine map can have thousands of terms."""
    if not isinstance(expression, Apply):
        return leaf(expression)
    pending: list[tuple[Apply, list[T]]] = [(expression, [])]
    while True:
        node, done = pending[-1]
        for operand in node.operands[len(done) :] if done else node.operands:
            if isinstance(operand, Apply):
                pending.append((operand, []))
                break
            done.append(leaf(operand))
        else:
            pending.pop()
            if not pending:
                return apply(node.function, done)
            pending[-1][1].append(apply(node.function, done))


def values_in(expression: Expression) -> list[Value]:
    """From left to right, each once."""
    found: dict[Value, None] = {}
    pending = [expression]
    while pending:
        if isinstance(node := pending.pop(), Apply):
            pending += node.operands[::-1]
        elif isinstance(node, Value):
            found[node] = None
    return list(found)


def applies(*functions: str) -> Computes:
    """Each result is one of `functions`, applied to all the operands."""
    return lambda op: {result: Apply(name, *op.operands) for result, name in zip(op.results, functions, strict=True)}


def comparison(op: Op) -> dict[Value, Expression]:
    return {op.result: Apply(PREDICATES[op.attribute("predicate")], *op.operands)}


def chain(function: str, operands: Iterable[Expression], empty: Expression) -> Expression:
    """A function of two operands applied to any number of them, as a balanced tree."""
    level = list(operands) or [empty]
    while len(level) > 1:
        paired = [Apply(function, *level[n : n + 2]) for n in range(0, len(level) - 1, 2)]
        level = [*paired, *level[2 * len(paired) :]]
    return level[0]


def mixed(static: Sequence[int], dynamic: Iterable[Value], marker: int = _DYNAMIC) -> list[int | Value]:
    """A list that MLIR stores as numbers, with `marker` wherever the next of the `dynamic` operands belongs."""
    operands = iter(dynamic)
    return [next(operands) if entry == marker else entry for entry in static]


def group(op: Op, segment: int) -> Sequence[Value]:
    """The operands of one variadic group."""
    indices = op.segment(segment)
    return op.operands[indices.start : indices.stop]
