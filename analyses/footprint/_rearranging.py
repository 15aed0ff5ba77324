"""Whether a kernel's result is only a transpose of its input, or a broadcast of something smaller.

A result is a broadcast if its elements do not depend on all of the loops that compute them. IREE also merges loops,
and takes the index apart again by division, so the unit of dependence is a run of digits of one loop's index.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from math import prod
from typing import NamedTuple

from analyses.formulas import expanded
from dfx import Facts
from dfx.dialects import Apply, Expression
from dfx.graphs import reachable
from dfx.ir import Op, Value

_GENERIC, _INDEX, _WIDEN = "linalg.generic", "linalg.index", "arith.extui"
_LOAD, _STORE = "iree_tensor_ext.dispatch.tensor.load", "iree_tensor_ext.dispatch.tensor.store"
_QUOTIENTS, _REMAINDERS = ("divsi", "divui", "floordiv", "floordivsi"), ("remsi", "remui", "mod")
Dimensions = tuple[int | None, ...]


class Rearrangement(NamedTuple):
    is_transpose: bool
    """If not, it is a broadcast."""
    source: Dimensions


class _Digits(NamedTuple):
    """The number `index % high // low`, for the index of a loop."""

    loop: int
    low: int
    high: int


def rearrangement(facts: Facts, subspan: Op) -> Rearrangement | None:
    """What the kernel stores in the tensor that `subspan` finds in its binding; None for anything else."""
    users = [op for op, _ in subspan.result.uses]
    if [op.name for op in users] != [_STORE]:
        return None
    stored = users[0].operand(0)
    is_whole = subspan.result.type.text.endswith(f":{stored.type.text}>")
    if stored.home.name == _WIDEN:  # booleans are stored as bytes
        stored = stored.home.operand(0)
    if (op := stored.home).name != _GENERIC:
        return None
    maps = [_loops_in(each) for each in op.indexing_maps]
    if not is_whole or "reduction" in str(op.attributes["iterator_types"]):
        return None
    plain = [loops for loops in maps if loops is not None]
    if len(plain) < len(maps):
        return None
    written = plain[len(op.segment(0)) + stored.index]
    extents = dict(zip(written, stored.type.shape or (), strict=True))
    body = op.regions[0][0]
    element = body.ops[-1].operand(stored.index)
    if any(each.regions for each in body.ops) or any(loop not in extents for loops in plain for loop in loops):
        return None
    if (source := _distinct_part(facts, op, element, plain, extents)) is not None:
        return Rearrangement(False, source)
    if element in body.arguments and (operand := op.operand(element.index)).home.name == _LOAD:
        orders = [[loop for loop in loops if extents[loop] != 1] for loops in (plain[element.index], written)]
        if orders[0] != orders[1]:
            return Rearrangement(True, tuple(operand.type.shape or ()))
    return None


def _loops_in(affine_map: object) -> list[int] | None:
    """The loop that each dimension of an operand follows, if that is all there is to its map."""
    results = re.findall(r"[^,\s][^,]*", str(affine_map).partition("-> (")[2].removesuffix(")>"))
    return [int(each[1:]) for each in results] if all(re.fullmatch(r"d\d+", each) for each in results) else None


def _distinct_part(
    facts: Facts, op: Op, element: Value, maps: Sequence[Sequence[int]], extents: dict[int, int | None]
) -> Dimensions | None:
    """The dimensions that `element` varies along, if it is the same along some other."""
    body = op.regions[0][0]

    def operands(value: Value) -> Sequence[Value]:
        is_computed = value.block is body and value.defining_op and not _digits(facts, value, op, extents)
        return value.home.operands if is_computed else ()

    whole: set[int] = set()
    parts: list[_Digits] = []
    for value in reachable([element], operands):
        if value in body.arguments:
            whole.update(maps[value.index])
        elif digits := _digits(facts, value, op, extents):
            parts.append(digits)
        elif value.home.name == _INDEX:
            whole.add(value.home.attribute("dim"))
    source: list[int | None] = []
    is_smaller = False
    for loop, extent in extents.items():
        own = [each for each in parts if each.loop == loop]
        sizes = None if loop in whole else _sizes(own)
        source += [extent] if sizes is None else sizes
        is_smaller = is_smaller or (sizes is not None and prod(sizes) != extent)
    return tuple(source) if is_smaller else None


def _sizes(parts: Iterable[_Digits]) -> list[int] | None:
    """The size of each run of digits that some part covers, the highest first; None if the parts do not line up."""
    covered = [(each.low, each.high) for each in parts]
    runs = list(pairwise(sorted({bound for each in covered for bound in each})))
    if any(high % low for low, high in runs):
        return None
    return [high // low for low, high in reversed(runs) if any(a <= low and high <= b for a, b in covered)]


def _digits(facts: Facts, expression: Expression, op: Op, extents: dict[int, int | None]) -> _Digits | None:
    if isinstance(expression, Value) and expression.defining_op and op.contains(expression.home):
        if expression.home.name == _INDEX:
            extent = extents.get(loop := expression.home.attribute("dim"))
            return _Digits(loop, 1, extent) if extent else None
        computed = facts.explorer.expression(expression)
        return _digits(facts, computed, op, extents) if isinstance(computed, Apply) else None
    if not (isinstance(expression, Apply) and expression.function in (*_QUOTIENTS, *_REMAINDERS)):
        return None
    digits, divisor = (
        _digits(facts, expression.operands[0], op, extents),
        expanded(facts, expression.operands[1]).number,
    )
    if not digits or not divisor or divisor < 0 or digits.high % (digits.low * divisor):
        return None
    cut = digits.low * divisor
    return digits._replace(low=cut) if expression.function in _QUOTIENTS else digits._replace(high=cut)
