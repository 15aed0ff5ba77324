"""The affine dialect."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import islice

from dfx.dialects._affine_maps import map_results, operand_count, set_constraints
from dfx.dialects._control import Counter, RegionEdge, dense_integers, either_way, one_of
from dfx.dialects._effects import UNDEFINED, Effect, Effects, Unless, reads, reads_through, writes, writes_through
from dfx.dialects._expressions import Apply, Computes, Expression, chain, group, mixed
from dfx.dialects._flows import counted_loop, yields
from dfx.dialects._ops.memref import DMA_WAIT, PREFETCH
from dfx.dialects._row import ANY_EFFECT, PURE, Row, Runs, table
from dfx.ir import Op, Value

_ANY = Apply("any")
_DIVISOR_IS_A_VALUE = re.compile(r"\b(?:floordiv|ceildiv|mod) [^1-9]")


def _divisions(*attributes: str) -> Effects:
    """MLIR declares these ops speculatable, but a map that divides by a symbol lowers to an integer division."""

    def effects(op: Op) -> Iterable[Effect]:
        return UNDEFINED if any(_DIVISOR_IS_A_VALUE.search(str(op.attribute(name))) for name in attributes) else ()

    return effects


def _of_map(function: str) -> Computes:
    return lambda op: {op.result: chain(function, map_results(op.attribute("map"), op.operands), _ANY)}


def _basis(op: Op, dynamic: Sequence[Value], count: int) -> list[int | Value]:
    """The sizes of the `count` inner dimensions. An outer bound takes no part in the computation."""
    basis = mixed(op.attribute("static_basis"), dynamic)
    return basis[len(basis) - count :]


def _delinearized(op: Op) -> dict[Value, Expression]:
    rest: Expression = op.operand(0)
    found: dict[Value, Expression] = {}
    for result, size in zip(op.results[:0:-1], _basis(op, op.operands[1:], len(op.results) - 1)[::-1], strict=True):
        found[result], rest = Apply("mod", rest, size), Apply("floordiv", rest, size)
    return found | {op.results[0]: rest}


def _linearized(op: Op) -> dict[Value, Expression]:
    indices = group(op, 0)
    total: Expression = indices[0] if indices else 0
    for index, size in zip(indices[1:], _basis(op, group(op, 1), len(indices[1:])), strict=True):
        total = Apply("addi", Apply("muli", total, size), index)
    return {op.result: total}


def _counter(variable: Value, lower: list[Expression], upper: list[Expression], step: int) -> Counter:
    return Counter(variable, chain("maxsi", lower, _ANY), chain("minsi", upper, _ANY), step)


def _for_counters(op: Op) -> list[Counter]:
    lower, upper = (
        map_results(op.attribute(f"{side}BoundMap"), group(op, n)) for n, side in enumerate(("lower", "upper"))
    )
    return [_counter(op.regions[0][0].arguments[0], lower, upper, op.attribute("step"))]


def _parallel_counters(op: Op) -> list[Counter]:
    split, steps = operand_count(op.attribute("lowerBoundsMap")), op.attribute("steps")

    def bounds(side: str, operands: Sequence[Value]) -> list[list[Expression]]:
        results = iter(map_results(op.attribute(f"{side}BoundsMap"), operands))
        return [list(islice(results, size)) for size in dense_integers(op, f"{side}BoundsGroups", len(steps))]

    lowers, uppers = bounds("lower", op.operands[:split]), bounds("upper", op.operands[split:])
    return list(map(_counter, op.regions[0][0].arguments, lowers, uppers, steps))


def _if_edges(op: Op) -> list[RegionEdge]:
    return one_of(either_way(chain("andi", set_constraints(op.attribute("condition"), op.operands), 1)))


def _loop(runs: Runs, counters: Callable[[Op], list[Counter]], *maps: str) -> Row:
    flows = counted_loop if runs is Runs.LOOP else None  # a parallel loop's results are reductions, which are new
    return Row(flows=flows, runs=runs, counters=counters, effects=_divisions(*maps), is_allocation_scope=True)


TABLE = table(
    "affine",
    ("apply min", Row(computes=_of_map("minsi"), effects=_divisions("map"))),
    ("max", Row(computes=_of_map("maxsi"), effects=_divisions("map"))),
    (
        "delinearize_index",
        Row(computes=_delinearized, effects=lambda op: [Unless(Apply("sgt", size, 0)) for size in op.operands[1:]]),
    ),
    ("linearize_index", Row(computes=_linearized, effects=())),
    ("for", _loop(Runs.LOOP, _for_counters, "lowerBoundMap", "upperBoundMap")),
    ("parallel", _loop(Runs.PARALLEL, _parallel_counters, "lowerBoundsMap", "upperBoundsMap")),
    (
        "if",
        Row(
            flows=yields("affine.yield"),
            runs=Runs.AT_MOST_ONCE,
            region_edges=_if_edges,
            effects=_divisions("condition"),
        ),
    ),
    ("yield", PURE),
    ("load", Row(effects=[reads(0)], captures=())),
    ("store", Row(effects=[writes(1)], captures=[0])),
    ("vector_load", Row(effects=[reads_through(0)], captures=())),
    ("vector_store", Row(effects=[writes_through(1)], captures=())),
    ("prefetch", PREFETCH),
    ("dma_start", ANY_EFFECT),
    ("dma_wait", DMA_WAIT),
)
