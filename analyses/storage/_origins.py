"""Where the storage of a value may come from, whatever has been written to it since."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from dfx import Facts, ValueElement
from dfx.dialects import AccessKind, Flow, FlowKind, MemoryEffect, Node, Slot
from dfx.explorer import Explorer
from dfx.ir import Attribute, Op, Value
from dfx.solver import SetOf

PACK = "stream.resource.pack"


def is_handle(node: Node) -> bool:
    """Whether it names a buffer: as a stream resource, or as what one is imported from or exported to."""
    return node.type.text.startswith(("!stream.resource", "!hal.buffer", "!util.buffer"))


def passes_storage(explorer: Explorer, flow: Flow) -> bool:
    """A tie of an op with a body only repeats what the body shows, and the parts of a packed slab are buffers apart."""
    if not (is_handle(flow.source) and is_handle(flow.target)):
        return False
    if flow.kind is FlowKind.TIE:
        return not (flow.op.regions or ((callee := explorer.callee(flow.op)) and callee.has_body))
    if flow.op.name == "stream.resource.subview":
        return flow.op.operand(1).home.name != PACK
    return not (flow.kind in (FlowKind.CALL, FlowKind.RESULT) and not _has_body(explorer.callee(flow.op)))


def escapes(explorer: Explorer, op: Op, value: Value) -> bool:
    """Whether `op` hands the buffer of an operand to code out of sight, or to a value that is not followed as a buffer.

    An export to a tensor is one such op. Whoever gets the buffer may read it at any later time.
    """
    if any(boundary.op is op for boundary in explorer.exits_at(value)):
        return True
    return any(flow.op is op and not is_handle(flow.target) for flow in explorer.flows_from(value))


def is_allocated_here(explorer: Explorer, value: Value) -> bool:
    """Whether the row of its op says that it is new storage."""
    effects = explorer.row(value.home).effects_of(value.home) or ()
    return any(
        isinstance(effect, MemoryEffect) and effect.kind is AccessKind.ALLOCATE and effect.target(value.home) is value
        for effect in effects
    )


def _has_body(function: Op | None) -> bool:
    return function is not None and function.has_body


class Origins(ValueElement[Any]):
    """The values that first name the storage: results of the ops that make it, arguments, and globals."""

    lattice = SetOf(Value)

    @classmethod
    def applies_to(cls, value: Value) -> bool:
        return is_handle(value)

    def initialize(self) -> None:
        node, explorer = self.value, self.explorer
        if isinstance(node, Slot) and node.role == "global":
            self.join([node])
            return
        flows = [flow for flow in explorer.flows_to(node) if passes_storage(explorer, flow)]
        if not flows or explorer.entries_at(node):
            self.join([node])
        for flow in flows:
            self.inherit(Origins, flow.source)


def origins_of(facts: Facts, node: Node) -> list[Any] | None:
    """None if the budget ran out."""
    found = facts[Origins, node]
    return list(found) if found.is_finite else None


def device_of(facts: Facts, value: Value) -> Attribute | None:
    """The affinity of the device that holds a resource, if all the ops that may have made it name the same one."""
    found = {device for origin in origins_of(facts, value) or () for device in _devices(facts.explorer, origin)}
    return found.pop() if len(found) == 1 else None


def _devices(explorer: Explorer, origin: Node) -> Iterable[Attribute | None]:
    if isinstance(origin, Slot):
        return [_affinity(origin.op, "stream.affinity")]
    if not origin.type.text.startswith("!stream.resource"):
        return [_affinity(user, "affinity") for user, _ in origin.uses if user.name == "stream.tensor.import"]
    return [_affinity(origin.home, "target_affinity", "affinity")]


def _affinity(op: Op, *names: str) -> Attribute | None:
    for holder in (op, *op.ancestors):
        for name in (*names, "stream.affinity.default"):
            if (found := holder.attribute(name)) is not None:
                return found  # type: ignore[no-any-return]
    return None


def size_of(explorer: Explorer, value: Value, at: Op) -> Value | None:
    """A value that is the size of a resource, and that an op just before `at` can use."""
    return next((size for size in _stated_sizes(explorer, value) if explorer.dominance.is_available(size, at)), None)


def _stated_sizes(explorer: Explorer, value: Value) -> Iterator[Value]:
    seen = set()
    while value not in seen:
        seen.add(value)
        for op in (value.home, *(user for user, _ in value.uses)):
            if (sizes := explorer.row(op).byte_sizes) and (size := sizes(op).get(value)):
                yield size
        flows = explorer.flows_to(value)
        if len(flows) == 1 and flows[0].kind is not FlowKind.VIEW and isinstance(flows[0].source, Value):
            value = flows[0].source
