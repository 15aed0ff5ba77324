"""IREE's hal dialect: the edge of a public function, the calls of the runtime, and the interface of a kernel."""

from __future__ import annotations

from collections.abc import Iterator

from dfx.dialects._effects import ABORTS, FENCE, UNDEFINED, Effect, Hazard, Memory, reads, writes
from dfx.dialects._flows import Flow, FlowKind, each_to_its_result, pairs, passes
from dfx.dialects._ops.util import tied
from dfx.dialects._row import ANY_EFFECT, PARTIAL, PURE, UNKNOWN, Role, Row, Runs, table
from dfx.dialects._views import unchanged
from dfx.ir import Op

_WAITS: list[Effect] = [*FENCE, Hazard.MAY_NOT_TERMINATE]
_QUERIES = """
    allocator.resolve_memory_properties allocator.select buffer.length buffer_usage buffer_view.element_type
    buffer_view.encoding_type buffer_view.rank channel.rank_and_count command_buffer.device device.allocator
    device.query device.resolve devices.count devices.get element_type encoding_type executable.calculate_workgroups
    executable.export.ordinal executable.lookup executable.lookup.function memory_type"""
_WITHOUT_BUFFERS = """
    channel.create channel.split command_buffer.begin_debug_group command_buffer.create command_buffer.end_debug_group
    command_buffer.execution_barrier command_buffer.finalize device.queue.barrier device.queue.flush executable.create
    fence.create fence.fail fence.join fence.query fence.signal"""
_SHARING_BUFFERS = """
    allocator.allocate allocator.import buffer.allocation.discard buffer.allocation.is_terminal
    buffer.allocation.preserve command_buffer.collective command_buffer.copy_buffer command_buffer.dispatch
    command_buffer.dispatch.indirect command_buffer.fill_buffer command_buffer.flush_buffer
    command_buffer.invalidate_buffer command_buffer.update_buffer device.queue.alloca device.queue.copy
    device.queue.dealloca device.queue.execute device.queue.execute.indirect device.queue.fill device.queue.read
    device.queue.update device.queue.write ex.file.from_memory instrument.memory.load instrument.memory.store
    instrument.print instrument.value instrument.workgroup"""
"""The runtime keeps the buffers that these take or give, and may use them at any later time."""
_DEFINITIONS = """
    executable.binary executable.condition executable.constant.block executable.export executable.source
    executable.source_end executable.variant executable.variant_end executable_end"""


def inspection(op: Op) -> Iterator[Effect]:
    """The effects of an op that reads its buffers before it ends, and reports what it finds."""
    yield from (reads(each) for each in op.operands if each.type.text.startswith("!hal.buffer"))
    yield from (writes(Memory.INACCESSIBLE), Hazard.MAY_ABORT)


def _import_effects(op: Op) -> list[Effect]:
    return [reads(0), Hazard.MAY_ABORT, *(_WAITS if op.segment(2) else ())]


def _alias_flows(op: Op) -> list[Flow]:
    """The result is the tensor, once it lies in the storage."""
    return [*pairs(op, 0, op.results, FlowKind.TIE), *pairs(op, op.segment(2).start, op.results, FlowKind.CAST)]


TABLE = table(
    "hal",
    # Tensors at the edge of a public function
    ("tensor.import", Row(flows=passes(FlowKind.CAST, 0), effects=_import_effects)),
    ("tensor.export", Row(flows=passes(FlowKind.CAST, 0), effects=UNDEFINED)),
    ("tensor.alias", Row(flows=_alias_flows, effects=_WAITS)),
    ("tensor.transients", Row(flows=passes(FlowKind.TIE, 0), effects=lambda op: [writes(op.operands[-1])])),
    ("tensor.barrier", Row(flows=each_to_its_result(FlowKind.TIE))),
    ("dispatch.extern", Row(flows=tied(segment=1), runs=Runs.PARALLEL, effects=UNDEFINED)),
    # Buffers
    ("buffer_view.dim", PARTIAL),
    ("buffer.assert buffer_view.assert", Row(effects=ABORTS)),
    ("buffer.subspan buffer_view.create", Row(flows=passes(FlowKind.VIEW, 0), effects=ABORTS)),
    ("buffer_view.buffer", Row(flows=passes(FlowKind.VIEW, 0), view=unchanged, effects=ABORTS)),
    ("buffer.load", Row(effects=[reads(0)])),
    ("buffer.store", Row(effects=[writes(1)])),
    ("buffer_view.trace", Row(effects=inspection)),
    # The runtime
    (_QUERIES, PURE),
    (_WITHOUT_BUFFERS, ANY_EFFECT),
    (_SHARING_BUFFERS, Row(role=Role.INDIRECT)),
    ("fence.await", Row(effects=_WAITS)),
    ("device.memoize", UNKNOWN),  # its results may come from an earlier call
    # Kernels. The snapshot leaves out what is inside an executable.
    ("executable return executable.constant.load interface.constant.load", PURE),
    ("interface.workgroup.count interface.workgroup.id interface.workgroup.size", PURE),
    ("interface.binding.subspan", Row(role=Role.INDIRECT, effects=UNDEFINED)),
    (_DEFINITIONS, UNKNOWN),
    others_are_plain=False,
)
