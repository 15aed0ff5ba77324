"""IREE's stream dialect.

A row here is made from the names of the op's operands, as `dfx.dialects.stream` has them or as a string lists them:

- `source` is read, `target` is written, and the op's attributes or ties say how each `argument` is used;
- `result_size` gives the sizes of the resource results, which are new unless they are tied to an operand;
- in a string, `*` marks a group of any number of operands, and `_` stands for operands that do not matter here.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache

from dfx.dialects import stream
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
from dfx.dialects._operands import NamedOp, split_operands
from dfx.dialects._ops.util import tied
from dfx.dialects._row import ANY_EFFECT, FUNCTION, PARTIAL, PURE, UNKNOWN, Role, Row, Runs, table
from dfx.ir import Op, Value

READ, WRITE, TIE = AccessKind.READ, AccessKind.WRITE, FlowKind.TIE
_Indices = dict[str, range]
_ACCESSED = {"source": READ, "update": READ, "target": WRITE}
_READ_BIT, _WRITE_BIT = 1, 2
_MANY_VALUES = 256


class _Layout:
    """The sizes and effects that follow from the names of an op's operands."""

    def __init__(self, operands: str | type[NamedOp]) -> None:
        if isinstance(operands, str):
            names = [f"_{number}*" if name == "_" else name for number, name in enumerate(operands.split())]
            self._fields = {name.rstrip("*"): name.endswith("*") for name in names}
        else:
            self._fields = {name.removesuffix("s"): varies for name, varies in operands._fields.items()}

    def byte_sizes(self, op: Op) -> dict[Value, Value]:
        """This is asked once for each resource of an op, so the last few large answers are kept."""
        return (_kept_sizes if len(op.results) + len(op.operands) > _MANY_VALUES else _sizes)(self, op)

    def effects(self, op: Op, flows: Flows | None, *, fills: bool) -> Iterator[Effect]:
        named = split_operands(op, self._fields)
        for name, kind in _ACCESSED.items():
            for index in _resources(op, named.get(name, ())):
                for number in range(len(named.get(f"{name}_offset", ())) or 1):  # a gather or a scatter has many ranges
                    yield MemoryEffect(kind, index, False, *_range(op, named, name, number))
        ties = {flow.target: flow.operand for flow in flows(op)} if flows else {}
        if "argument" in named:
            yield from _argument_effects(op, named, set(ties.values()))
        for result in op.results:
            if stream.is_resource(result) and result not in ties:
                yield from (allocates(result), writes(result)) if fills else (allocates(result),)


def _sizes(layout: _Layout, op: Op) -> dict[Value, Value]:
    named = {name: op.operands[at.start : at.stop] for name, at in split_operands(op, layout._fields).items()}
    sizes: dict[Value, Value] = {}
    for name, values in (*named.items(), ("result", op.results)):
        sizes.update(zip(filter(stream.is_resource, values), named.get(f"{name}_size", ()), strict=False))
    return sizes


_kept_sizes = lru_cache(maxsize=4)(_sizes)


def _resources(op: Op, indices: Iterable[int]) -> list[int]:
    return [index for index in indices if index < len(op.operands) and stream.is_resource(op.operand(index))]


def _range(op: Op, named: _Indices, name: str, number: int) -> tuple[Expression | None, Expression | None]:
    """The offset and length of one range of `name`; None for each if the op states none."""
    offsets, ends = named.get(f"{name}_offset", ()), named.get(f"{name}_end", ())
    lengths = named.get(f"{name}_length") or named.get("length") or ()
    if number >= len(offsets) or number >= len(lengths or ends):
        return None, None
    offset = op.operand(offsets[number])
    return offset, op.operand(lengths[number]) if lengths else Apply("subi", op.operand(ends[number]), offset)


