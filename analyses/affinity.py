"""On which devices each tensor or resource is made, lives and is used, and on which each op runs.

    placement_of(facts, value).lives_on  # ["#hal.device.affinity<@gpu>"]
    runs_on(facts, op)

A program names a device here and there, and the rest follows from four rules:

- An op runs where it, or an op around it, says. Otherwise it runs where its operands are made. If it takes none, as a
  constant does, it runs where its results are used.
- A value is made where its op runs. A tied result, and a value that is passed on, are made where their sources are.
- A global lies where it says, or else where its loads are used, or if it has no loads where the stored values are made.
- An import, an export, an alias or a barrier that names a device *pins* storage there. A value that has such storage
  lives on that device, wherever it is made.

An answer is a set of devices, each as the text of its attribute. It holds UNKNOWN_DEVICE if code out of sight has a
say. All calls of a function share one answer. Two attributes are two devices, even if they resolve to the same
hardware.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from analyses.ranges import runs_at_least_once
from dfx import Facts, InputError, OpElement, ValueElement
from dfx.dialects import Flow, FlowKind, Node, Role, Slot, stream
from dfx.explorer import BoundaryKind
from dfx.ir import Attribute, Op, Value
from dfx.solver import ANYTHING, Explanation, PotentialValues

__all__ = ["UNKNOWN_DEVICE", "Affinity", "Placement", "RunsOn", "UsedOn", "placement_of", "runs_on"]

UNKNOWN_DEVICE = "unknown"
_UNKNOWN, _NONE = frozenset([UNKNOWN_DEVICE]), frozenset[str]()
_DEVICES = PotentialValues(1 << 62)

_OWN_ATTRIBUTE = {"flow": "target", "hal": "affinity", "stream": "affinity"}
"""IREE's dialects, each with the attribute in which its ops name a device. Any op may have `stream.affinity`."""
_PINNING = (
    *("flow.tensor.barrier", "hal.tensor.alias", "hal.tensor.export", "hal.tensor.import", "hal.tensor.transients"),
    *(stream.Export.name, stream.Import.name, stream.Transients.name),
)
_WITHOUT_WORK = (
    *("flow.tensor.bitcast", "flow.tensor.reshape", "flow.tensor.tie_shape", "hal.tensor.barrier"),
    *(stream.Await.name, stream.Size.name, stream.Subview.name),
)
"""The ops of those dialects that take a tensor or a resource, and do nothing to it on a device."""


def _is_placed(node: Node) -> bool:
    return node.type.text.startswith(("tensor<", "!stream.resource<"))


def _is_global(node: Node) -> bool:
    return isinstance(node, Slot) and node.role == "global"


def _known(devices: Any) -> Any:
    return devices if devices is ANYTHING else devices - _UNKNOWN


class _OnPlacedValues(ValueElement[Any]):
    lattice = _DEVICES

    @classmethod
    def applies_to(cls, value: Value) -> bool:
        return _is_placed(value)

    @classmethod
    def key_for(cls, facts: Facts, function: Op | None, value: Value | None) -> Any:
        if value and not _is_placed(value):
            raise InputError(f"{cls.name} is about tensors and resources, and {value} is neither", value.location)
        return value or function


class Affinity(_OnPlacedValues):
    """The devices on which a value is made."""

    def initialize(self) -> None:
        node, ops = self.value, self.shared(_Ops)
        home = node.op if isinstance(node, Slot) else node.home
        if _is_global(node):
            self.inherit(RunsOn, home, because="is a global", at=home)
            return
        flows = ops.passing(self.explorer.flows_to(node))
        if pin := self.defining_op and ops.pins.get(home):
            self.join(pin, "is pinned", home)
        elif entries := self.explorer.entries_at(node):
            self.join(_UNKNOWN, f"comes from {entries[0].kind.value}", entries[0].op)
        elif flows:
            if home.name == stream.Dispatch.name:
                self.join(_named_by(home), "is written in place by a dispatch", home)
        elif target := _transfer_target(home):
            self.join(target, "is transferred there", home)
        elif ops.has_work(home):
            self.inherit(RunsOn, home, because="is made by an op", at=home)
        elif self.defining_op:
            self.join(_UNKNOWN, "is made from a value that has no device", home)
        for flow in flows:
            self.inherit(Affinity, flow.source, _known if pin else None, because="may be an earlier value", at=flow.op)

    @classmethod
    def describe(cls, facts: Facts, key: Any) -> dict[str, Any]:
        return placement_of(facts, key)._asdict()

    @classmethod
    def explain(cls, facts: Facts, key: Any, part: Any = None) -> Explanation:
        """For the whole answer, this also explains each pin."""
        found = super().explain(facts, key, part)
        pins = [facts.why(kind, key) for kind in (_PinnedEarlier, _PinnedLater) if part is None and facts[kind, key]]
        steps = {str(step): step for each in (found, *pins) for step in each.steps}
        return Explanation(found.headline, tuple(steps.values()))


