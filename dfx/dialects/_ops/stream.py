"""IREE's stream dialect.

A resource's type has no size, so each op also takes the sizes of its resources, and the ranges that it touches. A row
here lists the op's operands by name, and its sizes and effects follow from those names:

- `source` and `update` are read, and `target` is written;
- `NAME_size`, `NAME_offset` and `NAME_length` (or `NAME_end`, or a plain `length`) belong to `NAME`;
- `result_size` gives the sizes of the resource results, which are new unless they are tied to an operand;
- `*` marks a group of any number of operands, and `_` stands for operands that do not matter here.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import takewhile

from dfx.dialects._effects import (
    FENCE,
    AccessKind,
    Effect,
    Hazard,
    Memory,
    MemoryEffect,
    allocates,
    frees,
    reads,
    writes,
)
from dfx.dialects._expressions import Apply, Expression
from dfx.dialects._flows import Flow, FlowKind, Flows, each_to_its_result, pairs, passes, terminators
from dfx.dialects._ops.util import tied
from dfx.dialects._row import ANY_EFFECT, FUNCTION, PARTIAL, PURE, UNKNOWN, Role, Row, Runs, table
from dfx.ir import Op, Value

READ, WRITE, TIE = AccessKind.READ, AccessKind.WRITE, FlowKind.TIE
_Operands = dict[str, Sequence[Value]]
_ACCESSED = {"source": READ, "update": READ, "target": WRITE}
_READ_BIT, _WRITE_BIT = 1, 2


def _is_resource(value: Value) -> bool:
    return value.type.text.startswith("!stream.resource")


def _named_operands(op: Op, layout: Sequence[str]) -> _Operands:
    counts = op.attribute("operandSegmentSizes")
    if counts is None:  # the groups share equally what the single operands leave
        groups = sum(name.endswith("*") for name in layout)
        each = (len(op.operands) - len(layout) + groups) // max(groups, 1)
        counts = [each if name.endswith("*") else 1 for name in layout]
    named, start = {}, 0
    for name, count in zip(layout, counts, strict=False):
        named[name.rstrip("*")] = op.operands[start : start + count]
        start += count
    return named


def _byte_sizes(layout: Sequence[str], op: Op) -> dict[Value, Value]:
    """This is asked once for each resource of an op, so the last few large answers are kept."""
    return (_kept_sizes if len(op.results) + len(op.operands) > _MANY_VALUES else _sizes)(tuple(layout), op)


def _sizes(layout: Sequence[str], op: Op) -> dict[Value, Value]:
    named = _named_operands(op, layout)
    sizes: dict[Value, Value] = {}
    for name, values in (*named.items(), ("result", op.results)):
        sizes.update(zip(filter(_is_resource, values), named.get(f"{name}_size", ()), strict=False))
    return sizes


_kept_sizes, _MANY_VALUES = lru_cache(maxsize=4)(_sizes), 256


def _resource_indices(named: _Operands, name: str) -> list[int]:
    """Where the resources of one group stand among all the operands."""
    start = sum(len(named[earlier]) for earlier in takewhile(name.__ne__, named))
    return [index for index, value in enumerate(named.get(name, ()), start) if _is_resource(value)]


def _range(named: _Operands, name: str, number: int) -> tuple[Expression | None, Expression | None]:
    """The offset and length of one range of `name`; None for each if the op states none."""
    offsets, ends = named.get(f"{name}_offset", ()), named.get(f"{name}_end", ())
    lengths = named.get(f"{name}_length") or named.get("length", ())
    if number >= len(offsets) or number >= len(lengths or ends):
        return None, None
    return offsets[number], lengths[number] if lengths else Apply("subi", ends[number], offsets[number])


def _effects(layout: Sequence[str], flows: Flows | None, fills: bool, op: Op) -> Iterator[Effect]:
    named = _named_operands(op, layout)
    for name, kind in _ACCESSED.items():
        for index in _resource_indices(named, name):
            for number in range(len(named.get(f"{name}_offset", ())) or 1):  # a gather or a scatter has many ranges
                yield MemoryEffect(kind, index, False, *_range(named, name, number))
    ties = {flow.target: flow for flow in flows(op)} if flows else {}
    if "binding" in named:
        yield from _binding_effects(op, named, {flow.operand for flow in ties.values()})
    for result in filter(_is_resource, op.results):
        if result not in ties:
            yield from (allocates(result), writes(result)) if fills else (allocates(result),)


def _binding_effects(op: Op, named: _Operands, tied_operands: set[int | None]) -> Iterator[Effect]:
    """A command states how it uses each binding. Before that, each is read, and written too if it is tied."""
    stated = op.attribute("resource_accesses") or op.attribute("resource_operand_accesses")
    for number, index in enumerate(_resource_indices(named, "binding")):
        access = _READ_BIT | _WRITE_BIT * (index in tied_operands or op.name.startswith("stream.cmd."))
        if stated and number < len(stated):
            access = stated[number]
        for kind, bit in ((READ, _READ_BIT), (WRITE, _WRITE_BIT)):
            if access & bit:
                yield MemoryEffect(kind, index, False, *_range(named, "binding", number))


def _op(operands: str, flows: Flows | None = None, *also: Effect, fills: bool = True) -> Row:
    """The row of an op with these operands. With `fills`, it writes the resources that it makes."""
    layout = [f"{name}{number}*" if name == "_" else name for number, name in enumerate(operands.split())]
    sizes = partial(_byte_sizes, layout)
    return Row(flows=flows, effects=lambda op: [*_effects(layout, flows, fills, op), *also], byte_sizes=sizes)


def _execution_region(op: Op) -> Iterator[Flow]:
    yield from pairs(op, 0, op.regions[0][0].arguments)
    for end in terminators(op, "stream.yield"):
        yield from pairs(end, 0, op.results[: len(end.operands) // 2])  # each resource comes with its size
    yield from tied()(op)


def _region(operands: str) -> Row:
    return replace(_op(operands), flows=_execution_region, runs=Runs.ONCE, effects=())


def _gather(op: Op) -> list[Flow]:
    return pairs(op, op.segment(3).start, [op.result], TIE)


_IN_PLACE, _CAST = passes(TIE, 0), passes(FlowKind.CAST, 0)
_LOADS_PARAMETERS, _STORES_PARAMETERS = reads(Memory.INACCESSIBLE), writes(Memory.INACCESSIBLE)
_COMMUNICATES = (writes(Memory.INACCESSIBLE), Hazard.MAY_NOT_TERMINATE)
_WAITS = (*FENCE, Hazard.MAY_NOT_TERMINATE)
_SOURCE, _TARGET = "source source_size source_offset", "target target_size target_offset"
_BINDINGS = "binding* binding_size* binding_offset*"
_RANGED_BINDINGS = f"{_BINDINGS} binding_end* binding_length* result_size*"

TABLE = table(
    "stream",
    # On tensors
    ("tensor.import", _op("buffer _ result_size", _CAST)),
    ("tensor.export", _op("resource _ resource_size", _CAST)),
    ("tensor.empty", _op("_ result_size", fills=False)),
    ("tensor.constant", _op("_")),
    ("tensor.splat", _op("value _ result_size")),
    ("tensor.clone tensor.encode", _op("source _ source_size _ result_size")),
    ("tensor.slice", _op("source _ source_size _ _ _ result_size")),
    ("tensor.fill tensor.store", _op("target _ target_size _", _IN_PLACE)),
    ("tensor.update", _op("target _ target_size _ update _ update_size", _IN_PLACE)),
    ("tensor.load", _op("source _ source_size _")),
    ("tensor.dispatch", _op("_ binding* binding_size* _ result_size* _", tied(segment=1))),
    ("tensor.parameter.load", _op("_ key offset _ result_size", None, _LOADS_PARAMETERS)),
    ("tensor.parameter.write", _op("source _ source_size _", _IN_PLACE, _STORES_PARAMETERS)),
    ("tensor.trace", _op("source* source_size* _", None, writes(Memory.REACHABLE))),
    ("tensor.sizeof", PARTIAL),
    # Asynchronous ops, which name their results
    ("async.alloca", _op("result_size", fills=False)),
    ("async.constant", _op("_ result_size")),
    ("async.splat", _op("_ value result_size")),
    ("async.clone async.transfer", _op("source source_size result_size")),
    ("async.cast", _op("resource resource_size result_size", _CAST)),
    ("async.slice", _op(f"{_SOURCE} source_end result_size")),
    ("async.fill", _op(f"{_TARGET} target_end target_length value", _IN_PLACE)),
    ("async.update", _op(f"{_TARGET} target_end update update_size", _IN_PLACE)),
    ("async.copy", _op(f"{_TARGET} target_end {_SOURCE} source_end length", _IN_PLACE)),
    (
        "async.collective",
        _op(f"{_TARGET} target_end target_length {_SOURCE} source_end source_length _", _IN_PLACE, *_COMMUNICATES),
    ),
    ("async.load resource.load", _op(_SOURCE)),
    ("async.store", _op(f"{_TARGET} value", _IN_PLACE)),
    ("async.barrier", _op("resource resource_size", _IN_PLACE)),
    ("async.dispatch", _op(f"_ {_RANGED_BINDINGS}", tied(segment=1))),
    ("async.call", replace(_op(_RANGED_BINDINGS, tied()), role=Role.CALL, symbol="callee")),
    ("async.parameter.load", _op("_ _ key offset result_size", None, _LOADS_PARAMETERS)),
    ("async.parameter.read", _op(f"{_TARGET} target_end target_length _", _IN_PLACE, _LOADS_PARAMETERS)),
    (
        "async.parameter.gather",
        _op("_ _ _ target target_size target_offset* target_end* target_length*", _gather, _LOADS_PARAMETERS),
    ),
    (
        "async.parameter.write async.parameter.scatter",
        _op(f"{_SOURCE} source_end source_length _", _IN_PLACE, _STORES_PARAMETERS),
    ),
    ("async.execute async.concurrent", _region("captured* captured_size* result_size*")),
    ("yield", _op("resource* resource_size*")),
    # Commands, which work on storage that is already allocated
    ("cmd.execute", _region("captured* captured_size*")),
    ("cmd.serial cmd.concurrent", Row(runs=Runs.ONCE, effects=())),
    ("cmd.fill", _op(f"{_TARGET} target_length value")),
    ("cmd.discard", _op(f"{_TARGET} target_length")),
    ("cmd.flush cmd.invalidate", _op(f"{_SOURCE} source_length")),  # they change no byte, and must follow its writes
    ("cmd.copy", _op(f"{_SOURCE} {_TARGET} length")),
    ("cmd.dispatch", _op(f"_ _ {_BINDINGS} binding_length*")),
    ("cmd.collective", _op(f"channel count _ {_BINDINGS} binding_length*", None, *_COMMUNICATES)),
    ("cmd.call", replace(_op(f"{_BINDINGS} binding_length* result_size*", None, *Hazard), role=Role.INDIRECT)),
    ("cmd.parameter.load", _op("_ _ _ result_size* _", None, _LOADS_PARAMETERS)),
    ("cmd.parameter.read cmd.parameter.gather", _op(f"_ _ _ {_TARGET} target_length _", None, _LOADS_PARAMETERS)),
    ("cmd.parameter.write cmd.parameter.scatter", _op(f"{_SOURCE} source_length _", None, _STORES_PARAMETERS)),
    ("file.constant", PURE),
    ("file.read", _op(f"file offset {_TARGET} length _", None, _LOADS_PARAMETERS)),
    ("file.write", _op(f"{_SOURCE} file offset length _", None, _STORES_PARAMETERS)),
    # Storage
    ("resource.alloc", _op("result_size", fills=False)),
    ("resource.alloca", _op("result_size _", fills=False)),
    ("resource.dealloca", _op("resource resource_size _", None, frees(0))),
    ("resource.constants", _op("result_size*")),
    ("resource.store", _op(f"{_TARGET} value")),
    ("resource.subview", _op("resource resource_size offset result_size", passes(FlowKind.VIEW, 0))),
    ("resource.try_map", _op("buffer offset result_size", passes(FlowKind.VIEW, 0, result=1))),
    ("resource.transients", _op("resource resource_size storage storage_size _", _IN_PLACE)),
    ("resource.retain resource.release resource.is_terminal", _op("resource resource_size", None, *FENCE)),
    ("resource.size resource.pack", PURE),
    # Time
    ("timepoint.await", _op("resource* resource_size* timepoint", each_to_its_result(TIE), *_WAITS)),
    ("timepoint.barrier", _op("resource resource_size", _IN_PLACE)),
    ("timepoint.immediate timepoint.join timepoint.import timepoint.export", PURE),
    ("timepoint.chain_external channel.create channel.split test.timeline_aware", ANY_EFFECT),
    ("test.timeline_op", Row(flows=tied())),
    ("channel.count channel.rank context.resolve", PURE),
    # Definitions. The snapshot leaves out what is inside an executable.
    ("async.func cmd.func", FUNCTION),
    ("executable", PURE),
    ("executable.export executable.end return binding.subspan", UNKNOWN),
    ("dispatch.workgroup.count dispatch.workgroup.id dispatch.workgroup.size", PURE),
)
