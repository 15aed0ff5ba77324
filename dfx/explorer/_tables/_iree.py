"""IREE's util and stream dialects."""

from __future__ import annotations

from collections.abc import Iterator

from dfx.explorer._flows import Flow, FlowKind
from dfx.explorer._semantics import Dialect, Flows, Role, Runs, Semantics, pairs, passes, terminators
from dfx.ir import Op

TIE = FlowKind.TIE


def _tied(segment: int | None = None) -> Flows:
    """Ties listed in `tied_operands`, whose indices count from the start of an operand segment."""

    def flows(op: Op) -> list[Flow]:
        found = []
        for number, tie in enumerate(op.attribute("tied_operands", ())):
            if tie >= 0 and number < len(op.results):
                index = tie if segment is None else op.segment(segment).start + tie
                if index < len(op.operands):  # IREE's verifier does not check that
                    found.append(Flow(op.operands[index], op.results[number], TIE, op, index))
        return found

    return flows


def _each_to_its_result(op: Op) -> list[Flow]:
    return pairs(op, 0, op.results, TIE)


def _execution_region(op: Op) -> Iterator[Flow]:
    yield from pairs(op, 0, op.regions[0][0].arguments)
    for end in terminators(op, "stream.yield"):
        yield from pairs(end, 0, op.results[: len(end.operands) // 2])  # each resource comes with its size
    yield from _tied()(op)


def _switch(op: Op) -> list[Flow]:
    return pairs(op, 1, [op.result] * (len(op.operands) - 1), FlowKind.SELECT)


def _gather(op: Op) -> list[Flow]:
    return pairs(op, op.segment(3).start, [op.result], TIE)


_FUNCTION = Semantics(runs=Runs.NEVER, role=Role.FUNCTION)
_TIED_TO_FIRST = (
    "stream.async.barrier",
    "stream.async.collective",
    "stream.async.copy",
    "stream.async.fill",
    "stream.async.parameter.read",
    "stream.async.parameter.scatter",
    "stream.async.parameter.write",
    "stream.async.store",
    "stream.async.update",
    "stream.resource.transients",
    "stream.tensor.fill",
    "stream.tensor.parameter.write",
    "stream.tensor.store",
    "stream.tensor.update",
    "stream.timepoint.barrier",
)

UTIL = Dialect(
    "util",
    {
        "util.func": _FUNCTION,
        "util.initializer": _FUNCTION,
        "util.return": Semantics(role=Role.RETURN),
        "util.call": Semantics(_tied(), role=Role.CALL, symbol="callee"),
        "util.global": Semantics(role=Role.GLOBAL),
        "util.global.load": Semantics(role=Role.LOAD, symbol="global"),
        "util.global.store": Semantics(role=Role.STORE, symbol="global"),
        "util.global.address": Semantics(role=Role.REFERENCE),
        "util.global.load.indirect": Semantics(role=Role.INDIRECT),
        "util.global.store.indirect": Semantics(role=Role.INDIRECT),
        "util.list.construct": Semantics(role=Role.INDIRECT),
        "util.list.get": Semantics(role=Role.INDIRECT),
        "util.list.set": Semantics(role=Role.INDIRECT),
        "util.optimization_barrier": Semantics(_each_to_its_result),
        "util.assume.int": Semantics(_each_to_its_result),
        "util.numeric.optional_narrow": Semantics(_each_to_its_result),
        "util.switch": Semantics(_switch),
        "util.cast": Semantics(passes(FlowKind.CAST, 0)),
        "util.buffer.subspan": Semantics(passes(FlowKind.VIEW, 0)),
        "util.buffer.storage": Semantics(passes(FlowKind.VIEW, 0)),
    },
    others_are_plain=True,
)

STREAM = Dialect(
    "stream",
    {
        **dict.fromkeys(_TIED_TO_FIRST, Semantics(passes(TIE, 0))),
        "stream.async.parameter.gather": Semantics(_gather),
        "stream.timepoint.await": Semantics(_each_to_its_result),
        "stream.async.dispatch": Semantics(_tied(segment=1)),
        "stream.tensor.dispatch": Semantics(_tied(segment=1)),
        "stream.test.timeline_op": Semantics(_tied()),
        "stream.async.func": _FUNCTION,
        "stream.async.call": Semantics(_tied(), role=Role.CALL, symbol="callee"),
        "stream.cmd.func": _FUNCTION,
        "stream.cmd.call": Semantics(role=Role.INDIRECT),
        "stream.async.execute": Semantics(_execution_region, Runs.ONCE),
        "stream.async.concurrent": Semantics(_execution_region, Runs.ONCE),
        "stream.cmd.execute": Semantics(_execution_region, Runs.ONCE),
        "stream.cmd.serial": Semantics(runs=Runs.ONCE),
        "stream.cmd.concurrent": Semantics(runs=Runs.ONCE),
        "stream.resource.subview": Semantics(passes(FlowKind.VIEW, 0)),
        "stream.async.cast": Semantics(passes(FlowKind.CAST, 0)),
        "stream.tensor.import": Semantics(passes(FlowKind.CAST, 0)),
        "stream.tensor.export": Semantics(passes(FlowKind.CAST, 0)),
        "stream.resource.try_map": Semantics(passes(FlowKind.VIEW, 0, result=1)),
    },
    others_are_plain=True,
)

DIALECTS = (UTIL, STREAM)
