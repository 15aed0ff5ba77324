"""Where the storage of a value comes from, whatever has been written to it since, and who owns that storage."""

from __future__ import annotations

import enum
import re
from collections.abc import Iterable, Sized
from typing import Any

from analyses._pointers import is_allocated
from dfx import Facts, ValueElement
from dfx.dialects import Flow, FlowKind, Node, Role, Slot, stream
from dfx.explorer import Explorer
from dfx.ir import Attribute, Op, Program, Type, Value
from dfx.solver import PersistentSet, SetOf
from dfx.toolchain import require_stream_phase


def is_handle(node: Node) -> bool:
    """Whether it names a buffer: as a stream resource, or as what one is imported from or exported to."""
    return node.type.text.startswith(("!stream.resource", "!hal.buffer", "!util.buffer"))


def is_state(slot: Slot) -> bool:
    """Whether a global or its contents may change. IREE makes one immutable if it is only ever updated in place."""
    return bool(slot.op.attribute("is_mutable")) or stream.lifetime_of(slot) == "variable"


def passes_storage(explorer: Explorer, flow: Flow) -> bool:
    """Whether the target of a flow has the buffer of its source.

    The tie of an op with a body only repeats what the body shows, and each slice of a packed slab counts as a buffer.
    """
    if not (is_handle(flow.source) and is_handle(flow.target)):
        return False
    if flow.kind is FlowKind.TIE:
        return not (flow.op.regions or calls_a_body(explorer, flow.op))
    if view := stream.Subview.match(flow.op):
        return view.offset.home.name != stream.Pack.name
    return flow.kind not in (FlowKind.CALL, FlowKind.RESULT) or calls_a_body(explorer, flow.op)


def calls_a_body(explorer: Explorer, op: Op) -> bool:
    callee = explorer.callee(op)
    return callee is not None and callee.has_body


def escaping_uses(facts: Facts) -> set[tuple[Op, Node]]:
    """Each op with each buffer that it hands to code out of sight, or to a value that is not followed as a buffer.

    An export to a tensor is one such op. Whoever gets the buffer may read it at any later time.
    """
    explorer = facts.explorer
    lost = ((flow.op, flow.source) for flow in explorer.flows if is_handle(flow.source) and not is_handle(flow.target))
    return {*lost, *((boundary.op, boundary.node) for boundary in explorer.exits)}


class Origins(ValueElement[PersistentSet[Any]]):
    """The values that first name the storage of a buffer: results of the ops that make it, arguments, and globals."""

    lattice = SetOf(Value)

    @classmethod
    def applies_to(cls, value: Value) -> bool:
        return is_handle(value)

    @classmethod
    def precondition(cls, program: Program) -> None:
        require_stream_phase(program)

    def initialize(self) -> None:
        node, explorer = self.value, self.explorer
        if isinstance(node, Slot) and node.role == "global":
            self.join(self.lattice.best | [node], "is a global", node.op)
            return
        flows = [flow for flow in explorer.flows_to(node) if passes_storage(explorer, flow)]
        if entries := explorer.entries_at(node):
            self.join(self.lattice.best | [node], "comes from out of sight", entries[0].op)
        elif not flows:
            self.join(self.lattice.best | [node], "is made", node.op if isinstance(node, Slot) else node.home)
        for flow in flows:
            self.inherit(Origins, flow.source, because="has the storage of an earlier value", at=flow.op)


def origins_of(facts: Facts, node: Node) -> list[Any]:
    """The `Origins` of a node, or none if the budget ran out before they were known."""
    found = facts[Origins, node]
    return list(found) if found.is_finite else []


# Owners


class Held(enum.Enum):
    """A holder of a buffer that no value names. Each value completes "the buffer ..."."""

    OUTSIDE = "is shared with code out of sight"
    READ_ONLY = "is a constant"
    PARAMETER = "is a parameter, which may be the caller's memory or a read-only mapping"
    FOR_CALLER = "holds a result for the caller"

    def __str__(self) -> str:
        return self.name.lower()


