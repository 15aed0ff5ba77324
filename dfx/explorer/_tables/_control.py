"""cf and scf."""

from __future__ import annotations

from collections.abc import Iterator

from dfx.explorer._flows import Flow, FlowKind
from dfx.explorer._semantics import PLAIN, Dialect, Flows, Runs, Semantics, pairs, yields
from dfx.ir import Op


def branch(*, controls: int) -> Flows:
    """After `controls` operands that choose the way, each successor's arguments follow in turn."""

    def flows(op: Op) -> list[Flow]:
        targets = [argument for block in op.successors for argument in block.arguments]
        return pairs(op, controls, targets, FlowKind.BRANCH)

    return flows


def counted_loop(op: Op) -> Iterator[Flow]:
    """A loop whose last operands start its carried values, which are its body's last arguments."""
    body, count = op.regions[0][0], len(op.results)
    if count:
        for targets in (body.arguments[-count:], op.results):
            yield from pairs(op, len(op.operands) - count, targets)
            yield from pairs(body.ops[-1], 0, targets)


def _while(op: Op) -> Iterator[Flow]:
    before, after = op.regions[0][0], op.regions[1][0]
    yield from pairs(op, 0, before.arguments)
    yield from pairs(after.ops[-1], 0, before.arguments)
    yield from pairs(before.ops[-1], 1, after.arguments)
    yield from pairs(before.ops[-1], 1, op.results)


def _parallel(op: Op) -> Iterator[Flow]:
    """A start value, an iteration's value or a partial result can be either side of a reduction, or its end."""
    reduce = op.regions[0][0].ops[-1]
    for number, result in enumerate(op.results):
        block = reduce.regions[number][0]
        for user, index in ((op, op.segment(3)[number]), (reduce, number), (block.ops[-1], 0)):
            for target in (*block.arguments, result):
                yield from pairs(user, index, [target])


def _forall(op: Op) -> Iterator[Flow]:
    if count := len(op.results):
        for targets in (op.regions[0][0].arguments[-count:], op.results):
            yield from pairs(op, len(op.operands) - count, targets)


DIALECTS = (
    Dialect(
        "cf",
        {
            "cf.br": Semantics(branch(controls=0)),
            "cf.cond_br": Semantics(branch(controls=1)),
            "cf.switch": Semantics(branch(controls=1)),
            "cf.assert": PLAIN,
        },
    ),
    Dialect(
        "scf",
        {
            "scf.for": Semantics(counted_loop, Runs.LOOP),
            "scf.while": Semantics(_while, Runs.LOOP),
            "scf.if": Semantics(yields("scf.yield"), Runs.AT_MOST_ONCE),
            "scf.index_switch": Semantics(yields("scf.yield"), Runs.AT_MOST_ONCE),
            "scf.execute_region": Semantics(yields("scf.yield"), Runs.ONCE),
            "scf.parallel": Semantics(_parallel, Runs.PARALLEL),
            "scf.reduce": Semantics(runs=Runs.PARALLEL),
            "scf.forall": Semantics(_forall, Runs.PARALLEL),
            "scf.forall.in_parallel": Semantics(runs=Runs.ONCE),
            "scf.yield": PLAIN,
            "scf.condition": PLAIN,
            "scf.reduce.return": PLAIN,
        },
    ),
)