class UsedOn(_OnPlacedValues):
    """The devices on which a value is used, also under its later names and by the ops that it is tied through."""

    def initialize(self) -> None:
        node, ops = self.value, self.shared(_Ops)
        if _is_global(node):
            self.inherit(RunsOn, node.op, because="is a global", at=node.op)
            return
        for way in self.explorer.exits_at(node):
            self.join(_UNKNOWN, f"goes to {way.kind.value}", way.op)
        for user, _ in node.uses if isinstance(node, Value) else ():
            if ops.has_work(user):
                self.inherit(RunsOn, user, because="is used by an op", at=user)
            if target := _transfer_target(user):
                self.join(target, "is transferred there", user)
        for flow in ops.passing(self.explorer.flows_from(node)):
            self.inherit(UsedOn, flow.target, because="is passed on", at=flow.op)


class RunsOn(OpElement[Any]):
    """The devices on which an op runs, or on which a global lies."""

    lattice = _DEVICES

    @classmethod
    def positions(cls, facts: Facts) -> Iterable[Hashable]:
        explorer, has_work = facts.explorer, facts.shared(_Ops).has_work
        placed = {op for op in explorer.with_role(Role.GLOBAL) if _is_placed(explorer.storage(op))}
        return [op for op in explorer.ops() if op in placed or has_work(op)]

    @property
    def subject(self) -> str:
        return f"@{self.op.symbol}" if self.op.symbol else self.op.name

    def initialize(self) -> None:
        op = self.op
        if stated := self.shared(_Ops).stating(op):
            self.join(_named_by(stated), "is given its device", stated)
        elif self.explorer.role(op) is Role.GLOBAL:
            self._place_global(self.explorer.storage(op))
        elif operands := list(filter(_is_placed, op.operands)):
            for operand in operands:
                self.inherit(Affinity, operand, because="runs where an operand is made", at=op)
        elif op.regions and self.explorer.row(op).flows:
            for result in filter(_is_placed, op.results):
                self.inherit(Affinity, result, because="runs where its region makes a result", at=op)
        else:
            for result in filter(_is_placed, op.results):
                self.inherit(UsedOn, result, because="runs where a result is used", at=op)

    def _place_global(self, storage: Slot) -> None:
        """Where it lies is a choice, which the known devices make. A public global is open only to the linker."""
        for entry in self.explorer.entries_at(storage):
            if entry.kind is not BoundaryKind.PUBLIC:
                self.join(_UNKNOWN, f"is reached by {entry.kind.value}", entry.op)
        loads = self.explorer.flows_from(storage)
        for load in loads:
            self.inherit(UsedOn, load.target, _known, because="lies where a load is used", at=load.op)
        for store in () if loads else self.explorer.flows_to(storage):
            self.inherit(Affinity, store.source, _known, because="lies where a stored value is made", at=store.op)

    @classmethod
    def describe(cls, facts: Facts, key: Any) -> dict[str, Any]:
        return {"runs_on": runs_on(facts, key)}


class _Pinned(_OnPlacedValues):
    @classmethod
    def shortcut(cls, facts: Facts, key: Any) -> frozenset[str] | None:
        return None if facts.shared(_Ops).pins else _NONE


class _PinnedEarlier(_Pinned):
    """The pins of the nearest pinning ops that the storage of a value has come through."""

    def initialize(self) -> None:
        node, ops = self.value, self.shared(_Ops)
        if pin := self.defining_op and ops.pins.get(node.home):
            self.join(pin, "is pinned", node.home)
        elif not _is_global(node):
            for flow in ops.passing(self.explorer.flows_to(node)):
                self.inherit(_PinnedEarlier, flow.source, because="has the storage of an earlier value", at=flow.op)


class _PinnedLater(_Pinned):
    """The pins of the nearest pinning ops that it goes on to. They do not move what is pinned or given already."""

    def initialize(self) -> None:
        node, ops = self.value, self.shared(_Ops)
        if self.defining_op in ops.pins or _is_global(node) or self.explorer.entries_at(node):
            return
        for user, _ in node.uses if isinstance(node, Value) else ():
            if user in ops.pins:
                self.join(ops.pins[user], "is pinned", user)
        for flow in ops.passing(self.explorer.flows_from(node)):
            self.inherit(_PinnedLater, flow.target, because="gives its storage to a later value", at=flow.op)