def owner_of(explorer: Explorer, result: Value) -> Held | None:
    """Who owns the storage of a result, unless it is newly allocated or is storage that the program has already."""
    name = result.home.name
    is_constant = name in (stream.AsyncConstant.name, stream.Constants.name)
    if name in (stream.ParameterLoad.name, stream.CmdParameterLoad.name) or (is_constant and _is_parameter(result)):
        return Held.PARAMETER
    if is_constant and stream.lifetime_of(result) == "constant":
        return Held.READ_ONLY
    if explorer.entries_at(result):
        return Held.OUTSIDE
    is_passed = name == stream.Subview.name or any(passes_storage(explorer, flow) for flow in explorer.flows_to(result))
    return None if is_passed or is_allocated(explorer, result) else Held.OUTSIDE


def _is_parameter(constant: Value) -> bool:
    attributes = constant.home.attributes
    listed = attributes["values"].parts if "values" in attributes else (attributes["value"],)
    assert isinstance(listed, tuple)
    value = listed[constant.index]
    return not isinstance(value, Sized) and str(value).startswith("#stream.parameter")  # dense data is slow to print


class Arguments:
    """The buffers that functions get from outside the module. Get it with `facts.shared(Arguments)`."""

    def __init__(self, facts: Facts) -> None:
        explorer = facts.explorer
        functions = [op for op in explorer.with_role(Role.FUNCTION) if op.has_body and explorer.is_open(op)]
        self.lent: set[Value] = {
            argument for function in functions for argument in function.regions[0][0].arguments if is_handle(argument)
        }
        """The parameters that hold a buffer of a caller out of sight."""
        self.donated: set[Value] = set()
        """Those of them that the program imports with `consume`: the model donates them or declares them mutable."""
        for each in stream.Import.all(explorer):
            if each.is_donated:
                self.donated.update(self.lent.intersection(origins_of(facts, each.buffer)))
        self.kept = self.lent - self.donated
        """The others, whose contents the caller may need again."""


def declared_type(facts: Facts, function: Op, index: int, *, is_result: bool) -> Type | None:
    """The tensor type that an argument or a result had in the model. IREE's wrapper keeps it for reflection."""
    listed = facts.shared(_declarations)
    if function not in listed:
        declaration = function.attribute("iree.reflection", {}).get("iree.abi.declaration", "")
        listed[function] = [
            re.split(r"(?:^|\(|, )%[^\s:]+: ", side)[1:] for side in declaration.partition(") -> (")[::2]
        ]
    types = listed[function][is_result]
    found = re.match(r"tensor<[\w?]+(<\w+>)?>", types[index]) if index < len(types) else None
    return facts.program.type(re.sub(r"(?<=[x<])[su]i(?=\d)", "i", found[0])) if found else None


def _declarations(facts: Facts) -> dict[Op, list[list[str]]]:
    """For each function that has been asked about, the text of each argument's type and of each result's."""
    return {}


# Devices


def device_of(facts: Facts, value: Value) -> Attribute | None:
    """The affinity of the device that holds a resource, if all the ops that may have made it name the same one."""
    found = {device for origin in origins_of(facts, value) for device in _devices(origin)}
    return found.pop() if len(found) == 1 else None


def _devices(origin: Node) -> Iterable[Attribute | None]:
    if isinstance(origin, Slot):
        return [affinity_of(origin.op, "stream.affinity")]
    if not stream.is_resource(origin):  # an argument is on the device that imports it
        return [affinity_of(user, "affinity") for user, _ in origin.uses if user.name == stream.Import.name]
    return [affinity_of(origin.home, "target_affinity", "affinity")]


def affinity_of(op: Op, *names: str) -> Attribute | None:
    """The nearest of these attributes on `op` or around it, or else the module's default."""
    stated = (each.attribute(name) for each in (op, *op.ancestors) for name in (*names, "stream.affinity.default"))
    return next((each for each in stated if each is not None), None)