def _argument_effects(op: Op, named: _Indices, tied_operands: set[int | None]) -> Iterator[Effect]:
    """A command states how it uses each argument. Before that, each is read, and written too if it is tied."""
    stated = op.attribute("resource_accesses") or op.attribute("resource_operand_accesses") or ()
    for number, index in enumerate(_resources(op, named["argument"])):
        if number < len(stated):
            access = stated[number]
        else:
            access = (
                _READ_BIT | _WRITE_BIT if index in tied_operands or op.name.startswith("stream.cmd.") else _READ_BIT
            )
        for kind, bit in ((READ, _READ_BIT), (WRITE, _WRITE_BIT)):
            if access & bit:
                yield MemoryEffect(kind, index, False, *_range(op, named, "argument", number))


def _op(operands: str | type[NamedOp], flows: Flows | None = None, *also: Effect, fills: bool = True) -> Row:
    """The row of an op with these operands. With `fills`, it writes the resources that it makes."""
    layout = _Layout(operands)
    return Row(
        flows=flows, effects=lambda op: [*layout.effects(op, flows, fills=fills), *also], byte_sizes=layout.byte_sizes
    )


def _execution_region(op: Op) -> Iterator[Flow]:
    yield from pairs(op, 0, op.regions[0][0].arguments)
    for end in terminators(op, "stream.yield"):
        yield from pairs(end, 0, op.results[: len(end.operands) // 2])  # each resource comes with its size
    yield from tied()(op)


def _region(operands: str | type[NamedOp]) -> Row:
    return replace(_op(operands), flows=_execution_region, runs=Runs.ONCE, effects=())


def _gather(op: Op) -> list[Flow]:
    return pairs(op, op.segment(3).start, [op.result], TIE)


_IN_PLACE, _CAST = passes(TIE, 0), passes(FlowKind.CAST, 0)
_LOADS_PARAMETERS, _STORES_PARAMETERS = reads(Memory.INACCESSIBLE), writes(Memory.INACCESSIBLE)
_COMMUNICATES = (writes(Memory.INACCESSIBLE), Hazard.MAY_NOT_TERMINATE)
_WAITS = (*FENCE, Hazard.MAY_NOT_TERMINATE)
_SOURCE, _TARGET = "source source_size source_offset", "target target_size target_offset"
_ARGUMENTS = "argument* argument_size* argument_offset*"

TABLE = table(
    "stream",
    # On tensors
    ("tensor.import", _op(stream.Import, _CAST)),
    ("tensor.export", _op(stream.Export, _CAST)),
    ("tensor.empty", _op("_ result_size", fills=False)),
    ("tensor.constant", _op("_")),
    ("tensor.splat", _op("value _ result_size")),
    ("tensor.clone tensor.encode", _op("source _ source_size _ result_size")),
    ("tensor.slice", _op("source _ source_size _ _ _ result_size")),
    ("tensor.fill tensor.store", _op("target _ target_size _", _IN_PLACE)),
    ("tensor.update", _op("target _ target_size _ update _ update_size", _IN_PLACE)),
    ("tensor.load", _op("source _ source_size _")),
    ("tensor.dispatch", _op("_ argument* argument_size* _ result_size* _", tied(segment=1))),
    ("tensor.parameter.load", _op("_ key offset _ result_size", None, _LOADS_PARAMETERS)),
    ("tensor.parameter.write", _op("source _ source_size _", _IN_PLACE, _STORES_PARAMETERS)),
    ("tensor.trace", _op("source* source_size* _", None, writes(Memory.REACHABLE))),
    ("tensor.sizeof", PARTIAL),
    # Asynchronous ops, which name their results
    ("async.alloca", _op(stream.AsyncAlloca, fills=False)),
    ("async.constant", _op(stream.AsyncConstant)),
    ("async.splat", _op(stream.Splat)),
    ("async.clone", _op(stream.Clone)),
    ("async.transfer", _op(stream.Transfer)),
    ("async.cast", _op(stream.Cast, _CAST)),
    ("async.slice", _op(stream.Slice)),
    ("async.fill", _op(stream.Fill, _IN_PLACE)),
    ("async.update", _op(stream.Update, _IN_PLACE)),
    ("async.copy", _op(stream.Copy, _IN_PLACE)),
    (
        "async.collective",
        _op(f"{_TARGET} target_end target_length {_SOURCE} source_end source_length _", _IN_PLACE, *_COMMUNICATES),
    ),
    ("async.load resource.load", _op(_SOURCE)),
    ("async.store", _op(f"{_TARGET} value", _IN_PLACE)),
    ("async.barrier", _op("resource resource_size", _IN_PLACE)),
    ("async.dispatch", _op(stream.Dispatch, tied(segment=1))),
    (
        "async.call",
        replace(
            _op(f"{_ARGUMENTS} argument_end* argument_length* result_size*", tied()), role=Role.CALL, symbol="callee"
        ),
    ),
    ("async.parameter.load", _op(stream.ParameterLoad, None, _LOADS_PARAMETERS)),
    ("async.parameter.read", _op(f"{_TARGET} target_end target_length _", _IN_PLACE, _LOADS_PARAMETERS)),
    (
        "async.parameter.gather",
        _op("_ _ _ target target_size target_offset* target_end* target_length*", _gather, _LOADS_PARAMETERS),
    ),
    (
        "async.parameter.write async.parameter.scatter",
        _op(f"{_SOURCE} source_end source_length _", _IN_PLACE, _STORES_PARAMETERS),
    ),
    ("async.execute", _region(stream.AsyncExecute)),
    ("async.concurrent", _region("capture* capture_size* result_size*")),
    ("yield", _op(stream.Yield)),
    # Commands, which work on storage that is already allocated
    ("cmd.execute", _region(stream.CmdExecute)),
    ("cmd.serial cmd.concurrent", Row(runs=Runs.ONCE, effects=())),
    ("cmd.fill", _op(stream.CmdFill)),
    ("cmd.discard", _op(f"{_TARGET} target_length")),
    ("cmd.flush cmd.invalidate", _op(stream.CmdFlush)),  # they change no byte, and must follow its writes
    ("cmd.copy", _op(stream.CmdCopy)),
    ("cmd.dispatch", _op(stream.CmdDispatch)),
    ("cmd.collective", _op(f"channel count _ {_ARGUMENTS} argument_length*", None, *_COMMUNICATES)),
    ("cmd.call", replace(_op(f"{_ARGUMENTS} argument_length* result_size*", None, *Hazard), role=Role.INDIRECT)),
    ("cmd.parameter.load", _op(stream.CmdParameterLoad, None, _LOADS_PARAMETERS)),
    ("cmd.parameter.read cmd.parameter.gather", _op(stream.CmdParameterGather, None, _LOADS_PARAMETERS)),
    ("cmd.parameter.write cmd.parameter.scatter", _op(f"{_SOURCE} source_length _", None, _STORES_PARAMETERS)),
    ("file.constant", PURE),
    ("file.read", _op(f"file offset {_TARGET} length _", None, _LOADS_PARAMETERS)),
    ("file.write", _op(f"{_SOURCE} file offset length _", None, _STORES_PARAMETERS)),
    # Storage
    ("resource.alloc", _op(stream.Alloc, fills=False)),
    ("resource.alloca", _op(stream.Alloca, fills=False)),
    ("resource.dealloca", _op(stream.Dealloca, None, frees(0))),
    ("resource.constants", _op(stream.Constants)),
    ("resource.store", _op(f"{_TARGET} value")),
    ("resource.subview", _op(stream.Subview, passes(FlowKind.VIEW, 0))),
    ("resource.try_map", _op("buffer offset result_size", passes(FlowKind.VIEW, 0, result=1))),
    ("resource.transients", _op(stream.Transients, _IN_PLACE)),
    ("resource.retain resource.release resource.is_terminal", _op("resource resource_size", None, *FENCE)),
    ("resource.size resource.pack", PURE),
    # Time
    ("timepoint.await", _op(stream.Await, each_to_its_result(TIE), *_WAITS)),
    ("timepoint.barrier", _op(stream.TimepointBarrier, _IN_PLACE)),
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
