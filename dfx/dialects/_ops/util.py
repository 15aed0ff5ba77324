"""IREE's util dialect."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace

from dfx.dialects._effects import ABORTS, FENCE, UNDEFINED, Hazard, Memory, allocates, frees, reads, writes
from dfx.dialects._expressions import Apply, Expression, applies, chain
from dfx.dialects._flows import Flow, FlowKind, Flows, each_to_its_result, pairs, passes
from dfx.dialects._row import FUNCTION, PARTIAL, PURE, RETURN, UNKNOWN, UNREACHABLE, Role, Row, table
from dfx.dialects._views import unchanged
from dfx.ir import Op, Value


def tied(segment: int | None = None) -> Flows:
    """Ties listed in `tied_operands`, whose indices count from the start of an operand segment."""

    def flows(op: Op) -> list[Flow]:
        found = []
        for number, tie in enumerate(op.attribute("tied_operands", ())):
            if tie >= 0 and number < len(op.results):
                index = tie if segment is None else op.segment(segment).start + tie
                if index < len(op.operands):  # IREE's verifier does not check that
                    found.append(Flow(op.operands[index], op.results[number], FlowKind.TIE, op, index))
        return found

    return flows


def _assumed(op: Op) -> dict[Value, Expression]:
    """Each operand has a list of assumptions, of which at least one holds."""
    found: dict[Value, Expression] = {}
    for result, alternatives in zip(op.results, op.attribute("assumptions"), strict=True):
        bounds = [dict(re.findall(r"(\w+) = (\d+)", str(assumption))) for assumption in alternatives] or [{}]
        lowest = min(int(each.get("umin", 0)) for each in bounds)
        highest = max(int(each.get("umax", 1 << 64)) for each in bounds)
        most = (1 << (result.type.bit_width or op.index_width)) - 1
        found[result] = Apply("assume", op.operand(result.index), min(lowest, most), min(highest, most))
    return found


def _extreme(function: str) -> Callable[[Op], dict[Value, Expression]]:
    return lambda op: {op.result: chain(function, op.operands, Apply("any"))}


def _switch(op: Op) -> list[Flow]:
    return pairs(op, 1, [op.result] * (len(op.operands) - 1), FlowKind.SELECT)


_IDENTITY = Row(flows=each_to_its_result(FlowKind.TIE), effects=())
_READS, _WRITES = [reads(Memory.REACHABLE)], [writes(Memory.REACHABLE)]

TABLE = table(
    "util",
    ("func initializer", FUNCTION),
    ("return", RETURN),
    ("call", Row(flows=tied(), role=Role.CALL, symbol="callee", effects=())),
    ("unreachable scf.unreachable", UNREACHABLE),
    ("status.check_ok", Row(effects=ABORTS)),
    ("hoistable_conversion", UNKNOWN),
    # Globals and lists
    ("global", Row(role=Role.GLOBAL, effects=())),
    ("global.load", Row(role=Role.LOAD, symbol="global", effects=_READS)),
    ("global.store", Row(role=Role.STORE, symbol="global", effects=_WRITES)),
    ("global.address", Row(role=Role.REFERENCE, effects=())),
    ("global.load.indirect", Row(role=Role.INDIRECT, effects=_READS)),
    ("global.store.indirect", Row(role=Role.INDIRECT, effects=_WRITES)),
    ("list.create", Row(effects=[allocates()])),
    ("list.construct", Row(role=Role.INDIRECT, effects=[allocates()])),
    ("list.size", Row(effects=[reads(0)])),
    ("list.get", Row(role=Role.INDIRECT, effects=[reads(0), Hazard.MAY_ABORT])),
    ("list.set", Row(role=Role.INDIRECT, effects=[writes(0), Hazard.MAY_ABORT])),
    ("list.resize", Row(effects=[writes(0)])),
    # Values
    ("optimization_barrier", replace(_IDENTITY, view=unchanged, effects=FENCE)),
    ("assume.int", replace(_IDENTITY, computes=_assumed, effects=UNDEFINED)),
    ("numeric.optional_narrow", _IDENTITY),
    ("align", Row(computes=applies("align"), effects=())),
    ("range.min", Row(computes=_extreme("minui"), effects=())),
    ("range.max", Row(computes=_extreme("maxui"), effects=())),
    ("switch", Row(flows=_switch, effects=())),
    ("cast", Row(flows=passes(FlowKind.CAST, 0), effects=())),
    ("cmp.eq cmp.ne null range.extents sizeof string.format string.itoa unfoldable_constant", PURE),
    # Buffers of the host
    ("buffer.constant buffer.size", PURE),
    ("buffer.alloc", Row(effects=[allocates(), *UNDEFINED])),
    ("buffer.dealloc", Row(effects=[frees(0)])),
    ("buffer.slice", Row(effects=[allocates(), reads(0)])),
    ("buffer.subspan buffer.storage", replace(PARTIAL, flows=passes(FlowKind.VIEW, 0))),
    ("buffer.load buffer.hash", Row(effects=[reads(0)])),
    ("buffer.compare", Row(effects=[reads(0), reads(3)])),
    ("buffer.store buffer.fill", Row(effects=[writes(1)])),
    ("buffer.copy", Row(effects=[reads(0), writes(3)])),
)
