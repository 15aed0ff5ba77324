"""The scf dialect."""

from __future__ import annotations

from collections.abc import Iterator

from dfx.dialects._control import Counter, RegionEdge, cases, either_way, one_of
from dfx.dialects._expressions import group, mixed
from dfx.dialects._flows import Flow, FlowKind, counted_loop, pairs, yields
from dfx.dialects._row import PURE, Row, Runs, table
from dfx.ir import Op


def _for_counters(op: Op) -> list[Counter]:
    lower, upper, step = op.operands[:3]
    return [Counter(op.regions[0][0].arguments[0], lower, upper, step, signed=not op.attribute("unsignedCmp"))]


def _while_flows(op: Op) -> Iterator[Flow]:
    before, after = op.regions[0][0], op.regions[1][0]
    yield from pairs(op, 0, before.arguments)
    yield from pairs(after.ops[-1], 0, before.arguments)
    yield from pairs(before.ops[-1], 1, after.arguments)
    yield from pairs(before.ops[-1], 1, op.results)


def _while_edges(op: Op) -> list[RegionEdge]:
    goes_on, ends = either_way(op.regions[0][0].ops[-1].operand(0))
    return [RegionEdge(None, 0), RegionEdge(0, 1, goes_on), RegionEdge(0, None, ends), RegionEdge(1, 0)]


def _parallel_flows(op: Op) -> Iterator[Flow]:
    """A start value, an iteration's value or a partial result can be either side of a reduction, or its end."""
    reduce = op.regions[0][0].ops[-1]
    for number, result in enumerate(op.results):
        block = reduce.regions[number][0]
        for user, index in ((op, op.segment(3)[number]), (reduce, number), (block.ops[-1], 0)):
            for target in (*block.arguments, result):
                yield from pairs(user, index, [target])


def _parallel_counters(op: Op) -> list[Counter]:
    return list(map(Counter, op.regions[0][0].arguments, group(op, 0), group(op, 1), group(op, 2)))


def _forall_flows(op: Op) -> Iterator[Flow]:
    """The threads write into each shared output, so it has the storage of its operand but not its value."""
    if count := len(op.results):
        for targets in (op.regions[0][0].arguments[-count:], op.results):
            yield from pairs(op, len(op.operands) - count, targets, FlowKind.TIE)


def _forall_counters(op: Op) -> list[Counter]:
    parts = enumerate(("staticLowerBound", "staticUpperBound", "staticStep"))
    return list(
        map(Counter, op.regions[0][0].arguments, *(mixed(op.attribute(name), group(op, n)) for n, name in parts))
    )


_YIELDS = yields("scf.yield")

TABLE = table(
    "scf",
    (
        "for",
        Row(
            flows=counted_loop,
            runs=Runs.LOOP,
            counters=_for_counters,
            effects=(),
            is_allocation_scope=True,
        ),
    ),
    ("while", Row(flows=_while_flows, runs=Runs.LOOP, region_edges=_while_edges, effects=())),
    (
        "if",
        Row(
            flows=_YIELDS, runs=Runs.AT_MOST_ONCE, region_edges=lambda op: one_of(either_way(op.operand(0))), effects=()
        ),
    ),
    (
        "index_switch",
        Row(
            flows=_YIELDS,
            runs=Runs.AT_MOST_ONCE,
            region_edges=lambda op: one_of(cases(op.operand(0), op.attribute("cases"))),
            effects=(),
        ),
    ),
    ("execute_region", Row(flows=_YIELDS, runs=Runs.ONCE, effects=())),
    (
        "parallel",
        Row(
            flows=_parallel_flows,
            runs=Runs.PARALLEL,
            counters=_parallel_counters,
            effects=(),
            is_allocation_scope=True,
        ),
    ),
    (
        "forall",
        Row(
            flows=_forall_flows,
            runs=Runs.PARALLEL,
            counters=_forall_counters,
            effects=(),
            is_allocation_scope=True,
        ),
    ),
    ("reduce", Row(runs=Runs.PARALLEL, effects=())),
    ("forall.in_parallel", Row(runs=Runs.ONCE, effects=())),
    ("yield condition reduce.return", PURE),
    others_are_plain=False,
)
