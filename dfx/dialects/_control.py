"""How control passes through an op: the edges between its regions, the conditions of a branch, a loop's counters."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from dfx.dialects._expressions import Apply, Expression, chain
from dfx.ir import Op, Value


@dataclass(frozen=True, slots=True)
class RegionEdge:
    """Control may pass from the end of region `source` to the start of region `target`.

    None is the op itself: its start as a source, and its end as a target.
    """

    source: int | None
    target: int | None
    condition: Expression | None = None
    """The edge is taken exactly when this is true. None says nothing."""


@dataclass(frozen=True, slots=True)
class Counter:
    """An induction variable. It runs from `lower` up to but not including `upper`, and does not wrap around."""

    variable: Value
    lower: Expression
    upper: Expression
    step: Expression = 1
    signed: bool = True

    @property
    def starts(self) -> Expression:
        """True if it takes a first value."""
        return Apply("slt" if self.signed else "ult", self.lower, self.upper)


def either_way(condition: Expression) -> list[Expression]:
    return [condition, Apply("not", condition)]


def cases(selector: Value, numbers: Sequence[int]) -> list[Expression]:
    """The conditions of a switch: first the default's, then each case's."""
    differs = [Apply("ne", selector, number) for number in numbers]
    # These follow from the others, and can be false for a range of selectors, where no single one of those is.
    outside = [
        Apply("ori", Apply("slt", selector, low), Apply("sgt", selector, high))
        for low, high in _runs(selector, numbers)
    ]
    return [chain("andi", [*differs, *outside], 1), *(Apply("eq", selector, number) for number in numbers)]


def _runs(selector: Value, numbers: Sequence[int]) -> list[tuple[int, int]]:
    """The first and last of each run of two or more consecutive numbers, read as signed at the selector's width."""
    half = 1 << (selector.type.bit_width or selector.home.index_width) - 1
    runs: list[tuple[int, int]] = []
    for number in sorted({(each + half) % (2 * half) - half for each in numbers}):
        runs.append((runs.pop()[0] if runs and runs[-1][1] == number - 1 else number, number))
    return [(low, high) for low, high in runs if low < high]


def switch_conditions(op: Op) -> list[Expression]:
    return cases(op.operand(0), dense_integers(op, "case_values", len(op.successors) - 1))


def one_of(conditions: Sequence[Expression | None]) -> list[RegionEdge]:
    """The edges of an op that runs exactly one region: the one whose condition is true."""
    entries = [RegionEdge(None, region, condition) for region, condition in enumerate(conditions)]
    return entries + [RegionEdge(region, None) for region in range(len(conditions))]


def dense_integers(op: Op, attribute: str, count: int) -> list[int]:
    """The `count` numbers of a dense attribute."""
    listed = str(op.attribute(attribute, "")).partition(":")[0]
    if digits := re.search(r'"0x(\w*)"', listed):  # a long one prints as its bytes
        data = bytes.fromhex(digits[1])
        size = len(data) // count
        return [int.from_bytes(data[n * size : (n + 1) * size], "little", signed=True) for n in range(count)]
    numbers = [int({"true": 1, "false": 0}.get(word, word)) for word in re.findall(r"-?\d+|true|false", listed)]
    return numbers * count if len(numbers) == 1 else numbers  # a splat lists one