class Placement(NamedTuple):
    """Lists of devices, in alphabetical order. An empty one means that nothing in the program decides."""

    made_on: Sequence[str]
    lives_on: Sequence[str]
    """Where it is pinned, or else where it is made."""
    used_on: Sequence[str]


def placement_of(facts: Facts, value: Value) -> Placement:
    """Where nothing decides the first two, they are the `stream.affinity.default` around the value."""
    made = _members(facts[Affinity, value]) or facts.shared(_Ops).default_at(value.home)
    pinned = _members(facts[_PinnedEarlier, value]) | _members(facts[_PinnedLater, value])
    return Placement(sorted(made), sorted(pinned or made), sorted(_members(facts[UsedOn, value])))


def runs_on(facts: Facts, op: Op) -> list[str]:
    """The devices of an op or a global, or else the `stream.affinity.default` around it."""
    return sorted(_members(facts[RunsOn, op]) or facts.shared(_Ops).default_at(op))


def _members(devices: Any) -> frozenset[str]:
    return _UNKNOWN if devices is ANYTHING else frozenset(devices)


def _device(op: Op, name: str) -> frozenset[str]:
    attribute = op.attribute(name)
    return frozenset([str(attribute)]) if isinstance(attribute, Attribute) else _NONE


def _transfer_target(op: Op) -> frozenset[str]:
    return _device(op, "target_affinity") if op.name == stream.Transfer.name else _NONE


def _named_by(op: Op) -> frozenset[str]:
    """The device that `op` itself says that it runs on."""
    if transfer := stream.Transfer.match(op):
        # The host's memory has no queue, so the device at the other end does the work.
        source, result = stream.lifetime_of(transfer.source), stream.lifetime_of(transfer.result)
        is_upload = source in ("external", "staging") and not source == result == "staging"
        return _device(op, "execution_affinity") or _device(op, "target_affinity" if is_upload else "source_affinity")
    own = _OWN_ATTRIBUTE.get(op.dialect)
    return (_device(op, own) if own else _NONE) or _device(op, "stream.affinity")


class _Ops:
    """What the ops say about devices, before anything is solved."""

    def __init__(self, facts: Facts) -> None:
        self._facts, self._explorer = facts, facts.explorer
        self.pins = {op: device for op in self._explorer.ops(*_PINNING) if (device := _named_by(op))}
        self._has_work: dict[Op, bool] = {}
        self._stating: dict[Op | None, Op | None] = {None: None}
        self._defaults: dict[Op | None, frozenset[str]] = {None: _NONE}
        for holder in dict.fromkeys(block.parent for block in facts.program.blocks()):  # the outer ones come first
            self._stating[holder] = self.stating(holder)
            self._defaults[holder] = self.default_at(holder)

    def stating(self, op: Op) -> Op | None:
        """`op` if it names a device, or else the nearest op around it that does."""
        return op if _named_by(op) else self._stating[op.parent]

    def default_at(self, op: Op) -> frozenset[str]:
        return _device(op, "stream.affinity.default") or self._defaults[op.parent]

    def has_work(self, op: Op) -> bool:
        """Whether `op` runs on a device. Outside IREE's dialects, an op that passes values on does not."""
        if op not in self._has_work:
            row, takes_or_gives = self._explorer.row(op), any(map(_is_placed, (*op.operands, *op.results)))
            if op.dialect in _OWN_ATTRIBUTE:
                found = op.name not in _WITHOUT_WORK and (takes_or_gives or bool(_named_by(op)))
            else:
                found = takes_or_gives and not (row.flows or row.role or row.is_opaque)
            self._has_work[op] = found and not op.is_terminator
        return self._has_work[op]

    def passing(self, flows: Iterable[Flow]) -> list[Flow]:
        """Those of `flows` along which storage can go on."""
        return [flow for flow in flows if _is_placed(flow.source) and _is_placed(flow.target) and self._is_taken(flow)]

    def _is_taken(self, flow: Flow) -> bool:
        if flow.kind in (FlowKind.CALL, FlowKind.RESULT):  # a call on a device is like a dispatch
            return not self.has_work(flow.op)
        skips_a_loop = flow.kind is FlowKind.REGION and flow.target in flow.op.results
        return not (skips_a_loop and runs_at_least_once(self._facts, flow.op))
