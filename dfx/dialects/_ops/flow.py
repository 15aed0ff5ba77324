"""IREE's flow dialect. Its tensors are immutable, and a tie says that a result will take an operand's storage."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from dfx.dialects._control import RegionEdge
from dfx.dialects._effects import UNDEFINED, Effect, Hazard, Memory, reads, writes
from dfx.dialects._flows import Flow, FlowKind, pairs, passes
from dfx.dialects._ops.util import tied
from dfx.dialects._row import ANY_EFFECT, FUNCTION, PARTIAL, PURE, UNKNOWN, Role, Row, Runs, table
from dfx.ir import DenseElements, Op

_IN_PLACE = Row(flows=passes(FlowKind.TIE, 0), effects=UNDEFINED)
_COMMUNICATES: list[Effect] = [writes(Memory.INACCESSIBLE), Hazard.MAY_NOT_TERMINATE, Hazard.MAY_BE_UNDEFINED]
_LITERAL = Row(constant="value", effects=())


def _literal(op: Op, _: Op | None) -> Row | None:
    """The value may also name a parameter, whose contents are not known until the module loads."""
    return _LITERAL if isinstance(op.attribute("value"), DenseElements) else None


def _region_flows(op: Op) -> Iterator[Flow]:
    for end in (block.ops[-1] for block in op.regions[0] if block.ops[-1].name == "flow.return"):
        yield from pairs(end, 0, op.results)


def _region_edges(op: Op) -> list[RegionEdge]:
    """The second region, if there is one, counts the workgroups before the body runs."""
    start = [RegionEdge(None, 1), RegionEdge(1, 0)] if op.regions[1] else [RegionEdge(None, 0)]
    return [*start, RegionEdge(0, None)]


def _workgroups_flows(op: Op) -> Iterator[Flow]:
    """The body takes each scalar as it is, and each tensor as a binding of another type."""
    for index, argument in zip(op.segment(1), op.regions[0][0].arguments, strict=False):
        if op.operand(index).type is argument.type:
            yield from pairs(op, index, [argument])
    yield from tied(segment=1)(op)


TABLE = table(
    "flow",
    # Dispatches and calls
    ("dispatch", Row(flows=tied(segment=1), effects=UNDEFINED)),
    ("dispatch.region", Row(flows=_region_flows, runs=Runs.ONCE, region_edges=_region_edges, effects=UNDEFINED)),
    ("dispatch.workgroups", Row(flows=_workgroups_flows, runs=Runs.PARALLEL, effects=UNDEFINED)),
    ("dispatch.workgroup.count dispatch.workgroup.id dispatch.workgroup.size return", PURE),
    ("dispatch.tie_shape tensor.tie_shape", Row(flows=passes(FlowKind.CAST, 0), effects=UNDEFINED)),
    ("func", FUNCTION),
    ("call", Row(flows=tied(), role=Role.CALL, symbol="callee", effects=())),
    # Tensors
    ("tensor.constant", replace(PURE, specialize=_literal)),
    ("tensor.dynamic_constant", PURE),
    ("tensor.alloca tensor.empty tensor.splat tensor.clone tensor.encode tensor.transfer", PARTIAL),
    ("tensor.load tensor.slice tensor.store", PARTIAL),
    ("tensor.barrier tensor.bitcast tensor.reshape tensor.update", _IN_PLACE),
    ("tensor.trace", Row(effects=[writes(Memory.INACCESSIBLE)])),
    ("parameter.load", Row(effects=[reads(Memory.INACCESSIBLE), Hazard.MAY_ABORT])),
    ("parameter.write", replace(_IN_PLACE, effects=[writes(Memory.INACCESSIBLE), Hazard.MAY_ABORT])),
    # Collectives
    ("channel.count channel.default channel.rank", PURE),
    ("channel.split", ANY_EFFECT),
    (
        "collective.all_gather collective.all_reduce collective.all_to_all collective.reduce_scatter",
        replace(_IN_PLACE, effects=_COMMUNICATES),
    ),
    ("collective.send_recv", replace(_IN_PLACE, effects=_COMMUNICATES)),
    # Definitions. The snapshot leaves out what is inside an executable.
    ("executable", PURE),
    ("executable.export executable_end", UNKNOWN),
    others_are_plain=False,
)
