"""Ops that cannot work on the shapes that they are given."""

from __future__ import annotations

import re
from collections.abc import Iterator
from math import gcd

from analyses.formulas import Formula
from analyses.tensors._control import always_runs
from analyses.tensors._loops import is_tensor
from analyses.tensors._shapes import declared_bounds, equal_sizes, number_of, shape_of, size_of, slice_ends
from dfx import Facts
from dfx.ir import Op


def shape_conflicts(facts: Facts) -> Iterator[tuple[Op, str]]:
    """Each op that makes every call of its function fail or be undefined, with the rest of a sentence that says why."""
    for op in filter(always_runs, facts.program.ops()):
        yield from ((op, problem) for problem in _problems(facts, op))


def _problems(facts: Facts, op: Op) -> Iterator[str]:
    if op.name == "cf.assert" and size_of(facts, op.operand(0)) == 0:
        yield f"fails: {op.attribute('msg')}"
    if op.name == "util.assume.int":
        for result in op.results:
            bounds, number = declared_bounds(facts, result), size_of(facts, result).number
            if bounds and number is not None and number >= 0 and not bounds[0] <= number <= bounds[1]:
                limit = f"at least {bounds[0]}" if number < bounds[0] else f"at most {bounds[1]}"
                yield f"declares a dimension to be {limit}, and it is {number}"
            elif number and number % (unit := _declared_divisor(op, result.index)):
                yield f"declares a dimension to be a multiple of {unit}, and it is {number}"
    for first, second in equal_sizes(facts, op):
        if (Formula(0) + first - second).number:
            yield f"needs two sizes to be equal, and they are {first} and {second}"
    for result in filter(is_tensor, op.results):
        yield from (f"makes a dimension of {n}" for n in map(number_of, shape_of(facts, result)) if n and n < 0)
    if op.name == "tensor.extract_slice" and is_tensor(op.operand(0)):
        for end, size in zip(slice_ends(facts, op), shape_of(facts, op.operand(0)), strict=True):
            if ((Formula(0) + end - size).number or 0) > 0:
                yield f"reads {end} elements along a dimension of {size}"


def _declared_divisor(assume: Op, index: int) -> int:
    alternatives = (re.search(r"udiv = (\d+)", str(each)) for each in assume.attribute("assumptions")[index])
    return gcd(*(int(each[1]) if each else 1 for each in alternatives)) or 1
